package stagehost

import (
	"slices"
	"time"
)

const (
	maxStartFailures = 8
	// absencePatience is how long failures may go on while the nodes that might do better are away.
	absencePatience = 5 * time.Minute
	// witnessNodes must fail to start workers before the job, and not the node, is at fault.
	witnessNodes = 3
)

// startFailures counts the workers that have failed to start since one last did.
type startFailures struct {
	count int
	nodes []string
	began time.Time
}

func (f *startFailures) add(node string, now time.Time) {
	if f.count == 0 {
		f.began = now
	}
	if f.count++; len(f.nodes) < witnessNodes && !slices.Contains(f.nodes, node) {
		f.nodes = append(f.nodes, node)
	}
}

// condemn reports whether the job's workers start nowhere, in a cluster that had so many nodes at first, and has so many now.
func (f *startFailures) condemn(atFirst, nodes int, now time.Time) bool {
	if now.Sub(f.began) < absencePatience {
		nodes = max(atFirst, nodes)
	}
	return f.count >= maxStartFailures && len(f.nodes) >= min(witnessNodes, nodes)
}
