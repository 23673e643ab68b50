package examples

import (
	"bufio"

	"tusker/compute/mapreduce"
)

// mrSort makes each line a key, and lets the shuffle do the work.
var mrSort = mapreduce.Define("mr-sort", func(p paths) mapreduce.Job[string, struct{}] {
	return mapreduce.Job[string, struct{}]{
		Inputs:     []string{p.in},
		Recursive:  true,
		Output:     p.out,
		TotalOrder: true,
		Map: func(line mapreduce.Line, emit func(string, struct{})) error {
			emit(line.Text, struct{}{})
			return nil
		},
		Reduce: writeCopies,
	}
})

func writeCopies(line string, copies *mapreduce.Values[struct{}], out *bufio.Writer) error {
	for range copies.All() {
		if _, err := out.Write(append(append(out.AvailableBuffer(), line...), '\n')); err != nil {
			return err
		}
	}
	return nil
}
