package rdd_test

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tusker/compute/rdd"
)

type intPair = rdd.Pair[int, int]

func modulo(n int) func(int) intPair { return func(i int) intPair { return rdd.KV(i%n, i) } }

func TestPartitionedDataIsNotShuffledAgain(t *testing.T) {
	temporary := t.TempDir()
	root := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	local(t, root, nil, func(s session) {
		r := build(s, func(b *rdd.Builder) rdd.RDD[rdd.Pair[int, rdd.Joined[int, int]]] {
			placed := rdd.PartitionBy(rdd.Map(numbers(b, 100, 1), modulo(10)), 3, func(key int) int { return key % 3 })
			sums := rdd.ReduceByKey(rdd.Filter(placed, func(intPair) bool { return true }), add)
			return rdd.Join(sums, rdd.MapValues(rdd.GroupByKey(placed), rdd.Values[int].Len))
		})
		s.equal(collect(s, r)[:5], "[{0 {450 10}} {3 {480 10}} {6 {510 10}} {9 {540 10}} {1 {460 10}}]")
		outputs, err := filepath.Glob(filepath.Join(temporary, "*", "*", "*-stage*"))
		s.must(err)
		s.equal(len(outputs), 1)
	})
}

func TestWorkIsLazyAndReused(t *testing.T) {
	for name, test := range map[string]struct {
		after func(rdd.RDD[intPair]) rdd.RDD[intPair]
		calls int
	}{
		"narrow":     {func(r rdd.RDD[intPair]) rdd.RDD[intPair] { return r }, 200},
		"shuffle":    {func(r rdd.RDD[intPair]) rdd.RDD[intPair] { return rdd.ReduceByKey(r, add) }, 100},
		"memory":     {func(r rdd.RDD[intPair]) rdd.RDD[intPair] { return r.Persist(rdd.Memory) }, 100},
		"disk":       {func(r rdd.RDD[intPair]) rdd.RDD[intPair] { return r.Persist(rdd.Disk) }, 100},
		"two copies": {func(r rdd.RDD[intPair]) rdd.RDD[intPair] { return r.Persist(rdd.TwoCopies) }, 100},
		"twice in a task": {func(r rdd.RDD[intPair]) rdd.RDD[intPair] {
			return rdd.Coalesce(rdd.Union(r.Persist(rdd.Memory), r), 1)
		}, 100},
	} {
		t.Run(name, func(t *testing.T) {
			local(t, t.TempDir(), nil, func(s session) {
				calls := 0
				r := build(s, func(b *rdd.Builder) rdd.RDD[intPair] {
					return test.after(rdd.Map(numbers(b, 100, 4), func(i int) intPair { calls++; return rdd.KV(i%7, i) }))
				})
				s.equal(calls, 0)
				s.equal(collect(s, r), collect(s, r))
				s.equal(calls, test.calls)
			})
		})
	}
}

func TestEvictionCostsOnlyRecomputation(t *testing.T) {
	// About 600 KiB of cache, for two RDDs that take 500 KiB in each executor.
	local(t, t.TempDir(), map[string]string{"spark.executor.memory": "128m", "spark.memory.storageFraction": "0.011"}, func(s session) {
		calls := 0
		wide := func(b *rdd.Builder) rdd.RDD[string] {
			return rdd.Map(numbers(b, 1000, 4), func(int) string { calls++; return strings.Repeat("x", 900) }).Persist(rdd.Memory)
		}
		first, second := build(s, wide), build(s, wide)
		for i, step := range []struct {
			r        rdd.RDD[string]
			computes bool
		}{{first, true}, {first, false}, {second, true}, {second, false}, {first, true}} {
			calls = 0
			if n, err := step.r.Count(s.ctx); n != 1000 || err != nil || calls > 0 != step.computes {
				t.Errorf("count %d gave %d, %v after %d calls", i, n, err, calls)
			}
		}
		first.Unpersist()
		calls = 0
		collect(s, first)
		s.equal(calls, 1000)
	})
}

func TestActions(t *testing.T) {
	local(t, t.TempDir(), nil, func(s session) {
		calls := 0
		r := build(s, func(b *rdd.Builder) rdd.RDD[int] {
			return rdd.Map(numbers(b, 1000, 10), func(i int) int { calls++; return i })
		})
		first, err := r.First(s.ctx)
		s.equal([]any{first, err, calls}, "[0 <nil> 1]")
		some, err := r.Take(s.ctx, 150)
		s.equal([]any{some[149], len(some), err, calls < 300}, "[149 150 <nil> true]")

		none := build(s, func(b *rdd.Builder) rdd.RDD[int] { return numbers(b, 0, 3) })
		_, err = none.First(s.ctx)
		s.equal(errors.Is(err, rdd.ErrEmpty), true)
		_, err = build(s, func(b *rdd.Builder) rdd.Action[int] { return rdd.Reduce(numbers(b, 0, 3), add) }).Run(s.ctx)
		s.equal(errors.Is(err, rdd.ErrEmpty), true)

		s.equal(run(s, build(s, func(b *rdd.Builder) rdd.Action[string] {
			return rdd.Reduce(rdd.Parallelize(b, strings.Split("in order", ""), rdd.Partitions(11)), func(a, b string) string { return a + b })
		})), "in order")
		s.equal(run(s, build(s, func(b *rdd.Builder) rdd.Action[[]int] { return rdd.Top(numbers(b, 100, 3), 2, cmp.Compare) })), "[99 98]")
		total := 0
		s.equal(run(s, build(s, func(b *rdd.Builder) rdd.Action[int64] {
			return rdd.Foreach(numbers(b, 5, 2), func(i int) error { total += i; return nil })
		})), 5)
		s.equal(total, 10)
	})
}

func TestSampleIsRepeatable(t *testing.T) {
	local(t, t.TempDir(), nil, func(s session) {
		sample := func(seed uint64) []int {
			return collect(s, build(s, func(b *rdd.Builder) rdd.RDD[int] { return rdd.Sample(numbers(b, 10000, 4), 0.1, seed) }))
		}
		if a := sample(1); len(a) < 900 || len(a) > 1100 || !slices.Equal(a, sample(1)) || slices.Equal(a, sample(2)) {
			t.Errorf("kept %d", len(a))
		}
	})
}

func TestSortSpreadsSkewedPartitionsEvenly(t *testing.T) {
	local(t, t.TempDir(), nil, func(s session) {
		sizes := collect(s, build(s, func(b *rdd.Builder) rdd.RDD[int] {
			skewed := rdd.Union(numbers(b, 40000, 1), rdd.Map(numbers(b, 400, 7), func(i int) int { return -i }))
			return rdd.MapPartitions(rdd.Sort(skewed, rdd.Partitions(4)), func(_ int, records iter.Seq[int], emit func(int)) error {
				emit(len(slices.Collect(records)))
				return nil
			})
		}))
		if len(sizes) != 4 || slices.Min(sizes) < 8000 {
			t.Errorf("the partitions hold %v", sizes)
		}
	})
}

func TestSortByIsStableWithStructKeys(t *testing.T) {
	type person struct {
		City string
		Age  int
		Name string
	}
	type key struct {
		City string
		Age  int
	}
	people := []person{{"b", 3, "w"}, {"a", 30, "x"}, {"a", -4, "z"}, {"ab", 1, "v"}, {"a", -4, "y"}}
	local(t, t.TempDir(), nil, func(s session) {
		names := func(options ...rdd.Option) []string {
			return collect(s, build(s, func(b *rdd.Builder) rdd.RDD[string] {
				sorted := rdd.SortBy(rdd.Parallelize(b, people), func(p person) key { return key{p.City, p.Age} }, options...)
				return rdd.Map(sorted, func(p person) string { return p.Name })
			}))
		}
		s.equal(names(), "[z y x v w]")
		s.equal(names(rdd.Descending()), "[w v x z y]")
	})
}

type shared struct {
	Names   rdd.Broadcast[map[int]string]
	Letters rdd.Accumulator[int64]
	Halves  rdd.Accumulator[float64]
	Padding []byte // too much to go with each task
}

func TestSharedVariables(t *testing.T) {
	local(t, t.TempDir(), map[string]string{"spark.task.maxFailures": "2"}, func(s session) {
		names, err := rdd.NewBroadcast(s.ctx, s.app, map[int]string{0: "even", 1: "odd"})
		s.must(err)
		args, failed := shared{names, rdd.NewAccumulator[int64](s.app), rdd.NewAccumulator[float64](s.app), make([]byte, 100<<10)}, false
		r, err := tryBuild(s, args, func(b *rdd.Builder, a shared) rdd.RDD[rdd.Pair[string, int]] {
			named := rdd.Map(numbers(b, 10, 2), func(i int) rdd.Pair[string, int] {
				name := a.Names.Value()[i%2]
				if a.Letters.Add(int64(len(name))); i == 7 && !failed {
					failed = true
					panic("once")
				}
				return rdd.KV(name, len(a.Padding))
			})
			return rdd.Union(named, rdd.ReduceByKey(named, func(x, y int) int { a.Halves.Add(0.5); return x + y }))
		})
		s.must(err)
		for range 2 {
			s.equal(len(collect(s, r)), 12)
			s.equal([]any{args.Letters.Value(), args.Halves.Value(), failed}, "[35 4 true]")
		}
	})
}

func explode(i int) int { return 1 / (i - 3) }

func TestFailuresNameTheirCause(t *testing.T) {
	local(t, t.TempDir(), map[string]string{"spark.driver.maxResultSize": "1k"}, func(s session) {
		failure := func(builder func(*rdd.Builder) rdd.RDD[int]) error {
			_, err := build(s, builder).Collect(s.ctx)
			return err
		}
		s.refused(failure(func(b *rdd.Builder) rdd.RDD[int] { return rdd.Map(numbers(b, 5, 2), explode) }),
			"Collect of Map at rdd_test.go:", "task 1", "panic: runtime error: integer divide by zero\ntusker/compute/rdd_test.explode\n")
		s.refused(failure(func(b *rdd.Builder) rdd.RDD[int] {
			placed := rdd.PartitionBy(rdd.Map(numbers(b, 5, 1), modulo(5)), 1, nil)
			return rdd.Map(rdd.Join(placed, rdd.MapValues(placed, explode)), func(rdd.Pair[int, rdd.Joined[int, int]]) int { return 0 })
		}), "rdd_test.explode\n")
		s.refused(failure(func(b *rdd.Builder) rdd.RDD[int] {
			bad := rdd.TryMap(numbers(b, 5, 1), func(int) (int, error) { return 0, errors.New("no good") })
			return rdd.MapPartitions(bad, func(_ int, records iter.Seq[int], _ func(int)) error {
				defer func() { _ = recover() }()
				for range records {
				}
				return nil
			})
		}), "no good")
		s.refused(failure(func(b *rdd.Builder) rdd.RDD[int] {
			return rdd.Map(rdd.PartitionBy(rdd.Map(numbers(b, 5, 1), modulo(5)), 2, func(k int) int { return k }), func(p intPair) int { return p.Key })
		}), "the key 2 was sent to partition 2; use 0 to 1")
		for _, partitions := range []int{1, 100} {
			s.refused(failure(func(b *rdd.Builder) rdd.RDD[int] { return numbers(b, 1000, partitions) }), "larger than the limit of 1.0 KiB", "spark.driver.maxResultSize")
		}
		builds := 0
		s.refused(failure(func(b *rdd.Builder) rdd.RDD[int] { builds++; return numbers(b, 5, builds) }), "must depend on its arguments alone")

		s.put("a", "")
		s.put("b", "")
		s.refused(failure(func(b *rdd.Builder) rdd.RDD[int] {
			builds++
			return rdd.Map(rdd.TextFile(b, []string{"/a", "/b"}[builds%2]), func(string) int { return 0 })
		}), "not range over a map")

		ended, cancel := context.WithCancel(s.ctx)
		_, err := build(s, func(b *rdd.Builder) rdd.RDD[int] {
			return rdd.Map(numbers(b, 5, 5), func(i int) int { cancel(); return i })
		}).Count(ended)
		s.equal(err, context.Canceled)
		s.must(failure(func(b *rdd.Builder) rdd.RDD[int] { return numbers(b, 5, 2) }))
	})
}

type outer struct{ Job struct{ Done chan bool } }

func TestBadGraphsAreRefusedWhenBuilt(t *testing.T) {
	local(t, t.TempDir(), nil, func(s session) {
		earlier := build(s, func(b *rdd.Builder) rdd.RDD[int] { return numbers(b, 3, 1) })
		unsendable := func(b *rdd.Builder) rdd.RDD[rdd.Pair[int, outer]] {
			return rdd.Parallelize(b, make([]rdd.Pair[int, outer], 1))
		}
		for _, test := range []struct {
			want    string
			builder func(b *rdd.Builder)
		}{
			{"field Job: field Done: chan bool", func(b *rdd.Builder) { rdd.GroupByKey(unsendable(b)) }},
			{"field Job: field Done", func(b *rdd.Builder) { rdd.Join(unsendable(b), unsendable(b)) }},
			{"field Job: field Done", func(b *rdd.Builder) { unsendable(b).Persist(rdd.Disk) }},
			{"field Job: field Done", func(b *rdd.Builder) { rdd.Sort(unsendable(b)) }},
			{"only as a builder's arguments", func(b *rdd.Builder) { rdd.Repartition(rdd.Parallelize(b, make([]rdd.RDD[int], 1)), 2) }},
			{"pass them to it as arguments", func(*rdd.Builder) { rdd.Map(earlier, explode) }},
			{"zero value", func(*rdd.Builder) { rdd.Map(rdd.RDD[int]{}, explode) }},
			{"0 partitions", func(b *rdd.Builder) { rdd.Repartition(numbers(b, 1, 1), 0) }},
			{"-1 partitions", func(b *rdd.Builder) { rdd.Distinct(numbers(b, 1, 1), rdd.Partitions(-1)) }},
			{"only a sort", func(b *rdd.Builder) { rdd.Distinct(numbers(b, 1, 1), rdd.Descending()) }},
			{"use 0 to 1", func(b *rdd.Builder) { rdd.Sample(numbers(b, 1, 1), 2, 0) }},
			{"use Memory, Disk or TwoCopies", func(b *rdd.Builder) { numbers(b, 1, 1).Persist(0) }},
			{"/missing", func(b *rdd.Builder) { rdd.TextFile(b, "/missing") }},
			{"can only be read", func(b *rdd.Builder) { rdd.Save(rdd.Parallelize[rdd.File](b, nil), rdd.Files(), "/out") }},
			{"panic: runtime error", func(b *rdd.Builder) { numbers(b, explode(3), 1) }},
		} {
			_, err := tryBuild(s, 0, func(b *rdd.Builder, _ int) int { test.builder(b); return 0 })
			s.refused(err, test.want, "rdd_test.go:")
		}
		_, err := tryBuild(s, outer{}, func(*rdd.Builder, outer) int { return 0 })
		s.refused(err, "its arguments", "field Job: field Done")

		_, err = rdd.Define(s.app.ID(), func(*rdd.Builder, int) int { return 0 }).Apply(s.ctx, s.app, 0)
		s.refused(err, "defined after the application began")

		n, err := build(s, unsendable).Count(s.ctx)
		s.equal([]any{n, err}, "[1 <nil>]")
		local(t, t.TempDir(), nil, func(other session) {
			_, err := tryBuild(other, earlier, func(_ *rdd.Builder, r rdd.RDD[int]) rdd.RDD[int] { return r })
			s.refused(err, "another application")
		})
	})
}
