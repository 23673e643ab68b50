package tuples

import (
	"fmt"
	"time"

	"tusker/compute/internal/acker"
	"tusker/compute/internal/yarnpb"
)

// maxCauseBytes limits what travels with a failure.
const maxCauseBytes = 1 << 10

// Result is how a tree ended.
type Result byte

// The results.
const (
	Acked  Result = iota
	Failed        // a bolt failed a tuple, or the tree timed out
	Lost          // a process went, through no fault of the tuple's
)

// Outcome is a tree's result, and for a failure its cause.
type Outcome struct {
	Result Result
	Cause  string
}

// tree is what its owner keeps for a tree.
type tree interface {
	// settle is called by the owner's goroutine, with a spout's lock held.
	settle(*Task, Outcome)
}

type settlement struct {
	tree
	Outcome
}

func (t *Task) openTree(payload tree) acker.Root {
	t.treesMu.Lock()
	defer t.treesMu.Unlock()
	return t.trees.Open(payload)
}

// withTrees wakes the owner if change has settled a tree.
func (t *Task) withTrees(change func()) {
	t.treesMu.Lock()
	before := len(t.settled)
	change()
	first := before == 0 && len(t.settled) > 0
	t.treesMu.Unlock()
	if first {
		t.wake()
	}
}

func (t *Task) sealTree(root acker.Root, ids uint64) {
	t.withTrees(func() {
		if payload, complete := t.trees.Seal(root, ids); complete {
			t.settled = append(t.settled, settlement{tree: payload})
		}
	})
}

// takeSettled keeps spare for what comes next.
func (t *Task) takeSettled(spare []settlement) []settlement {
	clear(spare)
	t.treesMu.Lock()
	defer t.treesMu.Unlock()
	settled := t.settled
	t.settled = spare[:0]
	return settled
}

// ack takes acks to their trees' owners. The caller applies those for this worker
// itself, so acks have no queue to wait in.
func (w *Worker) ack(acks []head) {
	for len(acks) > 0 {
		owner, n := acks[0].root.Owner(), 1
		for n < len(acks) && acks[n].root.Owner() == owner {
			n++
		}
		if t := w.byID[owner]; t == nil {
			w.peers[w.slotOf(owner)].sendAcks(acks[:n])
		} else {
			t.withTrees(func() {
				for _, a := range acks[:n] {
					if payload, complete := t.trees.Ack(a.root, a.id); complete {
						t.settled = append(t.settled, settlement{tree: payload})
					}
				}
			})
		}
		acks = acks[n:]
	}
}

func (w *Worker) fail(root acker.Root, o Outcome) {
	if root == 0 {
		return
	}
	o.Cause = yarnpb.Clip(o.Cause, maxCauseBytes)
	if t := w.byID[root.Owner()]; t == nil {
		w.peers[w.slotOf(root.Owner())].sendFailure(root, o)
	} else {
		t.withTrees(func() {
			if payload, open := t.trees.Fail(root); open {
				t.settled = append(t.settled, settlement{payload, o})
			}
		})
	}
}

// lose fails the trees that may have had a tuple or an ack on its way to or from a slot.
func (w *Worker) lose(slot int) {
	o := Outcome{Lost, fmt.Sprintf("the connection to worker %d broke", slot)}
	for _, t := range w.tasks {
		if t.reach[slot] {
			t.withTrees(func() { t.giveUp(t.trees.FailAll(), o) })
		}
	}
}

func (t *Task) giveUp(trees []tree, o Outcome) {
	for _, payload := range trees {
		t.settled = append(t.settled, settlement{payload, o})
	}
}

// expire also passes on the news of bolts' trees, and of stranded tuples, to those that wait for them.
func (w *Worker) expire(elapsed time.Duration) {
	for _, p := range w.peers {
		if p != nil {
			w.ack(p.stranded())
		}
	}
	cause := fmt.Sprintf("it timed out: no bolt acked, failed or extended it for %v", w.timeout)
	for _, t := range w.tasks {
		o := Outcome{Failed, cause}
		if !t.connected() {
			o.Result = Lost // Its acks may be waiting for the connection.
		}
		var news []head
		var expired []tree
		t.withTrees(func() {
			expired = t.trees.Sweep(elapsed, w.timeout, func(payload tree) {
				if j, ok := payload.(*join); ok {
					for _, anchor := range j.anchors {
						news = append(news, head{root: anchor.root})
					}
				}
			})
			t.giveUp(expired, o)
		})
		w.ack(news)
		if len(expired) > 0 && t.component.Spout {
			t.Report(fmt.Errorf("%d tuples timed out after %v; ack what a bolt holds, or raise topology.message.timeout.secs", len(expired), w.timeout))
		}
	}
}
