// Command rddbench holds the RDD programs that only benchmarks run.
//
//	rddbench IN OUT        groups lines by their first ten bytes, and writes them sorted by those
//	rddbench SHAPE IN OUT  sums the amounts that end the lines, by keys of that shape
//	rddbench ROUNDS        iterates, and prints each round's seconds and, every hundred, the driver's heap
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"tusker/compute/rdd"
)

const (
	keyBytes        = 10
	checkpointEvery = 10
	roundKeys       = 10_000
)

var group = rdd.Define("group", func(b *rdd.Builder, paths []string) rdd.Action[int64] {
	keyed := rdd.Map(rdd.TextFile(b, paths[0]), func(line string) rdd.Pair[string, string] { return rdd.KV(line[:keyBytes], line[keyBytes:]) })
	lines := rdd.FlatMap(rdd.GroupByKey(keyed), func(g rdd.Pair[string, rdd.Values[string]], emit func(string)) {
		for rest := range g.Value.All() {
			emit(g.Key + rest)
		}
	})
	return rdd.Save(rdd.Sort(lines), rdd.Text(), paths[1])
})

type totals = rdd.RDD[rdd.Pair[int, int]]

// round shuffles what the last one made.
var round = rdd.Define("round", func(b *rdd.Builder, last totals) totals {
	if last.IsZero() {
		last = rdd.FlatMap(rdd.Parallelize(b, []int{roundKeys}), func(n int, emit func(rdd.Pair[int, int])) {
			for key := range n {
				emit(rdd.KV(key, 1))
			}
		})
	}
	moved := rdd.Map(last, func(p rdd.Pair[int, int]) rdd.Pair[int, int] { return rdd.KV((p.Key+1)%roundKeys, p.Value) })
	return rdd.ReduceByKey(moved, func(a, b int) int { return a + b }).Persist(rdd.Memory)
})

func iterate(ctx context.Context, app *rdd.App, rounds int) (err error) {
	var r totals
	for i := 1; i <= rounds; i++ {
		began := time.Now()
		if r, err = round.Apply(ctx, app, r); err != nil {
			return err
		}
		if n, err := r.Count(ctx); n != roundKeys {
			return fmt.Errorf("round %d counted %d: %w", i, n, err)
		}
		if i%checkpointEvery == 0 {
			if err := r.Checkpoint(ctx); err != nil {
				return err
			}
		}
		fmt.Println("seconds", time.Since(began).Seconds())
		if i%100 == 0 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			fmt.Println("heap", stats.HeapAlloc)
		}
	}
	return nil
}

func main() {
	rdd.Main(func(ctx context.Context, app *rdd.App) error {
		if rounds, err := strconv.Atoi(os.Args[1]); err == nil {
			return iterate(ctx, app, rounds)
		}
		if args := os.Args[1:]; len(args) == 3 {
			_, err := rdd.Run(ctx, app, shape, shapeArgs{args[0], args[1], args[2]})
			return err
		}
		_, err := rdd.Run(ctx, app, group, os.Args[1:])
		return err
	})
}
