//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"tusker/integration/internal/harness"
)

const (
	iterations   = 10
	edgesPerPage = 10
	features     = 10
	// featureUnits make a feature of 1, so that its text has four decimals.
	featureUnits = 1e4
	// tolerance allows for sums that are taken in another order.
	tolerance = 1e-9
)

// A vector is the answer of a numeric job, by page or by feature.
type vector map[int]float64

func vectorOf(values []float64) vector {
	v := vector{}
	for i, x := range values {
		v[i] = x
	}
	return v
}

// webGraph writes so many edges, whose targets favour the low pages, and returns the pages' ranks.
func webGraph(w io.Writer, edges int64) (vector, error) {
	random, out := rand.New(rand.NewPCG(3, 3)), bufio.NewWriterSize(w, 1<<20)
	links := make([][]int32, edges/edgesPerPage+1)
	for range edges {
		from, to := random.IntN(len(links)), int32(math.Pow(random.Float64(), 2)*float64(len(links)))
		links[from] = append(links[from], to)
		fmt.Fprintln(out, from, to) // Flush reports a failure.
	}
	// A page has no rank, which is 0 here, unless a page that had one links to it.
	ranks := make([]float64, len(links))
	for page := range ranks {
		ranks[page] = 1
	}
	for range iterations {
		sums := make([]float64, len(links))
		for page, targets := range links {
			for _, target := range targets {
				sums[target] += ranks[page] / float64(len(targets))
			}
		}
		for page, sum := range sums {
			if ranks[page] = 0; sum > 0 {
				ranks[page] = 0.15 + 0.85*sum
			}
		}
	}
	want := vector{}
	for page, rank := range ranks {
		if rank > 0 {
			want[page] = rank
		}
	}
	return want, out.Flush()
}

// labelledPoints writes about size bytes of points, and returns the weights at the start and after each iteration.
func labelledPoints(w io.Writer, size int64) ([][features]float64, error) {
	type point struct {
		label int8
		x     [features]int16
	}
	random, out := rand.New(rand.NewPCG(4, 4)), bufio.NewWriterSize(w, 1<<20)
	var points []point
	var line []byte
	for written := int64(0); written < size; written += int64(len(line)) {
		p := point{label: int8(random.IntN(2))}
		line = strconv.AppendInt(line[:0], int64(p.label), 10)
		for i := range p.x {
			// The two classes overlap, and differ more in the later features.
			p.x[i] = int16((2*random.Float64() - 1 + (float64(p.label)-0.5)*float64(i)/features) * featureUnits)
			line = strconv.AppendFloat(append(line, ' '), float64(p.x[i])/featureUnits, 'f', 4, 64)
		}
		points, line = append(points, p), append(line, '\n')
		if _, err := out.Write(line); err != nil {
			return nil, err
		}
	}
	steps := make([][features]float64, iterations+1)
	for step := range iterations {
		var sum [features]float64
		for _, p := range points {
			var margin float64
			for i, x := range p.x {
				margin += steps[step][i] * float64(x) / featureUnits
			}
			miss := 1/(1+math.Exp(-margin)) - float64(p.label)
			for i, x := range p.x {
				sum[i] += miss * float64(x) / featureUnits
			}
		}
		for i := range sum {
			steps[step+1][i] = steps[step][i] - sum[i]/float64(len(points))
		}
	}
	return steps, out.Flush()
}

// readVector reads the lines "index TAB value" in all parts of a job's output.
func (s *side) readVector(t *testing.T, dir string) vector {
	parts, err := s.fs.Glob(t.Context(), dir+"/part-*")
	harness.Must(t, err)
	got := vector{}
	for _, part := range parts {
		text, err := s.fs.ReadFile(t.Context(), part.Path())
		harness.Must(t, err)
		for line := range strings.Lines(string(text)) {
			var index int
			var value float64
			_, err := fmt.Sscan(line, &index, &value)
			if _, twice := got[index]; err != nil || twice {
				t.Fatalf("%s: %s has the line %q, which is malformed or repeats an index (%v)", s.name, part.Path(), line, err)
			}
			got[index] = value
		}
	}
	return got
}

func (want vector) require(t *testing.T, who string, got vector) {
	if len(got) != len(want) {
		t.Fatalf("%s gave %d values, want %d", who, len(got), len(want))
	}
	for index, value := range want {
		if x, ok := got[index]; !ok || !(math.Abs(x-value) <= tolerance*max(1, math.Abs(value))) {
			t.Fatalf("%s gave %v for %d, want %v", who, x, index, value)
		}
	}
}
