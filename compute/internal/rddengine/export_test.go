package rddengine

import (
	"os"
	"path/filepath"
	"testing"

	"tusker/compute/internal/stagehost"
)

var RunLocal = runLocal

// Fault is something that can happen to a local executor.
type Fault int

const (
	Crash      Fault = iota // the executor dies
	LoseNode                // with its disk, and the driver is told
	WipeDisk                // and nobody is told
	RotDisk                 // a byte of every file changes
	LoseCopies              // of TwoCopies
	Faults
)

// BeforeEachTask has f called while tasks are assigned but have not run.
func (d *Driver) BeforeEachTask(f func()) { d.pool.(*localPool).meddle = f }

// Suffer is for BeforeEachTask's function, or for between actions.
func (d *Driver) Suffer(t testing.TB, fault Fault, executor int, root string) {
	p := d.pool.(*localPool)
	e := p.executors[executor%len(p.executors)]
	pattern := filepath.Join(e.shuffleDir, "*")
	if fault == LoseCopies {
		pattern = filepath.Join(root, d.scratch, "cache-*", "*")
	}
	files, err := filepath.Glob(pattern)
	for _, name := range files {
		if fault == RotDisk {
			var data []byte
			if data, err = os.ReadFile(name); err == nil && len(data) > 0 {
				data[len(data)/3]++
				err = os.WriteFile(name, data, 0o644)
			}
		} else if fault != Crash {
			err = os.Remove(name)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if fault == Crash || fault == LoseNode {
		if e.busy {
			d.scheduler.Killed(e.attempt, "its executor died")
		}
		p.replace(e)
	}
	if fault == LoseNode {
		d.scheduler.NodeLost(e.node, "its node died")
	}
	p.settle(stagehost.Record{})
}

// Footprint counts the entries of the driver's tables, and the files on the nodes.
func (d *Driver) Footprint(t testing.TB) (entries, files int) {
	found, err := filepath.Glob(filepath.Join(d.pool.(*localPool).dir, "*", "*"))
	if err != nil {
		t.Fatal(err)
	}
	entries = len(d.stages) + len(d.attempts) + len(d.caches) + len(d.traces.left) + len(d.ledger.counted)
	for _, e := range d.pool.(*localPool).executors {
		entries += len(e.memory.entries) + len(d.traces.entries[e.id]) + len(d.traces.files[e.node])
	}
	return entries, len(found)
}

// PlanSize counts what a task of n's first partition would be told.
func (d *Driver) PlanSize(n *Node) int {
	p := d.plan(n, goal{Kind: Count, Part: part{n.ID, 0}})
	return len(p.seen) + len(p.invocations)
}
