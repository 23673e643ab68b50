package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
)

const (
	// A process that has lived this long is restarted at once, and so is the first that has not.
	steadyAfter = 5 * time.Second
	// The wait doubles with each further early death.
	firstDelay, maxDelay = 100 * time.Millisecond, 15 * time.Second
	// A worker exits cleanly when etcd tells it to, which may be just before its supervisor hears the same.
	cleanExitDelay = time.Second
)

// process is one run of a worker.
type process struct {
	*stormpb.WorkerNote
	exit *yarnpb.Exit // nil while it is being launched or runs
}

// id sorts as stormpb.WorkerLaunch promises.
func (p process) id() string { return fmt.Sprintf("%s.%d.%019d", p.Topology, p.Slot, p.StartedUnixNs) }

func (p process) log() *stormpb.WorkerLog {
	return &stormpb.WorkerLog{Topology: p.Topology, Slot: p.Slot, StartedUnixNs: p.StartedUnixNs}
}

// post is one placement of a slot.
type post struct {
	topology  string
	slot      int32
	placement uint64
}

// memory is what the plan knows of a post beyond its processes' notes. It may be lost.
type memory struct {
	exit        *yarnpb.Exit // the latest
	mourned     string       // the process that had it
	earlyDeaths int
	restartAt   time.Time
	killAt      time.Time // zero while the post is wanted
}

// plan decides which processes to start and stop.
type plan struct {
	node  string
	slots int
	grace time.Duration

	// topologies is nil until etcd has answered, and holds nil for a record that has never been readable.
	topologies map[string]*stormpb.Topology
	memories   map[post]*memory
	latest     int64 // the highest StartedUnixNs, so that ids grow even if the clock is set back
}

func newPlan(node string, slots int, grace time.Duration) *plan {
	return &plan{node: node, slots: slots, grace: grace, memories: map[post]*memory{}}
}

// see takes in a listing of stormpb.Prefix. For a record that it cannot read, the last one stands.
func (p *plan) see(entries []coord.Entry) (unreadable error) {
	seen := make(map[string]*stormpb.Topology, len(entries))
	for _, entry := range entries {
		id := strings.TrimPrefix(entry.Key, stormpb.Prefix)
		t, err := stormpb.Decode(entry.Key, entry.Value)
		if err = cmp.Or(err, stormpb.CheckID(id)); err != nil {
			t, unreadable = p.topologies[id], errors.Join(unreadable, err)
		} else if !slices.ContainsFunc(t.Slots, func(slot *stormpb.Slot) bool { return slot.Node == p.node }) {
			continue
		}
		seen[id] = t
	}
	p.topologies = seen
	return unreadable
}

func (p *plan) wantsWorkers() bool {
	for _, t := range p.topologies {
		if t != nil && !t.Stopping {
			return true
		}
	}
	return false
}

type start struct {
	process
	topology *stormpb.Topology
}

// steps is what to do now, and the state once that is done.
type steps struct {
	start        []start
	kill, forget []process
	reports      []*stormpb.SlotReport
	wait         time.Duration // until something else is due
}

func (s *steps) started() (all []process) {
	for _, one := range s.start {
		all = append(all, one.process)
	}
	return all
}

// decide is given the launcher's processes in order of id.
func (p *plan) decide(now time.Time, processes []process) steps {
	next := steps{wait: maxDelay}
	posts := map[post]*process{} // the latest process of each, if any
	for id, t := range p.topologies {
		for i, slot := range t.GetSlots() {
			if slot.Node == p.node {
				posts[post{id, int32(i), slot.Placement}] = nil
			}
		}
	}
	var running []post
	for _, one := range processes {
		at := post{one.Topology, one.Slot, one.Placement}
		if earlier := posts[at]; earlier != nil && earlier.exit != nil {
			// It ended before this one started, but a restarted launcher takes a moment to learn how.
			next.forget = append(next.forget, *earlier)
		}
		posts[at], p.latest = &one, max(p.latest, one.StartedUnixNs)
		if one.exit == nil {
			running = append(running, at)
		}
	}
	maps.DeleteFunc(p.memories, func(at post, _ *memory) bool { _, exists := posts[at]; return !exists })
	for _, at := range slices.SortedFunc(maps.Keys(posts), func(a, b post) int {
		return cmp.Or(cmp.Compare(a.topology, b.topology), cmp.Compare(a.placement, b.placement))
	}) {
		p.decideOne(&next, now, at, posts[at], &running)
	}
	return next
}

func (p *plan) decideOne(next *steps, now time.Time, at post, last *process, running *[]post) {
	if p.memories[at] == nil {
		p.memories[at] = &memory{}
	}
	m, report := p.memories[at], &stormpb.SlotReport{Topology: at.topology, Slot: at.slot, Placement: at.placement}
	next.reports = append(next.reports, report)
	if last != nil {
		report.Process, report.Alive, report.Exits = last.id(), last.exit == nil, last.Exits
		if last.exit != nil {
			report.Exits++
			m.mourn(now, *last)
		}
	}
	report.Exit = m.exit
	due := func(t time.Time) bool {
		if t.After(now) {
			next.wait = min(next.wait, t.Sub(now))
		}
		return !t.After(now)
	}
	t, known := p.topologies[at.topology]
	switch report.Stopping = p.unwanted(at); {
	case report.Stopping && report.Alive:
		if m.killAt.IsZero() {
			m.killAt = now.Add(p.grace)
		}
		if due(m.killAt) {
			next.kill = append(next.kill, *last)
		}
	case report.Stopping:
		if last != nil {
			next.forget = append(next.forget, *last)
		}
	case !known || t == nil || report.Alive:
		m.killAt = time.Time{}
	case due(m.restartAt) && !p.blocked(at, *running):
		p.latest = max(p.latest+1, now.UnixNano())
		note := &stormpb.WorkerNote{Version: noteVersion, Topology: at.topology, Slot: at.slot, Placement: at.placement, Exits: report.Exits, StartedUnixNs: p.latest}
		one := start{process{WorkerNote: note}, t}
		next.start, *running = append(next.start, one), append(*running, at)
		report.Process, report.Alive = one.id(), true
		if last != nil {
			next.forget = append(next.forget, *last)
		}
	}
}

// unwanted reports whether etcd has shown that the post's worker must stop.
func (p *plan) unwanted(at post) bool {
	t, listed := p.topologies[at.topology]
	if t == nil {
		return p.topologies != nil && !listed
	}
	return t.Stopping || at.slot < 0 || int(at.slot) >= len(t.Slots) || t.Slots[at.slot].Placement != at.placement || t.Slots[at.slot].Node != p.node
}

// blocked reports whether a worker must wait for one that is leaving: its predecessor, or one whose port it needs.
func (p *plan) blocked(at post, running []post) bool {
	return slices.ContainsFunc(running, func(other post) bool {
		return p.unwanted(other) && (len(running) >= p.slots || other.topology == at.topology && other.slot == at.slot)
	})
}

// mourn notes an exit, once, and sets the time of the restart.
func (m *memory) mourn(now time.Time, dead process) {
	if m.mourned == dead.id() {
		return
	}
	m.mourned, m.exit, m.restartAt = dead.id(), dead.exit, now
	if m.earlyDeaths++; now.Sub(time.Unix(0, dead.StartedUnixNs)) >= steadyAfter && dead.exit.Code != yarnpb.ExitLaunchFailed {
		m.earlyDeaths = 0
	}
	var delay time.Duration
	if m.earlyDeaths > 1 {
		delay = min(firstDelay<<min(m.earlyDeaths-2, 16), maxDelay)
	}
	if dead.exit.Code == 0 {
		delay = max(delay, cleanExitDelay)
	}
	m.restartAt = now.Add(delay)
}
