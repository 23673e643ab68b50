package peers;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.DoubleWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;

/** Logistic regression on Hadoop MapReduce, where each iteration is a job. */
public final class Regression {
  private static final String WEIGHTS = "regression.weights";

  private Regression() {}

  /** Returns the weights after one more iteration over lines of a label and its features. */
  public static double[] step(String input, String output, double[] weights) throws Exception {
    Job job = Jobs.job(input, output);
    job.getConfiguration()
        .setStrings(
            WEIGHTS, Arrays.stream(weights).mapToObj(Double::toString).toArray(String[]::new));
    // One map of the same size for each core, whatever the size of a block.
    long bytes = Client.fs().getFileStatus(new Path(input)).getLen();
    long splitBytes = bytes / Runtime.getRuntime().availableProcessors() + 1;
    FileInputFormat.setMinInputSplitSize(job, splitBytes);
    FileInputFormat.setMaxInputSplitSize(job, splitBytes);
    // A map emits a few numbers, and need not clear a large buffer for them.
    job.getConfiguration().setInt("mapreduce.task.io.sort.mb", 1);
    job.setMapperClass(Gradient.class);
    job.setReducerClass(Sum.class);
    job.setNumReduceTasks(1);
    job.setOutputKeyClass(IntWritable.class);
    job.setOutputValueClass(DoubleWritable.class);
    Jobs.run(job);

    try (InputStream part = Client.fs().open(new Path(output, "part-r-00000"))) {
      double[] total =
          new String(part.readAllBytes(), UTF_8)
              .lines()
              .mapToDouble(line -> Double.parseDouble(line.split("\t")[1]))
              .toArray();
      double[] next = new double[weights.length];
      Arrays.setAll(next, j -> weights[j] - total[j + 1] / total[0]);
      return next;
    }
  }

  /** Sums in memory, and emits its count under the key 0 and the gradient under those after. */
  public static final class Gradient
      extends Mapper<LongWritable, Text, IntWritable, DoubleWritable> {
    private double[] weights;
    private double[] features;
    private double[] sum;

    @Override
    protected void setup(Context context) {
      String[] texts = context.getConfiguration().getStrings(WEIGHTS);
      weights = Arrays.stream(texts).mapToDouble(Double::parseDouble).toArray();
      features = new double[weights.length];
      sum = new double[weights.length + 1];
    }

    @Override
    protected void map(LongWritable offset, Text line, Context out) {
      String[] numbers = line.toString().split(" ");
      double margin = 0;
      for (int j = 0; j < weights.length; j++) {
        features[j] = Double.parseDouble(numbers[j + 1]);
        margin += weights[j] * features[j];
      }
      double error = 1 / (1 + Math.exp(-margin)) - Double.parseDouble(numbers[0]);
      sum[0]++;
      for (int j = 0; j < weights.length; j++) {
        sum[j + 1] += error * features[j];
      }
    }

    @Override
    protected void cleanup(Context out) throws IOException, InterruptedException {
      for (int j = 0; j < sum.length; j++) {
        out.write(new IntWritable(j), new DoubleWritable(sum[j]));
      }
    }
  }

  public static final class Sum
      extends Reducer<IntWritable, DoubleWritable, IntWritable, DoubleWritable> {
    @Override
    protected void reduce(IntWritable index, Iterable<DoubleWritable> parts, Context out)
        throws IOException, InterruptedException {
      double sum = 0;
      for (DoubleWritable part : parts) {
        sum += part.get();
      }
      out.write(index, new DoubleWritable(sum));
    }
  }
}
