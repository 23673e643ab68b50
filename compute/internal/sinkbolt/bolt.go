// Package sinkbolt runs a sink as a topology's bolt, and holds the sink for files.
//
// A task holds its tuples and gathers their records, while another goroutine writes those
// gathered before. So an idle sink writes at once, and a busy one shares each sync among many.
// A tuple is acked only after the write of its record has returned.
package sinkbolt

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tusker/compute/internal/tuples"
	"tusker/compute/sink"
	"tusker/coord/wakeup"
)

const (
	// A task waits while this much is gathered for the next write.
	maxGroupRecords = 1 << 15
	maxGroupBytes   = 4 << 20

	// openPatience is how long a submitter waits to hear that a sink is wrong.
	openPatience = 4 * time.Second
	// closePatience is how long a task that is to stop may go on writing.
	closePatience = 5 * time.Second
	// silence is how long a call may take before that is reported.
	silence = 10 * time.Second

	firstPause, lastPause = 50 * time.Millisecond, 5 * time.Second
)

type taskKey struct{}

// Attach makes c the bolt of a sink. Its handlers pass each tuple's record to the function returned.
func Attach(c *tuples.Component, to sink.Sink) (write func(*tuples.Task, sink.Record) error) {
	if to == nil {
		c.Graph().Refuse("%s has no sink", c)
	}
	of := tuples.State(c, func(t *tuples.Task) (*bolt, error) { return open(t, to) })
	c.OwnLatency = true
	c.KeepExtended(func(t *tuples.Task) { of(t).extend() })
	// Nothing else makes a local run wait for untracked tuples.
	c.AtEnd = append(c.AtEnd, func(t *tuples.Task) error {
		b := of(t)
		_ = t.Await(func() bool { return b.writing == nil }) // It fails only when the run is cut short.
		return nil
	})
	return func(t *tuples.Task, r sink.Record) error { return of(t).add(r) }
}

// group is the records that share a write.
type group struct {
	records []sink.Record
	tuples  []*tuples.Tuple
	bytes   int
}

type bolt struct {
	task    *tuples.Task
	sink    sink.Sink
	work    chan *group // It has room for the group being written, and one more at Close.
	running sync.WaitGroup
	abort   context.CancelFunc
	closing error

	// These belong to the task's goroutine. Unless a group is being written, filling is empty.
	filling, writing, spare *group
}

func open(t *tuples.Task, to sink.Sink) (*bolt, error) {
	b := &bolt{task: t, sink: to, work: make(chan *group, 2), filling: &group{}, spare: &group{}}
	var ctx context.Context
	ctx, b.abort = context.WithCancel(context.WithValue(context.WithoutCancel(t.Context()), taskKey{}, t))
	context.AfterFunc(t.Context(), func() { time.AfterFunc(closePatience, b.abort) })
	first := make(chan error, 1)
	b.running.Go(func() { b.keepWriting(ctx, first) })
	if t.Environment().Starting {
		select {
		case err := <-first:
			if err != nil {
				b.abort()
				return nil, err
			}
		case <-time.After(openPatience):
		case <-t.Context().Done():
		}
	}
	return b, nil
}

func (b *bolt) hasRoom() bool {
	return len(b.filling.records) < maxGroupRecords && b.filling.bytes < maxGroupBytes
}

func (b *bolt) add(r sink.Record) error {
	if !b.hasRoom() {
		if err := b.task.Await(b.hasRoom); err != nil {
			return err
		}
	}
	g := b.filling
	g.records, g.tuples, g.bytes = append(g.records, r), append(g.tuples, b.task.Keep()), g.bytes+len(r.Key)+len(r.Value)
	b.handOver()
	return nil
}

func (b *bolt) handOver() {
	if b.writing == nil && len(b.filling.records) > 0 {
		b.writing, b.filling, b.spare = b.filling, b.spare, nil
		b.work <- b.writing
	}
}

// settle takes the outcome of a write.
func (b *bolt) settle(rejected sink.Rejected, err error, took time.Duration) {
	g := b.writing
	b.task.AddLatency(took*time.Duration(len(g.tuples)), len(g.tuples))
	for i, u := range g.tuples {
		if cause, bad := rejected[i]; bad {
			u.Fail(cause)
		} else if err != nil {
			u.Lose(err)
		} else {
			u.Ack()
		}
	}
	clear(g.records)
	clear(g.tuples)
	b.writing, b.spare = nil, &group{records: g.records[:0], tuples: g.tuples[:0]}
	b.handOver()
}

// extend goes on during an outage, since a timeout would be held against the tuples.
func (b *bolt) extend() {
	if b.writing != nil {
		for _, g := range []*group{b.writing, b.filling} {
			for _, u := range g.tuples {
				u.Extend()
			}
		}
	}
}

// keepWriting sends first the outcome of the first opening.
func (b *bolt) keepWriting(ctx context.Context, first chan<- error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstPause, lastPause
	for {
		opened, release := context.WithCancel(ctx)
		var w sink.Writer
		err := b.call(func() (err error) { w, err = b.sink.Open(opened); return err })
		if first != nil {
			first <- err
			first = nil
		}
		if err == nil {
			err = b.writeAll(opened, w, pauses.Reset)
			closing := b.call(func() error { return w.Close() })
			if err == nil {
				b.closing = closing
			} else if closing != nil {
				b.task.Report(closing)
			}
		} else if b.task.Context().Err() == nil {
			b.task.Report(err)
		}
		if release(); err == nil {
			return
		}
		if wakeup.After(b.task.Context(), pauses.NextBackOff()) != nil {
			return
		}
	}
}

// writeAll returns nil when the task closes.
func (b *bolt) writeAll(ctx context.Context, w sink.Writer, progress func()) error {
	for g := range b.work {
		var rejected sink.Rejected
		began := time.Now()
		err := b.call(func() error { return w.Write(ctx, g.records) })
		took := time.Since(began)
		if errors.As(err, &rejected) {
			err = nil
		} else if err != nil {
			b.task.Report(err)
		}
		b.task.Do(func() { b.settle(rejected, err, took) })
		if err != nil {
			return err
		}
		progress()
	}
	return nil
}

// call runs a sink's code, which may be a user's.
func (b *bolt) call(code func() error) (err error) {
	defer time.AfterFunc(silence, func() {
		b.task.Report(fmt.Errorf("the sink has not answered for %v, and is still being waited for; the worker's log may have the cause", silence))
	}).Stop()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return code()
}

// Close writes what is left, since untracked tuples will not come again.
func (b *bolt) Close() error {
	defer b.abort()
	if len(b.filling.records) > 0 {
		b.work <- b.filling
	}
	close(b.work)
	b.running.Wait()
	return b.closing
}
