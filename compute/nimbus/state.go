package nimbus

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tusker/compute/internal/stormpb"
	"tusker/coord/settings"
)

const (
	tick = 250 * time.Millisecond
	// stall is a gap between ticks after which heartbeats may have been missed through no fault of their senders.
	stall = 2 * time.Second
	// supervisorSilence is several reports. A silent supervisor gets no new workers, and keeps those that beat.
	supervisorSilence = 5 * time.Second
	// rememberedTopologies is how many that have ended still answer for their ids and names.
	rememberedTopologies = 100
)

type policy struct {
	workerTimeout, launchTimeout, shutdownGrace time.Duration
	maxTopologies                               int
}

func policyOf(s *settings.Settings) policy {
	return policy{settings.WorkerTimeout.Get(s), settings.WorkerLaunchTimeout.Get(s), settings.WorkerShutdownGrace.Get(s), settings.MaxTopologies.Get(s)}
}

// state is all that a leader knows. Times of type Duration are readings of clock.
type state struct {
	policy
	log   *slog.Logger
	now   time.Time // only for what people read
	clock time.Duration

	topologies  map[string]*topology   // by id
	ended       []*stormpb.History     // oldest first
	unreadable  map[string]*unreadable // by id
	supervisors map[string]*supervisor
	unsaved     []unsaved
}

type topology struct {
	stored
	workers []*worker      // one for each slot
	index   map[string]int // of each component
	// since is when the wait began that is now under way: for a start, an order, draining or stopping.
	since time.Duration
	// busy is the last time that a worker was seen to have tuples.
	busy time.Duration
}

func newState(p policy, log *slog.Logger, all contents) *state {
	s := &state{policy: p, log: log, topologies: map[string]*topology{}, unreadable: all.unreadable, supervisors: map[string]*supervisor{}}
	if all.trouble != nil {
		log.Error("cannot read all that is stored of topologies; leading the others", "error", all.trouble)
	}
	for _, one := range all.readable {
		if one.record == nil {
			s.ended = append(s.ended, one.history)
			continue
		}
		t := s.add(one)
		for i, w := range t.workers {
			w.beaten = t.record.Slots[i].Address != ""
			if t.record.Started {
				w.forgiven = t.history.Workers[i].Exits
			}
		}
	}
	slices.SortFunc(s.ended, func(a, b *stormpb.History) int { return cmp.Or(cmp.Compare(a.Ended, b.Ended), cmp.Compare(a.Id, b.Id)) })
	return s
}

func (s *state) add(one stored) *topology {
	t := &topology{stored: one, workers: several[worker](len(one.record.Slots)), index: map[string]int{}, since: s.clock}
	for i, c := range t.record.Definition.Components {
		t.index[c.Name] = i
	}
	s.topologies[t.id()] = t
	return t
}

func (t *topology) id() string   { return t.history.Id }
func (t *topology) name() string { return t.history.Name }

func (t *topology) beingKilled() bool {
	return t.record.Transition != nil && t.record.Transition.Workers == 0
}

// all returns whether holds is true of every slot.
func (t *topology) all(holds func(slot *stormpb.Slot, w *worker) bool) bool {
	for i, w := range t.workers {
		if !holds(t.record.Slots[i], w) {
			return false
		}
	}
	return true
}

func (t *topology) running() bool {
	return t.all(func(_ *stormpb.Slot, w *worker) bool { return w.in(stormpb.WorkerReport_RUNNING) })
}

// byName fixes the order in which topologies get free slots.
func (s *state) byName() []*topology {
	return slices.SortedFunc(maps.Values(s.topologies), func(a, b *topology) int { return cmp.Compare(a.name(), b.name()) })
}

func (s *state) named(name string) *topology {
	for _, t := range s.topologies {
		if t.name() == name {
			return t
		}
	}
	return nil
}

func (s *state) endedByID(id string) *stormpb.History {
	if i := slices.IndexFunc(s.ended, func(h *stormpb.History) bool { return h.Id == id }); i >= 0 {
		return s.ended[i]
	}
	return nil
}

// advance is one tick, however much time has really passed since the last.
func (s *state) advance(passed time.Duration) {
	s.clock += tick
	if passed > stall {
		s.restartClocks()
	}
	for _, t := range s.byName() {
		s.step(t)
	}
	s.placeWaiting()
	s.beginMoves()
}

func (s *state) restartClocks() {
	for _, v := range s.supervisors {
		if !s.silent(v) {
			v.heard = s.clock
		}
	}
	for _, t := range s.topologies {
		for _, w := range t.workers {
			w.heard = s.clock
		}
	}
}

// step makes whatever decision about t has become due.
func (s *state) step(t *topology) {
	for i := range t.workers {
		if !t.record.Stopping {
			s.judge(t, i)
		}
	}
	switch {
	case t.record.Transition != nil:
		s.stepTransition(t)
	case t.record.Started:
	case t.running():
		t.record.Started, t.record.Emitting, t.since = true, t.record.Active, s.clock
		s.save(t.id(), true)
		s.log.Info("a topology runs", "topology", t.name())
	case s.clock-t.since > s.launchTimeout:
		s.giveUp(t, "after "+s.launchTimeout.String()+" ("+settings.WorkerLaunchTimeout.Key()+"), "+s.whyNotRunning(t))
	}
}

// end removes a topology's record, and keeps enough of its history to answer for it.
func (s *state) end(t *topology) {
	delete(s.topologies, t.id())
	s.bury(&stormpb.History{Id: t.id(), Name: t.name(), User: t.record.Definition.User, Failure: t.history.Failure})
	s.log.Info("a topology has ended", "topology", t.name())
}

// bury keeps an id from being submitted again.
func (s *state) bury(h *stormpb.History) {
	if h.Version, h.Ended = historyVersion, 1; len(s.ended) > 0 {
		h.Ended += s.ended[len(s.ended)-1].Ended
	}
	s.save(h.Id, true)
	for s.ended = append(s.ended, h); len(s.ended) > rememberedTopologies; s.ended = s.ended[1:] {
		s.save(s.ended[0].Id, false)
	}
}
