package rddengine

import (
	"iter"

	"tusker/compute/internal/shuffle"
)

// MaxPartitions limits an RDD.
const MaxPartitions = 1_000_000

// Link says how a node's partitions come from its parents'.
type Link uint8

// The links.
const (
	Aligned  Link = iota // from the same partition of each
	Chained              // the parents' partitions, one after another
	Merged               // from a run of the parent's
	Shuffled             // from all of the parent's
)

// Layout, unless it is zero, says that equal keys share a partition and are in
// order there. It is Hashed, or the id of the node that placed the keys.
type Layout int

// Hashed is the layout of shuffle.ByHash.
const Hashed Layout = -1

// Node is one operator of a graph.
type Node struct {
	ID         int
	Operator   string
	Partitions int
	Layout     Layout
	Link       Link
	Parents    []*Node
	// Ranged asks for a Sample of the parent before the shuffle is written.
	Ranged bool
	// Whole means that its function must see all of a partition or none.
	Whole bool
	// Detail helps to tell whether an executor has built the same graph.
	Detail string
	Code
	site   string // in the user's code
	counts bool   // in an executor: its builder has accumulators

	// The rest is the driver's.
	driver     *Driver
	invocation *invocation
	inputs     []Input  // of a source
	stored     *dataset // of a node whose lineage is cut
	planned    bool     // the scheduler knows its stage and its ancestors'
	watched    bool     // the driver will hear when it is unreachable
	bounds     [][]byte
}

// Code is what executors have of a node. Its functions take a partition: the
// parent's, for the last three.
type Code struct {
	compute any // a Compute[T]
	count   func(*Task, int) int64
	encoded func(t *Task, partition int, emit func([]byte))

	Sample  func(t *Task, partition int, sample *Sampler)
	Shuffle func(t *Task, partition int) shuffle.Output
	Act     func(t *Task, partition int)
}

// Input is one partition of a source.
type Input struct {
	Name        string // for messages
	Nodes       []string
	Description []byte
}

// part names one partition of a node.
type part struct{ Node, Partition int }

func (n *Node) name() string {
	if n.site == "" {
		return n.Operator
	}
	return n.Operator + " at " + n.site
}

// Reads yields the index and the partition of each parent that a partition is
// computed from, unless there is a shuffle between them.
func (n *Node) Reads(partition int) iter.Seq2[int, int] {
	return func(yield func(parent, partition int) bool) {
		for i, parent := range n.Parents {
			first, end := partition, partition+1
			switch n.Link {
			case Chained:
				if partition -= parent.Partitions; first < 0 || partition >= 0 {
					continue
				}
			case Merged:
				first, end = first*parent.Partitions/n.Partitions, end*parent.Partitions/n.Partitions
			}
			for p := first; p < end; p++ {
				if !yield(i, p) {
					return
				}
			}
		}
	}
}
