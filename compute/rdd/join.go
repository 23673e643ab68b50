package rdd

import (
	"bytes"
	"iter"

	"tusker/compute/internal/codec"
	"tusker/compute/internal/rddengine"
)

// Values are one key's values, in the order of the partitions that they came
// from. They spill to disk if they are many, so a key may have more than memory
// holds. To be shuffled, persisted or collected, they must fit in 64 MiB.
type Values[V any] struct{ group rddengine.Group[V] }

// All returns the values, for any number of loops.
func (v Values[V]) All() iter.Seq[V] { return v.group.All }

// Len counts the values.
func (v Values[V]) Len() int { return v.group.Len() }

// Slice returns the values, which must not be changed. It fails the task if they pass 64 MiB.
func (v Values[V]) Slice() []V { return v.group.Slice() }

// Joined is what two RDDs have under one key.
type Joined[L, R any] struct {
	Left  L
	Right R
}

// Optional is the side of an outer join that may be missing.
type Optional[T any] struct {
	Value T
	OK    bool
}

// GroupByKey gathers each key's values. To fold them, ReduceByKey moves less data.
func GroupByKey[K, V any](r RDD[Pair[K, V]], options ...Option) RDD[Pair[K, Values[V]]] {
	const operator = "GroupByKey"
	rddengine.Require[Pair[K, V]](operator)
	if n := readOptions(operator, options).partitionsOr(r.use(operator).Partitions); !isPlaced(r, n) {
		r = partitionBy(operator, r, n, nil)
	}
	return derive(keepingKeys(operator, r), func(t *task, p int, emit func(Pair[K, Values[V]])) {
		run, values := newRuns[K](t), rddengine.NewGrouper[V](t)
		end := func() { emit(KV(run.key, Values[V]{values.Take()})) }
		r.each(t, p, func(pair Pair[K, V]) {
			run.advance(pair.Key, end)
			values.Add(pair.Value)
		})
		run.finish(end)
	}, r.ref())
}

// align gives two RDDs the same partitioning, and shuffles only what lacks it.
func align[K, L, R any](operator string, left RDD[Pair[K, L]], right RDD[Pair[K, R]], options []Option) (RDD[Pair[K, L]], RDD[Pair[K, R]]) {
	rddengine.Require[Pair[K, Joined[L, R]]](operator)
	l, r := left.use(operator), right.use(operator)
	n := max(l.Partitions, r.Partitions)
	if hashedLeft := l.Layout == rddengine.Hashed; hashedLeft && r.Layout != rddengine.Hashed {
		n = l.Partitions
	} else if !hashedLeft && r.Layout == rddengine.Hashed {
		n = r.Partitions
	}
	n = readOptions(operator, options).partitionsOr(n)
	if l.Layout == r.Layout && isPlaced(left, n) && isPlaced(right, n) {
		return left, right
	}
	return partitionBy(operator, left, n, nil), partitionBy(operator, right, n, nil)
}

// cursor reads the right side of a merge, a key at a time.
type cursor[K, V any] struct {
	next    func() (Pair[K, V], bool)
	keys    *codec.Codec[K]
	head    Pair[K, V]
	encoded []byte // of head's key
	more    bool
}

func (c *cursor[K, V]) advance() {
	if c.head, c.more = c.next(); c.more {
		c.encoded = c.keys.Encode(c.head.Key)
	}
}

func (c *cursor[K, V]) before(key []byte) bool { return c.more && bytes.Compare(c.encoded, key) < 0 }

// gather adds the values of a key, if the cursor is at it.
func (c *cursor[K, V]) gather(key []byte, into *rddengine.Grouper[V]) {
	for ; c.more && bytes.Equal(c.encoded, key); c.advance() {
		into.Add(c.head.Value)
	}
}

// merged adds an operator that is pushed the left side and pulls the right.
func merged[K, L, R, T any](
	operator string, left RDD[Pair[K, L]], right RDD[Pair[K, R]], options []Option,
	merge func(t *task, left func(func(Pair[K, L])), right *cursor[K, R], emit func(Pair[K, T])),
) RDD[Pair[K, T]] {
	left, right = align(operator, left, right, options)
	return derive(keepingKeys(operator, left), func(t *task, p int, emit func(Pair[K, T])) {
		next, stop := right.inner().Pull(t, p)
		defer stop()
		c := &cursor[K, R]{next: next, keys: rddengine.CodecIn[K](t)}
		c.advance()
		merge(t, func(each func(Pair[K, L])) { left.each(t, p, each) }, c, emit)
	}, left.ref(), right.ref())
}

// CoGroup gathers each key's values from both RDDs.
func CoGroup[K, L, R any](left RDD[Pair[K, L]], right RDD[Pair[K, R]], options ...Option) RDD[Pair[K, Joined[Values[L], Values[R]]]] {
	type both = Joined[Values[L], Values[R]]
	return merged("CoGroup", left, right, options, func(t *task, left func(func(Pair[K, L])), right *cursor[K, R], emit func(Pair[K, both])) {
		run, lefts, rights := newRuns[K](t), rddengine.NewGrouper[L](t), rddengine.NewGrouper[R](t)
		var alone []byte
		rightAlone := func() {
			key := right.head.Key
			alone = append(alone[:0], right.encoded...)
			right.gather(alone, rights)
			emit(KV(key, both{Right: Values[R]{rights.Take()}}))
		}
		end := func() {
			for right.before(run.encoded) {
				rightAlone()
			}
			right.gather(run.encoded, rights)
			emit(KV(run.key, both{Values[L]{lefts.Take()}, Values[R]{rights.Take()}}))
		}
		left(func(pair Pair[K, L]) {
			run.advance(pair.Key, end)
			lefts.Add(pair.Value)
		})
		for run.finish(end); right.more; {
			rightAlone()
		}
	})
}

// join streams the left side, and holds one key's values of the right. A nil
// leftAlone or rightAlone drops such records.
func join[K, L, R, T any](
	operator string, left RDD[Pair[K, L]], right RDD[Pair[K, R]], options []Option,
	both func(L, R) T, leftAlone func(L) T, rightAlone func(R) T,
) RDD[Pair[K, T]] {
	return merged(operator, left, right, options, func(t *task, left func(func(Pair[K, L])), right *cursor[K, R], emit func(Pair[K, T])) {
		run, rights := newRuns[K](t), rddengine.NewGrouper[R](t)
		pass := func() {
			if rightAlone != nil {
				emit(KV(right.head.Key, rightAlone(right.head.Value)))
			}
			right.advance()
		}
		var (
			matches rddengine.Group[R]
			current Pair[K, L]
		)
		match := func(value R) bool {
			emit(KV(current.Key, both(current.Value, value)))
			return true
		}
		left(func(pair Pair[K, L]) {
			if run.advance(pair.Key, func() {}) {
				for right.before(run.encoded) {
					pass()
				}
				right.gather(run.encoded, rights)
				matches = rights.Lend()
			}
			if current = pair; matches.Len() > 0 {
				matches.All(match)
			} else if leftAlone != nil {
				emit(KV(pair.Key, leftAlone(pair.Value)))
			}
		})
		for right.more {
			pass()
		}
	})
}

// Join pairs each left value with each right value of the same key.
func Join[K, L, R any](left RDD[Pair[K, L]], right RDD[Pair[K, R]], options ...Option) RDD[Pair[K, Joined[L, R]]] {
	return join("Join", left, right, options, func(l L, r R) Joined[L, R] { return Joined[L, R]{l, r} }, nil, nil)
}

// LeftJoin is Join, and also keeps left values that have no match.
func LeftJoin[K, L, R any](left RDD[Pair[K, L]], right RDD[Pair[K, R]], options ...Option) RDD[Pair[K, Joined[L, Optional[R]]]] {
	type row = Joined[L, Optional[R]]
	return join("LeftJoin", left, right, options, func(l L, r R) row { return row{l, some(r)} }, func(l L) row { return row{Left: l} }, nil)
}

// RightJoin is Join, and also keeps right values that have no match.
func RightJoin[K, L, R any](left RDD[Pair[K, L]], right RDD[Pair[K, R]], options ...Option) RDD[Pair[K, Joined[Optional[L], R]]] {
	type row = Joined[Optional[L], R]
	return join("RightJoin", left, right, options, func(l L, r R) row { return row{some(l), r} }, nil, func(r R) row { return row{Right: r} })
}

// FullJoin is Join, and also keeps the values of either side that have no match.
func FullJoin[K, L, R any](left RDD[Pair[K, L]], right RDD[Pair[K, R]], options ...Option) RDD[Pair[K, Joined[Optional[L], Optional[R]]]] {
	type row = Joined[Optional[L], Optional[R]]
	return join("FullJoin", left, right, options, func(l L, r R) row { return row{some(l), some(r)} },
		func(l L) row { return row{Left: some(l)} }, func(r R) row { return row{Right: some(r)} })
}

func some[T any](value T) Optional[T] { return Optional[T]{value, true} }
