package resourcemanager

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/compute/internal/yarnpb"
)

// wantHistory compares an application's state and attempts, each as node:exit,
// with "!" if it was charged.
func (w *world) wantHistory(id, want string) {
	w.t.Helper()
	report := w.reportOf(id)
	got := strings.TrimPrefix(report.State.String(), "STATE_")
	for _, a := range report.Attempts {
		got += " " + a.Container.GetNode().GetId()
		if a.Exit != nil {
			got += fmt.Sprint(":", a.Exit.Code)
		}
		if a.Charged {
			got += "!"
		}
	}
	if got != want {
		w.t.Fatalf("history is %q, want %q", got, want)
	}
}

func (w *world) wantCode(err error, code codes.Code, phrase string) {
	w.t.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), phrase) {
		w.t.Fatalf("got %v, want %v with %q", err, code, phrase)
	}
}

func firstRegistration(id string) *yarnpb.RegisterRequest {
	return &yarnpb.RegisterRequest{Attempt: &yarnpb.AttemptID{Application: id, Number: 1}, Session: 1}
}

// runningJob has a registered master on node a, beside an empty node b.
func runningJob(t *testing.T) (*world, string) {
	w := newWorld(t, "a", "b")
	id := w.submitJob()
	w.beat("a")
	w.must(w.register(firstRegistration(id)))
	return w, id
}

func TestFailedMasterIsFencedAndRestartedElsewhereUpToTheLimit(t *testing.T) {
	w, id := runningJob(t)
	w.exit(w.masterOf(id), 1)
	w.beat("a", "b")
	w.wantHistory(id, "RUNNING a:1! b")
	w.wantCode(w.register(firstRegistration(id)), codes.Aborted, "replaced")
	w.wantCode(w.finish(&yarnpb.FinishRequest{Attempt: firstRegistration(id).Attempt, Outcome: &yarnpb.Outcome{Status: succeeded}}), codes.Aborted, "replaced")
	w.failOver()
	w.exit(w.masterOf(id), 0) // without a verdict
	w.beat("a", "b")
	w.wantHistory(id, "FAILED a:1! b:0!")
}

func TestSubmissionMayOnlyLowerTheAttemptLimit(t *testing.T) {
	for limit, want := range map[int32]string{1: "FAILED a:1!", 9: "FAILED a:1! a:1!"} {
		w := newWorld(t, "a")
		submission := w.submission()
		submission.MaxAttempts = limit
		w.must(w.submit(submission, false))
		for range 3 {
			w.beat("a")
			w.exit(w.masterOf(submission.Id), 1)
		}
		w.wantHistory(submission.Id, want)
	}
}

func TestSilentMasterIsChargedOnlyForItsOwnSilence(t *testing.T) {
	t.Run("its own", func(t *testing.T) {
		w, id := runningJob(t)
		first := w.masterOf(id)
		w.pass(w.policy.masterExpiry, "a", "b")
		w.wantHistory(id, "RUNNING a")
		w.pass(time.Second, "a", "b")
		w.wantHistory(id, "RUNNING a:-105! b")
		if w.runs(first) {
			t.Error("the silent master still runs")
		}
	})
	t.Run("its node's", func(t *testing.T) {
		w, id := runningJob(t)
		w.pass(w.policy.nodeExpiry+time.Second, "b")
		w.wantHistory(id, "RUNNING a:-100 b")
	})
	t.Run("a failover's", func(t *testing.T) {
		w, id := runningJob(t)
		w.failOver()
		w.pass(w.policy.masterExpiry+time.Second, "a", "b")
		w.wantHistory(id, "RUNNING a:-105 b")
	})
}

func TestMasterThatLosesEveryNodeIsGivenUp(t *testing.T) {
	w := newWorld(t, "a")
	id := w.submitJob()
	for range maxFreeAttempts + 1 {
		w.beat("a")
		w.wipe("a")
	}
	w.beat("a")
	w.wantHistory(id, "FAILED"+strings.Repeat(" a:-100", maxFreeAttempts+1))
}

func TestYoungestMasterYieldsWhenMastersBlockEachOther(t *testing.T) {
	w := newWorld(t, "a")
	older, younger := w.submitJob(), w.submitJob()
	w.beat("a")
	for _, id := range []string{older, younger} {
		registration := firstRegistration(id)
		w.must(w.register(registration))
		besideOneMaster := &yarnpb.Ask{Id: 1, Size: &yarnpb.Resources{MemoryMib: 8192 - 256}}
		w.must(w.allocate(&yarnpb.AllocateRequest{Attempt: registration.Attempt, Session: 1, Changes: &yarnpb.Changes{Sequence: 1, Asks: []*yarnpb.Ask{besideOneMaster}}}))
	}
	w.beat("a")
	w.wantHistory(younger, "ACCEPTED a:-102")
	if held := w.reportOf(older).Containers; len(held) != 2 {
		t.Fatalf("the older application holds %v", held)
	}
	_, err := w.kill(older, "")
	w.must(err)
	w.beat("a")
	w.wantHistory(younger, "RUNNING a:-102 a")
}

func TestFailoverStartsAMasterOnlyIfItNeverRan(t *testing.T) {
	w := newWorld(t, "a")
	id := w.submitJob()
	w.failOver()
	w.beat("a")
	w.wantHistory(id, "RUNNING a")
	w.wipe("a")
	w.failOver()
	w.beat("a")
	w.wantHistory(id, "RUNNING a:-100 a")
}

func TestNodeLostAroundAFailoverIsAnnounced(t *testing.T) {
	w, id := runningJob(t)
	w.failOver()
	registration := firstRegistration(id)
	registration.UsedNodes = []string{"b"}
	w.must(w.register(registration))
	w.pass(w.policy.nodeExpiry+time.Second, "a")
	if events := w.applications[id].attempt.session.events; len(events) != 1 || events[0].GetLostNode() != "b" {
		t.Errorf("the master is told %v", events)
	}
}

func TestSubmissionsAreRefusedWithTheCause(t *testing.T) {
	w := newWorld(t, "a")
	changed := func(change func(*yarnpb.Submission)) error {
		submission := w.submission()
		change(submission)
		return w.submit(submission, false)
	}
	huge := func(s *yarnpb.Submission) { s.TaskSize = &yarnpb.Resources{MemoryMib: 1 << 20} }
	w.wantCode(changed(huge), codes.InvalidArgument, "the largest has 8192 MiB and 4 vcores")
	w.wantCode(changed(func(s *yarnpb.Submission) { s.Id = "../x" }), codes.InvalidArgument, "not an application id")
	w.wantCode(changed(func(s *yarnpb.Submission) { s.Id += "0" }), codes.InvalidArgument, "not handed out")
	w.wantCode(changed(func(s *yarnpb.Submission) { s.MasterSize = nil }), codes.InvalidArgument, "cannot have 0 MiB")
	w.wantCode(changed(func(s *yarnpb.Submission) { s.Master.Command[0] = strings.Repeat("x", 1<<20) }), codes.InvalidArgument, "over the limit")
	w.wantCode(w.submit(w.submission(), true), codes.ResourceExhausted, "etcd is nearly full")

	w.expectNode("perhaps large")
	w.must(changed(huge))
	w.state.policy.maxApplications = 1
	w.wantCode(w.submit(w.submission(), false), codes.ResourceExhausted, "maximum-applications")
}

func TestHistoryKeepsTheNewestAndAllThatIsLive(t *testing.T) {
	w := newWorld(t)
	live := w.submitJob()
	var ended []string
	for i := range 25 {
		if i == 20 {
			w.failOver()
		}
		w.now = w.now.Add(time.Second)
		ended = append(ended, w.submitJob())
		_, err := w.kill(ended[i], "")
		w.must(err)
		w.commit()
	}
	for _, id := range append(ended[15:], live) {
		if w.etcd[id] == nil {
			t.Errorf("%s is forgotten", id)
		}
	}
	if len(w.etcd) != 11 || len(w.summaries()) != 11 {
		t.Errorf("%d applications are stored and %d listed, want 11", len(w.etcd), len(w.summaries()))
	}
}

func TestNodesOnOneHostShareIt(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d", "e")
	if got := w.nodes["a"].offer.Capacity.String(); got != "2048 MiB and 1 vcores" {
		t.Errorf("one of five offers %s", got)
	}
	w.pass(w.policy.nodeExpiry+time.Second, "a", "b")
	if got := w.nodes["a"].offer.Capacity.String(); got != "4096 MiB and 2 vcores" {
		t.Errorf("one of two offers %s", got)
	}
}

func TestScratchIsLeftToTheResourcemanagerOnlyWithoutAVerdict(t *testing.T) {
	w := newWorld(t, "a")
	start := func(scratch string) string {
		submission := w.submission()
		submission.Scratch = scratch
		w.must(w.submit(submission, false))
		w.beat("a")
		return submission.Id
	}
	finished, killed, _ := start("/finished"), start("/killed"), start("/running")
	w.must(w.finish(&yarnpb.FinishRequest{Attempt: firstRegistration(finished).Attempt, Outcome: &yarnpb.Outcome{Status: succeeded}}))
	_, err := w.kill(killed, "")
	w.must(err)
	w.commit()
	w.failOver()
	if left := w.litter(); len(left) != 1 || left[0].Scratch != "/killed" {
		t.Fatalf("to be removed: %v", left)
	}
	w.forgetScratch(killed)
	w.commit()
	if w.failOver(); len(w.litter()) > 0 {
		t.Errorf("to be removed again: %v", w.litter())
	}
	root := w.submission()
	root.Scratch = "/x/.."
	w.wantCode(w.submit(root, false), codes.InvalidArgument, "below the root")
}

func TestTheSubmittedSizeWaitsForALargeNodeThatIsAway(t *testing.T) {
	w := newWorld(t, "small")
	submission := w.submission()
	submission.Unmanaged, submission.Master, submission.MasterSize = true, nil, nil
	w.must(w.submit(submission, false))
	w.commit()
	attempt := &yarnpb.AttemptID{Application: submission.Id, Number: 1}
	w.must(w.register(&yarnpb.RegisterRequest{Attempt: attempt, Session: 1}))

	shrunk := w.nodes["small"].offer
	shrunk.Capacity.MemoryMiB = taskSize.MemoryMib - 1
	w.setOffer(w.nodes["small"], shrunk)
	asks := []*yarnpb.Ask{{Id: 1, Size: taskSize}, {Id: 2, Size: &yarnpb.Resources{MemoryMib: 2 * taskSize.MemoryMib}}}
	w.must(w.allocate(&yarnpb.AllocateRequest{Attempt: attempt, Session: 1, Changes: &yarnpb.Changes{Sequence: 1, Asks: asks}}))
	w.commit()
	if waiting := w.reportOf(submission.Id).Waiting; !strings.Contains(waiting, "no node can hold") {
		t.Errorf("it waits because %q", waiting)
	}
	w.wipe("large")
	w.beat("large")
	w.commit()
	events := w.applications[submission.Id].attempt.session.events
	if len(events) != 2 || events[0].GetRefusal().GetAsk() != 2 || events[1].GetGrant().GetAsk() != 1 {
		t.Errorf("want the other size refused and then the submitted one granted, got %v", events)
	}
}
