package peers;

import java.io.IOException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.partition.InputSampler;
import org.apache.hadoop.mapreduce.lib.partition.TotalOrderPartitioner;
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;

/** The benchmark's jobs for Hadoop MapReduce. */
public final class Jobs {
  private static final int SORT_SAMPLES = 10_000;

  private Jobs() {}

  /** Writes "word TAB count" lines. */
  public static void wordCount(String input, String output) throws Exception {
    Job job = job(input, output);
    job.setMapperClass(Words.class);
    job.setCombinerClass(LongSumReducer.class);
    job.setReducerClass(LongSumReducer.class);
    job.setOutputValueClass(LongWritable.class);
    run(job);
  }

  /** Sorts lines without tabs, so that the output's parts are in order one after another. */
  public static void sort(String input, String output) throws Exception {
    Job job = job(input, output);
    job.setInputFormatClass(KeyValueTextInputFormat.class);
    job.setMapperClass(Keys.class);
    job.setOutputValueClass(NullWritable.class);
    job.setPartitionerClass(TotalOrderPartitioner.class);
    Path boundaries = new Path(output + ".boundaries");
    TotalOrderPartitioner.setPartitionFile(job.getConfiguration(), boundaries);
    InputSampler.writePartitionFile(job, new InputSampler.SplitSampler<Text, Text>(SORT_SAMPLES));
    run(job);
  }

  static Job job(String input, String output) throws IOException {
    Job job = Job.getInstance(Client.configuration());
    job.setJarByClass(Jobs.class);
    job.setOutputKeyClass(Text.class);
    FileInputFormat.addInputPath(job, new Path(input));
    FileOutputFormat.setOutputPath(job, new Path(output));
    return job;
  }

  static void run(Job job) throws Exception {
    if (!job.waitForCompletion(false)) {
      throw new IOException("job failed: " + job.getStatus().getFailureInfo());
    }
  }

  /** Splits bytes at ASCII white space, sparing the decoding that Hadoop's own example does. */
  public static final class Words extends Mapper<LongWritable, Text, Text, LongWritable> {
    private static final LongWritable ONE = new LongWritable(1);
    private final Text word = new Text();

    @Override
    protected void map(LongWritable offset, Text line, Context out)
        throws IOException, InterruptedException {
      byte[] bytes = line.getBytes();
      int length = line.getLength();
      for (int start = 0, end = 0; end <= length; end++) {
        if (end == length || bytes[end] == ' ' || (bytes[end] >= '\t' && bytes[end] <= '\r')) {
          if (end > start) {
            word.set(bytes, start, end - start);
            out.write(word, ONE);
          }
          start = end + 1;
        }
      }
    }
  }

  public static final class Keys extends Mapper<Text, Text, Text, NullWritable> {
    @Override
    protected void map(Text line, Text empty, Context out)
        throws IOException, InterruptedException {
      out.write(line, NullWritable.get());
    }
  }
}
