package nimbus

import (
	"tusker/compute/internal/stormpb"
)

// quietFor is how long several workers must all stay drained, because tuples between two are counted by neither.
const quietFor = 2 * tick

func (s *state) beginTransition(t *topology, next *stormpb.Transition) {
	t.record.Transition, t.record.Emitting = next, false
	if !t.record.Stopping {
		t.since, t.busy = s.clock, s.clock
	}
	s.save(t.id(), true)
}

// kill overrides a rebalance. A second kill can only shorten the wait.
func (s *state) kill(t *topology, waitMs int64) {
	if t.beingKilled() {
		t.record.Transition.WaitMs = min(t.record.Transition.WaitMs, (s.clock-t.since).Milliseconds()+min(waitMs, t.record.Transition.WaitMs))
		return
	}
	s.beginTransition(t, &stormpb.Transition{WaitMs: waitMs})
}

func (s *state) stop(t *topology) {
	if !t.record.Stopping {
		t.record.Stopping, t.since = true, s.clock
		s.save(t.id(), true)
	}
}

func (s *state) stepTransition(t *topology) {
	next := t.record.Transition
	if !t.record.Stopping {
		drained := t.all(func(slot *stormpb.Slot, w *worker) bool {
			return slot.Node == "" || w.down || w.report.GetDrained() && !w.report.Emitting
		})
		if !drained {
			t.busy = s.clock
		}
		if (!drained || len(t.workers) > 1 && s.clock-t.busy < quietFor) && (s.clock-t.since).Milliseconds() < next.WaitMs {
			return
		}
		if next.Move {
			s.finishMove(t)
			return
		}
		s.stop(t)
	}
	switch {
	case !s.surveyed() || !s.gone(t) && s.clock-t.since <= s.shutdownGrace+2*s.workerTimeout:
	case t.beingKilled():
		s.end(t)
	default:
		s.beginGeneration(t, reshape(t.record.Definition, next))
	}
}

// gone reports whether no process of a stopping topology runs or will be started. A supervisor that
// answers must say so; a worker without one must have said goodbye, or have fallen silent.
func (s *state) gone(t *topology) bool {
	stopped := map[uint64]bool{} // by placement
	for node, v := range s.supervisors {
		for _, r := range v.report.GetWorkers() {
			if r.Topology == t.id() && s.present(node) {
				if r.Alive {
					return false
				}
				stopped[r.Placement] = r.Stopping
			}
		}
	}
	return t.all(func(slot *stormpb.Slot, w *worker) bool {
		if s.present(slot.Node) {
			return stopped[slot.Placement]
		}
		return slot.Node == "" || w.down || w.in(stormpb.WorkerReport_STOPPED) || s.clock-w.heard > s.workerTimeout
	})
}

// mayEmit is false until all workers have run, so that a submission that fails has emitted nothing.
func (t *topology) mayEmit() bool { return t.record.Active && t.record.Started }

// beginGeneration places so many workers afresh.
func (s *state) beginGeneration(t *topology, workers int) {
	for i := range t.workers {
		t.retire(i)
	}
	r := t.record
	r.Generation++
	r.Transition, r.Stopping, r.Emitting = nil, false, t.mayEmit()
	r.Slots, t.workers, t.history.Workers = several[stormpb.Slot](workers), several[worker](workers), several[stormpb.History_Worker](workers)
	t.since = s.clock
	s.place(t)
	s.save(t.id(), true)
}
