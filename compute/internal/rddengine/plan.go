package rddengine

import (
	"path"
	"slices"

	"tusker/compute/internal/stage"
)

// plan is how one task would get its records, given what is cached now.
type plan struct {
	driver      *Driver
	route       stage.Route
	assignment  assignment
	invocations []*invocation
	consulted   []*cachedPart
	seen        map[part]int // the index of its step, or -1
	input       string       // names its first source's partition
}

func (d *Driver) plan(n *Node, g goal) *plan {
	p := &plan{driver: d, assignment: assignment{Goal: g}, seen: map[part]int{}}
	switch g.Kind {
	case Act, sample, shuffleOut:
		p.require(n)
		p.visit(n.Parents[0], g.Part.Partition)
	default:
		if n.stored == nil {
			p.require(n)
		}
		// Without the node's code, its records cannot be taken from memory.
		p.visitFrom(n, g.Part.Partition, n.stored == nil)
	}
	return p
}

func (p *plan) require(n *Node) {
	if !slices.Contains(p.invocations, n.invocation) {
		p.invocations = append(p.invocations, n.invocation)
	}
}

func (p *plan) visit(n *Node, partition int) { p.visitFrom(n, partition, true) }

func (p *plan) visitFrom(n *Node, partition int, mayUseCache bool) {
	at := part{n.ID, partition}
	if i, seen := p.seen[at]; seen {
		p.share(n, partition, i)
		return
	}
	s := step{Part: at}
	if c := p.driver.caches[n.ID]; c != nil && mayUseCache {
		p.useCache(c, &s)
	}
	if s.From == 0 && n.stored != nil {
		s.From, s.File, s.Checkpoint = OnTwoNodes, path.Join(n.stored.dir, n.stored.Files[partition]), true
	}
	if n.stored != nil {
		s.Keep &= InMemory
	}
	if s.From == 0 && n.inputs != nil {
		input := n.inputs[partition]
		s.Input = input.Description
		if p.input == "" {
			p.input, p.route.Nodes = input.Name, input.Nodes
		}
	}
	if p.seen[at] = -1; s.From != 0 || s.Keep != 0 || n.inputs != nil {
		p.seen[at], p.assignment.Steps = len(p.assignment.Steps), append(p.assignment.Steps, s)
	}
	if s.From != 0 || s.Keep != 0 || n.Whole || n.Link == Shuffled || n.Link == Merged {
		p.assignment.Whole = true
	}
	if s.From != 0 {
		return
	}
	p.require(n)
	if n.Link != Shuffled {
		for parent, from := range n.Reads(partition) {
			p.visit(n.Parents[parent], from)
		}
	} else if !slices.Contains(p.route.Parents, n.ID) {
		p.route.Parents = append(p.route.Parents, n.ID)
		p.assignment.Shuffles = append(p.assignment.Shuffles, shuffleInputs{n.ID, n.Parents[0].Partitions})
	}
}

// sharedAbove is seen for a partition without a step, once those behind it are marked.
const sharedAbove = -2

// share marks the persisted partitions that a second reader of one reaches.
func (p *plan) share(n *Node, partition, index int) {
	if index >= 0 {
		p.assignment.Steps[index].Shared = true
	}
	if index != -1 || n.Link == Shuffled {
		return
	}
	p.seen[part{n.ID, partition}] = sharedAbove
	for parent, from := range n.Reads(partition) {
		p.visit(n.Parents[parent], from)
	}
}

// useCache reads from the nearest copy, and makes those that are missing.
func (p *plan) useCache(c *cache, s *step) {
	held := &c.parts[s.Part.Partition]
	p.consulted, s.Digest, s.Keep = append(p.consulted, held), held.digest, c.level
	if p.route.Worker == "" && len(held.workers) > 0 {
		p.route.Worker = held.workers[0]
	}
	switch {
	case slices.Contains(held.workers, p.route.Worker):
		s.From = InMemory
	case held.disk != "":
		s.From, s.Address, s.File = OnDisk, held.address, held.disk
		p.route.Nodes = []string{held.node}
	case held.file != "":
		s.From, s.File = OnTwoNodes, held.file
	}
	// One that was evicted, or never fitted, would only push another out.
	if s.From == InMemory || s.From != 0 && !held.wanted {
		s.Keep &^= InMemory
	}
	if held.disk != "" {
		s.Keep &^= OnDisk
	}
	if held.file != "" {
		s.Keep &^= OnTwoNodes
	}
	p.route.Blocked = p.route.Blocked || s.Keep != 0 && held.makers > 0
}
