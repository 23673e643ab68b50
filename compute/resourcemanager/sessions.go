package resourcemanager

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"tusker/compute/internal/capacity"
	"tusker/compute/internal/yarnpb"
)

// maxEventsPerAnswer keeps an answer within one message, whatever the exits say.
const maxEventsPerAnswer = 1000

// session is one registration of a master: two numbered sequences, changes
// coming in and events going out, so that any call may be lost or repeated.
type session struct {
	number uint64
	hadoop *hadoopSession // nil unless the master speaks Hadoop's protocol

	latest *yarnpb.AllocateRequest // see hungUp

	applied      uint64          // the sequence of the last changes
	acknowledged uint64          // how many events precede those kept
	events       []*yarnpb.Event // not yet acknowledged
}

func (e *session) eventsAfter(received uint64) []*yarnpb.Event {
	if received != e.acknowledged {
		return nil // a poll that its master has given up and overtaken
	}
	return slices.Clone(e.events[:min(len(e.events), maxEventsPerAnswer)])
}

// tell queues an event, if there is a session. A master that has none learns
// what it missed by registering.
func (a *application) tell(event *yarnpb.Event) {
	if a.attempt != nil && a.attempt.session != nil {
		a.attempt.session.events = append(a.attempt.session.events, event)
		a.touch()
	}
}

func (a *application) tellExit(exit *yarnpb.Exit) {
	a.tell(&yarnpb.Event{Kind: &yarnpb.Event_Exit{Exit: exit}})
}

func (s *state) register(r *yarnpb.RegisterRequest) error {
	a, err := s.current(r.Attempt)
	if err != nil {
		return err
	}
	if old := a.attempt.session; old != nil && r.Session <= old.number {
		return nil // a repeat, or overtaken
	}
	held := make(map[string]bool, len(r.Held))
	for _, c := range r.Held {
		if c.Check() != nil || c.Application != a.id() || c.Attempt != a.attempt.number || c.Master || c.Node.GetId() == "" || !s.sealer.Granted(c) {
			return status.Errorf(codes.InvalidArgument, "%q is not a container of this attempt", yarnpb.Clip(c.GetId(), 80))
		}
		held[c.Id] = true
	}
	a.attempt.session = &session{number: r.Session}
	a.attempt.inherited = false
	s.heardFrom(a)
	a.touch()
	if !a.wantsTasks() {
		return nil
	}
	s.markRunning(a)
	s.scheduler.Reset(a.id())

	// The master's list is the truth: it may never have heard of the others.
	for _, c := range inKeyOrder(a.containers) {
		if c != a.attempt.master && !held[c.Id] {
			s.release(c)
		}
	}
	for _, claimed := range r.Held {
		switch c := a.containers[claimed.Id]; {
		case c == nil:
			// Its node has yet to report it, or never will.
			s.adopt(claimed).deadline = s.clock + s.policy.nodeExpiry
		case c.exit != nil:
			a.tellExit(c.exit)
		case c.stopping:
			a.tellExit(&yarnpb.Exit{Container: c.Id, Code: yarnpb.ExitLost, Diagnostics: "the container was given up for lost"})
		}
	}
	for _, id := range r.UsedNodes {
		s.expectNode(id)
	}
	return nil
}

func (s *state) heardFrom(a *application) {
	if a.lastAttempt().Verdict == nil {
		a.attempt.deadline = s.clock + s.expiryOf(a)
	}
}

func (s *state) expiryOf(a *application) time.Duration {
	if a.record.Submission.Hadoop {
		return s.policy.hadoopExpiry
	}
	return s.policy.masterExpiry
}

// hungUp hears that a poll was cancelled. A master that lives follows that with
// another call at once. No node reports the death of an unmanaged one, but its
// machine closes its connection, so it need not be given the whole expiry.
func (s *state) hungUp(r *yarnpb.AllocateRequest) {
	if a, err := s.inSession(r); err == nil && a.attempt.master == nil && a.attempt.session.latest == r {
		a.attempt.deadline = min(a.attempt.deadline, s.clock+exitGrace)
	}
}

func (s *state) inSession(r *yarnpb.AllocateRequest) (*application, error) {
	a, err := s.current(r.Attempt)
	if err == nil && (a.attempt.session == nil || a.attempt.session.number != r.Session) {
		err = status.Error(codes.FailedPrecondition, "the master must register")
	}
	return a, err
}

func (s *state) allocate(r *yarnpb.AllocateRequest) error {
	a, err := s.inSession(r)
	if err != nil {
		return err
	}
	s.heardFrom(a)
	e := a.attempt.session
	e.latest = r
	for ; e.acknowledged < r.Received && len(e.events) > 0; e.acknowledged++ {
		// Only now may the node forget an exit, which would not survive a failover here.
		if c := a.containers[e.events[0].GetExit().GetContainer()]; c != nil {
			s.release(c)
		}
		e.events = e.events[1:]
	}
	if r.Changes.GetSequence() <= e.applied || !a.wantsTasks() {
		return nil
	}
	if size := len(r.Changes.Progress.GetDetail()) + len(r.Changes.Progress.GetMessage()); size > yarnpb.MaxResultBytes+yarnpb.MaxDiagnosticsBytes {
		return status.Errorf(codes.InvalidArgument, "the progress takes %d bytes, over the limit of %d", size, yarnpb.MaxResultBytes)
	}
	e.applied = r.Changes.Sequence
	s.apply(a, r.Changes)
	return nil
}

func (s *state) apply(a *application, changes *yarnpb.Changes) {
	s.scheduler.Cancel(a.id(), changes.CancelledAsks)
	s.scheduler.Avoid(a.id(), changes.AvoidedNodes)
	for _, id := range changes.ReleasedContainers {
		if c := a.containers[id]; c != nil && !c.Master {
			s.release(c)
		}
	}
	judgeSizes := len(changes.Asks) > 0 && !a.record.Submission.Hadoop && s.knowsAllNodes() // Hadoop's protocol has no refusals.
	for _, ask := range changes.Asks {
		err := ask.Size.Check()
		// If a size that was accepted no longer fits, a node is away, and may return.
		if err == nil && judgeSizes && !proto.Equal(ask.Size, a.acceptedSize) && !proto.Equal(ask.Size, a.record.Submission.TaskSize) {
			if err = s.scheduler.CheckAsk(a.id(), sizeOf(ask.Size)); err == nil {
				a.acceptedSize = ask.Size
			}
		}
		if err == nil && s.scheduler.Asks(a.id()) >= yarnpb.MaxAsks {
			err = fmt.Errorf("an application may have at most %d asks waiting", yarnpb.MaxAsks)
		}
		if err != nil {
			a.tell(&yarnpb.Event{Kind: &yarnpb.Event_Refusal{Refusal: &yarnpb.Refusal{Ask: ask.Id, Reason: err.Error()}}})
			continue
		}
		s.scheduler.Ask(a.id(), capacity.Ask{ID: ask.Id, Priority: ask.Priority, Size: sizeOf(ask.Size), Nodes: ask.Nodes, Shunned: ask.ShunnedNodes})
	}
	s.scheduleDue = true
	a.progress = changes.Progress
	a.keepTrace(changes.Trace)
	a.touch()
}
