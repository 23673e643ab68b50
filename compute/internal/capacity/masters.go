package capacity

import (
	"cmp"
	"maps"
	"slices"
)

// Tasks end by themselves, but a master ends only after its tasks. So the room
// that matters for progress is each node's capacity less its masters.

// grantMasters serves the queue whose masters take least for its weight, and
// among equals the first by name.
func (s *Scheduler) grantMasters() (grants []Grant) {
	waiting := map[*queue][]*application{}
	for _, a := range s.applications {
		if a.masterAsk != nil {
			waiting[a.queue] = append(waiting[a.queue], a)
		}
	}
	queues := slices.Collect(maps.Keys(waiting))
	missed := map[[2]Resources]bool{} // sizes of master and task; room only shrinks
	for len(queues) > 0 && len(grants) < MaxRound {
		q := slices.MinFunc(queues, func(a, b *queue) int {
			return cmp.Or(cmp.Compare(float64(a.masters.MemoryMiB)/a.weight, float64(b.masters.MemoryMiB)/b.weight), cmp.Compare(a.name, b.name))
		})
		a := waiting[q][0]
		if waiting[q] = waiting[q][1:]; len(waiting[q]) == 0 {
			queues = slices.DeleteFunc(queues, func(other *queue) bool { return other == q })
		}
		sizes := [2]Resources{a.masterAsk.Size, a.task}
		if !s.withinMasterShare(a) || missed[sizes] {
			continue
		}
		n := s.placeMaster(a)
		if missed[sizes] = n == nil; n != nil {
			grants = append(grants, s.grant(a, *a.masterAsk, n, true))
			a.masterAsk = nil
		}
	}
	return grants
}

func (s *Scheduler) withinMasterShare(a *application) bool {
	return a.queue.masters == Resources{} || float64(s.masters.MemoryMiB+a.masterAsk.Size.MemoryMiB) <= s.masterShare*float64(s.total.MemoryMiB)
}

// leavesRoom reports whether each of tasks would still fit if master were placed.
func (s *Scheduler) leavesRoom(master Claim, tasks []Resources) bool {
	return !slices.ContainsFunc(tasks, func(task Resources) bool { return !s.fitsBesideMasters(task, master) })
}

// placeMaster returns a node where a's master leaves room for the tasks of a
// and of every running application, or nil.
func (s *Scheduler) placeMaster(a *application) (best *node) {
	ask := a.masterAsk
	needs := append(s.runningNeeds(), a.task)
	shunned := func(n *node) bool { return slices.Contains(ask.Shunned, n.ID) }
	for _, n := range s.nodes {
		better := best == nil || shunned(best) && !shunned(n) || shunned(best) == shunned(n) && emptierFirst(n, best) < 0
		if better && n.hasRoomFor(ask.Size) && s.leavesRoom(Claim{Node: n.ID, Size: ask.Size}, needs) {
			best = n
		}
	}
	return best
}

// runningNeeds returns the task sizes that running applications depend on. It
// leaves out those that are hopeless anyway, or they would keep every other
// application from starting.
func (s *Scheduler) runningNeeds() (needs []Resources) {
	for _, a := range s.applications {
		if len(a.masters) == 0 {
			continue
		}
		sizes := []Resources{a.task}
		if len(a.asks) > 0 {
			sizes = append(sizes, a.asks[0].Size)
		}
		for _, size := range sizes {
			if !slices.Contains(needs, size) && s.fitsInServiceBeside(size, a.newestMaster(), nil) {
				needs = append(needs, size)
			}
		}
	}
	return needs
}

// breakDeadlock picks the master to stop when no running application can get
// its next task. Admission prevents that for declared task sizes, until nodes
// are lost.
func (s *Scheduler) breakDeadlock() string {
	var running []*application
	var content []Claim // masters that ask for nothing, and may never end
	for _, a := range s.applications {
		switch {
		case len(a.masters) == 0:
		case len(a.asks) == 0:
			content = append(content, a.masters...)
		case s.fitsBesideMasters(a.asks[0].Size, Claim{}):
			return ""
		default:
			running = append(running, a)
		}
	}
	if len(running) < 2 {
		return ""
	}
	taken := map[string]Resources{}
	for _, c := range content {
		taken[c.Node] = taken[c.Node].plus(c.Size)
	}
	survivor := slices.IndexFunc(running, func(a *application) bool { return s.fitsInServiceBeside(a.asks[0].Size, a.newestMaster(), taken) })
	if survivor < 0 {
		return ""
	}
	running = slices.Delete(running, survivor, survivor+1)
	victim := running[len(running)-1]
	victim.task = victim.asks[0].Size // so that it is not let back in too soon
	return victim.id
}

// fitsBesideMasters reports whether a task would fit somewhere once all other
// tasks have ended, if one more master were placed.
func (s *Scheduler) fitsBesideMasters(task Resources, another Claim) bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool { return n.inService() && n.beside(another).minus(n.masters).holds(task) })
}

// fitsInServiceBeside is fitsBeside for the nodes that get grants, less what is taken on each.
func (s *Scheduler) fitsInServiceBeside(task Resources, master Claim, taken map[string]Resources) bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool { return n.inService() && n.beside(master).minus(taken[n.ID]).holds(task) })
}

// fitsBeside reports whether a task would fit somewhere if master had the
// cluster to itself.
func (s *Scheduler) fitsBeside(task Resources, master Claim) bool {
	return slices.ContainsFunc(s.nodes, func(n *node) bool { return n.beside(master).holds(task) })
}

func (n *node) beside(c Claim) Resources {
	if c.Node == n.ID {
		return n.Capacity.minus(c.Size)
	}
	return n.Capacity
}

func (a *application) newestMaster() Claim {
	if len(a.masters) == 0 {
		return Claim{}
	}
	return a.masters[len(a.masters)-1]
}
