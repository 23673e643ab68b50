package rdd

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"tusker/compute/internal/rddengine"
)

// Action is work that gives the driver a result of type R. An action that takes
// a function is made in a builder, so that executors have the function too.
type Action[R any] rddengine.Action[R]

// Run computes the result. If it fails, the application can go on with other actions.
func (a Action[R]) Run(ctx context.Context) (R, error) { return rddengine.Action[R](a).Run(ctx) }

// summarize adds an action whose tasks return parts, from which the driver makes the result.
func summarize[T, P, R any](operator string, r RDD[T], act func(t *task, partition int) []P, finish func([]P) (R, error)) Action[R] {
	rddengine.Require[P](operator)
	return Action[R](rddengine.NewAction(operator, r.ref(), func(t *task, p int) {
		c := rddengine.CodecIn[P](t)
		for _, part := range act(t, p) {
			t.Return(c.Encode(part))
		}
	}, func(ctx context.Context, d *rddengine.Driver, n *node) (result R, err error) {
		parts, err := gather[P](ctx, d, rddengine.Job{Node: n, Kind: rddengine.Act})
		if err != nil {
			return result, err
		}
		return finish(parts)
	}))
}

func mergeAll[A any](merge func(a, b A) A) func([]A) (A, error) {
	return func(parts []A) (sum A, err error) {
		if len(parts) == 0 {
			return sum, ErrEmpty
		}
		sum = parts[0]
		for _, part := range parts[1:] {
			sum = merge(sum, part)
		}
		return sum, nil
	}
}

// Reduce folds the records into one, in order, or fails with [ErrEmpty]. f must
// be associative. It may change and return its first argument.
func Reduce[T any](r RDD[T], f func(a, b T) T) Action[T] {
	return summarize("Reduce", r, func(t *task, p int) (sum []T) {
		own := cloner[T](t, false)
		r.each(t, p, func(record T) {
			if sum == nil {
				sum = []T{own(record)}
			} else {
				sum[0] = f(sum[0], own(record))
			}
		})
		return sum
	}, mergeAll(f))
}

// Aggregate folds the records into a sum of another type. zero returns a new,
// empty sum. add and merge may change and return their first argument, so add must
// not make the sum share a slice or map with a record.
func Aggregate[T, A any](r RDD[T], zero func() A, add func(A, T) A, merge func(a, b A) A) Action[A] {
	return summarize("Aggregate", r, func(t *task, p int) []A {
		return []A{rddengine.Fold(r.inner(), t, p, zero(), add)}
	}, mergeAll(merge))
}

// Top returns the n greatest records, the greatest first. compare is as for slices.SortFunc.
func Top[T any](r RDD[T], n int, compare func(a, b T) int) Action[[]T] {
	if n < 1 {
		rddengine.Refuse("Top", fmt.Errorf("it cannot keep %d records; use 1 or more", n))
	}
	trim := func(records []T) []T {
		slices.SortStableFunc(records, func(a, b T) int { return compare(b, a) })
		return records[:min(len(records), n)]
	}
	return summarize("Top", r, func(t *task, p int) (best []T) {
		clone, full := cloner[T](t, true), false // A copy does not hold on to the buffer that it was read from.
		r.each(t, p, func(record T) {
			if full && compare(record, best[n-1]) <= 0 {
				return
			}
			if best = append(best, clone(record)); len(best)/2 == n {
				best, full = trim(best), true
			}
		})
		return trim(best)
	}, func(parts []T) ([]T, error) { return trim(parts), nil })
}

// Foreach calls f for each record, in the executors, and counts them. After a
// failure, f may be called again for a record.
func Foreach[T any](r RDD[T], f func(T) error) Action[int64] {
	return foreach("Foreach", r, func(t *task, p int) (count int64) {
		r.each(t, p, func(record T) {
			t.Check(f(record))
			count++
		})
		return count
	})
}

// ForeachPartition is Foreach for a function that needs something, such as a
// connection, for each partition. It counts the records that f has read.
func ForeachPartition[T any](r RDD[T], f func(partition int, records iter.Seq[T]) error) Action[int64] {
	return foreach("ForeachPartition", r, func(t *task, p int) (count int64) {
		t.Check(f(p, func(yield func(T) bool) {
			r.inner().Seq(t, p)(func(record T) bool {
				count++
				return yield(record)
			})
		}))
		return count
	})
}

func foreach[T any](operator string, r RDD[T], act func(*task, int) int64) Action[int64] {
	return summarize(operator, r, func(t *task, p int) []int64 { return []int64{act(t, p)} }, mergeAll(func(a, b int64) int64 { return a + b }))
}
