//go:build bench

package bench

import (
	"errors"
	"io"
	"runtime"
	"strconv"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/blockstore"
	"tusker/integration/internal/harness"
	"tusker/integration/internal/peers"
)

const jobWarmUpBytes = 1 << 20

// A job is the same work written for each engine.
type job struct {
	work          string
	example, java string // its name for `tusker example`, and its method in Jobs.java
	generate      generator
	fullBytes     int64
	sortedBy      int // its output is in order of so many leading bytes, across all parts
}

var jobs = []job{
	{work: "word count", example: "mr-wordcount", java: "Jobs.wordCount", generate: zipfText, fullBytes: 1 << 30},
	{work: "sort", example: "mr-sort", java: "Jobs.sort", generate: randomLines, fullBytes: 10_000_000 * sortLineBytes, sortedBy: sortLineBytes - 1},
}

// tunedYARN spares Hadoop the waits and spills that its defaults would cost on one small machine.
var tunedYARN = peers.Properties{
	"dfs.replication":                                         "1",
	"mapreduce.client.submit.file.replication":                "1",
	"mapreduce.job.reduces":                                   strconv.Itoa(runtime.NumCPU()),
	"mapreduce.job.reduce.slowstart.completedmaps":            "1",
	"mapreduce.task.io.sort.mb":                               "768",
	"mapreduce.reduce.input.buffer.percent":                   "0.7",
	"mapreduce.map.speculative":                               "false",
	"mapreduce.reduce.speculative":                            "false",
	"mapreduce.client.completion.pollinterval":                "100",
	"yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms":   "100",
	"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "100",
}

// jobContenders starts Hadoop's YARN, and returns who runs jobs.
func (r *rig) jobContenders(t *testing.T) []contender {
	contenders := []contender{r.tusker.byGo()}
	if r.peer != nil {
		r.hdfs.StartYARN(t, tunedYARN)
		onYARN := *r.peer
		onYARN.daemons, onYARN.java = r.hdfs.PIDs, r.hadoop.StartClient(t, r.hdfs.Conf)
		contenders = append(contenders, onYARN.byJava())
	}
	return contenders
}

// mapReduce measures the row mapreduce: each job from its submission to its published output.
func (b *bench) mapReduce(t *testing.T, r *rig, contenders []contender) {
	const input, output = "/bench/input", "/bench/output"
	round := func(all tally, j job, want digest) {
		for _, c := range contenders {
			b.measure(t, all, j.work, c, func() {
				if c.language == "Java" {
					c.java.Call(t, nil, j.java, input, output)
				} else {
					r.cluster.Tusker("example", "-D", "dfs.replication=1", j.example, input, output).OK(t)
				}
			})
			if got := c.digestOutput(t, output, j.sortedBy); got != want {
				t.Fatalf("%s's %s gave %+v, want %+v", c.name, j.work, got, want)
			}
			c.discard(t, output)
		}
	}
	// Containers are new JVMs each time, so one small job warms all that can be warmed.
	round(tally{}, jobs[0], r.store(t, input, jobs[0].generate, jobWarmUpBytes))

	for _, j := range jobs {
		for _, s := range r.sides() {
			s.discard(t, input)
		}
		size := b.scaled(j.fullBytes)
		want, all := r.store(t, input, j.generate, size), tally{}
		b.repeat(func() { round(all, j, want) })
		b.report(t, contest{
			row: "mapreduce", work: j.work + ", " + humanize.IBytes(uint64(size)), target: 4,
			ours: all.of(j.work, "Tusker", "Go"), peer: all.of(j.work, "Hadoop", "Java"),
		}.line())
	}
}

// store generates one input into both systems.
func (r *rig) store(t *testing.T, path string, generate generator, size int64) digest {
	var copies []io.Writer
	for _, s := range r.sides() {
		w, err := s.fs.Create(t.Context(), path, blockstore.CreateOptions{Replication: 1})
		harness.Must(t, err)
		defer func() { harness.Must(t, w.Close()) }()
		copies = append(copies, w)
	}
	want, err := generate(io.MultiWriter(copies...), size)
	harness.Must(t, err)
	return want
}

// digestOutput reads all parts of a job's output, checking that its lines are in order of their first sortedBy bytes.
func (s *side) digestOutput(t *testing.T, dir string, sortedBy int) digest {
	parts, err := s.fs.Glob(t.Context(), dir+"/part-*")
	harness.Must(t, err)
	got := orderedDigest{sortedBy: sortedBy}
	for _, part := range parts {
		file, err := s.fs.Open(t.Context(), part.Path())
		harness.Must(t, err)
		if err := errors.Join(got.read(file), file.Close()); err != nil {
			t.Fatalf("%s: %s: %v", s.name, part.Path(), err)
		}
	}
	return got.digest
}
