package rddengine_test

import (
	"context"
	"io/fs"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"tusker/compute/internal/rddengine"
	"tusker/compute/rdd"
)

type round struct {
	Totals rdd.RDD[rdd.Pair[int, int64]]
	Step   rdd.Broadcast[int64]
	Seen   rdd.Accumulator[int64]
}

const roundKeys = 8

// nextRound builds on the last in every way that leaves something to clean up.
var nextRound = rdd.Define("round", func(b *rdd.Builder, r round) rdd.RDD[rdd.Pair[int, int64]] {
	if r.Totals.IsZero() {
		r.Totals = rdd.Map(rdd.Parallelize(b, []int{0, 1, 2, 3, 4, 5, 6, 7}), func(k int) rdd.Pair[int, int64] { return rdd.KV(k, int64(0)) })
	}
	moved := rdd.Map(r.Totals, func(p rdd.Pair[int, int64]) rdd.Pair[int, int64] {
		r.Seen.Add(1)
		return rdd.KV((p.Key+1)%roundKeys, p.Value+r.Step.Value())
	})
	return rdd.ReduceByKey(moved, sum).Persist(rdd.Memory | rdd.Disk | rdd.TwoCopies)
})

var countRound = rdd.Define("count-round", func(_ *rdd.Builder, r rdd.RDD[rdd.Pair[int, int64]]) rdd.Action[int64] {
	return rdd.Foreach(rdd.Sample(r, 1, 0), func(rdd.Pair[int, int64]) error { return nil })
})

type footprint struct{ entries, files, stored, plan int }

func TestAThousandIterationsLeaveNothingBehind(t *testing.T) {
	const iterations, warmUp, checkpointEvery = 1000, 200, 10
	root := t.TempDir()
	budget := rddengine.Budget{Sort: 64 << 10, Cache: 1 << 20, Merge: 1 << 20, Group: 1 << 20}
	err := rddengine.RunLocal(t.Context(), root, nil, budget, nil, func(ctx context.Context, d *rddengine.Driver) (err error) {
		app := (*rdd.App)(d)
		r := round{Seen: rdd.NewAccumulator[int64](app)}
		// Clean-ups run some time after a collection, and reach the executors with later tasks.
		settle := func(limit footprint) (f footprint, heap uint64) {
			for deadline := time.Now().Add(time.Minute); ; {
				runtime.GC()
				if _, err := r.Totals.Count(ctx); err != nil {
					t.Fatal(err)
				}
				f = footprint{stored: countFiles(t, root), plan: d.PlanSize(rddengine.RDD[rdd.Pair[int, int64]](r.Totals).Ref().Node())}
				if f.entries, f.files = d.Footprint(t); f.entries <= limit.entries && f.files <= limit.files && f.stored <= limit.stored && f.plan <= limit.plan {
					break
				}
				if time.Now().After(deadline) {
					t.Fatalf("the application holds %+v, over %+v", f, limit)
				}
			}
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return f, stats.HeapAlloc
		}
		var early uint64
		for i := 1; i <= iterations; i++ {
			if r.Step, err = rdd.NewBroadcast(ctx, app, int64(i)); err != nil {
				return err
			}
			if r.Totals, err = nextRound.Apply(ctx, app, r); err != nil {
				return err
			}
			if i%checkpointEvery == 0 {
				err = r.Totals.Checkpoint(ctx)
			} else {
				_, err = rdd.Run(ctx, app, countRound, r.Totals)
			}
			if err != nil {
				return err
			}
			if i != warmUp && i != iterations {
				continue
			}
			// 200 bytes an iteration are less than one node takes.
			if _, heap := settle(footprint{entries: 20, files: 6, stored: 8, plan: 2}); i == warmUp {
				early = heap
			} else if heap > early+200*(iterations-warmUp) {
				t.Errorf("the heap grew from %d to %d bytes", early, heap)
			}
		}
		last, err := r.Totals.First(ctx)
		if last.Value != iterations*(iterations+1)/2 || r.Seen.Value() != roundKeys*iterations {
			t.Errorf("got %v after %d records", last, r.Seen.Value())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func countFiles(t *testing.T, root string) (files int) {
	err := filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files++
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
