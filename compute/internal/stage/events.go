package stage

import (
	"fmt"
	"slices"
	"time"
)

const differed = "gave different output when it ran again"

// JobEnded is the cause of what is killed or undone for that reason alone.
const JobEnded = "its job has ended"

// HandedOut says why a sealed output must not differ.
const HandedOut = "results that depend on its earlier output have been handed out; make its code deterministic, or checkpoint it"

// Tick lets time pass, and returns the attempts that have shown no progress for
// too long. The host stops each, and then reports it as Failed.
func (s *Scheduler) Tick(elapsed time.Duration) (silent []Attempt) {
	s.now += elapsed
	for _, r := range s.running {
		if timeout := s.policy.TaskTimeout; timeout > 0 && s.now-r.progressed > timeout {
			silent = append(silent, r.Attempt)
		}
	}
	s.findSlowTasks()
	s.reviewNodes()
	return silent
}

// Progressed restarts an attempt's timeout. work is how much it has done so
// far, in any unit that its stage's tasks share.
func (s *Scheduler) Progressed(a Attempt, work int64) {
	if _, r := s.current(a); r != nil {
		r.progressed, r.work = s.now, work
	}
}

// Succeeded reports an attempt's end with the digest of its output.
func (s *Scheduler) Succeeded(a Attempt, digest uint64) {
	t, r := s.current(a)
	if t == nil {
		return
	}
	s.stages[a.Stage].finished.add(s.now-r.began, r.work)
	if s.Done() {
		// Its output might differ, and the results are on their way.
		s.Killed(a, JobEnded)
		return
	}
	differs := t.hasDigest && t.digest != digest
	if differs && t.sealed {
		s.killRuns(t, differed)
		s.move(t, pending)
		s.failJob(t, differed, HandedOut)
		return
	}
	s.end(t, r, Succeeded, "")
	s.records[len(s.records)-1].Digest, s.records[len(s.records)-1].Differs = digest, differs
	s.killRuns(t, fmt.Sprintf("attempt %d finished first", a.Number))
	s.choose(t, a, digest)
}

func (s *Scheduler) choose(t *task, a Attempt, digest uint64) {
	t.chosen = a
	s.move(t, done)
	if t.hasDigest && t.digest != digest {
		s.rollBack(t, differed)
		s.countRollback(TaskError{ID: t.id, Task: s.Name(t.id), Input: t.Input})
	}
	t.digest, t.hasDigest = digest, true
}

func (s *Scheduler) countRollback(culprit TaskError) {
	if s.rollbacks++; s.rollbacks > s.policy.MaxRollbacks && s.err == nil {
		culprit.Problem = differed
		culprit.Cause = fmt.Sprintf("the job was already rolled back %d times; make its code deterministic", s.policy.MaxRollbacks)
		s.err = &culprit
	}
}

func (s *Scheduler) drop(t *task, last Attempt) {
	t.chosen = last
	s.move(t, dropped)
	if t.hasDigest {
		s.rollBack(t, "was dropped after its output had been read")
	}
}

// rollBack discards whatever may have been computed from t's earlier output.
func (s *Scheduler) rollBack(t *task, reason string) {
	s.discardDescendants(t.id.Stage, s.Name(t.id)+" "+reason)
	// Outputs that were lost together are likely to differ together. Nothing
	// has read their stage since the rollback, so they need no further one.
	for _, sibling := range s.stages[t.id.Stage].tasks {
		sibling.hasDigest = sibling.state == done || sibling.sealed
	}
}

func (s *Scheduler) discardDescendants(origin int, cause string) {
	tainted := map[int]bool{origin: true}
	for _, st := range s.ordered {
		if st.Route != nil && st.id > origin || slices.ContainsFunc(st.Parents, func(parent int) bool { return tainted[parent] }) {
			tainted[st.id] = true
			s.discard(st, cause)
		}
	}
}

// discard kills a stage's attempts, and undoes all of it that is not sealed.
func (s *Scheduler) discard(st *stageState, cause string) {
	for _, t := range slices.Backward(st.tasks) {
		t.hasDigest = t.sealed
		switch {
		case t.state == running:
			s.killRuns(t, cause)
			s.move(t, pending)
		case t.state == done && !t.sealed:
			s.undo(t, RolledBack, cause)
		}
	}
}

// Failed reports an attempt that ended through its own fault, or perhaps its
// node's. While its twin runs, the task has not failed for good.
func (s *Scheduler) Failed(a Attempt, cause string) {
	t, r := s.current(a)
	if t == nil {
		return
	}
	s.end(t, r, Failed, cause)
	s.Blame(a.Node)
	t.failures++
	t.failedAt = s.now
	if !slices.Contains(t.failedOn, a.Node) {
		t.failedOn = append(t.failedOn, a.Node)
	}
	switch st := s.stages[a.Stage]; {
	case len(t.runs) > 0:
	case t.failures < st.MaxAttempts:
		s.move(t, pending)
	case st.dropped < st.MaxDropped:
		s.record(a, Dropped, cause)
		s.drop(t, a)
	default:
		s.move(t, pending)
		problem := fmt.Sprintf("failed %s, last on node %s", times(t.failures), a.Node)
		if st.dropped > 0 {
			problem += fmt.Sprintf(", and the job had dropped the %d that it may", st.dropped)
		}
		s.failJob(t, problem, cause)
	}
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

// Killed reports an attempt that ended through no fault of its own.
func (s *Scheduler) Killed(a Attempt, cause string) {
	t, r := s.current(a)
	if t == nil {
		return
	}
	if s.end(t, r, Killed, cause); len(t.runs) == 0 {
		s.move(t, pending)
	} else {
		t.runs[0].twinned = false
	}
}

// FetchFailed reports that consumer gave up because it could not read
// producer's output. If the producer's node did not answer at all, its other
// outputs are given up too, rather than be found missing one by one.
func (s *Scheduler) FetchFailed(consumer, producer Attempt, unreachable bool, cause string) {
	if t, _ := s.current(consumer); t == nil {
		return
	}
	s.Killed(consumer, cause)
	t := s.task(producer.TaskID)
	if t.state != done || t.chosen != producer {
		return
	}
	s.undo(t, OutputLost, cause)
	if t.fetchFailures++; t.fetchFailures >= s.policy.MaxFetchFailures {
		s.failJob(t, "made output that could not be fetched "+times(t.fetchFailures), cause)
	}
	if unreachable {
		s.NodeLost(producer.Node, cause)
	} else {
		s.Blame(producer.Node)
	}
}

// NodeLost gives up the outputs on a node; they are made again if and when a
// task needs them. Attempts on the node may have outlived its daemon, so their
// ends are reported separately.
func (s *Scheduler) NodeLost(id, cause string) {
	if n := s.nodes[id]; n != nil {
		n.lost, n.lostAt = true, s.now
	}
	for _, st := range s.ordered {
		for _, t := range slices.Backward(st.tasks) {
			if t.state == done && t.chosen.Node == id && !st.result {
				s.undo(t, OutputLost, cause)
			}
		}
	}
}

// Recover brings a new scheduler to where an earlier one was, given that one's
// Lasting records in order. They may stop at any point, and may lack successes
// of result stages. Rollbacks follow from the digests again, so no such history
// mixes two versions of an output.
func (s *Scheduler) Recover(history []Record) {
	causes := map[TaskID]string{}
	for _, r := range history {
		switch t := s.task(r.TaskID); {
		case r.Change == Succeeded && t.state == pending:
			s.choose(t, r.Attempt, r.Digest)
		case r.Change == Dropped && t.state == pending:
			s.drop(t, r.Attempt)
			causes[t.id] = r.Cause
		case r.Change == OutputLost && t.state == done:
			s.move(t, pending)
		}
	}
	s.records = nil
	for _, st := range s.ordered {
		for _, t := range st.tasks {
			switch t.state {
			case done:
				s.record(t.chosen, Recovered, "")
			case dropped:
				s.record(t.chosen, Dropped, causes[t.id])
			}
		}
	}
}
