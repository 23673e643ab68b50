package resourcemanager

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"tusker/compute/internal/yarnpb"
)

func attemptID(id string, number int32) *yarnpb.AttemptID {
	return &yarnpb.AttemptID{Application: id, Number: number}
}

func (w *world) submitAs(change func(*yarnpb.Submission)) string {
	submission := w.submission()
	change(submission)
	w.must(w.submit(submission, false))
	w.commit()
	return submission.Id
}

func (w *world) submitUnmanaged() string {
	return w.submitAs(func(s *yarnpb.Submission) { s.Unmanaged, s.MasterSize = true, nil })
}

func (w *world) submitSupervised() string {
	return w.submitAs(func(s *yarnpb.Submission) { s.Supervised = true })
}

// startTask registers the first attempt's master, and runs one task for it.
func (w *world) startTask(id string) *yarnpb.Container {
	w.must(w.register(firstRegistration(id)))
	w.must(w.allocate(&yarnpb.AllocateRequest{
		Attempt: attemptID(id, 1), Session: 1, Changes: &yarnpb.Changes{Sequence: 1, Asks: []*yarnpb.Ask{{Id: 1, Size: taskSize}}},
	}))
	w.commit()
	task := w.applications[id].attempt.session.events[0].GetGrant().Container
	w.start(task)
	w.beat(task.Node.Id)
	return task
}

func (w *world) giveVerdict(id string, status yarnpb.FinalStatus) {
	for range 2 { // as if the answer were lost
		w.must(w.finish(&yarnpb.FinishRequest{Attempt: attemptID(id, 1), Outcome: &yarnpb.Outcome{Status: status, Diagnostics: "its own words"}}))
	}
	w.commit()
}

func TestUnmanagedAttemptKeepsItsTasksUntilItFallsSilent(t *testing.T) {
	w := newWorld(t, "a")
	id := w.submitUnmanaged()
	task := w.startTask(id)
	w.failOver()
	w.beat("a")
	again := firstRegistration(id)
	again.Session, again.Held = 2, []*yarnpb.Container{task}
	w.must(w.register(again))
	if w.pass(w.policy.masterExpiry, "a"); !w.runs(task) {
		t.Error("the task did not outlive the failover")
	}
	if w.pass(time.Second, "a"); w.runs(task) {
		t.Error("the task outlived its master")
	}
	w.wantHistory(id, "FAILED :-100!")
	w.wantCode(w.register(again), codes.Aborted, "ended")
}

func TestOnlyAnUnmanagedMastersLastHangUpShortensItsExpiry(t *testing.T) {
	w := newWorld(t, "a")
	unmanaged, managed := w.submitUnmanaged(), w.submitJob()
	w.beat("a")
	poll := func(id string) *yarnpb.AllocateRequest {
		r := &yarnpb.AllocateRequest{Attempt: attemptID(id, 1), Session: 1}
		w.must(w.register(firstRegistration(id)))
		w.must(w.allocate(r))
		return r
	}
	w.hungUp(poll(managed))
	w.hungUp(poll(unmanaged))
	overtaken, last := poll(unmanaged), poll(unmanaged)
	w.hungUp(overtaken)
	w.pass(exitGrace+time.Second, "a")
	w.wantHistory(unmanaged, "RUNNING ")
	w.hungUp(last)
	w.pass(exitGrace+time.Second, "a")
	w.wantHistory(unmanaged, "FAILED :-100!")
	w.wantHistory(managed, "RUNNING a")
}

func TestAPollThatTimesOutIsNoHangUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for after, want := range map[time.Duration]bool{0: true, yarnpb.MaxHold: true, yarnpb.CallTimeout - time.Millisecond: false} {
			ctx, cancel := context.WithTimeout(t.Context(), yarnpb.CallTimeout)
			time.Sleep(after)
			cancel()
			if got := calledOff(ctx); got != want {
				t.Errorf("cancelled after %v: a hang-up is %t, want %t", after, got, want)
			}
		}
	})
}

func TestSupervisedApplicationGoesOnOnlyByOrder(t *testing.T) {
	w := newWorld(t, "a")
	id := w.submitSupervised()
	for number := int32(1); number <= 3*maxSupervisedAttempts; number++ {
		w.beat("a")
		_, err := w.giveUp(id, "a late order")
		w.must(err)
		w.exit(w.masterOf(id), 1)
		w.beat("a")
		w.must(w.restart(attemptID(id, number-1)))
		w.commit()
		w.failOver()
		w.beat("a")
		report := w.reportOf(id)
		if last := report.Attempts[len(report.Attempts)-1]; last.Number != number || len(report.Attempts) > maxSupervisedAttempts ||
			!strings.Contains(report.Waiting, "spark-master") {
			t.Fatalf("after failure %d: %v", number, report)
		}
		w.must(w.restart(attemptID(id, number)))
		w.must(w.restart(attemptID(id, number)))
		w.commit()
		w.failOver()
	}
	w.beat("a")
	w.exit(w.masterOf(id), 1)
	w.beat("a")
	if report, err := w.giveUp(id, "enough"); err != nil || report.State != yarnpb.State_STATE_FAILED || report.Outcome.Diagnostics != "enough" {
		t.Errorf("after giving up: %v, %v", report, err)
	}
}

func TestSupervisedAttemptLastsUntilItsMasterExits(t *testing.T) {
	const never = -1
	failure := yarnpb.FinalStatus_FINAL_STATUS_FAILED
	for _, c := range []struct {
		verdict yarnpb.FinalStatus
		exit    int32
		want    string
	}{
		{succeeded, 0, "FINISHED a"},
		{succeeded, 1, "ACCEPTED a:1!"},
		{succeeded, never, "RUNNING a"},
		{failure, 0, "ACCEPTED a:0!"},
		{failure, never, "ACCEPTED a:-105!"},
	} {
		w := newWorld(t, "a")
		id := w.submitSupervised()
		w.pass(w.policy.grantExpiry+time.Second, "a") // It need not hurry to register.
		task := w.startTask(id)
		if c.exit == 0 { // A failover on either side of the verdict hides the task for a while.
			w.failOver()
			w.giveVerdict(id, c.verdict)
		} else {
			w.giveVerdict(id, c.verdict)
			w.failOver()
		}
		if w.beat("a"); w.runs(task) || !w.runs(w.masterOf(id)) {
			t.Errorf("%+v: after the verdict, want the master alone to run", c)
		}
		if c.exit != never {
			w.exit(w.masterOf(id), c.exit)
		}
		w.pass(w.policy.masterExpiry+time.Second, "a")
		w.wantHistory(id, c.want)
		if got := w.reportOf(id).Attempts[0].Exit.GetDiagnostics(); c.verdict == failure && got != "its own words" {
			t.Errorf("%+v: the cause is %q", c, got)
		}
	}
}
