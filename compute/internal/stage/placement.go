package stage

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"
)

// lookahead bounds the search for a local task, so that starting one costs the
// same in a job of any size.
const lookahead = 1024

type node struct {
	rack     string
	failures int
	lost     bool
	lostAt   time.Duration
}

// AddNode makes a node known as a place for tasks. A known node is unchanged.
func (s *Scheduler) AddNode(id, rack string) {
	if s.nodes[id] == nil {
		s.nodes[id] = &node{rack: rack}
	}
}

// Blame counts a failure against a node.
func (s *Scheduler) Blame(id string) {
	if n := s.nodes[id]; n != nil {
		n.failures++
	}
}

// reviewNodes forgets lost nodes after their quarantine, and forgives failures
// if the better nodes never have room.
func (s *Scheduler) reviewNodes() {
	maps.DeleteFunc(s.nodes, func(_ string, n *node) bool { return n.lost && s.now-n.lostAt >= s.policy.Quarantine })
	for t := range s.ready() {
		if s.now-t.failedAt >= s.policy.Patience {
			t.failedOn = nil
		}
	}
	if len(s.running) == 0 && s.now-s.lastActive >= s.policy.Patience {
		s.lastActive = s.now
		for _, n := range s.nodes {
			n.failures = 0
		}
	}
}

// Avoided returns, in order, the nodes that are to be used only if no other is left.
func (s *Scheduler) Avoided() []string {
	var avoided []string
	for id, n := range s.nodes {
		if n.lost || n.failures >= s.policy.MaxNodeFailures {
			avoided = append(avoided, id)
		}
	}
	slices.Sort(avoided)
	return avoided
}

// Objections to a node, from the weakest.
const (
	none           = iota
	failedThisTask // or is slow at it
	failedOften
	lost
)

func (s *Scheduler) objection(t *task, id string) int {
	switch n := s.nodes[id]; {
	case n != nil && n.lost:
		return lost
	case n != nil && n.failures >= s.policy.MaxNodeFailures:
		return failedOften
	case slices.Contains(t.failedOn, id) || len(t.runs) > 0 && t.runs[0].Node == id:
		return failedThisTask
	}
	return none
}

// Accepts reports whether a task may run on a node: whether none is better.
func (s *Scheduler) Accepts(id TaskID, node string) bool {
	t := s.task(id)
	objection := s.objection(t, node)
	if objection == none {
		return true
	}
	for other := range s.nodes {
		if s.objection(t, other) < objection {
			return false
		}
	}
	return true
}

func (s *Scheduler) route(t *task) *Route {
	if t.routing != s.routing {
		st := s.stages[t.id.Stage]
		if t.routing, t.route = s.routing, (Route{Parents: st.Parents, Nodes: t.Nodes}); st.Route != nil {
			t.route = st.Route(t.id.Partition)
			for _, parent := range t.route.Parents {
				if !slices.Contains(st.read, parent) {
					st.read = append(st.read, parent)
				}
			}
		}
	}
	return &t.route
}

func (st *stageState) upcoming() []*task { return st.pending[:min(len(st.pending), lookahead)] }

// needed returns, in order, the results and the incomplete stages that their
// pending tasks read, at any remove.
func (s *Scheduler) needed() []*stageState {
	needed, listed := slices.Clone(s.results), map[int]bool{}
	for i := 0; i < len(needed); i++ {
		for _, t := range needed[i].upcoming() {
			for _, id := range s.route(t).Parents {
				if parent := s.stages[id]; !parent.complete() && !listed[id] {
					needed, listed[id] = append(needed, parent), true
				}
			}
			if needed[i].Route == nil {
				break
			}
		}
	}
	slices.SortFunc(needed, func(a, b *stageState) int { return cmp.Compare(a.id, b.id) })
	return needed
}

// hasInputs lets a twin pass a block, which its own task's attempt may be the cause of.
func (s *Scheduler) hasInputs(t *task) bool {
	route := s.route(t)
	return (!route.Blocked || len(t.runs) > 0) && !slices.ContainsFunc(route.Parents, func(parent int) bool { return !s.stages[parent].complete() })
}

// ready yields the pending tasks whose inputs exist and whose output is needed,
// then the slow tasks of stages that have no pending ones.
func (s *Scheduler) ready() iter.Seq[*task] {
	return func(yield func(*task) bool) {
		if s.err != nil {
			return
		}
		for _, st := range s.needed() {
			for _, t := range st.upcoming() {
				if has := s.hasInputs(t); has && !yield(t) {
					return
				} else if !has && st.Route == nil {
					break // The others have the same inputs.
				}
			}
			for _, t := range st.slow {
				if len(st.pending) == 0 && st.mayTwin(t) && s.hasInputs(t) && !yield(t) {
					return
				}
			}
		}
	}
}

// Starved reports whether no task could start on any worker, so that the other idle ones need not be offered.
func (s *Scheduler) Starved() bool {
	for range s.ready() {
		return false
	}
	return true
}

// Wish is a task that could start if it had a container.
type Wish struct {
	TaskID
	Nodes   []string // preferred
	Shunned []string // where it has failed, or is slow
}

// Wishes returns the most urgent wishes, at most limit.
func (s *Scheduler) Wishes(limit int) []Wish {
	var wishes []Wish
	for t := range s.ready() {
		if len(wishes) == limit {
			break
		}
		if s.route(t).Worker != "" {
			continue
		}
		wish := Wish{t.id, s.route(t).Nodes, slices.Clone(t.failedOn)}
		for _, r := range t.runs {
			wish.Shunned = append(wish.Shunned, r.Node)
		}
		wishes = append(wishes, wish)
	}
	return wishes
}

// Assign starts the best task for a free worker on a node, if there is one: a
// task that only this worker can run or that has run before, else one whose
// input is on the node, else on its rack, else any.
func (s *Scheduler) Assign(node, worker string) (Attempt, bool) {
	var best *task
	bestRank := elsewhere + 1
	for t := range s.ready() {
		if only := s.route(t).Worker; only != "" {
			if only != worker {
				continue
			}
			best = t
			break
		}
		if rank := s.rank(t, node); rank < bestRank && s.Accepts(t.id, node) {
			if best, bestRank = t, rank; rank <= onNode {
				break
			}
		}
	}
	if best == nil {
		return Attempt{}, false
	}
	best.started++
	r := &run{Attempt: Attempt{best.id, s.policy.Master, best.started, node}, began: s.now, progressed: s.now}
	var cause string
	if best.state == running {
		best.runs[0].twinned = true
		cause = fmt.Sprintf("attempt %d is slow", best.runs[0].Number)
	}
	best.runs, s.running = append(best.runs, r), append(s.running, r)
	s.move(best, running)
	s.record(r.Attempt, Started, cause)
	return r.Attempt, true
}

// Ranks of a task for a node, from the best.
const (
	rerun = iota
	onNode
	onRack
	elsewhere
)

func (s *Scheduler) rank(t *task, id string) int {
	here, holders := s.nodes[id], s.route(t).Nodes
	switch {
	case t.started > 0:
		return rerun
	case len(holders) == 0 || slices.Contains(holders, id):
		return onNode
	case here != nil && slices.ContainsFunc(holders, func(holder string) bool { return s.nodes[holder] != nil && s.nodes[holder].rack == here.rack }):
		return onRack
	}
	return elsewhere
}
