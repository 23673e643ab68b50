package tuples

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tusker/coord/wakeup"
)

const (
	// maxRestartPause is where the wait before a failed spout runs again stops growing.
	maxRestartPause = 10 * time.Second
	// A spout that ran for steadyAfter starts again without the wait that earlier failures built up.
	steadyAfter = time.Minute
)

// A spout's task has two goroutines. One runs the user's loop. The other flushes,
// replays and calls back, so none of that waits for a source that blocks.
type spoutState struct {
	ended   atomic.Bool
	changed chan struct{}

	mu        sync.Mutex
	admission sync.Cond
	dirty     bool // the other goroutine has been asked to flush
	pending   int  // tuples without an outcome, those awaiting a replay included
	limit     pendingLimit
	replays   replayQueue
	callbacks []func()
	now       time.Duration // of the settlements in hand
}

func (s *spoutState) init(w *Worker) {
	s.admission.L, s.changed, s.limit = &s.mu, make(chan struct{}, 1), newPendingLimit(w.maxPending)
}

func (s *Stream[T]) emitRoot(t *Task, value T, e *Emission) {
	sp := &t.spout
	sp.mu.Lock()
	defer sp.mu.Unlock()
	o := s.outletOf(t)
	for t.worker.ctx.Err() == nil && (t.blocked() || !e.Admitted && !t.admits()) {
		t.flush()
		sp.admission.Wait()
	}
	if t.worker.ctx.Err() != nil {
		return
	}
	if e.Enter != nil {
		e.Acked = e.Enter()
	}
	switch {
	case e.Replay:
		t.counts.replayed++
	case e.DeadLetter:
		t.counts.deadLettered++
	default:
		t.counts.emitted++
	}
	if e.Untracked {
		o.send(value, 0, e.Direct, e.Receivers)
	} else {
		sp.pending++
		(&message[T]{stream: s, value: value, direct: e.Direct, acked: e.Acked, failed: e.Failed, failures: e.Failures}).send(t, e.Receivers)
	}
	if !sp.dirty {
		sp.dirty = true
		t.wake()
	}
}

// admits needs the spout's lock.
func (t *Task) admits() bool {
	return t.worker.emitting.Load() && t.connected() && t.spout.limit.admits(t.spout.pending)
}

func (t *Task) connected() bool {
	if t.worker.linksDown.Load() == 0 {
		return true
	}
	for slot, p := range t.worker.peers {
		if p != nil && t.reach[slot] && !p.up.Load() {
			return false
		}
	}
	return true
}

// Admits reports whether a spout could emit a new tuple now without waiting.
func (t *Task) Admits() bool {
	t.spout.mu.Lock()
	defer t.spout.mu.Unlock()
	return !t.blocked() && t.admits()
}

// Active reports whether the topology is active.
func (t *Task) Active() bool { return t.worker.emitting.Load() }

// Changed receives after Admits or Active may have changed, and after a spout's callbacks. It is for one goroutine.
func (t *Task) Changed() <-chan struct{} { return t.spout.changed }

// runSource returns an error only in a local run.
func (t *Task) runSource() error {
	ctx := t.worker.ctx
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, maxRestartPause
	for {
		started := t.worker.now()
		err := guard(func() error { return t.component.Run(ctx, t) })
		switch {
		case err == nil || ctx.Err() != nil:
			t.spout.ended.Store(true)
			return nil
		case t.worker.Local:
			return fmt.Errorf("%s: %w", t.component, err)
		case t.worker.now()-started > steadyAfter:
			pauses.Reset()
		}
		t.Report(err)
		if wakeup.After(ctx, pauses.NextBackOff()) != nil {
			return nil
		}
	}
}

func (t *Task) runSpout() {
	s := &t.spout
	timer := time.NewTimer(never)
	var settled []settlement
	for {
		stopping := t.worker.ctx.Err() != nil
		t.published.busy.Store(true)
		settled = t.takeSettled(settled)
		s.mu.Lock()
		s.now = t.worker.now()
		for _, done := range settled {
			done.settle(t, done.Outcome)
		}
		var due <-chan time.Time
		if next := t.replay(); next != never {
			timer.Reset(next - s.now)
			due = timer.C
		}
		s.dirty = false
		t.flush()
		s.admission.Broadcast()
		s.mu.Unlock()

		for _, callback := range s.callbacks {
			if err := guard(func() error { callback(); return nil }); err != nil {
				t.Report(err)
			}
		}
		clear(s.callbacks)
		s.callbacks = s.callbacks[:0]
		wakeup.Send(s.changed)
		if t.published.busy.Store(false); stopping {
			return
		}
		select {
		case <-t.wakeup:
		case <-due:
		}
	}
}
