package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path"

	"tusker/compute/internal/rddengine"
	"tusker/compute/rdd"
)

// Save writes each batch that has records to a folder of its own, named like
// dir/batch-0000000007. It appears whole or not at all, and only once.
func Save[T any](b *Batch, r rdd.RDD[T], f rdd.Format[T], dir string) {
	if dir == "" {
		rddengine.Refuse("Save", errors.New("the output's path is empty"))
	}
	format := rddengine.Format[T](f).Unwrap()
	action := rddengine.NewSave(rddengine.RDD[T](r), format, nil)
	b.sinks = append(b.sinks, func(ctx context.Context, run *runner) error {
		_, err := run.driver.Save(ctx, action.Node(), rddengine.Output{
			Path: path.Join(dir, fmt.Sprintf("batch-%010d", b.id)), Suffix: format.Suffix,
			Gate: run.checkpoint.Gate(), Author: run.state.Stream, SkipEmpty: true,
		})
		return err
	})
}

// Foreach calls f for each partition of each batch, in the executors. After a
// failure it may be called again with the same batch and partition, so use
// those to make its effect idempotent. If r comes from a window or from state, also set
// spark.default.parallelism, or a cluster of another size may divide the batch differently.
func Foreach[T any](b *Batch, r rdd.RDD[T], f func(batch int64, partition int, records iter.Seq[T]) error) {
	action := rdd.ForeachPartition(r, func(partition int, records iter.Seq[T]) error { return f(b.id, partition, records) })
	b.sinks = append(b.sinks, func(ctx context.Context, _ *runner) error {
		_, err := action.Run(ctx)
		return err
	})
}

// Deliver collects each batch, and calls f with it in the driver. A later
// driver may call it again for the last batch.
func Deliver[T any](b *Batch, r rdd.RDD[T], f func(ctx context.Context, batch int64, records []T) error) {
	rddengine.Require[T]("Deliver")
	b.sinks = append(b.sinks, func(ctx context.Context, _ *runner) error {
		records, err := r.Collect(ctx)
		if err != nil {
			return err
		}
		return f(ctx, b.id, records)
	})
}
