package peers

import (
	"runtime"
	"strconv"
	"testing"
)

// StartSparkBench starts Spark with the jobs of spark/Bench.java, set for
// throughput. A call's method is the name of a job.
func (p *Python) StartSparkBench(t testing.TB, conf string) *Client {
	t.Helper()
	settings := Properties{
		"spark.driver.memory":           "8g",
		"spark.driver.extraJavaOptions": "-XX:+UseParallelGC -Xms8g",
		"spark.serializer":              "org.apache.spark.serializer.KryoSerializer",
		"spark.sql.shuffle.partitions":  strconv.Itoa(4 * runtime.NumCPU()),
		"spark.hadoop.dfs.replication":  "1",
	}
	return &Client{startSession(t, "spark", p.SparkSubmit(t, conf, settings, p.SparkJar(t, "Bench")))}
}
