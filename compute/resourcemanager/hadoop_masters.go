package resourcemanager

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/compute/internal/capacity"
	"tusker/compute/internal/hadoopyarn"
	"tusker/compute/internal/yarnpb"
)

const (
	// maxHadoopContainers, held or asked for, keeps an application's record within one commit. Further wishes wait.
	maxHadoopContainers = 5000
	maxRemembered       = 10_000 // places to avoid, and sizes
	maxURLBytes         = 2048

	// A JVM may stall for long, and tidies up after its verdict.
	hadoopMasterExpiry = 10 * time.Minute
	hadoopExitGrace    = time.Minute
)

// hadoopSession speaks Tusker's protocol for a master that speaks Hadoop's.
type hadoopSession struct {
	wishes  *hadoopyarn.Wishes
	avoided map[string]bool              // hosts and racks
	held    map[string]*yarnpb.Container // until the master is known to have their exits
	ended   map[string]bool              // those of them whose exits it has been sent

	possible map[capacity.Resources]bool
	resumed  bool // the master had registered before, so its first wishes are old ones

	// last is the latest response, which is given again until a request shows that it has arrived.
	last *hadoopyarn.AllocateResponse
	// sent is how many of the session's events went into it.
	sent int
}

func (s *state) registerHadoop(id *yarnpb.AttemptID, r *hadoopyarn.RegisterRequest) (*hadoopyarn.RegisterResponse, error) {
	a, err := s.current(id)
	if err == nil && len(r.Host)+len(r.TrackingUrl) > maxURLBytes {
		err = status.Errorf(codes.InvalidArgument, "the master's host and URL take over %d bytes", maxURLBytes)
	}
	if err != nil {
		return nil, err
	}
	h := &hadoopSession{wishes: hadoopyarn.NewWishes(s.policy.memoryUnit), avoided: map[string]bool{}, possible: map[capacity.Resources]bool{}, resumed: a.record.Hadoop != nil}
	h.held, h.ended = s.recallHeld(a)
	request := &yarnpb.RegisterRequest{Attempt: id, Session: 1}
	request.Held = slices.DeleteFunc(inKeyOrder(h.held), func(c *yarnpb.Container) bool { return h.ended[c.Id] })
	if old := a.attempt.session; old != nil {
		request.Session = old.number + 1
	}
	if err := s.register(request); err != nil {
		return nil, err
	}
	a.attempt.session.hadoop = h
	for _, id := range slices.Sorted(maps.Keys(h.ended)) {
		a.tellExit(&yarnpb.Exit{Container: id, Code: yarnpb.ExitLost, Diagnostics: "it ended before the master registered again"})
	}
	if a.live() {
		a.record.Hadoop = &yarnpb.HadoopMaster{Host: r.Host, Port: r.Port, Url: r.TrackingUrl, Held: a.record.Hadoop.GetHeld()}
		s.save(a)
	}
	return &hadoopyarn.RegisterResponse{Largest: s.largestContainer(), Queue: queueOf(a.record.Submission)}, nil
}

func (s *state) recallHeld(a *application) (held map[string]*yarnpb.Container, ended map[string]bool) {
	held, ended = map[string]*yarnpb.Container{}, map[string]bool{}
	attempt := &hadoopyarn.AttemptID{Application: hadoopyarn.ApplicationIDOf(a.id()), Number: a.attempt.number}
	for _, holding := range a.record.Hadoop.GetHeld() {
		for _, number := range holding.Numbers {
			c := &yarnpb.Container{
				Id: (&hadoopyarn.ContainerID{Attempt: attempt, Number: number}).Spelled(), Application: a.id(), Attempt: attempt.Number,
				Node: &yarnpb.Node{Id: holding.Node}, Size: holding.Size, User: a.record.Submission.User,
			}
			c.Seal, held[c.Id] = s.sealer.Seal(c), c
			if holding.Ended {
				ended[c.Id] = true
			}
		}
	}
	return held, ended
}

// recordHeld lets a successor tell the master of containers that are lost along with this leader.
func (s *state) recordHeld(a *application, h *hadoopSession) {
	type likeness struct {
		node              string
		memoryMiB, vcores int64
		ended             bool
	}
	alike := map[likeness]*yarnpb.HadoopMaster_Holding{}
	a.record.Hadoop.Held = nil
	for _, c := range inKeyOrder(h.held) {
		key := likeness{c.Node.Id, c.Size.MemoryMib, c.Size.Vcores, h.ended[c.Id]}
		if alike[key] == nil {
			alike[key] = &yarnpb.HadoopMaster_Holding{Node: c.Node.Id, Size: c.Size, Ended: key.ended}
			a.record.Hadoop.Held = append(a.record.Hadoop.Held, alike[key])
		}
		alike[key].Numbers = append(alike[key].Numbers, hadoopyarn.ContainerIDOf(c.Id).Number)
	}
	s.save(a)
}

// allocateHadoop grants what is free in the same answer. A request that is out of step makes the master
// register again, and send all its wishes anew.
func (s *state) allocateHadoop(id *yarnpb.AttemptID, r *hadoopyarn.AllocateRequest) (*hadoopyarn.AllocateResponse, error) {
	a, err := s.current(id)
	if err != nil {
		return nil, err
	}
	if !a.live() {
		return &hadoopyarn.AllocateResponse{Sequence: r.Sequence + 1}, nil // It has given its verdict.
	}
	e := a.attempt.session
	if e == nil || e.hadoop == nil || r.Sequence < 0 || r.Sequence != e.hadoop.last.GetSequence() && r.Sequence != e.hadoop.last.GetSequence()-1 {
		return nil, status.Error(codes.FailedPrecondition, "the master must register")
	}
	h := e.hadoop
	if err := s.checkWishes(a, r); err != nil {
		return nil, status.Error(codes.OutOfRange, err.Error())
	}
	repeat := r.Sequence != h.last.GetSequence()
	request, changed := &yarnpb.AllocateRequest{Attempt: id, Session: e.number, Received: e.acknowledged}, false
	unheard := e.events
	if !repeat {
		changed = h.acknowledge(e.events[:h.sent])
		request.Received, unheard = request.Received+uint64(h.sent), e.events[h.sent:]
	}
	request.Changes = s.translate(a, r, unheard)
	if err := s.allocate(request); err != nil {
		return nil, err
	}
	for _, released := range request.Changes.ReleasedContainers {
		a.tellExit(&yarnpb.Exit{Container: released, Code: yarnpb.ExitLost, Diagnostics: "its master has released it"})
	}
	if !repeat {
		s.schedule()
		if _, err := s.current(id); err != nil {
			return nil, err // It was stopped to make room for an older application.
		}
		s.respond(a)
	}
	if changed || !repeat && len(h.last.Granted)+len(h.last.Ended) > 0 {
		s.recordHeld(a, h)
	}
	return h.last, nil
}

// checkWishes calls a size impossible only when it is first wished for. Later, the nodes that could hold it may just be down.
func (s *state) checkWishes(a *application, r *hadoopyarn.AllocateRequest) error {
	h := a.attempt.session.hadoop
	return h.wishes.Check(r.Wishes, func(wished *yarnpb.Resources) error {
		size := sizeOf(wished)
		if resent := h.resumed && r.Sequence == 0; !h.possible[size] && !resent && s.knowsAllNodes() {
			if err := s.scheduler.CheckAsk(a.id(), size); err != nil {
				return err
			}
		}
		if len(h.possible) < maxRemembered {
			h.possible[size] = true
		}
		return nil
	})
}

// acknowledge takes in that the master has heard of events, and reports whether it holds less.
func (h *hadoopSession) acknowledge(events []*yarnpb.Event) bool {
	before := len(h.held)
	for _, event := range events {
		if grant := event.GetGrant(); grant != nil {
			h.wishes.Met(grant.Ask)
		}
		delete(h.held, event.GetExit().GetContainer())
		delete(h.ended, event.GetExit().GetContainer())
	}
	return len(h.held) < before
}

func (s *state) translate(a *application, r *hadoopyarn.AllocateRequest, unheard []*yarnpb.Event) *yarnpb.Changes {
	e, h := a.attempt.session, a.attempt.session.hadoop
	changes := &yarnpb.Changes{Sequence: e.applied + 1, Progress: &yarnpb.Progress{Fraction: r.Progress}}
	released := map[string]bool{}
	for _, id := range r.Released {
		// The end of any other has been told.
		if c := a.containers[id.Spelled()]; c != nil && h.held[c.Id] != nil && !c.stopping && c.exit == nil {
			released[c.Id] = true
		}
	}
	changes.ReleasedContainers = slices.Sorted(maps.Keys(released))
	for _, place := range r.Avoidance.GetAdded() {
		if len(h.avoided) < maxRemembered && len(place) < maxURLBytes {
			h.avoided[place] = true
		}
	}
	for _, place := range r.Avoidance.GetRemoved() {
		delete(h.avoided, place)
	}
	onHost := map[string][]string{}
	if len(r.Wishes) > 0 || len(h.avoided) > 0 { // Most calls are only heartbeats.
		for _, n := range inKeyOrder(s.nodes) {
			if onHost[n.host] = append(onHost[n.host], n.id); h.avoided[n.host] || h.avoided[n.offer.Rack] {
				changes.AvoidedNodes = append(changes.AvoidedNodes, n.id)
			}
		}
	}
	granted := map[uint64]bool{}
	for _, event := range unheard {
		if grant := event.GetGrant(); grant != nil {
			granted[grant.Ask] = true
		}
	}
	h.wishes.Change(r.Wishes, onHost)
	changes.Asks, changes.CancelledAsks = h.wishes.Plan(granted, maxHadoopContainers-len(h.held), onHost)
	return changes
}

// respond puts the session's events into the next response.
func (s *state) respond(a *application) {
	e, h := a.attempt.session, a.attempt.session.hadoop
	events := e.eventsAfter(e.acknowledged)
	response := &hadoopyarn.AllocateResponse{Sequence: h.last.GetSequence() + 1, Nodes: int32(len(s.nodes)), Room: hadoopyarn.SizeOf(resourcesOf(s.scheduler.Room()))}
	exits := map[string]*yarnpb.Exit{}
	for _, event := range events {
		if exit := event.GetExit(); h.held[exit.GetContainer()] != nil {
			exits[exit.Container] = cmp.Or(exits[exit.Container], exit)
		}
		grant := event.GetGrant()
		if grant == nil {
			continue
		}
		// Spark would take a grant for a running executor if it came together with its end.
		if c := a.containers[grant.Container.Id]; c == nil || c.stopping || c.exit != nil {
			h.wishes.Drop(grant.Ask)
			continue
		}
		container, nodeToken := s.tokens.Grant(grant.Container, h.wishes.Key(grant.Ask))
		response.Granted, response.NodeTokens = append(response.Granted, container), append(response.NodeTokens, nodeToken)
		h.held[grant.Container.Id] = grant.Container
	}
	for _, id := range slices.Sorted(maps.Keys(exits)) {
		h.ended[id] = true
		response.Ended = append(response.Ended, &hadoopyarn.ContainerStatus{
			Id: hadoopyarn.ContainerIDOf(id), State: hadoopyarn.ContainerStatus_STATE_COMPLETE, ExitCode: &exits[id].Code, Diagnostics: &exits[id].Diagnostics,
		})
	}
	h.last, h.sent = response, len(events)
}

func (s *state) finishHadoop(id *yarnpb.AttemptID, r *hadoopyarn.FinishRequest) error {
	a := s.applications[id.Application]
	wasLive := a != nil && a.live()
	if err := s.finish(&yarnpb.FinishRequest{Attempt: id, Outcome: r.Outcome()}); err != nil || !wasLive {
		return err
	}
	a.attempt.master.deadline = s.clock + hadoopExitGrace
	a.record.Hadoop = &yarnpb.HadoopMaster{Host: a.record.Hadoop.GetHost(), Port: a.record.Hadoop.GetPort(), Url: yarnpb.Clip(r.TrackingUrl, maxURLBytes)}
	return nil
}

// largestContainer is what clients check their sizes against. With no nodes, anything may yet be possible.
func (s *state) largestContainer() *hadoopyarn.Size {
	largest := &yarnpb.Resources{}
	for _, n := range s.nodes {
		largest.MemoryMib, largest.Vcores = max(largest.MemoryMib, n.offer.Capacity.MemoryMiB), max(largest.Vcores, n.offer.Capacity.Vcores)
	}
	if largest.MemoryMib == 0 || !s.knowsAllNodes() {
		return &hadoopyarn.Size{MemoryMib: 1 << 30, Vcores: 1 << 20}
	}
	largest.MemoryMib -= largest.MemoryMib % s.policy.memoryUnit
	return hadoopyarn.SizeOf(largest)
}
