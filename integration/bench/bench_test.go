//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tusker/integration/internal/harness"
	"tusker/integration/internal/peers"
)

var rowNames = []string{"write", "read", "erasure", "metadata", "small-files", "mapreduce", "streaming-job", "wordcount", "sort", "pagerank", "shapes", "iterate", "latency", "spark-on-yarn", "spill", "tenfold", "rounds", "tuples", "recovery", "footprint", "namespace"}

// A bench is one run of `make bench`.
type bench struct {
	wanted  map[string]bool
	runs    int
	scale   float64
	profile bool
	dir     string // keeps the table and the profiles

	lines     []line
	profiling bool // the current round is the profiler's, and is not timed
}

func TestBench(t *testing.T) {
	b := newBench(t)
	defer func() { fmt.Printf("\n%s\nSaved in %s\n\n", b.table(), b.dir) }()

	if b.wants("write", "read", "metadata", "small-files", "mapreduce", "streaming-job", "wordcount", "sort", "pagerank", "shapes", "iterate", "latency") {
		t.Run("beside-hadoop", func(t *testing.T) {
			r := startRig(t)
			b.run(t, func(t *testing.T) { b.transfer(t, r) }, "write", "read")
			b.run(t, func(t *testing.T) { b.metadata(t, r) }, "metadata")
			b.run(t, func(t *testing.T) { b.smallFiles(t, r) }, "small-files")
			b.run(t, func(t *testing.T) { b.latency(t, r) }, "latency")
			b.run(t, func(t *testing.T) { b.besideDuckDB(t, "wordcount", jobs[0], b.batch(t, r, wordCountRow)) }, "wordcount")
			b.run(t, func(t *testing.T) { b.besideDuckDB(t, "sort", jobs[1], b.batch(t, r, sortRow)) }, "sort")
			b.run(t, func(t *testing.T) { b.batch(t, r, pageRankRow) }, "pagerank")
			b.run(t, func(t *testing.T) { b.shapes(t, r) }, "shapes")
			if b.wants("iterate", "mapreduce", "streaming-job") {
				contenders := r.jobContenders(t)
				b.run(t, func(t *testing.T) { b.iterate(t, r, contenders[1:]) }, "iterate")
				b.run(t, func(t *testing.T) { b.mapReduce(t, r, contenders) }, "mapreduce")
				b.run(t, func(t *testing.T) { b.streamingJob(t, r, contenders) }, "streaming-job")
			}
		})
	}
	t.Run("plugin", func(t *testing.T) { b.run(t, b.pluginPath, "write", "read") })
	b.run(t, b.sparkOnYARN, "spark-on-yarn")
	b.run(t, b.erasure, "erasure")
	b.run(t, b.spill, "spill")
	b.run(t, b.tenfold, "tenfold")
	b.run(t, b.rounds, "rounds")
	b.run(t, b.tuples, "tuples")
	b.run(t, func(t *testing.T) {
		t.Run("storage", b.recovery)
		t.Run("compute", b.yarnRecovery)
		t.Run("topologies", b.topologyRecovery)
	}, "recovery")
	b.run(t, b.footprint, "footprint")
	b.run(t, b.namespace, "namespace")
}

func newBench(t *testing.T) *bench {
	b := &bench{wanted: map[string]bool{}, profile: os.Getenv("PROFILE") == "1"}
	for name := range strings.SplitSeq(cmp.Or(os.Getenv("ONLY"), strings.Join(rowNames, ",")), ",") {
		if !slices.Contains(rowNames, name) {
			t.Fatalf("ONLY: there is no row %q; choose from %s", name, strings.Join(rowNames, ", "))
		}
		b.wanted[name] = true
	}
	var err error
	if b.runs, err = strconv.Atoi(cmp.Or(os.Getenv("RUNS"), "3")); err != nil || b.runs < 1 {
		t.Fatalf("RUNS=%s: give a whole number above 0", os.Getenv("RUNS"))
	}
	if b.scale, err = strconv.ParseFloat(cmp.Or(os.Getenv("SCALE"), "1"), 64); err != nil || !(b.scale >= 0.001 && b.scale <= 1000) {
		t.Fatalf("SCALE=%s: give a number from 0.001 to 1000", os.Getenv("SCALE"))
	}
	cache, err := peers.CacheDir()
	harness.Must(t, err)
	b.dir = filepath.Join(cache, "bench", time.Now().Format("20060102-150405"))
	harness.Must(t, os.MkdirAll(b.dir, 0o755))
	t.Logf("rows %s; results go to %s", slices.Sorted(maps.Keys(b.wanted)), b.dir)
	return b
}

func (b *bench) wants(rows ...string) bool {
	return slices.ContainsFunc(rows, func(row string) bool { return b.wanted[row] })
}

// run runs work as a subtest if any of the rows that it measures is wanted.
func (b *bench) run(t *testing.T, work func(*testing.T), rows ...string) {
	if b.wants(rows...) {
		t.Run(strings.Join(rows, "+"), work)
	}
}

// repeat calls round once for each run. A round times every contender in turn,
// so that a drift in the machine's speed touches them all.
func (b *bench) repeat(round func()) {
	for range b.runs {
		round()
	}
	if b.profile {
		b.profiling = true
		defer func() { b.profiling = false }()
		round()
	}
}

// scaled returns the share of a full-size amount that SCALE asks for.
func (b *bench) scaled(full int64) int64 { return int64(float64(full) * b.scale) }
