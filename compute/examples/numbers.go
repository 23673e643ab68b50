package examples

import (
	"fmt"
	"iter"
	"math"
	"strconv"

	"tusker/compute/rdd"
)

// readRows parses each line that is not blank into numbers, and makes a record of them.
// The slice that convert gets is used again.
func readRows[N, T any](b *rdd.Builder, path string, parse func(string) (N, error), convert func([]N) (T, error)) rdd.RDD[T] {
	return rdd.MapPartitions(rdd.TextFile(b, path), func(_ int, lines iter.Seq[string], emit func(T)) (err error) {
		var row []N
		visit := func(word string) {
			n, failure := parse(word)
			if row = append(row, n); failure != nil {
				err = failure
			}
		}
		for line := range lines {
			row = row[:0]
			if eachWord(line, visit); len(row) == 0 {
				continue
			}
			var record T
			if err == nil {
				record, err = convert(row)
			}
			if err != nil {
				return fmt.Errorf("the line %.80q: %w", line, err)
			}
			emit(record)
		}
		return nil
	})
}

func parseInt(word string) (int64, error) { return strconv.ParseInt(word, 10, 64) }

func parseFloat(word string) (float64, error) {
	x, err := strconv.ParseFloat(word, 64)
	if err == nil && (math.IsNaN(x) || math.IsInf(x, 0)) {
		err = fmt.Errorf("%s is not a finite number", word)
	}
	return x, err
}

// addTo returns a, with b times scale added to it.
func addTo(a, b []float64, scale float64) []float64 {
	a = a[:len(b)]
	for i, x := range b {
		a[i] += scale * x
	}
	return a
}

// requireWidth fails the task, since one short line would spoil every sum.
func requireWidth(row []float64, width int) {
	if len(row) != width {
		panic(fmt.Sprintf("a line has %d coordinates, but the first has %d", len(row), width))
	}
}

// lines is a small result on its way to a file.
type lines struct {
	Text []string
	Out  string
}

var saveLines = rdd.Define("save-lines", func(b *rdd.Builder, l lines) rdd.Action[int64] {
	return rdd.Save(rdd.Parallelize(b, l.Text, rdd.Partitions(1)), rdd.Text(), l.Out)
})
