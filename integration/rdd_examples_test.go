package integration

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"tusker/blockstore"
	"tusker/integration/internal/harness"
)

// rddExample runs one on lines, which it spreads over three files, and returns its output.
func (c *jobCluster) rddExample(t *testing.T, name string, lines []string, args ...string) string {
	t.Helper()
	in, out := "/"+name+"/in", "/"+name+"/out"
	for i := range 3 {
		c.store(t, fmt.Sprint(in, "/", i), asLines(lines[i*len(lines)/3:(i+1)*len(lines)/3]), blockstore.CreateOptions{})
	}
	c.Tusker(append([]string{"example", name, "-Dspark.default.parallelism=3", in, out}, args...)...).OK(t)
	return c.savedText(t, out)
}

func numberRows(t *testing.T, text string) (rows [][]float64) {
	t.Helper()
	for line := range strings.Lines(text) {
		var row []float64
		for field := range strings.FieldsSeq(line) {
			x, err := strconv.ParseFloat(field, 64)
			harness.Must(t, err)
			row = append(row, x)
		}
		rows = append(rows, row)
	}
	return rows
}

// requireRows compares lines of numbers, in any order.
func requireRows(t *testing.T, text string, want [][]float64) {
	t.Helper()
	byFirst := cmpopts.SortSlices(func(a, b []float64) bool { return a[0] < b[0] })
	if diff := cmp.Diff(want, numberRows(t, text), byFirst, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Fatalf("the output (-want +got):\n%.3000s", diff)
	}
}

func TestRDDExamples(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Nodes: 2, Settings: map[string]string{"dfs.replication": "2"}})
	generate := func(line func(i int, random *rand.Rand) string) (lines []string) {
		random := rand.New(rand.NewPCG(1, 2))
		for i := range 600 {
			lines = append(lines, line(i, random))
		}
		return lines
	}
	words := generate(func(_ int, r *rand.Rand) string {
		return fmt.Sprintf("w%d\té%d  w%d", r.IntN(9), r.IntN(9), r.IntN(9))
	})

	t.Run("wordcount", func(t *testing.T) {
		counts := map[string]int{}
		for word := range strings.FieldsSeq(asLines(words)) {
			counts[word]++
		}
		requireSame(t, "the output", sortedLines(c.rddExample(t, "wordcount", words)), countLines(counts))
	})

	t.Run("sort", func(t *testing.T) {
		requireSame(t, "the output", c.rddExample(t, "sort", words), strings.Join(sortedLines(asLines(words)), ""))
	})

	t.Run("pagerank", func(t *testing.T) {
		const pages = 50 // A ring links them all.
		lines := generate(func(i int, r *rand.Rand) string {
			if i < pages {
				return fmt.Sprint(i, (i+1)%pages)
			}
			return fmt.Sprint(r.IntN(pages), r.IntN(1+r.IntN(pages)))
		})
		links, ranks, degrees := numberRows(t, asLines(lines)), make([][]float64, pages), map[float64]float64{}
		for _, link := range links {
			ranks[int(link[0])] = []float64{link[0], 1}
			degrees[link[0]]++
		}
		for range 4 {
			var received [pages]float64
			for _, link := range links {
				received[int(link[1])] += ranks[int(link[0])][1] / degrees[link[0]]
			}
			for page, sum := range received {
				ranks[page][1] = 0.15 + 0.85*sum
			}
		}
		requireRows(t, c.rddExample(t, "pagerank", lines, "4"), ranks)
	})

	t.Run("kmeans", func(t *testing.T) {
		// The clusters are far apart, so their centres are their means.
		lines := generate(func(i int, r *rand.Rand) string {
			return fmt.Sprint(float64(i%3*100)+r.NormFloat64(), 50+r.NormFloat64())
		})
		means := [][]float64{{0, 0}, {0, 0}, {0, 0}}
		for i, point := range numberRows(t, asLines(lines)) {
			means[i%3][0] += point[0] / 200
			means[i%3][1] += point[1] / 200
		}
		requireRows(t, c.rddExample(t, "kmeans", lines, "3", "3"), means)
	})

	t.Run("logreg", func(t *testing.T) {
		lines := generate(func(i int, r *rand.Rand) string {
			return fmt.Sprint(i%2, float64(i%2)+r.NormFloat64(), r.NormFloat64()-1)
		})
		rows := numberRows(t, asLines(lines))
		var a, b float64
		for range 5 {
			var slopeA, slopeB float64
			for _, row := range rows {
				miss := 1/(1+math.Exp(-a*row[1]-b*row[2])) - row[0]
				slopeA, slopeB = slopeA+miss*row[1], slopeB+miss*row[2]
			}
			a, b = a-slopeA/float64(len(rows)), b-slopeB/float64(len(rows))
		}
		requireRows(t, c.rddExample(t, "logreg", lines, "5"), [][]float64{{0, a}, {1, b}})
	})
}
