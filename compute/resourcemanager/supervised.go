package resourcemanager

import "tusker/compute/internal/yarnpb"

// maxSupervisedAttempts is how many attempts a record keeps of an application
// that may be restarted for years.
const maxSupervisedAttempts = 10

func failed(verdict *yarnpb.Outcome) bool {
	return verdict != nil && verdict.Status != yarnpb.FinalStatus_FINAL_STATUS_SUCCEEDED
}

// awaitsSupervisor reports whether an attempt has failed, and nothing more
// happens until restart or giveUp.
func (a *application) awaitsSupervisor() bool {
	last := a.lastAttempt()
	return a.live() && a.record.Submission.Supervised && last.GetExit() != nil && !last.Restart
}

// wantsTasks reports whether the current attempt has yet to give a verdict.
func (a *application) wantsTasks() bool { return a.live() && a.lastAttempt().Verdict == nil }

// noteVerdict stops a supervised attempt's tasks. After a success its master may
// run on in silence; after a failure it has a moment to exit.
func (s *state) noteVerdict(a *application, verdict *yarnpb.Outcome) {
	record := a.lastAttempt()
	if record.Verdict != nil {
		return // a repeat
	}
	record.Verdict = &yarnpb.Outcome{Status: verdict.Status, Diagnostics: yarnpb.Clip(verdict.Diagnostics, maxExitBytes)}
	a.attempt.inherited, a.attempt.deadline = false, s.clock+exitGrace
	s.save(a)
	for _, c := range inKeyOrder(a.containers) {
		if c != a.attempt.master {
			s.release(c)
		}
	}
	s.scheduler.Reset(a.id())
}

// restart names the attempt, so a late order from a deposed supervisor cannot
// overrule its successor's decision about a later one.
func (s *state) restart(after *yarnpb.AttemptID) error {
	a, err := s.application(after.Application)
	if err == nil && a.awaitsSupervisor() && a.lastAttempt().Number == after.Number {
		a.lastAttempt().Restart = true
		s.save(a)
		s.askForMaster(a)
	}
	return err
}

func (s *state) giveUp(id, reason string) (*yarnpb.Report, error) {
	a, err := s.application(id)
	if err != nil {
		return nil, err
	}
	if a.awaitsSupervisor() {
		s.end(a, yarnpb.State_STATE_FAILED, &yarnpb.Outcome{Status: yarnpb.FinalStatus_FINAL_STATUS_FAILED, Diagnostics: reason})
	}
	return s.report(a), nil
}
