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
	"tusker/coord"
)

const (
	// A node that has missed this many heartbeats gets no more grants, which
	// would only be stranded there until it expires.
	silentHeartbeats = 3

	// The default offer: a part of the machine's memory, but enough for a job.
	memoryPercent = 80
	minMemoryMiB  = 2048

	maxLostNodes = 1000
)

type node struct {
	id, host   string
	report     *yarnpb.NodeReport // the latest; nil while it is only expected
	heard      time.Duration
	offer      capacity.Node
	containers map[string]*container
	changed    signal // its orders may have changed
}

// expectNode returns the node, starting its expiry clock if it is new. So a node
// that died around a failover is declared lost like any other.
func (s *state) expectNode(id string) *node {
	n := s.nodes[id]
	if n == nil {
		n = &node{id: id, heard: s.clock, containers: map[string]*container{}}
		s.nodes[id] = n
		s.setOffer(n, capacity.Node{ID: id, Silent: true})
	}
	return n
}

// knowsAllNodes reports whether it is safe to call a size impossible.
func (s *state) knowsAllNodes() bool {
	for _, n := range s.nodes {
		if n.report == nil {
			return false
		}
	}
	return true
}

func (s *state) setOffer(n *node, offer capacity.Node) {
	if offer.Draining = s.drains[n.id] != nil; offer != n.offer {
		if offer.Capacity != n.offer.Capacity {
			s.nodesVersion++
		}
		n.offer, s.scheduleDue = offer, true
		s.scheduler.SetNode(offer)
	}
}

// divideHost sets the offers of the nodes on one host. Without settings they
// share it, so that a cluster on a laptop does not promise its cores four times.
func (s *state) divideHost(host string) {
	var neighbours []*node
	for _, n := range s.nodes {
		if n.host == host {
			neighbours = append(neighbours, n)
		}
	}
	for _, n := range neighbours {
		if n.report == nil {
			continue
		}
		offer, machine, ways := n.offer, sizeOf(n.report.Machine), int64(len(neighbours))
		offer.Rack, offer.Capacity = n.report.Node.Rack, sizeOf(n.report.Configured)
		if offer.Capacity.MemoryMiB <= 0 {
			offer.Capacity.MemoryMiB = max(machine.MemoryMiB*memoryPercent/100/ways, minMemoryMiB)
		}
		if offer.Capacity.Vcores <= 0 {
			offer.Capacity.Vcores = max(machine.Vcores/ways, 1)
		}
		s.setOffer(n, offer)
	}
}

func (s *state) heartbeat(r *yarnpb.NodeReport) error {
	if r.Node.GetId() == "" {
		return status.Error(codes.InvalidArgument, "the report names no node")
	}
	for _, c := range r.Containers {
		if c.GetContainer().Check() != nil || c.Container.Node.GetId() != r.Node.Id {
			return status.Errorf(codes.InvalidArgument, "%q is not a container of this node", yarnpb.Clip(c.GetContainer().GetId(), 80))
		}
	}
	n := s.expectNode(r.Node.Id)
	restarted := n.report == nil || r.Incarnation != n.report.Incarnation
	if !restarted && r.Sequence <= n.report.Sequence {
		return nil
	}
	n.report, n.host, n.heard = r, r.Host, s.clock
	offer := n.offer
	offer.Silent, offer.Unhealthy = false, r.Ailment != ""
	s.setOffer(n, offer)
	if restarted {
		s.lostNodes = slices.DeleteFunc(s.lostNodes, func(lost *node) bool { return lost.id == n.id })
		s.divideHost(n.host)
		s.log.Debug("node reported", "node", n.id, "offer", n.offer.Capacity, "containers", len(r.Containers))
	}

	reported := make(map[string]bool, len(r.Containers))
	for _, c := range r.Containers {
		reported[c.Container.Id] = true
		s.observe(n, c)
	}
	for _, c := range inKeyOrder(n.containers) {
		switch {
		case reported[c.Id]:
		case c.seen:
			s.lost(c, fmt.Sprintf("node %s no longer knows the container", n.id))
		case restarted && !c.Master:
			// It may have been started just before the node lost power.
			c.deadline = min(c.deadline, s.clock+s.policy.nodeExpiry)
		}
	}
	return nil
}

func (s *state) observe(n *node, reported *yarnpb.ContainerStatus) {
	c := n.containers[reported.Container.Id]
	if c == nil {
		c = s.adopt(reported.Container)
		// Until a master has registered again, any container may be one that it holds.
		c.stopping = c.Master || !c.ofCurrentAttempt() || !c.app.attempt.inherited
	}
	c.seen = true
	if c.Master && !c.stopping && c.ofCurrentAttempt() {
		s.markRunning(c.app)
	}
	if reported.Exit != nil {
		s.exited(c, reported.Exit)
	}
}

// orders answers a report. If there are none, it also returns a channel that is
// closed when there may be.
func (s *state) orders(r *yarnpb.NodeReport) (*yarnpb.Orders, <-chan struct{}) {
	orders := &yarnpb.Orders{}
	n := s.nodes[r.Node.Id]
	if n == nil || n.report.GetIncarnation() != r.Incarnation || n.report.GetSequence() != r.Sequence {
		return &yarnpb.Orders{Epoch: s.epoch}, nil // expired or overtaken meanwhile
	}
	busy := map[string]bool{}
	for _, c := range inKeyOrder(n.containers) {
		busy[c.Application] = true
		if c.Master && !c.seen && c.ofCurrentAttempt() {
			orders.StartMasters = append(orders.StartMasters, &yarnpb.StartRequest{Container: c.Container, Launch: c.app.record.Submission.Master})
		}
	}
	for _, reported := range r.Containers {
		switch c := n.containers[reported.Container.Id]; {
		case reported.Exit != nil:
			if c == nil {
				orders.ForgetContainers = append(orders.ForgetContainers, reported.Container.Id)
			}
		case !reported.Stopping && (c == nil || c.stopping || c.exit != nil):
			orders.StopContainers = append(orders.StopContainers, reported.Container.Id)
		}
	}
	for _, id := range r.Applications {
		if a := s.applications[id]; !busy[id] && (a == nil || !a.live()) {
			orders.RemoveApplications = append(orders.RemoveApplications, id)
		}
	}
	var later <-chan struct{}
	if proto.Size(orders) == 0 {
		later = n.changed.next()
	}
	orders.Epoch = s.epoch
	return orders, later
}

func (s *state) expireNode(n *node) {
	silence := s.clock - n.heard
	if silence <= s.policy.nodeExpiry {
		if silence > silentHeartbeats*s.policy.hold {
			offer := n.offer
			offer.Silent = true
			s.setOffer(n, offer)
		}
		for _, c := range inKeyOrder(n.containers) {
			s.expireContainer(c)
		}
		return
	}
	if len(n.containers) > 0 {
		s.log.Warn("containers were lost with their node; their work is to run elsewhere",
			coord.Failure.Of("containers on "+coord.NodeSubject(n.id)), "count", len(n.containers))
	}
	for _, c := range inKeyOrder(n.containers) {
		s.lost(c, fmt.Sprintf("node %s was silent for %v", n.id, s.policy.nodeExpiry))
		s.drop(c)
	}
	delete(s.nodes, n.id)
	s.nodesVersion++
	if n.report != nil {
		s.lostNodes = append(s.lostNodes[max(len(s.lostNodes)+1-maxLostNodes, 0):], n)
	}
	s.scheduler.RemoveNode(n.id)
	s.scheduleDue = true
	s.divideHost(n.host)
	for _, a := range s.applications {
		if a.live() {
			a.tell(&yarnpb.Event{Kind: &yarnpb.Event_LostNode{LostNode: n.id}})
		}
	}
}

func (s *state) nodeList() *yarnpb.RegisterResponse {
	return &yarnpb.RegisterResponse{Nodes: s.nodeStatuses(), NodesVersion: new(s.nodesVersion)}
}

func (s *state) nodeStatuses() (statuses []*yarnpb.NodeStatus) {
	for _, n := range inKeyOrder(s.nodes) {
		if n.report != nil && !s.pastGrace(n.id) {
			statuses = append(statuses, &yarnpb.NodeStatus{
				Node: n.report.Node, Capacity: resourcesOf(n.offer.Capacity), Used: resourcesOf(s.scheduler.Used(n.id)), Containers: int32(len(n.containers)),
			})
		}
	}
	return statuses
}
