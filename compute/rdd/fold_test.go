package rdd_test

import (
	"path/filepath"
	"strings"
	"testing"

	"tusker/compute/rdd"
)

type histogram = map[int]int

func addHistograms(a, b histogram) histogram {
	for bucket, n := range b {
		a[bucket] += n
	}
	return a
}

func TestEmptyMapsCanBeAddedTo(t *testing.T) {
	local(t, t.TempDir(), nil, func(s session) {
		s.equal(run(s, build(s, func(b *rdd.Builder) rdd.Action[histogram] {
			return rdd.Aggregate(numbers(b, 2, 5), func() histogram { return histogram{} }, func(h histogram, i int) histogram { h[i]++; return h }, addHistograms)
		})), "map[0:1 1:1]")
	})
}

func TestFoldsDoNotChangeCachedRecords(t *testing.T) {
	keepLarger := func(a, b []int) []int {
		if len(a) < len(b) {
			a, b = b, a
		}
		for i, n := range b {
			a[i] += n
		}
		return a
	}
	type lists = rdd.Pair[int, []int]
	local(t, t.TempDir(), nil, func(s session) {
		type results struct {
			cached           rdd.RDD[lists]
			placed, shuffled rdd.RDD[lists]
			all              rdd.Action[[]int]
		}
		r := build(s, func(b *rdd.Builder) results {
			cached := rdd.PartitionBy(rdd.Parallelize(b, []lists{{Value: []int{1}}, {Value: []int{1, 1}}, {Value: []int{1}}}), 1, nil).Persist(rdd.Memory)
			return results{
				cached, rdd.ReduceByKey(cached, keepLarger), rdd.ReduceByKey(cached, keepLarger, rdd.Partitions(2)),
				rdd.Reduce(rdd.Map(cached, func(p lists) []int { return p.Value }), keepLarger),
			}
		})
		for range 2 {
			s.equal([]any{collect(s, r.placed), collect(s, r.shuffled), run(s, r.all)}, "[[{0 [3 1]}] [{0 [3 1]}] [3 1]]")
		}
		s.equal(collect(s, r.cached), "[{0 [1]} {0 [1 1]} {0 [1]}]")
	})
}

func TestLargeSumsAreMadeOncePerKeyAndPartition(t *testing.T) {
	local(t, t.TempDir(), nil, func(s session) {
		zeros := 0
		sums := collect(s, build(s, func(b *rdd.Builder) rdd.RDD[rdd.Pair[int, int]] {
			counts := rdd.AggregateByKey(rdd.Map(numbers(b, 30000, 2), modulo(3)), func() []int { zeros++; return make([]int, 4096) },
				func(h []int, i int) []int { h[i%2]++; return h }, func(a, b []int) []int { a[0] += b[0]; return a })
			return rdd.Sort(rdd.MapValues(counts, func(h []int) int { return h[0] }))
		}))
		s.equal([]any{sums, zeros}, "[[{0 5000} {1 5000} {2 5000}] 6]")
	})
}

func TestCopiesAreAddedAndNeverMoved(t *testing.T) {
	local(t, t.TempDir(), nil, func(s session) {
		calls := 0
		cached := build(s, func(b *rdd.Builder) rdd.RDD[int] {
			return rdd.Map(numbers(b, 8, 8), func(i int) int { calls++; return i }).Persist(rdd.Memory)
		})
		joined, err := tryBuild(s, cached, func(_ *rdd.Builder, r rdd.RDD[int]) rdd.RDD[int] { return rdd.Coalesce(r, 1) })
		s.must(err)
		collect(s, cached)
		collect(s, cached.Persist(rdd.TwoCopies))
		copies, err := filepath.Glob(filepath.Join(s.root, ".*", "cache-*", "*"))
		s.must(err)
		s.equal([]any{len(copies), collect(s, joined), calls}, "[8 [0 1 2 3 4 5 6 7] 8]")
	})
}

func TestAResultMustFitItsExecutor(t *testing.T) {
	local(t, t.TempDir(), map[string]string{"spark.executor.memory": "128m"}, func(s session) {
		_, err := build(s, func(b *rdd.Builder) rdd.RDD[string] {
			return rdd.Map(numbers(b, 20, 1), func(int) string { return strings.Repeat("x", 1<<20) })
		}).Collect(s.ctx)
		s.refused(err, "the 14 MiB that an executor can hold", "spark.executor.memory")
	})
}
