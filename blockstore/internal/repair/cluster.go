package repair

import (
	"time"

	"tusker/blockstore/internal/placement"
)

// reportPatience is how long even a block's last replica waits for a node whose
// report is due. Without it a fresh leader would copy all that the first node
// to report holds.
const reportPatience = 10 * time.Second

// Node is the leader's view of a datanode. Tables of them are indexed by
// blockmap.NodeID, so the first element is unused.
type Node struct {
	placement.Node
	Capacity int64
	// Known is set once the node has ever finished a full report.
	Known bool
	// Current is set while its reports are complete, recent, and made under the
	// leader's epoch.
	Current bool
	// Partial is set while one of its volumes is out of service, so that it may hold more than it reports.
	Partial bool
	// Failing is set while one of its volumes does not answer, so that it may hold less than it reports.
	Failing bool
	// Since is when it was last both reachable and current, or else first seen.
	Since time.Time
}

// standing is all about a node that bears on a block's diagnosis. When any
// node's changes, every block is examined again.
type standing struct {
	rack, fate string
	reachable  bool
	current    bool
	partial    bool
	failing    bool
	draining   bool
	// away: unreachable, but within the grace period, and not to be wiped.
	away bool
	// pending: it may hold replicas that it has not told of.
	pending bool
	// imminent: pending for less than reportPatience.
	imminent bool
}

func standingOf(n Node, grace time.Duration, now time.Time) standing {
	waited := now.Sub(n.Since)
	s := standing{rack: n.Rack, fate: n.Fate, reachable: n.Reachable, current: n.Reachable && n.Current, partial: n.Partial, failing: n.Failing, draining: n.Draining}
	s.away = !n.Reachable && !n.Draining && waited < grace
	s.pending = (!n.Known || n.Reachable && !n.Current) && waited < max(grace, reportPatience)
	s.imminent = s.pending && waited < reportPatience
	return s
}

// cluster is the planner's digest of the node table.
type cluster struct {
	standings []standing
	places    []placement.Node

	capacities []int64
	// usable counts the nodes that are reachable and not draining, and classes does so by rack and fate.
	usable   int
	classes  map[class]int
	mostRoom int64

	pending, imminent          bool // of any node
	severalRacks, severalFates bool
	// massLoss: most nodes went away together, which is likelier to be a fault
	// of the network than of so many disks.
	massLoss bool
}

type class struct{ rack, fate string }

// update digests the table and tells whether any node's standing changed.
func (c *cluster) update(nodes []Node, grace time.Duration, now time.Time) (changed bool) {
	old := c.standings
	*c = cluster{standings: make([]standing, len(nodes)), places: make([]placement.Node, len(nodes))}
	c.capacities, c.classes = make([]int64, len(nodes)), map[class]int{}
	var away, reachable int
	var rack, fate string
	for i := 1; i < len(nodes); i++ {
		s := standingOf(nodes[i], grace, now)
		c.standings[i], c.places[i], c.capacities[i] = s, nodes[i].Node, nodes[i].Capacity
		changed = changed || i >= len(old) || old[i] != s
		c.pending = c.pending || s.pending
		c.imminent = c.imminent || s.imminent
		if s.away {
			away++
		}
		if s.reachable {
			reachable++
		}
		if s.reachable && !s.draining {
			c.severalRacks = c.severalRacks || c.usable > 0 && s.rack != rack
			c.severalFates = c.severalFates || c.usable > 0 && s.fate != fate
			rack, fate, c.mostRoom = s.rack, s.fate, max(c.mostRoom, nodes[i].Remaining)
			c.usable++
			c.classes[class{rack, fate}]++
		}
	}
	c.massLoss = away > reachable
	return changed
}
