//go:build bench

package bench

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/integration/internal/harness"
)

const (
	smallGrantMiB = 128
	// With largeGrantMiB, a map's sort buffer holds all of its split.
	largeGrantMiB  = 1024
	maxSpillFactor = 2
)

// A spillJob sorts and groups through one engine.
type spillJob struct {
	engine, command, program string
	// With one attempt, a task that is killed for outgrowing its grant fails the job.
	settings func(grantMiB int) []string
}

var spillJobs = []spillJob{
	{"MapReduce", "mapreduce", "groupjob", func(grant int) []string {
		return []string{
			fmt.Sprint("-Dmapreduce.map.memory.mb=", grant), fmt.Sprint("-Dmapreduce.reduce.memory.mb=", grant),
			"-Dmapreduce.map.maxattempts=1", "-Dmapreduce.reduce.maxattempts=1",
		}
	}},
	{"RDDs", "spark", "rddbench", func(grant int) []string {
		return []string{fmt.Sprint("-Dspark.executor.memory=", grant, "m"), "-Dspark.task.maxFailures=1"}
	}},
}

const spillInput, spillOutput = "/bench/skewed", "/bench/output"

// spill measures the row spill: one job on one input, in containers with a tenth of its size and in roomy ones.
func (b *bench) spill(t *testing.T) {
	r, size := startAlone(t), b.scaled(10*int64(runtime.NumCPU())*smallGrantMiB<<20)
	want := r.store(t, spillInput, skewedLines, size)
	for _, job := range spillJobs {
		b.spillThrough(t, r, job, size, want)
	}
}

func (b *bench) spillThrough(t *testing.T, r *rig, job spillJob, size int64, want digest) {
	program, all, c := harness.Build(t, "tusker/integration/internal/"+job.program), tally{}, r.tusker.byGo()
	name := func(grant int) string { return fmt.Sprint(job.engine, " group in ", grant, " MiB") }
	b.repeat(func() {
		for _, grant := range []int{smallGrantMiB, largeGrantMiB} {
			b.measure(t, all, name(grant), c, func() {
				r.cluster.Tusker(slices.Concat([]string{job.command, "submit", "-Ddfs.replication=1"}, job.settings(grant), []string{program, spillInput, spillOutput})...).OK(t)
			})
			if got := c.digestOutput(t, spillOutput, hotKeyBytes); got != want {
				t.Fatalf("%s gave %+v, want %+v", name(grant), got, want)
			}
			c.discard(t, spillOutput)
		}
	})

	small, large := all.of(name(smallGrantMiB), "Tusker", "Go"), all.of(name(largeGrantMiB), "Tusker", "Go")
	factor := median(small.seconds) / median(large.seconds)
	work := fmt.Sprintf("%s: sort and group %s, half under one key, in containers of %d MiB", job.engine, humanize.IBytes(uint64(size)), smallGrantMiB)
	b.report(t, line{
		row: "spill", work: fmt.Sprintf("%s; the peer is the same in %d MiB", work, largeGrantMiB),
		tusker: describeSeconds(small.seconds), peer: describeSeconds(large.seconds), ratio: fmt.Sprintf("%.2f× the time", factor),
		target: fmt.Sprintf("at most %d×", maxSpillFactor), verdict: verdict(factor <= maxSpillFactor),
	})
	b.report(t, line{
		row: "spill", work: job.engine + ": memory of the largest container", tusker: humanize.IBytes(small.largestChild), peer: humanize.IBytes(large.largestChild),
		target: fmt.Sprint(smallGrantMiB, " MiB"), verdict: verdict(small.largestChild <= smallGrantMiB<<20),
	})
}
