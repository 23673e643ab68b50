package repair

import (
	"slices"

	"tusker/blockstore/internal/blockmap"
	"tusker/blockstore/internal/erasure"
	"tusker/blockstore/internal/nodepb"
	"tusker/blockstore/internal/placement"
)

// urgency orders the blocks that wait for a copy; lower goes first.
type urgency uint8

const (
	lastReplica urgency = iota
	halfLost
	someLost
	evacuation
	badLayout
	noCopy
)

// chart sorts the replicas of a closed block by what can be expected of them.
type chart struct {
	block blockmap.Block
	// good replicas match the block and are reachable; confirmed ones are those
	// among them whose nodes are current.
	good, confirmed []blockmap.NodeID
	// awaited nodes are reachable, and wrote the block but have not yet said so.
	awaited []blockmap.NodeID
	// away replicas match, on nodes that may soon return.
	away []blockmap.NodeID
	// draining replicas match and are reachable, on nodes that are to be wiped. They are never deleted.
	draining []blockmap.NodeID
	// leaving replicas match, but their deletion has been decided.
	leaving []blockmap.NodeID
	// bad replicas are stale or corrupt, on reachable nodes.
	bad []blockmap.Replica
	// ahead replicas were changed after the backup that was restored, and are on reachable nodes.
	ahead []blockmap.Replica
}

// load fills the planner's one chart, which lasts until the next load.
func (p *Planner) load(id int64) *chart { return p.fill(&p.chart, id) }

func (p *Planner) fill(c *chart, id int64) *chart {
	c.good, c.confirmed, c.awaited, c.draining = c.good[:0], c.confirmed[:0], c.awaited[:0], c.draining[:0]
	c.away, c.leaving, c.bad, c.ahead = c.away[:0], c.leaving[:0], c.bad[:0], c.ahead[:0]
	b := &c.block
	p.blocks.Get(id, b)
	for _, n := range b.Pipeline {
		if p.standing(n).reachable {
			c.awaited = append(c.awaited, n)
		} else if p.standing(n).away {
			c.away = append(c.away, n)
		}
	}
	for _, r := range b.Replicas {
		switch s := p.standing(r.Node); {
		case p.Ahead(b, r):
			if s.reachable {
				c.ahead = append(c.ahead, r)
			}
		case !b.Matches(r):
			if s.reachable && !slices.Contains(b.Pipeline, r.Node) {
				c.bad = append(c.bad, r)
			}
		case p.Condemned(id, r):
			if s.reachable {
				c.leaving = append(c.leaving, r.Node)
			}
		case s.away:
			c.away = append(c.away, r.Node)
		case s.reachable && s.draining:
			c.draining = append(c.draining, r.Node)
		case s.reachable:
			c.good = append(c.good, r.Node)
			if s.current && !s.failing {
				c.confirmed = append(c.confirmed, r.Node)
			}
		}
	}
	return c
}

// live counts the replicas that are there now, and will not be deleted.
func (c *chart) live() int { return len(c.good) + len(c.awaited) + len(c.draining) }

// sources returns the nodes from which the block can be copied.
func (c *chart) sources() []blockmap.NodeID {
	switch {
	case len(c.draining) > 0:
		return slices.Concat(c.good, c.draining)
	case len(c.good) > 0:
		return c.good
	}
	return c.leaving
}

func (c *chart) rotten() bool {
	return slices.ContainsFunc(c.bad, func(r blockmap.Replica) bool { return r.State == nodepb.ReplicaState_CORRUPT })
}

// standing treats a node that has appeared since the last Observe as unreachable.
func (p *Planner) standing(n blockmap.NodeID) standing {
	if int(n) >= len(p.cluster.standings) {
		return standing{}
	}
	return p.cluster.standings[n]
}

// Condition diagnoses a block or a group against the nodes as last observed.
func (p *Planner) Condition(id int64) nodepb.Condition {
	if c := p.load(id); !c.block.Policy.Coded() {
		return p.condition(c)
	}
	return p.groupCondition(p.loadGroup(id))
}

func (p *Planner) condition(c *chart) nodepb.Condition {
	good, want := len(c.good), c.block.Replication
	switch {
	case c.block.Open:
		return p.openCondition(c)
	case good > want:
		return nodepb.Condition_OVER_REPLICATED
	case good == want && p.misplaced(c):
		return nodepb.Condition_MISPLACED
	case good == want:
		return nodepb.Condition_HEALTHY
	case good+len(c.draining) >= want:
		return nodepb.Condition_MISPLACED
	case p.cluster.pending || c.live() >= want || len(c.ahead) > 0:
		return nodepb.Condition_UNREPORTED
	case c.live()+len(c.leaving) > 0:
		return nodepb.Condition_UNDER_REPLICATED
	case c.rotten():
		return nodepb.Condition_CORRUPTED
	}
	return nodepb.Condition_MISSING
}

// openCondition shows a block that neither a reader nor a recovery can get at.
func (p *Planner) openCondition(c *chart) nodepb.Condition {
	sound := func(n blockmap.NodeID) bool {
		return !slices.ContainsFunc(c.block.Replicas, func(r blockmap.Replica) bool {
			return r.Node == n && r.State == nodepb.ReplicaState_CORRUPT && r.Stamp >= c.block.Stamp
		})
	}
	switch {
	case slices.ContainsFunc(c.awaited, sound):
		return nodepb.Condition_OPEN
	case p.cluster.pending:
		return nodepb.Condition_UNREPORTED
	case len(c.awaited) > 0:
		return nodepb.Condition_CORRUPTED
	}
	return nodepb.Condition_MISSING
}

func (p *Planner) misplaced(c *chart) bool {
	return p.frail(c) || c.block.Replication > 1 && p.cluster.severalRacks && placement.Racks(p.cluster.places, c.good) == 1
}

// frail tells whether the good replicas share a fate that some node is spared.
func (p *Planner) frail(c *chart) bool {
	return p.cluster.severalFates && placement.Frail(p.cluster.places, c.good)
}

// urgency tells whether the block should be copied now, and how badly.
func (p *Planner) urgency(c *chart) urgency {
	live, want := c.live(), c.block.Replication
	switch {
	case c.block.Open || len(c.sources()) == 0 || p.cluster.imminent || p.cluster.massLoss:
		return noCopy
	case live < want && live <= 1:
		return lastReplica
	case p.cluster.pending:
		return noCopy
	case live+len(c.away) < want && live*2 <= want:
		return halfLost
	case live+len(c.away) < want:
		return someLost
	case live-len(c.draining)+len(c.away) < want:
		return evacuation
	case len(c.awaited)+len(c.away) == 0 && p.misplaced(c):
		return badLayout
	}
	return noCopy
}

// replaceable tells whether a datanode would let a copy of b overwrite r.
func replaceable(b *blockmap.Block, r blockmap.Replica) bool {
	return r.Stamp < b.Stamp || r.Stamp == b.Stamp && (r.State == nodepb.ReplicaState_CORRUPT || r.Length < b.Length)
}

// target picks the node for one more replica, or zero if none would help.
func (p *Planner) target(c *chart, u urgency) blockmap.NodeID {
	request := placement.Request{Count: 1, Size: c.block.Length, Existing: slices.Concat(c.good, c.awaited)}
	if u == badLayout {
		held, frail := p.cluster.places[c.good[0]], p.frail(c)
		request.Useless = func(n placement.Node) bool {
			return frail && n.Fate == held.Fate || !frail && n.Rack == held.Rack
		}
	}
	return p.choose(c, request)
}

// choose leaves out the nodes whose own replica is in the way, and puts last those that have failed to take the block.
func (p *Planner) choose(c *chart, request placement.Request) blockmap.NodeID {
	excluded := request.Excluded
	for _, r := range c.block.Replicas {
		if !replaceable(&c.block, r) || p.Ahead(&c.block, r) || p.Condemned(c.block.ID, r) {
			excluded = append(excluded, r.Node)
		}
	}
	for _, failed := range [][]blockmap.NodeID{p.failed[erasure.Group(c.block.ID)], nil} {
		request.Excluded = slices.Concat(excluded, failed)
		if chosen := placement.Choose(p.cluster.places, request, p.rng); len(chosen) > 0 {
			return chosen[0]
		} else if len(failed) == 0 {
			break
		}
	}
	return 0
}
