package blockmanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"tusker/blockstore/internal/blockmap"
	"tusker/blockstore/internal/nodepb"
	"tusker/blockstore/internal/placement"
	"tusker/coord/settings"
)

const (
	// awaitLimit is how long a close waits for its replicas to be reported.
	awaitLimit = 10 * time.Second
	// unreportedLimit is how long a node that has not reported keeps readers
	// retrying, rather than being told that a block is missing.
	unreportedLimit = 30 * time.Second
)

var (
	// ErrNoTargets means that too few datanodes can take a new block.
	ErrNoTargets = errors.New("too few datanodes can take the block")
	// ErrNotReplicated means that too few finished replicas have been reported.
	ErrNotReplicated = errors.New("too few replicas have been reported")
)

// Request asks for nodes to write a block to.
type Request struct {
	// Count is how many nodes to add to Existing.
	Count     int
	BlockSize int64
	// Writer is the client's node id or host.
	Writer string
	// Existing and Excluded hold node ids.
	Existing, Excluded []string
	// OrAbsent settles for a node that is down, full or excluded if no other can
	// join Existing. Hadoop's client gives up a write unless it is offered one,
	// whereas the datanodes carry on past a node that fails.
	OrAbsent bool
}

// Choose returns up to r.Count new nodes in pipeline order. It fails with
// ErrNoTargets if a new block would be below the minimum replication.
func (m *Manager) Choose(r Request) ([]*Node, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	chosen := placement.Choose(m.places, placement.Request{
		Count:    r.Count,
		Size:     r.BlockSize,
		Writer:   m.resolve(r.Writer),
		Existing: m.indexes(r.Existing),
		Excluded: m.indexes(r.Excluded),
	}, m.rng)
	if len(r.Existing) == 0 && len(chosen) < m.minReplication {
		return nil, m.explainShortage(r, fmt.Sprintf("%s is %d", settings.MinReplication.Key(), m.minReplication))
	}
	if len(chosen) == 0 && r.OrAbsent {
		for _, n := range m.nodes[1:] {
			if n.addressed() && !n.draining() && !slices.Contains(r.Existing, n.info.ID) {
				return []*Node{n.info}, nil
			}
		}
	}
	return m.infos(chosen), nil
}

func (m *Manager) explainShortage(r Request, need string) error {
	var live, full int
	for _, n := range m.places {
		if n.Reachable && !n.Draining {
			live++
			if n.Remaining < r.BlockSize {
				full++
			}
		}
	}
	return fmt.Errorf("%w: %s, and of %d live datanodes %d have no space for %s and the writer excluded %d; start a datanode or free some space",
		ErrNoTargets, need, live, full, humanize.IBytes(uint64(r.BlockSize)), len(r.Excluded))
}

// Locations says where to read a block.
type Locations struct {
	// Nodes is nearest first, except that those which seem down come last.
	Nodes []*Node
	// Indices has the index of each node's shard, for a group.
	Indices []byte
	// Corrupt means that it cannot be read without a corrupt replica.
	Corrupt bool
	// Unreported means that Nodes are too few but reports are still due, so the
	// reader should try again.
	Unreported bool
}

// Locate returns a block's nodes for a reader, given as a node id or a host.
func (m *Manager) Locate(id int64, reader string) Locations {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.block(id)
	var found Locations
	var holders []blockmap.NodeID
	if b.Open {
		// Even dead nodes are named: with none, a reader would take the block for empty.
		holders = b.Pipeline
	} else {
		holders, found.Corrupt = m.readable(b)
	}
	m.rng.Shuffle(len(holders), func(i, j int) { holders[i], holders[j] = holders[j], holders[i] })
	from := m.resolve(reader)
	remoteness := func(n blockmap.NodeID) int {
		const beyondAnyRack = 3
		if !m.places[n].Reachable {
			return beyondAnyRack
		}
		return placement.Distance(m.places, from, n)
	}
	slices.SortStableFunc(holders, func(a, b blockmap.NodeID) int { return cmp.Compare(remoteness(a), remoteness(b)) })
	found.Nodes = m.infos(holders)
	found.Unreported = len(found.Nodes) == 0 && (m.reportsDue() || m.rewinding(b))
	return found
}

func (m *Manager) reportsDue() bool {
	return slices.ContainsFunc(m.nodes[1:], func(n *datanode) bool {
		return (!n.known || n.reachable() && !n.session.reported) && time.Since(n.since) < unreportedLimit
	})
}

// readable returns the best kind of replica that a closed block has on nodes
// not known to be dead: good ones, else those being deleted, else corrupt ones.
func (m *Manager) readable(b *blockmap.Block) (holders []blockmap.NodeID, corrupt bool) {
	dead := func(i blockmap.NodeID) bool { return !m.nodes[i].member && !m.nodes[i].reachable() }
	if holders = slices.DeleteFunc(m.keepers(b), dead); len(holders) > 0 {
		return holders, false
	}
	var rotten []blockmap.NodeID
	for _, r := range b.Replicas {
		switch {
		case dead(r.Node):
		case b.Matches(r):
			holders = append(holders, r.Node)
		case r.State == nodepb.ReplicaState_CORRUPT && r.Stamp == b.Stamp:
			rotten = append(rotten, r.Node)
		}
	}
	if len(holders) > 0 {
		return holders, false
	}
	return rotten, len(rotten) > 0
}

// keepers returns the nodes that hold, or have just written, a good replica
// that is not about to be deleted.
func (m *Manager) keepers(b *blockmap.Block) []blockmap.NodeID {
	keepers := append(make([]blockmap.NodeID, 0, len(b.Pipeline)+len(b.Replicas)), b.Pipeline...)
	if b.Open {
		return keepers
	}
	for _, r := range b.Replicas {
		if b.Matches(r) && (m.term == nil || !m.term.planner.Condemned(b.ID, r)) {
			keepers = append(keepers, r.Node)
		}
	}
	return keepers
}

// Holders returns the ids of the reachable nodes with a good replica: the
// pipeline with which to open the block again. Draining ones are left out once
// the others are enough.
func (m *Manager) Holders(id int64) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var ids, draining []string
	b := m.block(id)
	for _, i := range m.keepers(b) {
		if n := m.nodes[i]; n.reachable() && n.draining() {
			draining = append(draining, n.info.ID)
		} else if n.reachable() {
			ids = append(ids, n.info.ID)
		}
	}
	return append(ids, draining[:min(len(draining), max(b.Replication-len(ids), 0))]...)
}

// AwaitReplicas waits until the minimum number of nodes have reported a
// finished replica with b's id, stamp and length, or enough shards to read a
// group. After some seconds it gives up with ErrNotReplicated.
func (m *Manager) AwaitReplicas(ctx context.Context, b Block) error {
	reported := make(chan struct{}, 1)
	m.mu.Lock()
	if m.replicated(b) {
		m.mu.Unlock()
		return nil
	}
	m.waiters[b.ID] = append(m.waiters[b.ID], reported)
	m.mu.Unlock()
	defer m.stopWaiting(b.ID, reported)

	for limit := time.After(awaitLimit); ; {
		select {
		case <-reported:
			m.mu.Lock()
			done := m.replicated(b)
			m.mu.Unlock()
			if done {
				return nil
			}
		case <-limit:
			return fmt.Errorf("block %d: %w", b.ID, ErrNotReplicated)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *Manager) replicated(b Block) bool {
	if !b.Policy.Coded() {
		return m.reported(b) >= m.minReplication
	}
	shards := 0
	for index := range b.Policy.Width() {
		if shard := b.shard(index); shard.Length > 0 && m.reported(shard) > 0 {
			shards++
		}
	}
	return shards >= b.Policy.Needed(b.Length)
}

// reported counts the replicas that are as a writer describes them.
func (m *Manager) reported(b Block) (count int) {
	claimed := blockmap.Block{Stamp: b.Stamp, Length: b.Length}
	for _, r := range m.block(b.ID).Replicas {
		if claimed.Matches(r) {
			count++
		}
	}
	return count
}

func (m *Manager) stopWaiting(id int64, reported chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiters[id] = slices.DeleteFunc(m.waiters[id], func(c chan struct{}) bool { return c == reported })
	if len(m.waiters[id]) == 0 {
		delete(m.waiters, id)
	}
}
