//go:build compat

package compat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tusker/integration/internal/harness"
	"tusker/integration/internal/peers"
)

// usePython returns a foreignClient's use for one of the clients in testdata/clients.py.
func usePython(client string) func(*testing.T, target, string) {
	return func(t *testing.T, on target, dir string) {
		peers.Output(t, peers.RequirePython(t).Command(t.Context(), on.conf, "testdata/clients.py", client, dir, on.web))
	}
}

// killUnderNativeWriters has victim die while hdfs-native writes so many files
// that it stands at different places in their pipelines.
func killUnderNativeWriters(t *testing.T, on target, victim *harness.Process) {
	const dir, files = "/mid-write", 12
	content := harness.Store(t, on.fs, dir+"/given", blockSize+70_001)
	peers.Output(t, peers.RequirePython(t).Command(t.Context(), on.conf,
		"testdata/native_writers.py", dir, strconv.Itoa(files), strconv.Itoa(victim.PID())))
	for i := range files {
		harness.RequireFile(t, on.fs, fmt.Sprint(dir, "/", i), content)
	}
}

// parquetJob returns a command that submits parquetjob to a cluster, from any environment.
func parquetJob(t *testing.T, c *harness.Cluster) []string {
	finders := slices.DeleteFunc(c.Env(), func(variable string) bool { return !strings.HasPrefix(variable, "TUSKER_") })
	return slices.Concat([]string{"env"}, finders, []string{harness.Binary(t), "spark", "submit", harness.Build(t, "tusker/integration/internal/parquetjob")})
}

// checkParquet has Spark write and query a table, and pyarrow read and copy it.
// Given the command of parquetjob, the same session of Spark exchanges files with that.
func checkParquet(t *testing.T, on target, table string, job ...string) {
	const rows = "150000" // So many give files of several blocks.
	python := peers.RequirePython(t)
	t.Run("Spark", func(t *testing.T) {
		spark := python.SparkSubmit(t, on.conf, peers.QuickSpark, append([]string{"testdata/spark_parquet.py", table, rows}, job...)...)
		spark.Env = append(spark.Env, "PYTHONDONTWRITEBYTECODE=1")
		peers.Output(t, spark)
		harness.RequireFile(t, on.fs, table+"/_SUCCESS", nil)
	})
	t.Run("pyarrow", func(t *testing.T) {
		peers.Output(t, python.Command(t.Context(), on.conf, "testdata/arrow_parquet.py", table, rows, on.web))
	})
}
