import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.concat_ws;
import static org.apache.spark.sql.functions.explode;
import static org.apache.spark.sql.functions.split;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.LongStream;
import java.util.stream.StreamSupport;
import org.apache.spark.HashPartitioner;
import org.apache.spark.Partitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.Function;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/**
 * The benchmark's jobs for Spark, in one JVM that stays warm. A request is a line of JSON, ["job",
 * input, output, iterations], and its answer is {"result": ...}. A failure ends the program.
 */
public final class Bench {
  private static SparkSession session;
  private static JavaSparkContext spark;

  private Bench() {}

  public static void main(String[] args) throws Exception {
    PrintStream replies = System.out;
    System.setOut(System.err);
    Class<?>[] shuffled = {long[].class, double[].class, CityDay.class};
    SparkConf conf = new SparkConf().registerKryoClasses(shuffled);
    session = SparkSession.builder().config(conf).getOrCreate();
    spark = new JavaSparkContext(session.sparkContext());
    ObjectMapper json = new ObjectMapper();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      Object result = run(json.readTree(line));
      replies.println(json.writeValueAsString(Collections.singletonMap("result", result)));
    }
    session.stop();
  }

  private static Object run(JsonNode request) {
    String in = request.path(1).asText();
    String out = request.path(2).asText();
    int iterations = request.path(3).asInt();
    switch (request.get(0).asText()) {
      case "wordcount" -> wordCount(in, out);
      case "wordcount-frame" -> wordCountFrame(in, out);
      case "sort" -> sort(in, out);
      case "sort-frame" -> session.read().text(in).sort("value").write().text(out);
      case "pagerank" -> pageRank(in, out, iterations);
      case "logreg" -> {
        return logisticRegression(in, out, iterations);
      }
      case "struct-keys" -> sumByKey(amounts(in, CityDay::parse), out);
      case "long-keys" -> sumByKey(amounts(in, key -> key), out);
      case "unique-keys" -> sumByKey(amounts(in, Long::parseLong), out);
      case "skewed-join" -> skewedJoin(in, out);
      case "clean" -> clean();
      default -> throw new IllegalArgumentException("no such job: " + request);
    }
    return null;
  }

  /** Drops what a job has left, so that the next starts with an empty heap. */
  private static void clean() {
    spark.getPersistentRDDs().values().forEach(rdd -> rdd.unpersist(true));
    System.gc(); // This is also what makes Spark delete shuffle files.
  }

  private static JavaRDD<String> lines(String in) {
    return spark.textFile(in, spark.defaultParallelism());
  }

  private static void wordCount(String in, String out) {
    lines(in)
        .flatMap(line -> Arrays.asList(line.split(" ")).iterator())
        .mapToPair(word -> new Tuple2<>(word, 1L))
        .reduceByKey(Long::sum)
        .map(count -> count._1() + "\t" + count._2())
        .saveAsTextFile(out);
  }

  private static void wordCountFrame(String in, String out) {
    session
        .read()
        .text(in)
        .select(explode(split(col("value"), " ")).as("word"))
        .groupBy("word")
        .count()
        .select(concat_ws("\t", col("word"), col("count").cast("string")))
        .write()
        .text(out);
  }

  private static void sort(String in, String out) {
    lines(in).mapToPair(line -> new Tuple2<>(line, null)).sortByKey().keys().saveAsTextFile(out);
  }

  /** Kryo's field serializer cannot fill a record, so this is a class. */
  private static final class CityDay {
    private String city;
    private int day;

    static CityDay parse(String text) {
      int space = text.indexOf(' ');
      CityDay key = new CityDay();
      key.city = text.substring(0, space);
      key.day = Integer.parseInt(text, space + 1, text.length(), 10);
      return key;
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof CityDay key && day == key.day && city.equals(key.city);
    }

    @Override
    public int hashCode() {
      return city.hashCode() * 1009 + day;
    }

    @Override
    public String toString() {
      return city + " " + day;
    }
  }

  private static <K> JavaPairRDD<K, Long> amounts(String in, Function<String, K> parseKey) {
    return lines(in)
        .mapToPair(
            line -> {
              int space = line.lastIndexOf(' ');
              long amount = Long.parseLong(line, space + 1, line.length(), 10);
              return new Tuple2<>(parseKey.call(line.substring(0, space)), amount);
            });
  }

  private static <K> void sumByKey(JavaPairRDD<K, Long> amounts, String out) {
    amounts.reduceByKey(Long::sum).map(total -> total._1() + "\t" + total._2()).saveAsTextFile(out);
  }

  private static void skewedJoin(String in, String out) {
    JavaPairRDD<Long, Long> regions =
        spark
            .parallelize(List.of(1_000_000L))
            .flatMap(shops -> LongStream.range(0, shops).iterator())
            .mapToPair(shop -> new Tuple2<>(shop, shop % 1000));
    sumByKey(amounts(in, Long::parseLong).join(regions).values().mapToPair(Tuple2::swap), out);
  }

  /** Links and ranks share a partitioner, so that only the shares of rank are shuffled. */
  private static void pageRank(String in, String out, int iterations) {
    Partitioner byPage = new HashPartitioner(spark.defaultParallelism());
    JavaPairRDD<Long, long[]> links =
        lines(in)
            .mapToPair(Bench::edge)
            .groupByKey(byPage)
            .mapValues(Bench::unboxed)
            .cache();
    JavaPairRDD<Long, Double> ranks = links.mapValues(targets -> 1.0);
    for (int i = 0; i < iterations; i++) {
      ranks =
          links
              .join(ranks, byPage)
              .flatMapToPair(page -> shares(page._2()._1(), page._2()._2()).iterator())
              .reduceByKey(byPage, Double::sum)
              .mapValues(sum -> 0.15 + 0.85 * sum);
    }
    ranks.map(page -> page._1() + "\t" + page._2()).saveAsTextFile(out);
  }

  private static Tuple2<Long, Long> edge(String line) {
    int space = line.indexOf(' ');
    return new Tuple2<>(
        Long.parseLong(line, 0, space, 10), Long.parseLong(line, space + 1, line.length(), 10));
  }

  private static long[] unboxed(Iterable<Long> pages) {
    return StreamSupport.stream(pages.spliterator(), false).mapToLong(Long::longValue).toArray();
  }

  private static List<Tuple2<Long, Double>> shares(long[] targets, double rank) {
    Double share = rank / targets.length;
    List<Tuple2<Long, Double>> shares = new ArrayList<>(targets.length);
    for (long target : targets) {
      shares.add(new Tuple2<>(target, share));
    }
    return shares;
  }

  /** Returns the seconds that each iteration took, the first with the load. */
  private static double[] logisticRegression(String in, String out, int iterations) {
    long began = System.nanoTime();
    JavaRDD<double[]> points = lines(in).map(Bench::numbers);
    double[] weights = new double[points.first().length - 1];
    points.cache();
    double[] seconds = new double[iterations];
    for (int i = 0; i < iterations; i++) {
      double[] total =
          points.aggregate(
              new double[weights.length + 1],
              (sum, point) -> addGradient(sum, point, weights),
              Bench::add);
      for (int j = 0; j < weights.length; j++) {
        weights[j] -= total[j + 1] / total[0];
      }
      long now = System.nanoTime();
      seconds[i] = (now - began) / 1e9;
      began = now;
    }
    List<String> result = new ArrayList<>();
    for (int j = 0; j < weights.length; j++) {
      result.add(j + "\t" + weights[j]);
    }
    spark.parallelize(result, 1).saveAsTextFile(out);
    return seconds;
  }

  private static double[] numbers(String line) {
    return Arrays.stream(line.split(" ")).mapToDouble(Double::parseDouble).toArray();
  }

  /** A point is its label and then its features; a sum is a count and then a gradient. */
  private static double[] addGradient(double[] sum, double[] point, double[] weights) {
    double margin = 0;
    for (int j = 0; j < weights.length; j++) {
      margin += weights[j] * point[j + 1];
    }
    double error = 1 / (1 + Math.exp(-margin)) - point[0];
    sum[0]++;
    for (int j = 1; j < point.length; j++) {
      sum[j] += error * point[j];
    }
    return sum;
  }

  private static double[] add(double[] sum, double[] other) {
    for (int j = 0; j < sum.length; j++) {
      sum[j] += other[j];
    }
    return sum;
  }
}
