package stage

import (
	"cmp"
	"slices"
)

// Add makes a stage known under an id that is above those of its parents. It
// runs once something that is wanted needs it.
func (s *Scheduler) Add(id int, description Stage) {
	st := &stageState{Stage: description, id: id}
	for p, t := range description.Tasks {
		st.tasks = append(st.tasks, &task{Task: t, id: TaskID{id, p}})
	}
	st.pending = slices.Clone(st.tasks)
	s.stages[id], s.ordered = st, slices.Insert(s.ordered, s.place(id), st)
}

func (s *Scheduler) place(id int) int {
	at, _ := slices.BinarySearchFunc(s.ordered, id, func(st *stageState, id int) int { return cmp.Compare(st.id, id) })
	return at
}

// Remove forgets a stage, if it is known. Call it between jobs, once the records are drained.
func (s *Scheduler) Remove(id int) {
	if s.stages[id] != nil {
		at := s.place(id)
		s.ordered = slices.Delete(s.ordered, at, at+1)
		delete(s.stages, id)
	}
}

// Want makes a stage a result of the job under way.
func (s *Scheduler) Want(id int) {
	st := s.stages[id]
	st.result, s.results = true, append(s.results, st)
}

// Reroute says that a task's route may have changed, if its stage is still known.
func (s *Scheduler) Reroute(id TaskID) {
	if s.stages[id.Stage] != nil {
		s.task(id).routing = 0
	}
}

// RerouteAll is Reroute for every task.
func (s *Scheduler) RerouteAll() { s.routing++ }

// RollBack discards the unsealed work of the routed stages above origin, because
// something that they may have read, called name, differed when it was made again.
func (s *Scheduler) RollBack(origin int, name string) {
	s.discardDescendants(origin, name+" "+differed)
	s.countRollback(TaskError{Task: name})
}

// Seal ends a job whose results are handed out.
func (s *Scheduler) Seal() {
	for _, st := range s.touched {
		for _, t := range st.tasks {
			t.sealed = t.hasDigest
		}
	}
	s.Abandon()
}

// Abandon ends a job and undoes its work, which leaves room for the next one.
func (s *Scheduler) Abandon() {
	for _, st := range s.touched {
		s.discard(st, JobEnded)
		st.touched, st.slow = false, nil
		for _, t := range st.tasks {
			t.failures, t.fetchFailures, t.failedOn = 0, 0, nil
		}
	}
	for _, n := range s.nodes {
		n.failures = 0
	}
	s.touched, s.results, s.rollbacks, s.err = nil, nil, 0, nil
}

// Tasks counts a stage's tasks.
func (s *Scheduler) Tasks(stage int) int { return len(s.stages[stage].tasks) }
