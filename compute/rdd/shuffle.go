package rdd

import (
	"fmt"
	"slices"

	"tusker/compute/internal/codec"
	"tusker/compute/internal/rddengine"
	"tusker/compute/internal/shuffle"
)

// Pair is a record with a key.
type Pair[K, V any] struct {
	Key   K
	Value V
}

// KV returns a Pair, with its types inferred.
func KV[K, V any](key K, value V) Pair[K, V] { return Pair[K, V]{key, value} }

// shuffled adds an RDD whose records come from a shuffle of parent. write runs
// for each of parent's partitions. read returns, for each task, a decoder.
func shuffled[T any](n node, parent rddengine.Ref, write func(*task, int) shuffle.Output, read func(t *task, emit func(T)) func(key, value []byte)) (r RDD[T]) {
	n.Link, n.Shuffle = rddengine.Shuffled, write
	r = derive(n, func(t *task, p int, emit func(T)) { t.ReadShuffle(r.ref().Node(), p, read(t, emit)) }, parent)
	return r
}

func decode[T any](t *task, c *codec.Codec[T], encoded []byte) T {
	value, err := c.Decode(encoded)
	t.Check(err)
	return value
}

func readPairs[K, V any](t *task, emit func(Pair[K, V])) func(key, value []byte) {
	keys, values := rddengine.CodecIn[K](t), rddengine.CodecIn[V](t)
	return func(key, value []byte) { emit(Pair[K, V]{decode(t, keys, key), decode(t, values, value)}) }
}

func readValues[T any](t *task, emit func(T)) func(key, value []byte) {
	values := rddengine.CodecIn[T](t)
	return func(_, value []byte) { emit(decode(t, values, value)) }
}

// PartitionBy moves each pair to one of n partitions, and orders each by key.
// choose picks the partition, or if it is nil, a hash of the key does. Operators
// by key then need no further shuffle.
func PartitionBy[K, V any](r RDD[Pair[K, V]], n int, choose func(K) int) RDD[Pair[K, V]] {
	return partitionBy("PartitionBy", r, n, choose)
}

func partitionBy[K, V any](operator string, r RDD[Pair[K, V]], n int, choose func(K) int) RDD[Pair[K, V]] {
	if parent := r.use(operator); choose == nil && parent.Layout == rddengine.Hashed && parent.Partitions == n {
		return r
	}
	rddengine.Require[Pair[K, V]](operator)
	placed := shuffled(node{Operator: operator, Partitions: n, Layout: rddengine.Hashed}, r.ref(), func(t *task, p int) shuffle.Output {
		keys, values, byHash := rddengine.CodecIn[K](t), rddengine.CodecIn[V](t), shuffle.ByHash(n)
		return t.WriteShuffle(t.Buffer(), n, nil, func(sorter *shuffle.Sorter) {
			r.each(t, p, func(pair Pair[K, V]) {
				key, partition := keys.Encode(pair.Key), 0
				if choose == nil {
					partition = byHash(key)
				} else if partition = choose(pair.Key); partition < 0 || partition >= n {
					t.Fail(fmt.Errorf("the key %.200s was sent to partition %d; use 0 to %d", fmt.Sprintf("%#v", pair.Key), partition, n-1))
				}
				sorter.Add(partition, key, values.Encode(pair.Value))
				t.Check(sorter.Err())
			})
		})
	}, readPairs[K, V])
	if own := placed.ref().Node(); choose != nil {
		own.Layout = rddengine.Layout(own.ID)
	}
	return placed
}

// Repartition deals the records out to n partitions in turn.
func Repartition[T any](r RDD[T], n int) RDD[T] {
	rddengine.Require[T]("Repartition")
	r.use("Repartition")
	return shuffled(node{Operator: "Repartition", Partitions: n}, r.ref(), func(t *task, p int) shuffle.Output {
		values, next := rddengine.CodecIn[T](t), p%n
		return t.WriteShuffle(t.Buffer(), n, nil, func(sorter *shuffle.Sorter) {
			r.each(t, p, func(record T) {
				sorter.Add(next, nil, values.Encode(record))
				if t.Check(sorter.Err()); next == n-1 {
					next = 0
				} else {
					next++
				}
			})
		})
	}, readValues[T])
}

// Sort puts the records in order, within and across partitions. It first
// samples r, which unless r comes straight from lines of text computes all of it.
func Sort[T any](r RDD[T], options ...Option) RDD[T] {
	o := readOptions("Sort", options)
	if o.descending {
		return sortBy("Sort", r, func(record T) T { return record }, o, true, readValues[T])
	}
	return sortBy("Sort", r, func(record T) T { return record }, o, false, func(t *task, emit func(T)) func(key, value []byte) {
		keys := rddengine.CodecIn[T](t)
		return func(key, _ []byte) { emit(decode(t, keys, key)) }
	})
}

// SortBy is Sort by a key, which may be a struct. Equal keys keep their order.
func SortBy[T, K any](r RDD[T], key func(T) K, options ...Option) RDD[T] {
	return sortBy("SortBy", r, key, readOptions("SortBy", options), true, readValues[T])
}

func sortBy[T, K any](operator string, r RDD[T], key func(T) K, o options, withValues bool, read func(*task, func(T)) func(key, value []byte)) RDD[T] {
	rddengine.Require[K](operator)
	rddengine.Require[T](operator)
	n := node{Operator: operator, Partitions: o.partitionsOr(r.use(operator).Partitions), Ranged: true}
	n.Sample = func(t *task, p int, sample *rddengine.Sampler) {
		encode := sortKeys[K](t, o.descending)
		r.each(t, p, func(record T) {
			if sample.Wants() {
				sample.Add(encode(key(record)))
			}
		})
	}
	return shuffled(n, r.ref(), func(t *task, p int) shuffle.Output {
		encode, values, byRange := sortKeys[K](t, o.descending), rddengine.CodecIn[T](t), shuffle.ByRange(t.Bounds())
		return t.WriteShuffle(t.Buffer(), n.Partitions, nil, func(sorter *shuffle.Sorter) {
			r.each(t, p, func(record T) {
				var value []byte
				if withValues {
					value = values.Encode(record)
				}
				encoded := encode(key(record))
				sorter.Add(byRange(encoded), encoded, value)
				t.Check(sorter.Err())
			})
		})
	}, read)
}

// sortKeys returns an encoder whose bytes sort in the order that is asked for.
func sortKeys[K any](t *task, descending bool) func(K) []byte {
	keys := rddengine.CodecIn[K](t)
	if !descending {
		return keys.Encode
	}
	keys.Delimit()
	var inverted []byte
	return func(key K) []byte {
		encoded := keys.Encode(key)
		inverted = slices.Grow(inverted[:0], len(encoded))[:len(encoded)]
		for i, b := range encoded {
			inverted[i] = ^b
		}
		return inverted
	}
}
