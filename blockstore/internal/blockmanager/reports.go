package blockmanager

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/blockstore/internal/blockmap"
	"tusker/blockstore/internal/erasure"
	"tusker/blockstore/internal/nodepb"
	"tusker/blockstore/internal/placement"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
)

// pagesPerLock is how much of the map a sweep reads before letting others in.
const pagesPerLock = 128

var errSuperseded = status.Error(codes.Aborted, "this node has opened a newer report stream")

// session is one report stream. Its fields are guarded by the manager's lock.
type session struct {
	node *datanode
	// takeover is nudged when there is an epoch to announce.
	takeover chan struct{}
	fenced   int64
	// reported is set once a full report has ended, and whole once the replicas
	// that it left out have been written off too.
	reported, whole bool
	// partial is set while a volume of the node is out of service.
	partial bool
	census  *census
}

// census follows a full report, to find the replicas that it leaves out.
type census struct {
	// A node of which nothing was known has nothing to leave out.
	needless bool
	named    []int64
	// retracted is set if a replica went meanwhile, so that counting proves nothing.
	retracted bool
	// closes is when to conclude; zero until the report ends.
	closes time.Time
}

type nodeService struct {
	nodepb.UnimplementedNameNodeServer
	m *Manager
}

func (service *nodeService) Reports(stream nodepb.NameNode_ReportsServer) error {
	m := service.m
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	s, err := m.openSession(first.GetHello())
	if err != nil {
		return err
	}
	defer m.closeSession(s)

	ended := make(chan error, 1)
	go func() { ended <- m.receive(s, first, stream) }()
	for {
		select {
		case err := <-ended:
			return err
		case <-s.takeover:
			if t := m.currentTerm(); t != nil {
				if err := stream.Send(&nodepb.Takeover{Epoch: t.epoch}); err != nil {
					return err
				}
			}
		}
	}
}

func (m *Manager) openSession(hello *nodepb.Hello) (*session, error) {
	if hello.GetNode() == "" {
		return nil, status.Error(codes.InvalidArgument, "a report stream must start with a hello that names the node")
	}
	if hello.ClusterId != m.cluster.ID() {
		return nil, status.Errorf(codes.FailedPrecondition, "the datanode belongs to cluster %s, and this namenode to %s", hello.ClusterId, m.cluster.ID())
	}
	info, err := newNode(hello.Node, hello.Rack, hello.DataAddress, hello.RpcAddress)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.enrol(hello.Node)
	if n == nil {
		return nil, status.Errorf(codes.ResourceExhausted, "this namenode already knows %d datanodes, which is its limit", len(m.byID))
	}
	n.info, n.control, n.heard = info, hello.ControlAddress, time.Now()
	if n.fate = hello.Shared; hello.Volatile {
		n.fate = placement.Volatile
	}
	n.session = &session{node: n, takeover: make(chan struct{}, 1)}
	wakeup.Send(n.session.takeover)
	m.refresh(n, n.heard)
	return n.session, nil
}

func (m *Manager) closeSession(s *session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.node.session == s {
		s.node.session = nil
		m.refresh(s.node, time.Now())
	}
}

func (m *Manager) receive(s *session, report *nodepb.Report, stream nodepb.NameNode_ReportsServer) error {
	for {
		closed, err := m.apply(s, report)
		if err == nil && closed != nil {
			err = m.conclude(s, closed)
		}
		if err == nil {
			report, err = stream.Recv()
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// apply takes in one message, and returns the census if it is time to conclude it.
func (m *Manager) apply(s *session, report *nodepb.Report) (*census, error) {
	list := report.GetReplicas()
	if !list.Aligned() {
		return nil, status.Error(codes.InvalidArgument, "the columns of a replica list differ in length")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	n := s.node
	if n.session != s {
		return nil, errSuperseded
	}
	now := time.Now()
	n.heard = now
	if report.Usage != nil {
		n.usage = report.Usage
	}
	if report.Incomplete || report.EndFull {
		s.partial = report.Incomplete
	}
	if report.BeginFull {
		s.census = &census{needless: m.blocks.Held(n.index) == 0}
	}
	for i, id := range list.GetIds() {
		r := blockmap.Replica{Node: n.index, State: list.States[i], Stamp: list.Stamps[i], Length: list.Lengths[i]}
		s.census.note(id, r.State)
		m.record(id, r)
	}
	if report.EndFull && s.census != nil {
		s.census.closes = now
		if report.Incomplete {
			// A volume that cannot be listed is given as long as a node that is away.
			s.census.closes, s.whole = now.Add(settings.RepairGrace.Get(m.settings)), false
		}
		s.reported, n.known, n.due = true, true, time.Time{}
		m.reviewHold(now)
	}
	if report.FencedEpoch > s.fenced {
		s.fenced = report.FencedEpoch
		// Replaying the journal closes old blocks again, whose replicas may be long gone.
		for _, id := range m.blocks.CaughtUp(n.index) {
			m.touch(id)
		}
	}
	m.refresh(n, now)
	if m.term != nil && m.term.copying {
		wakeup.Send(m.term.wake)
	}
	if c := s.census; c != nil && !c.closes.IsZero() && !now.Before(c.closes) {
		s.census = nil
		return c, nil
	}
	return nil, nil
}

func (m *Manager) record(id int64, r blockmap.Replica) {
	if !m.blocks.Report(id, r) {
		return
	}
	for _, waiter := range m.waiters[erasure.Group(id)] {
		wakeup.Send(waiter)
	}
	if m.term != nil {
		m.term.planner.Reported(id, r)
	}
}

func (c *census) note(id int64, state nodepb.ReplicaState) {
	switch {
	case c == nil || c.needless:
	case state == nodepb.ReplicaState_GONE:
		c.retracted = true
	default:
		c.named = append(c.named, id)
	}
}

// conclude writes off the node's replicas that a full report left out. That
// takes a scan of the whole map, unless their number shows that there are none.
func (m *Manager) conclude(s *session, c *census) error {
	slices.Sort(c.named)
	c.named = slices.Compact(c.named)
	n := s.node

	m.mu.Lock()
	defer m.mu.Unlock()
	var pages []blockmap.Page
	if !c.needless && (c.retracted || m.blocks.Held(n.index) != len(c.named)) {
		pages = m.blocks.Pages()
	}
	for some := range slices.Chunk(pages, pagesPerLock) {
		if n.session != s {
			return errSuperseded
		}
		for _, page := range some {
			m.writeOff(n.index, page, c.named)
		}
		m.yield()
	}
	s.whole = true
	m.refresh(n, time.Now())
	return nil
}

func (m *Manager) writeOff(n blockmap.NodeID, page blockmap.Page, named []int64) {
	for id := range m.blocks.IDs(page) {
		if !m.blocks.Holds(id, n) {
			continue
		}
		if _, ok := slices.BinarySearch(named, id); !ok {
			m.record(id, blockmap.Replica{Node: n, State: nodepb.ReplicaState_GONE})
		}
	}
}

// yield lets those who wait for the lock have it.
func (m *Manager) yield() {
	m.mu.Unlock()
	defer m.mu.Lock()
	runtime.Gosched()
}

func (service *nodeService) Exclude(ctx context.Context, r *nodepb.ExcludeRequest) (*nodepb.ExcludeResponse, error) {
	t := service.m.currentTerm()
	if t == nil {
		return nil, statusOf(errStandby)
	}
	if err := t.namespace.Exclude(ctx, r.BlockId, r.Stamp, r.Nodes); err != nil {
		return nil, statusOf(err)
	}
	return &nodepb.ExcludeResponse{}, nil
}
