package rddengine_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"tusker/compute/internal/rddengine"
	"tusker/compute/rdd"
)

// draws makes every run of a task differ, and a test's runs repeatable.
var draws atomic.Uint64

func draw() int { return int(draws.Add(1) * 0x9e3779b97f4a7c15 >> 40) }

type unsteadyPlan struct {
	Level        rdd.Level // zero has a shuffle keep the draws
	Partitions   int
	Rounds       int
	KeepShuffles bool // persist the shuffles themselves, not what follows them
	Tags         rdd.Accumulator[int64]
}

const unsteadyIDs = 60

// unsteady gives each id a random tag, and sends it down two random ways that
// meet again. Every id must come out once, with one tag.
var unsteady = rdd.Define("unsteady", func(b *rdd.Builder, p unsteadyPlan) rdd.RDD[rdd.Pair[int, rdd.Joined[int, int]]] {
	type tagged = rdd.Pair[int, int]
	ids := make([]int, unsteadyIDs)
	for i := range ids {
		ids[i] = i
	}
	tags := rdd.Map(rdd.Parallelize(b, ids, rdd.Partitions(p.Partitions)), func(id int) tagged {
		tag := draw()
		p.Tags.Add(int64(tag))
		return rdd.KV(id, tag)
	})
	if p.Level == 0 {
		tags = rdd.PartitionBy(tags, p.Partitions, nil)
	} else {
		tags.Persist(p.Level)
	}
	scatter := func(r rdd.RDD[tagged]) rdd.RDD[tagged] {
		for range p.Rounds {
			keyed := rdd.PartitionBy(rdd.Map(r, func(t tagged) rdd.Pair[int, tagged] { return rdd.KV(draw(), t) }), p.Partitions, nil)
			if r = rdd.Map(keyed, func(k rdd.Pair[int, tagged]) tagged { return k.Value }); p.Level != 0 && p.KeepShuffles {
				keyed.Persist(p.Level)
			} else if p.Level != 0 {
				r.Persist(p.Level)
			}
		}
		return r
	}
	return rdd.Join(scatter(tags), rdd.Repartition(scatter(tags), p.Partitions))
})

func TestDifferingPartitionsNeverMix(tb *testing.T) {
	root := tb.TempDir()
	var rolledBack, refused, survived int
	rapid.Check(tb, func(t *rapid.T) {
		draws.Store(0)
		var messages strings.Builder
		budget := rddengine.Budget{Sort: 64 << 10, Cache: 1 << 20, Merge: 1 << 20, Group: 1 << 20}
		err := rddengine.RunLocal(tb.Context(), root, nil, budget, &messages, func(ctx context.Context, d *rddengine.Driver) error {
			allow := injectFaults(t, tb, d, root)
			tags := rdd.NewAccumulator[int64]((*rdd.App)(d))
			r, err := unsteady.Apply(ctx, (*rdd.App)(d), unsteadyPlan{
				rdd.Level(rapid.IntRange(0, 7).Draw(t, "level")), rapid.IntRange(1, 4).Draw(t, "partitions"), rapid.IntRange(0, 2).Draw(t, "rounds"),
				rapid.Bool().Draw(t, "keep shuffles"), tags,
			})
			if err != nil {
				return err
			}
			var first []rdd.Pair[int, rdd.Joined[int, int]]
			for range 3 {
				allow(2)
				rows, err := r.Collect(ctx)
				if err != nil && first != nil && strings.Contains(err.Error(), "have been handed out") {
					refused++
					continue
				}
				if err != nil && strings.Contains(err.Error(), "already rolled back 4 times") {
					continue
				}
				if err != nil {
					return err
				}
				slices.SortFunc(rows, func(a, b rdd.Pair[int, rdd.Joined[int, int]]) int { return a.Key - b.Key })
				var sum int64
				for i, row := range rows {
					sum += int64(row.Value.Left)
					if row.Key != i || row.Value.Left != row.Value.Right {
						t.Fatalf("two versions met in %v\n%s", rows, &messages)
					}
				}
				if sum != tags.Value() {
					t.Fatalf("the tags add up to %d, but their accumulator to %d\n%s", sum, tags.Value(), &messages)
				}
				if first == nil {
					first = rows
					survived++
					rolledBack += min(strings.Count(messages.String(), "rolled back"), 1)
				}
				if len(rows) != unsteadyIDs || !slices.Equal(rows, first) {
					t.Fatalf("got %v after %v\n%s", rows, first, &messages)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
	if rolledBack == 0 || refused == 0 {
		tb.Errorf("of %d jobs that succeeded, %d had rolled back; %d later ones were refused", survived, rolledBack, refused)
	}
}
