//go:build bench

package bench

import (
	"fmt"
	"io"
	"regexp"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"tusker/integration/internal/harness"
	"tusker/integration/internal/peers"
)

const (
	rddInput, rddOutput = "/bench/rdd-input", "/bench/rdd-output"
	// A JVM is warmed by a round on this part of the input.
	warmUpDivisor = 16
)

// A batchRow times one of `tusker example`, from the command's start to its
// exit, against jobs in a Spark that is running already.
type batchRow struct {
	name     string
	fullSize int64
	describe func(size int64) string
	// prepare stores an input, and returns the check of a side's output.
	prepare func(t *testing.T, r *rig, size int64) (check func(*side))
	rivals  []rival
}

// A rival is a job in Bench.java.
type rival struct {
	job, peer string
	target    float64
}

var (
	wordCountRow = textRow("wordcount", jobs[0], 5, 2.5)
	sortRow      = textRow("sort", jobs[1], 4, 1.5)
	pageRankRow  = batchRow{
		name: "pagerank", fullSize: 5_000_000, rivals: []rival{{"pagerank", "Spark's RDDs", 5}},
		describe: func(edges int64) string {
			return fmt.Sprint(humanize.Comma(edges), " edges, ", iterations, " iterations")
		},
		prepare: func(t *testing.T, r *rig, edges int64) func(*side) {
			want := storeNumbers(t, r, webGraph, edges)
			return func(s *side) { want.require(t, s.name, s.readVector(t, rddOutput)) }
		},
	}
)

// textRow has the input and the answer of a job in the row mapreduce.
func textRow(name string, j job, rddTarget, frameTarget float64) batchRow {
	return batchRow{
		name: name, fullSize: j.fullBytes,
		rivals:   []rival{{name, "Spark's RDDs", rddTarget}, {name + "-frame", "Spark's DataFrames", frameTarget}},
		describe: func(size int64) string { return humanize.IBytes(uint64(size)) },
		prepare: func(t *testing.T, r *rig, size int64) func(*side) {
			want := r.store(t, rddInput, j.generate, size)
			return func(s *side) {
				if got := s.digestOutput(t, rddOutput, j.sortedBy); got != want {
					t.Fatalf("%s's %s gave %+v, want %+v", s.name, j.work, got, want)
				}
			}
		},
	}
}

// storeNumbers generates an input into both systems, and returns the answer for it.
func storeNumbers[A any](t *testing.T, r *rig, generate func(io.Writer, int64) (A, error), size int64) (want A) {
	r.store(t, rddInput, func(w io.Writer, size int64) (_ digest, err error) {
		want, err = generate(w, size)
		return digest{}, err
	}, size)
	debug.FreeOSMemory() // This process counts towards Tusker's memory.
	return want
}

// startSpark returns Spark on real HDFS until the test ends, or nil if either is missing.
func (r *rig) startSpark(t *testing.T) *side {
	if r.peer == nil {
		return nil
	}
	python, err := peers.InstallPython(t.Context())
	if err != nil {
		t.Logf("Spark is missing: %v", err)
		return nil
	}
	spark := *r.peer
	spark.name, spark.java = "Spark", python.StartSparkBench(t, r.hdfs.Conf)
	return &spark
}

func (r *rig) runExample(t *testing.T, name string) harness.Result {
	// Like Spark, it runs one task for each core. The nodes together offer more.
	result := r.cluster.Tusker("example", "-D", "dfs.replication=1", "-D", fmt.Sprint("spark.executor.instances=", runtime.NumCPU()), name, rddInput, rddOutput)
	result.OK(t)
	return result
}

func (r *rig) discardInput(t *testing.T) {
	for _, s := range r.sides() {
		s.discard(t, rddInput)
	}
}

// batch measures one of the rows wordcount, sort and pagerank, and returns Tusker's runs.
func (b *bench) batch(t *testing.T, r *rig, row batchRow) *series {
	spark, size := r.startSpark(t), b.scaled(row.fullSize)
	round := func(all tally, check func(*side)) {
		b.measure(t, all, row.name, r.tusker.byGo(), func() { r.runExample(t, row.name) })
		check(r.tusker)
		r.tusker.discard(t, rddOutput)
		if spark == nil {
			return
		}
		for _, rival := range row.rivals {
			b.measure(t, all, rival.job, spark.byJava(), func() { spark.java.Call(t, nil, rival.job, rddInput, rddOutput, iterations) })
			check(spark)
			spark.java.Call(t, nil, "clean")
			spark.discard(t, rddOutput)
		}
	}
	round(tally{}, row.prepare(t, r, size/warmUpDivisor))
	r.discardInput(t)

	all, check := tally{}, row.prepare(t, r, size)
	b.repeat(func() { round(all, check) })
	r.discardInput(t)
	for _, rival := range row.rivals {
		b.report(t, contest{
			row: row.name, work: row.describe(size) + "; the peer is " + rival.peer, target: rival.target,
			ours: all.of(row.name, "Tusker", "Go"), peer: all.of(rival.job, "Spark", "Java"),
		}.line())
	}
	return all.of(row.name, "Tusker", "Go")
}

// iterate measures the row iterate: the mean time of an iteration after the
// first, which loads the points. Hadoop keeps nothing between iterations, so
// each of its runs is one job, for the last of them.
func (b *bench) iterate(t *testing.T, r *rig, onYARN []contender) {
	const work = "logreg"
	spark, size := r.startSpark(t), b.scaled(200e6)
	round := func(all tally, steps [][features]float64) {
		want := vectorOf(steps[iterations][:])
		cached := func(c contender, run func() (seconds []float64)) {
			var seconds []float64
			b.measure(t, all, work, c, func() { seconds = run() })
			want.require(t, c.name, c.readVector(t, rddOutput))
			c.discard(t, rddOutput)
			if len(seconds) != iterations {
				t.Fatalf("%s reported %d iterations, want %d", c.name, len(seconds), iterations)
			}
			t.Logf("%s's iterations: %.3f s", c.name, seconds)
			if s := all.of(work, c.name, c.language); !b.profiling {
				s.seconds[len(s.seconds)-1] = mean(seconds[1:])
			}
		}
		cached(r.tusker.byGo(), func() []float64 { return iterationSeconds(t, r.runExample(t, work).Stderr) })
		if spark != nil {
			cached(spark.byJava(), func() (seconds []float64) {
				spark.java.Call(t, &seconds, work, rddInput, rddOutput, iterations)
				return seconds
			})
			spark.java.Call(t, nil, "clean")
		}
		for _, c := range onYARN {
			var got []float64
			b.measure(t, all, work, c, func() { c.java.Call(t, &got, "Regression.step", rddInput, rddOutput, steps[iterations-1]) })
			want.require(t, c.name, vectorOf(got))
			c.discard(t, rddOutput)
		}
	}
	round(tally{}, storeNumbers(t, r, labelledPoints, size/warmUpDivisor))
	r.discardInput(t)

	all, steps := tally{}, storeNumbers(t, r, labelledPoints, size)
	b.repeat(func() { round(all, steps) })
	r.discardInput(t)
	report := func(system, peer string, target float64) {
		l := contest{
			row: "iterate", work: fmt.Sprint("an iteration of logistic regression, ", humanize.Bytes(uint64(size)), "; the peer is ", peer),
			target: target, ours: all.of(work, "Tusker", "Go"), peer: all.of(work, system, "Java"),
		}.line()
		l.cpu = "" // It is known only for a whole run.
		b.report(t, l)
	}
	report("Hadoop", "Hadoop's MapReduce", 100)
	report("Spark", "Spark's RDDs", 3)
}

var iterationLine = regexp.MustCompile(`iteration \d+ took (\S+)`)

func iterationSeconds(t *testing.T, progress string) (seconds []float64) {
	for _, match := range iterationLine.FindAllStringSubmatch(progress, -1) {
		took, err := time.ParseDuration(match[1])
		harness.Must(t, err)
		seconds = append(seconds, took.Seconds())
	}
	return seconds
}

func mean(values []float64) (sum float64) {
	for _, x := range values {
		sum += x
	}
	return sum / float64(len(values))
}
