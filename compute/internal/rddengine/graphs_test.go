package rddengine_test

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tusker/compute/internal/rddengine"
	"tusker/compute/rdd"
)

type (
	pair  = rdd.Pair[string, int64]
	pairs = rdd.RDD[pair]
)

// operands are what an operator of a random graph is given.
type operands struct {
	Operator string
	A, B     pairs
	Records  []pair
	N        int
	Explicit bool // whether N is passed as an option
	Seen     rdd.Accumulator[int64]
}

func (o operands) options() []rdd.Option {
	if o.Explicit {
		return []rdd.Option{rdd.Partitions(o.N)}
	}
	return nil
}

// operator is a step of a graph, and the same on plain slices, in any order.
type operator struct {
	build func(o operands) pairs
	model func(a, b []pair, n int) []pair
}

func sum(a, b int64) int64 { return a + b }

// key makes short keys, long ones, the empty one, and ones that hold a zero.
func key(n int64) string {
	n = max(n, -n)
	return strings.Repeat(fmt.Sprint("\x00k", n)[n%2:], int(n%7))
}

func rekey(p pair, n int) pair { return rdd.KV(key(p.Value%int64(40*n)), p.Value/2+int64(len(p.Key))) }

func flatMapped(a []pair, f func(pair, func(pair))) (out []pair) {
	for _, p := range a {
		f(p, func(q pair) { out = append(out, q) })
	}
	return out
}

func copies(p pair, emit func(pair)) {
	for i := range p.Value & 3 {
		emit(rdd.KV(p.Key, p.Value+i))
	}
}

func groups(a []pair) map[string][]int64 {
	grouped := map[string][]int64{}
	for _, p := range a {
		grouped[p.Key] = append(grouped[p.Key], p.Value)
	}
	return grouped
}

// summary depends on every value, and not on their order.
func summary(values iter.Seq[int64]) (total int64) {
	for v := range values {
		total += v*v%1000 + 1
	}
	return total
}

func summed(a []pair, f func(iter.Seq[int64]) int64) (out []pair) {
	for k, values := range groups(a) {
		out = append(out, rdd.KV(k, f(slices.Values(values))))
	}
	return out
}

func plain(values iter.Seq[int64]) (total int64) {
	for v := range values {
		total += v
	}
	return total
}

const absent = -7

func or(o rdd.Optional[int64]) int64 {
	if o.OK {
		return o.Value
	}
	return absent
}

func mix(l, r int64) int64 { return (3*l + r) % 10007 }

func joined(keepLeft, keepRight bool) func(a, b []pair, _ int) []pair {
	return func(a, b []pair, _ int) (out []pair) {
		left, right := groups(a), groups(b)
		for _, l := range a {
			for _, r := range right[l.Key] {
				out = append(out, rdd.KV(l.Key, mix(l.Value, r)))
			}
			if keepLeft && right[l.Key] == nil {
				out = append(out, rdd.KV(l.Key, mix(l.Value, absent)))
			}
		}
		for _, r := range b {
			if keepRight && left[r.Key] == nil {
				out = append(out, rdd.KV(r.Key, mix(absent, r.Value)))
			}
		}
		return out
	}
}

func unchanged(a, _ []pair, _ int) []pair { return a }

type optional = rdd.Optional[int64]

var operators = map[string]operator{
	"map": {
		func(o operands) pairs { return rdd.Map(o.A, func(p pair) pair { return rekey(p, o.N) }) },
		func(a, _ []pair, n int) []pair {
			return flatMapped(a, func(p pair, emit func(pair)) { emit(rekey(p, n)) })
		},
	},
	"count": {func(o operands) pairs {
		return rdd.MapValues(o.A, func(v int64) int64 { o.Seen.Add(1); return v })
	}, unchanged},
	"filter": {
		func(o operands) pairs { return rdd.Filter(o.A, func(p pair) bool { return p.Value%3 != 0 }) },
		func(a, _ []pair, _ int) []pair {
			return slices.DeleteFunc(slices.Clone(a), func(p pair) bool { return p.Value%3 == 0 })
		},
	},
	"flatMap": {
		func(o operands) pairs { return rdd.FlatMap(o.A, copies) },
		func(a, _ []pair, _ int) []pair { return flatMapped(a, copies) },
	},
	"flatMapValues": {
		func(o operands) pairs {
			return rdd.FlatMapValues(o.A, func(k string, v int64, emit func(int64)) {
				copies(rdd.KV(k, v), func(p pair) { emit(p.Value) })
			})
		},
		func(a, _ []pair, _ int) []pair { return flatMapped(a, copies) },
	},
	"mapPartitions": {func(o operands) pairs {
		return rdd.MapPartitions(o.A, func(_ int, records iter.Seq[pair], emit func(pair)) error {
			for range records {
				break // The records can be read again, after a loop has left early.
			}
			for p := range records {
				emit(p)
			}
			return nil
		})
	}, unchanged},
	"sample":      {func(o operands) pairs { return rdd.Sample(o.A, 1, 5) }, unchanged},
	"coalesce":    {func(o operands) pairs { return rdd.Coalesce(o.A, o.N) }, unchanged},
	"repartition": {func(o operands) pairs { return rdd.Repartition(o.A, o.N) }, unchanged},
	"hash":        {func(o operands) pairs { return rdd.PartitionBy(o.A, o.N, nil) }, unchanged},
	"place": {func(o operands) pairs {
		return rdd.PartitionBy(o.A, o.N, func(k string) int { return len(k) % o.N })
	}, unchanged},
	"sort": {func(o operands) pairs { return rdd.Sort(o.A, o.options()...) }, unchanged},
	"sortDown": {func(o operands) pairs {
		return rdd.SortBy(o.A, func(p pair) string { return p.Key }, append(o.options(), rdd.Descending())...)
	}, unchanged},
	"union": {
		func(o operands) pairs { return rdd.Union(o.A, o.B) },
		func(a, b []pair, _ int) []pair { return slices.Concat(a, b) },
	},
	"distinct": {
		func(o operands) pairs { return rdd.Distinct(o.A, o.options()...) },
		func(a, _ []pair, _ int) []pair { return slices.Compact(sorted(a)) },
	},
	"reduceByKey": {
		func(o operands) pairs { return rdd.ReduceByKey(o.A, sum, o.options()...) },
		func(a, _ []pair, _ int) []pair { return summed(a, plain) },
	},
	"aggregateNumbers": {
		func(o operands) pairs {
			add := func(total, v int64) int64 { return total + summary(slices.Values([]int64{v})) }
			return rdd.AggregateByKey(o.A, func() int64 { return 0 }, add, sum, o.options()...)
		},
		func(a, _ []pair, _ int) []pair { return summed(a, summary) },
	},
	"aggregateLists": {
		func(o operands) pairs {
			lists := rdd.AggregateByKey(o.A, func() []int64 { return nil },
				func(list []int64, v int64) []int64 { return append(list, v) },
				func(a, b []int64) []int64 { return append(a, b...) }, o.options()...)
			return rdd.MapValues(lists, func(list []int64) int64 { return summary(slices.Values(list)) })
		},
		func(a, _ []pair, _ int) []pair { return summed(a, summary) },
	},
	"reduceInPlace": {
		func(o operands) pairs {
			boxed := rdd.MapValues(o.A, func(v int64) []int64 { return []int64{v} }).Persist(rdd.Memory)
			sums := rdd.ReduceByKey(boxed, func(a, b []int64) []int64 { a[0] += b[0]; return a }, o.options()...)
			return rdd.MapValues(sums, func(box []int64) int64 { return box[0] })
		},
		func(a, _ []pair, _ int) []pair { return summed(a, plain) },
	},
	"groupByKey": {
		func(o operands) pairs {
			grouped := rdd.GroupByKey(o.A, o.options()...)
			if o.N%2 == 0 {
				grouped.Persist(rdd.Memory | rdd.Disk)
			}
			return rdd.MapValues(grouped, func(v rdd.Values[int64]) int64 { return summary(v.All()) })
		},
		func(a, _ []pair, _ int) []pair { return summed(a, summary) },
	},
	"cogroup": {
		func(o operands) pairs {
			return rdd.MapValues(rdd.CoGroup(o.A, o.B, o.options()...), func(j rdd.Joined[rdd.Values[int64], rdd.Values[int64]]) int64 {
				return mix(summary(j.Left.All()), summary(j.Right.All())) + int64(j.Right.Len())
			})
		},
		func(a, b []pair, _ int) (out []pair) {
			left, right := groups(a), groups(b)
			for k := range groups(slices.Concat(a, b)) {
				out = append(out, rdd.KV(k, mix(summary(slices.Values(left[k])), summary(slices.Values(right[k])))+int64(len(right[k]))))
			}
			return out
		},
	},
	"join": {func(o operands) pairs {
		return rdd.MapValues(rdd.Join(o.A, o.B, o.options()...), func(j rdd.Joined[int64, int64]) int64 { return mix(j.Left, j.Right) })
	}, joined(false, false)},
	"leftJoin": {func(o operands) pairs {
		return rdd.MapValues(rdd.LeftJoin(o.A, o.B, o.options()...), func(j rdd.Joined[int64, optional]) int64 { return mix(j.Left, or(j.Right)) })
	}, joined(true, false)},
	"rightJoin": {func(o operands) pairs {
		return rdd.MapValues(rdd.RightJoin(o.A, o.B, o.options()...), func(j rdd.Joined[optional, int64]) int64 { return mix(or(j.Left), j.Right) })
	}, joined(false, true)},
	"fullJoin": {func(o operands) pairs {
		return rdd.MapValues(rdd.FullJoin(o.A, o.B, o.options()...), func(j rdd.Joined[optional, optional]) int64 { return mix(or(j.Left), or(j.Right)) })
	}, joined(true, true)},
}

var (
	applyOperator = rdd.Define("operator", func(b *rdd.Builder, o operands) pairs {
		if o.Operator == "" {
			return rdd.Parallelize(b, o.Records, rdd.Partitions(o.N))
		}
		return operators[o.Operator].build(o)
	})
	topThree = rdd.Define("top", func(_ *rdd.Builder, r pairs) rdd.Action[[]pair] { return rdd.Top(r, 3, comparePairs) })
	total    = rdd.Define("total", func(_ *rdd.Builder, r pairs) rdd.Action[int64] {
		return rdd.Aggregate(r, func() int64 { return 0 }, func(total int64, p pair) int64 { return total + p.Value }, sum)
	})
)

func comparePairs(a, b pair) int {
	return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Value, b.Value))
}

func sorted(a []pair) []pair { return slices.SortedFunc(slices.Values(a), comparePairs) }

// twin is an RDD and what it should hold.
type twin struct {
	operator string
	rdd      pairs
	want     []pair
	seen     rdd.Accumulator[int64]
}

type graph struct {
	ctx   context.Context
	app   *rdd.App
	twins []twin
}

const maxRecords = 2000

func (g *graph) pick(t *rapid.T) twin {
	return g.twins[len(g.twins)-1-rapid.IntRange(0, len(g.twins)-1).Draw(t, "back")]
}

func (g *graph) add(t *rapid.T, o operands, want []pair) {
	o.Seen = rdd.NewAccumulator[int64](g.app)
	if o.Operator != "count" {
		o.Seen = rdd.Accumulator[int64]{}
	}
	r, err := applyOperator.Apply(g.ctx, g.app, o)
	if err != nil {
		t.Fatal(err)
	}
	g.twins = append(g.twins, twin{o.Operator, r, want, o.Seen})
}

func (g *graph) source(t *rapid.T) {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	records, keys := make([]pair, rapid.SampledFrom([]int{0, 1, 9, 200, 900}).Draw(t, "records")), rapid.Int64Range(1, 1000).Draw(t, "keys")
	for i := range records {
		records[i] = rdd.KV(key(random.Int64N(keys)), random.Int64N(2000)-500)
	}
	g.add(t, operands{Records: records, N: rapid.IntRange(1, 5).Draw(t, "partitions")}, records)
}

func (g *graph) transform(t *rapid.T) {
	a, b := g.pick(t), g.pick(t)
	o := operands{
		Operator: rapid.SampledFrom(slices.Sorted(maps.Keys(operators))).Draw(t, "operator"),
		A:        a.rdd, B: b.rdd, N: rapid.IntRange(1, 4).Draw(t, "n"), Explicit: rapid.Bool().Draw(t, "explicit"),
	}
	if want := operators[o.Operator].model(a.want, b.want, o.N); len(want) <= maxRecords && a.rdd.Partitions() < 16 {
		g.add(t, o, want)
	}
}

func (g *graph) collect(t *rapid.T, tw twin) []pair {
	got, err := tw.rdd.Collect(g.ctx)
	switch {
	case err != nil:
		t.Fatal(err)
	case !slices.Equal(sorted(got), sorted(tw.want)):
		t.Fatalf("%s gave %#v, want %#v", tw.operator, sorted(got), sorted(tw.want))
	case tw.operator == "sort" && !slices.IsSortedFunc(got, comparePairs),
		tw.operator == "sortDown" && !slices.IsSortedFunc(got, func(a, b pair) int { return cmp.Compare(b.Key, a.Key) }):
		t.Fatalf("%s gave %#v", tw.operator, got)
	case tw.operator == "count" && tw.seen.Value() != int64(len(got)):
		t.Fatalf("the accumulator counted %d of %d records", tw.seen.Value(), len(got))
	}
	return got
}

func (g *graph) act(t *rapid.T) {
	tw := g.pick(t)
	var got, want any
	var err error
	switch rapid.SampledFrom([]string{"take", "count", "top", "total"}).Draw(t, "action") {
	case "take":
		n := rapid.IntRange(0, 50).Draw(t, "n")
		got, err = tw.rdd.Take(g.ctx, n)
		want = g.collect(t, tw)[:min(n, len(tw.want))]
	case "count":
		got, err = tw.rdd.Count(g.ctx)
		want = len(tw.want)
	case "top":
		got, err = rdd.Run(g.ctx, g.app, topThree, tw.rdd)
		down := sorted(tw.want)
		slices.Reverse(down)
		want = down[:min(3, len(down))]
	case "total":
		got, err = rdd.Run(g.ctx, g.app, total, tw.rdd)
		want = plain(func(yield func(int64) bool) {
			for _, p := range tw.want {
				yield(p.Value)
			}
		})
	}
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

// injectFaults returns a function that allows so many more.
func injectFaults(t *rapid.T, tb testing.TB, d *rddengine.Driver, root string) (allow func(int)) {
	random, left := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "faults"), 0)), 0
	d.BeforeEachTask(func() {
		if left > 0 && random.IntN(6) == 0 {
			left--
			d.Suffer(tb, rddengine.Fault(random.IntN(int(rddengine.Faults))), random.IntN(2), root)
		}
	})
	return func(n int) { left = n }
}

func drawBudget(t *rapid.T) rddengine.Budget {
	size := func(name string, sizes ...int) int { return rapid.SampledFrom(sizes).Draw(t, name) }
	return rddengine.Budget{
		Sort: size("sort", 1<<20, 64<<10, 4<<10), Cache: size("cache", 1<<20, 20<<10, 2<<10, 0),
		Merge: size("merge", 1<<20, 1), Group: size("group", 1<<20, 4<<10, 300),
	}
}

func TestRandomGraphsAgreeWithPlainEvaluation(tb *testing.T) {
	root := tb.TempDir()
	rapid.Check(tb, func(t *rapid.T) {
		err := rddengine.RunLocal(tb.Context(), root, nil, drawBudget(t), nil, func(ctx context.Context, d *rddengine.Driver) error {
			g, allow := &graph{ctx: ctx, app: (*rdd.App)(d)}, injectFaults(t, tb, d, root)
			g.source(t)
			for range rapid.IntRange(4, 24).Draw(t, "steps") {
				allow(rapid.IntRange(0, 3).Draw(t, "losses"))
				switch step := rapid.IntRange(0, 15).Draw(t, "step"); {
				case step < 8:
					g.transform(t)
				case step < 11:
					g.pick(t).rdd.Persist(rdd.Level(rapid.IntRange(1, 7).Draw(t, "level")))
				case step == 11:
					g.act(t)
				case step == 12:
					g.source(t)
				case step == 13:
					g.pick(t).rdd.Unpersist()
				case step == 14:
					if err := g.pick(t).rdd.Checkpoint(ctx); err != nil {
						return err
					}
				default:
					g.collect(t, g.pick(t))
				}
			}
			for _, tw := range slices.Backward(g.twins) {
				allow(1)
				g.collect(t, tw)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}
