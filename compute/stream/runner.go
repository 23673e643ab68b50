package stream

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"time"

	"tusker/compute/internal/feed"
	"tusker/compute/internal/rddengine"
	"tusker/compute/source"
	"tusker/coord/crashpoint"
	"tusker/coord/wakeup"
)

// checkpointed is stored, so its shape is a format: a checkpoint of another is refused.
type checkpointed struct {
	Stream   string // random; tells its output from another stream's
	Next     int64  // the batch that is pending, or else the one to come
	Time     time.Time
	Position []byte
	Pending  *planned
	Memory   memory
}

// planned is a batch that may have begun.
type planned struct {
	Time  time.Time
	Parts [][]byte
	To    []byte
	Lag   int64
}

type runner struct {
	Options
	driver     *rddengine.Driver
	apply      func(context.Context) (*Batch, error) // to the pending batch
	checkpoint rddengine.Checkpoint[checkpointed]
	state      checkpointed
	log        string
	feed       *feed.Feed
	used       map[string]bool // by the latest batch; nil before the first
}

func (r *runner) run(ctx context.Context, from source.Source) (err error) {
	r.state.Stream = rand.Text()
	if r.checkpoint, err = rddengine.Resume(ctx, r.driver, r.Checkpoint, &r.state); err != nil {
		return err
	}
	r.log = path.Join(r.checkpoint.Dir(), "log")
	if err := r.driver.Store().Mkdir(ctx, r.log); err != nil {
		return err
	}
	if r.feed, err = feed.Open(ctx, r.driver.Store(), r.log, from, r.state.Position); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.feed.Close()) }()
	for {
		began := time.Now()
		if r.state.Pending == nil {
			if err := r.plan(ctx); err != nil {
				return err
			}
		}
		batch := r.state.Pending
		if r.UntilIdle && batch == nil {
			return nil
		}
		if batch != nil {
			if err := r.runBatch(ctx, began); err != nil {
				return err
			}
			if batch.Lag > 0 || r.UntilIdle {
				continue
			}
		}
		if wakeup.After(ctx, cmp.Or(r.Interval, defaultInterval)-time.Since(began)) != nil {
			return context.Cause(ctx)
		}
	}
}

// plan stores the next batch as pending, if there is a reason to run one.
func (r *runner) plan(ctx context.Context) error {
	batch, err := r.feed.Plan(ctx, r.state.Position, cmp.Or(r.MaxRecords, defaultMaxRecords), r.driver.Parallelism())
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	if now.Before(r.state.Time) {
		now = r.state.Time
	}
	r.state.Memory.dropEmptySlices()
	switch {
	case len(batch.Parts) > 0, r.RunEmpty && !r.UntilIdle, r.state.Memory.hasWindowDue(now, r.used):
		r.state.Pending = &planned{now, batch.Parts, batch.To, batch.Lag}
		return r.checkpoint.Commit(ctx, r.state)
	case !bytes.Equal(batch.To, r.state.Position):
		r.state.Position = batch.To
		return r.commit(ctx)
	}
	return nil
}

func (r *runner) commit(ctx context.Context) error {
	if err := r.checkpoint.Commit(ctx, r.state); err != nil {
		return err
	}
	return r.feed.Commit(ctx, r.state.Position)
}

func (r *runner) runBatch(ctx context.Context, began time.Time) error {
	report := Report{Batch: r.state.Next, Time: r.state.Pending.Time, Lag: r.state.Pending.Lag}
	if err := r.finishPending(ctx); err != nil {
		return fmt.Errorf("batch %d: %w", report.Batch, err)
	}
	report.Took = time.Since(began)
	r.driver.Announce(fmt.Sprintf("batch %d took %v, lag %d", report.Batch, report.Took.Round(time.Millisecond), report.Lag))
	if r.Watch == nil {
		return nil
	}
	return r.Watch(report)
}

func (r *runner) finishPending(ctx context.Context) error {
	b, err := r.apply(ctx)
	if err != nil {
		return err
	}
	defer func() {
		for _, ref := range b.cached {
			ref.Unpersist()
		}
	}()
	for _, sink := range b.sinks {
		if err := sink(ctx, r); err != nil {
			return err
		}
	}
	crashpoint.BatchSunk.Reach()
	r.used = b.used
	r.state = checkpointed{Stream: r.state.Stream, Next: r.state.Next + 1, Time: b.time, Position: r.state.Pending.To, Memory: b.memory}
	return r.commit(ctx)
}
