package tuples

import (
	"context"
	"slices"
	"time"

	"tusker/coord/wakeup"
)

// endPoll is how often a local run looks whether it is over.
const endPoll = 2 * time.Millisecond

// RunToEnd runs a worker that has the only slot until its spouts have ended and all
// their tuples are done with, or until ctx ends. It reports which it was.
func (w *Worker) RunToEnd(ctx context.Context) (ended bool, err error) {
	w.SetEmitting(true)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	outcome := make(chan bool)
	go func() {
		ended := w.awaitEnd()
		stop()
		outcome <- ended
	}()
	err = w.Run(ctx)
	return <-outcome, err
}

func (w *Worker) awaitEnd() bool {
	if !w.until(func() bool {
		return !slices.ContainsFunc(w.tasks, func(t *Task) bool { return t.component.Spout && !t.spout.ended.Load() })
	}) {
		return false
	}
	// What a bolt lets go of at the end may fail, and come again.
	return w.until(func() bool {
		for _, t := range w.tasks {
			if !w.until(t.quiet) || !w.finish(t) || !w.until(t.quiet) {
				return false
			}
		}
		return w.Drained()
	})
}

func (w *Worker) finish(t *Task) bool {
	for _, atEnd := range t.component.AtEnd {
		done := make(chan struct{})
		t.Do(func() {
			defer close(done)
			t.call(atEnd)
		})
		select {
		case <-done:
		case <-w.ctx.Done():
			return false
		}
	}
	return true
}

// until returns false if the worker stops first.
func (w *Worker) until(done func() bool) bool {
	for !done() {
		if wakeup.After(w.ctx, endPoll) != nil {
			return false
		}
	}
	return true
}
