//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/integration/internal/harness"
)

const (
	shapeKeys    = 1_000_000
	shapeRegions = 1000
)

// A shape is a job in both rddbench and Bench.java. It sums the amounts that end the lines of its input.
type shape struct {
	job, work string
	lines     int64
	// draw returns a line's key, and the key that its amount is to be reported under.
	draw func(random *rand.Rand, line int64) (key, total string)
}

var shapes = []shape{
	{"struct-keys", "a million keys of a string and a number", 20_000_000, func(random *rand.Rand, _ int64) (string, string) {
		key := fmt.Sprint("city-", random.IntN(1000), " ", random.IntN(1000))
		return key, key
	}},
	{"long-keys", "a million keys of 80 bytes", 10_000_000, func(random *rand.Rand, _ int64) (string, string) {
		key := fmt.Sprintf("https://shop.example/catalogue/outdoor/tents-and-shelters/item?colour=red&%06d", random.IntN(shapeKeys))
		return key, key
	}},
	{"unique-keys", "keys of which one in a hundred repeats", 10_000_000, func(_ *rand.Rand, line int64) (string, string) {
		const scatter = 0x9e3779b97f4a7c15
		key := fmt.Sprint(uint64(line-line/100) * scatter >> 1)
		return key, key
	}},
	{"skewed-join", "joined with a million keys, half of them with one", 20_000_000, func(random *rand.Rand, line int64) (string, string) {
		key := random.Int64N(shapeKeys) * (line % 2)
		return fmt.Sprint(key), fmt.Sprint(key % shapeRegions)
	}},
}

func (s shape) generate(w io.Writer, lines int64) (want digest, _ error) {
	random, out, totals := rand.New(rand.NewPCG(3, 3)), bufio.NewWriterSize(w, 1<<20), map[string]int{}
	for line := range lines {
		key, total := s.draw(random, line)
		amount := random.IntN(100)
		totals[total] += amount
		fmt.Fprintln(out, key, amount) // Flush reports any failure.
	}
	for key, total := range totals {
		want.add(fmt.Appendf(nil, "%s\t%d", key, total))
	}
	return want, out.Flush()
}

// shapes measures the row shapes, which shows that the engine is not tuned to the headline rows' keys alone.
func (b *bench) shapes(t *testing.T, r *rig) {
	spark, program := r.startSpark(t), harness.Build(t, "tusker/integration/internal/rddbench")
	for _, s := range shapes {
		round := func(all tally, want digest) {
			run := func(c contender, job func()) {
				b.measure(t, all, s.job, c, job)
				if got := c.digestOutput(t, rddOutput, 0); got != want {
					t.Fatalf("%s's %s gave %+v, want %+v", c.name, s.job, got, want)
				}
				c.discard(t, rddOutput)
			}
			run(r.tusker.byGo(), func() {
				r.cluster.Tusker("spark", "submit", "-Ddfs.replication=1", fmt.Sprint("-Dspark.executor.instances=", runtime.NumCPU()), program, s.job, rddInput, rddOutput).OK(t)
			})
			if spark != nil {
				run(spark.byJava(), func() { spark.java.Call(t, nil, s.job, rddInput, rddOutput) })
				spark.java.Call(t, nil, "clean")
			}
		}
		lines := b.scaled(s.lines)
		round(tally{}, storeNumbers(t, r, s.generate, lines/warmUpDivisor))
		r.discardInput(t)

		all, want := tally{}, storeNumbers(t, r, s.generate, lines)
		b.repeat(func() { round(all, want) })
		r.discardInput(t)
		b.report(t, contest{
			row: "shapes", work: fmt.Sprintf("%s lines, %s; the peer is Spark's RDDs", humanize.Comma(lines), s.work),
			ours: all.of(s.job, "Tusker", "Go"), peer: all.of(s.job, "Spark", "Java"),
		}.line())
	}
}
