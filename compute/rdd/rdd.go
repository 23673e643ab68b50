package rdd

import (
	"context"
	"errors"
	"fmt"

	"tusker/compute/internal/rddengine"
)

type (
	task = rddengine.Task
	node = rddengine.Node
)

// RDD is a collection of records that is computed when an action needs it. It
// is a small value, to be copied. What it holds in the cluster is freed once the
// driver no longer has it or anything made from it.
type RDD[T any] rddengine.RDD[T]

func (r RDD[T]) inner() rddengine.RDD[T] { return rddengine.RDD[T](r) }
func (r RDD[T]) ref() rddengine.Ref      { return r.inner().Ref() }

// use returns r's node, for an operator in r's builder.
func (r RDD[T]) use(operator string) *node {
	r.ref().Builder(operator)
	return r.ref().Node()
}

func (r RDD[T]) each(t *task, partition int, emit func(T)) { r.inner().Each(t, partition, emit) }

// derive adds an RDD to the builder of its parents.
func derive[T any](n node, compute rddengine.Compute[T], parents ...rddengine.Ref) RDD[T] {
	return RDD[T](rddengine.New(parents[0].Builder(n.Operator), n, compute, parents...))
}

// IsZero reports whether r is the zero value, which is no RDD at all.
func (r RDD[T]) IsZero() bool { return r.ref().Node() == nil }

// Partitions counts r's partitions.
func (r RDD[T]) Partitions() int {
	if r.IsZero() {
		return 0
	}
	return r.ref().Node().Partitions
}

// Level says where persisted partitions are kept. Join several with |.
type Level uint8

// The levels.
const (
	// Memory is the executor's that computed the partition. It evicts the least recently used.
	Memory = Level(rddengine.InMemory)
	// Disk is that executor's node's, and outlives the executor.
	Disk = Level(rddengine.OnDisk)
	// TwoCopies are on the disks of two nodes.
	TwoCopies = Level(rddengine.OnTwoNodes)
)

// Persist has r's partitions kept once they are computed, and returns r. A
// second call adds to the places. A partition that is evicted or lost is computed again. A builder or the driver
// may call it. In the driver, it panics if T cannot be encoded.
func (r RDD[T]) Persist(level Level) RDD[T] {
	rddengine.Require[T]("Persist")
	if err := r.ref().Persist(rddengine.Level(level)); err != nil {
		rddengine.Refuse("Persist", err)
	}
	return r
}

// Unpersist drops what Persist has kept.
func (r RDD[T]) Unpersist() { r.ref().Unpersist() }

// Checkpoint computes r, stores it in the file system for as long as this driver
// needs it, and forgets its lineage. An iteration whose every step builds on the
// last should call it now and then. To outlive the driver, see [Resume].
func (r RDD[T]) Checkpoint(ctx context.Context) error {
	if _, err := rddengine.Codec[T](); err != nil {
		return err
	}
	return r.ref().CutLineage(ctx)
}

// Count counts the records.
func (r RDD[T]) Count(ctx context.Context) (int64, error) {
	d, err := r.ref().Driver()
	if err != nil {
		return 0, err
	}
	results, err := d.Run(ctx, rddengine.Job{Name: "Count", Node: r.ref().Node(), Kind: rddengine.Count})
	return rddengine.Total(results), err
}

// Collect returns the records in order. It fails if they take more than spark.driver.maxResultSize.
func (r RDD[T]) Collect(ctx context.Context) ([]T, error) {
	return r.collect(ctx, rddengine.Job{Name: "Collect"})
}

func (r RDD[T]) collect(ctx context.Context, job rddengine.Job) ([]T, error) {
	d, err := r.ref().Driver()
	if err != nil {
		return nil, err
	}
	job.Node, job.Kind = r.ref().Node(), rddengine.Collect
	return gather[T](ctx, d, job)
}

// gather runs a job whose tasks return records.
func gather[T any](ctx context.Context, d *rddengine.Driver, job rddengine.Job) (records []T, err error) {
	c, err := rddengine.Codec[T]()
	if err != nil {
		return nil, err
	}
	results, err := d.Run(ctx, job)
	for _, result := range results {
		for encoded := range rddengine.Framed(result.Data) {
			record, err := c.Decode(encoded)
			if err != nil {
				return nil, err
			}
			records = append(records, record)
		}
	}
	return records, err
}

// Take returns the first n records, or all if there are fewer. It computes only
// as many partitions as it seems to need.
func (r RDD[T]) Take(ctx context.Context, n int) (records []T, err error) {
	if _, err := r.ref().Driver(); err != nil {
		return nil, err
	}
	if n < 0 {
		return nil, fmt.Errorf("cannot take %d records", n)
	}
	for next := 0; len(records) < n && next < r.Partitions(); {
		job := rddengine.Job{Name: "Take", Limit: int64(n - len(records))}
		for end := min(max(4*next, 1), r.Partitions()); next < end; next++ {
			job.Partitions = append(job.Partitions, next)
		}
		more, err := r.collect(ctx, job)
		if err != nil {
			return nil, err
		}
		records = append(records, more[:min(len(more), n-len(records))]...)
	}
	return records, nil
}

// ErrEmpty is returned by an action that needs a record, for an RDD without any.
var ErrEmpty = errors.New("the RDD is empty")

// First returns the first record.
func (r RDD[T]) First(ctx context.Context) (first T, err error) {
	records, err := r.Take(ctx, 1)
	switch {
	case err != nil:
		return first, err
	case len(records) == 0:
		return first, ErrEmpty
	}
	return records[0], nil
}

// Option adjusts a source or an operator that shuffles.
type Option func(*options)

type options struct {
	partitions *int
	descending bool
}

// Partitions sets how many partitions the result has. For files it is only a
// hint. After a shuffle, the default is as many as the largest input has.
func Partitions(n int) Option { return func(o *options) { o.partitions = &n } }

// Descending makes a sort put the greatest first.
func Descending() Option { return func(o *options) { o.descending = true } }

func readOptions(operator string, given []Option) (o options) {
	for _, option := range given {
		option(&o)
	}
	if o.partitions != nil && (*o.partitions < 1 || *o.partitions > rddengine.MaxPartitions) {
		rddengine.Refuse(operator, fmt.Errorf("it cannot have %d partitions; use 1 to %d", *o.partitions, rddengine.MaxPartitions))
	}
	if o.descending && operator != "Sort" && operator != "SortBy" {
		rddengine.Refuse(operator, errors.New("only a sort can be Descending"))
	}
	return o
}

func (o options) partitionsOr(fallback int) int {
	if o.partitions == nil {
		return fallback
	}
	return *o.partitions
}
