package rdd

import (
	"fmt"
	"iter"
	"math/rand/v2"

	"tusker/compute/internal/rddengine"
)

// aligned describes an operator that turns each of r's partitions into one.
func aligned[T any](operator string, r RDD[T]) node {
	return node{Operator: operator, Partitions: r.use(operator).Partitions}
}

// keepingKeys is aligned for an operator that leaves keys where they are, in order.
func keepingKeys[T any](operator string, r RDD[T]) node {
	n := aligned(operator, r)
	n.Layout = r.use(operator).Layout
	return n
}

// Map turns each record into another.
func Map[T, U any](r RDD[T], f func(T) U) RDD[U] {
	return derive(aligned("Map", r), func(t *task, p int, emit func(U)) {
		r.each(t, p, func(record T) { emit(f(record)) })
	}, r.ref())
}

// TryMap is Map for a function whose error fails the task.
func TryMap[T, U any](r RDD[T], f func(T) (U, error)) RDD[U] {
	return derive(aligned("TryMap", r), func(t *task, p int, emit func(U)) {
		r.each(t, p, func(record T) {
			result, err := f(record)
			t.Check(err)
			emit(result)
		})
	}, r.ref())
}

// FlatMap turns each record into any number. emit is for f's own goroutine.
func FlatMap[T, U any](r RDD[T], f func(record T, emit func(U))) RDD[U] {
	return derive(aligned("FlatMap", r), func(t *task, p int, emit func(U)) {
		r.each(t, p, func(record T) { f(record, emit) })
	}, r.ref())
}

// Filter keeps the records for which keep is true.
func Filter[T any](r RDD[T], keep func(T) bool) RDD[T] {
	return derive(keepingKeys("Filter", r), func(t *task, p int, emit func(T)) {
		r.each(t, p, func(record T) {
			if keep(record) {
				emit(record)
			}
		})
	}, r.ref())
}

// MapPartitions calls f once for each partition. Its error fails the task.
// records and emit are for f's own goroutine.
func MapPartitions[T, U any](r RDD[T], f func(partition int, records iter.Seq[T], emit func(U)) error) RDD[U] {
	n := aligned("MapPartitions", r)
	n.Whole = true
	return derive(n, func(t *task, p int, emit func(U)) {
		t.Check(f(p, r.inner().Seq(t, p), emit))
	}, r.ref())
}

// MapValues changes each pair's value. Unlike Map, it keeps the partitioning.
func MapValues[K, V, W any](r RDD[Pair[K, V]], f func(V) W) RDD[Pair[K, W]] {
	return derive(keepingKeys("MapValues", r), func(t *task, p int, emit func(Pair[K, W])) {
		r.each(t, p, func(pair Pair[K, V]) { emit(Pair[K, W]{pair.Key, f(pair.Value)}) })
	}, r.ref())
}

// FlatMapValues gives each pair's key any number of values, and keeps the partitioning.
func FlatMapValues[K, V, W any](r RDD[Pair[K, V]], f func(key K, value V, emit func(W))) RDD[Pair[K, W]] {
	return derive(keepingKeys("FlatMapValues", r), func(t *task, p int, emit func(Pair[K, W])) {
		var key K
		withKey := func(value W) { emit(Pair[K, W]{key, value}) }
		r.each(t, p, func(pair Pair[K, V]) {
			key = pair.Key
			f(key, pair.Value, withKey)
		})
	}, r.ref())
}

// Sample keeps each record with a probability. The same seed keeps the same ones.
func Sample[T any](r RDD[T], fraction float64, seed uint64) RDD[T] {
	if !(fraction >= 0 && fraction <= 1) {
		rddengine.Refuse("Sample", fmt.Errorf("the fraction is %v; use 0 to 1", fraction))
	}
	return derive(keepingKeys("Sample", r), func(t *task, p int, emit func(T)) {
		random := rand.New(rand.NewPCG(seed, uint64(p)))
		r.each(t, p, func(record T) {
			if random.Float64() < fraction {
				emit(record)
			}
		})
	}, r.ref())
}

// Union has the partitions of first, then those of each other.
func Union[T any](first RDD[T], others ...RDD[T]) RDD[T] {
	parents := append([]RDD[T]{first}, others...)
	n := node{Operator: "Union", Link: rddengine.Chained}
	for _, parent := range parents {
		n.Partitions += parent.use(n.Operator).Partitions
	}
	return regroup(n, parents)
}

// Coalesce joins neighbouring partitions, without a shuffle, until there are at most n.
func Coalesce[T any](r RDD[T], n int) RDD[T] {
	if n >= r.use("Coalesce").Partitions {
		return r
	}
	return regroup(node{Operator: "Coalesce", Link: rddengine.Merged, Partitions: n}, []RDD[T]{r})
}

// regroup passes on whole partitions of its parents.
func regroup[T any](n node, parents []RDD[T]) (r RDD[T]) {
	var refs []rddengine.Ref
	for _, parent := range parents {
		refs = append(refs, parent.ref())
	}
	r = derive(n, func(t *task, p int, emit func(T)) {
		for parent, partition := range r.ref().Node().Reads(p) {
			parents[parent].each(t, partition, emit)
		}
	}, refs...)
	return r
}
