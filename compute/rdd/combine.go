package rdd

import (
	"bytes"
	"slices"
	"unsafe"

	"tusker/compute/internal/codec"
	"tusker/compute/internal/rddengine"
	"tusker/compute/internal/shuffle"
)

// ReduceByKey folds each key's values into one. f must be associative. It may
// change and return its first argument.
func ReduceByKey[K, V any](r RDD[Pair[K, V]], f func(a, b V) V, options ...Option) RDD[Pair[K, V]] {
	return reduceByKey("ReduceByKey", r, f, options)
}

func reduceByKey[K, V any](operator string, r RDD[Pair[K, V]], f func(a, b V) V, options []Option) RDD[Pair[K, V]] {
	rddengine.Require[Pair[K, V]](operator)
	n := readOptions(operator, options).partitionsOr(r.use(operator).Partitions)
	if isPlaced(r, n) {
		return foldRuns(operator, r, reducing(f), true)
	}
	return foldRuns(operator, combined(operator, r, n, reducing(f), true), reducing(f), false)
}

// AggregateByKey folds each key's values into a sum of another type. zero returns
// a new, empty sum. add and merge may change and return their first argument.
func AggregateByKey[K, V, A any](r RDD[Pair[K, V]], zero func() A, add func(A, V) A, merge func(a, b A) A, options ...Option) RDD[Pair[K, A]] {
	const operator = "AggregateByKey"
	rddengine.Require[Pair[K, A]](operator)
	summing := fold[V, A]{func(value V) A { return add(zero(), value) }, add, merge}
	n := readOptions(operator, options).partitionsOr(r.use(operator).Partitions)
	if isPlaced(r, n) {
		return foldRuns(operator, r, summing, true)
	}
	return foldRuns(operator, combined(operator, r, n, summing, false), reducing(merge), false)
}

// Distinct keeps one of each set of equal records.
func Distinct[T any](r RDD[T], options ...Option) RDD[T] {
	const operator = "Distinct"
	rddengine.Require[T](operator)
	r.use(operator)
	keys := Map(r, func(record T) Pair[T, struct{}] { return Pair[T, struct{}]{Key: record} })
	once := reduceByKey(operator, keys, func(a, _ struct{}) struct{} { return a }, options)
	return Map(once, func(pair Pair[T, struct{}]) T { return pair.Key })
}

// isPlaced reports whether r's keys are together already, in n partitions.
func isPlaced[T any](r RDD[T], n int) bool { return r.ref().Node().Layout != 0 && r.Partitions() == n }

// fold sums up values. A sum may come to share memory with any of them and then
// be changed, so a value that others may hold is copied first.
type fold[V, A any] struct {
	first func(V) A
	add   func(A, V) A
	merge func(A, A) A
}

func reducing[V any](f func(a, b V) V) fold[V, V] { return fold[V, V]{identity[V], f, f} }

func identity[T any](value T) T { return value }

// cloner returns a function whose copies share no memory with their originals,
// if T can be encoded. Strings alone are copied only if all is set.
func cloner[T any](t *task, all bool) func(T) T {
	c, err := rddengine.Codec[T]()
	if err != nil || c.Flat() || !all && !c.Mutable() {
		return identity[T]
	}
	return func(value T) T { return decode(t, c, slices.Clone(c.Encode(value))) }
}

// runs tells where one key's records end and the next one's start.
type runs[K any] struct {
	keys    *codec.Codec[K]
	started bool
	key     K
	encoded []byte
}

func newRuns[K any](t *task) *runs[K] { return &runs[K]{keys: rddengine.CodecIn[K](t)} }

// advance reports whether key starts a run. It first calls end for the one before.
func (r *runs[K]) advance(key K, end func()) bool {
	encoded := r.keys.Encode(key)
	if r.started && bytes.Equal(encoded, r.encoded) {
		return false
	}
	r.finish(end)
	r.started, r.key, r.encoded = true, key, append(r.encoded[:0], encoded...)
	return true
}

func (r *runs[K]) finish(end func()) {
	if r.started {
		end()
	}
}

// foldRuns folds an RDD whose keys are in order. shared says that its values may be in a cache.
func foldRuns[K, V, A any](operator string, r RDD[Pair[K, V]], f fold[V, A], shared bool) RDD[Pair[K, A]] {
	return derive(keepingKeys(operator, r), func(t *task, p int, emit func(Pair[K, A])) {
		run, own := newRuns[K](t), identity[V]
		if shared {
			own = cloner[V](t, false)
		}
		var sum A
		end := func() { emit(Pair[K, A]{run.key, sum}) }
		r.each(t, p, func(pair Pair[K, V]) {
			if run.advance(pair.Key, end) {
				sum = f.first(own(pair.Value))
			} else {
				sum = f.add(sum, own(pair.Value))
			}
		})
		run.finish(end)
	}, r.ref())
}

// maxInlineSum is the size in bytes up to which making a sum of each value, and
// merging that, costs less than waiting for the table.
const maxInlineSum = 64

// combined shuffles r by hash, folding what it can on the way out. same says
// that f is a reduction.
func combined[K, V, A any](operator string, r RDD[Pair[K, V]], n int, f fold[V, A], same bool) RDD[Pair[K, A]] {
	return shuffled(node{Operator: operator, Partitions: n, Layout: rddengine.Hashed}, r.ref(), func(t *task, p int) shuffle.Output {
		half := len(t.Buffer()) / 16 * 8
		keys, sums, byHash := rddengine.CodecIn[K](t), rddengine.CodecIn[A](t), shuffle.ByHash(n)
		return t.WriteShuffle(t.Buffer()[half:], n, mergeSorted(t, f.merge), func(sorter *shuffle.Sorter) {
			sink := func(key []byte, sum A) {
				sorter.Add(byHash(key), key, sums.Encode(sum))
				t.Check(sorter.Err())
			}
			var table *shuffle.Table[A]
			if sums.Flat() && (same || unsafe.Sizeof(*new(A)) <= maxInlineSum) {
				table = shuffle.NewTable(t.Buffer()[:half], f.merge, sink)
			}
			switch {
			case table == nil:
				boxes := newBoxes(t, t.Buffer()[:half], f, sink)
				r.each(t, p, func(pair Pair[K, V]) { boxes.add(keys.Encode(pair.Key), pair.Value) })
				boxes.flush()
				return
			case same:
				table := any(table).(*shuffle.Table[V])
				r.each(t, p, func(pair Pair[K, V]) { table.Add(keys.Encode(pair.Key), pair.Value) })
			default:
				r.each(t, p, func(pair Pair[K, V]) { table.Add(keys.Encode(pair.Key), f.first(pair.Value)) })
			}
			table.Flush()
		})
	}, readPairs[K, A])
}

// mergeSorted folds what is left of equal keys when a sorter spills or finishes.
func mergeSorted[A any](t *task, merge func(A, A) A) shuffle.Combiner {
	sums := rddengine.CodecIn[A](t) // Its own, because a spill can start while another's bytes are in use.
	return func(in *shuffle.Groups, emit func(key, value []byte)) error {
		for key, ok := in.NextKey(); ok; key, ok = in.NextKey() {
			result, _ := in.NextValue()
			if next, more := in.NextValue(); more {
				sum := decode(t, sums, result)
				for ; more; next, more = in.NextValue() {
					sum = merge(sum, decode(t, sums, next))
				}
				result = sums.Encode(sum)
			}
			emit(key, result)
		}
		return nil
	}
}
