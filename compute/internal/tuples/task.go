package tuples

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"tusker/compute/internal/acker"
	"tusker/compute/internal/store"
	"tusker/coord/wakeup"
)

// Task is one instance of a component. A bolt's task belongs to its goroutine, and a
// spout's is safe for concurrent use. It has no exported fields, because the public Task has the same structure.
type Task struct {
	worker    *Worker
	component *Component
	id        int
	reach     []bool // by slot: whether its tuples can lead there
	states    []any
	wakeup    chan struct{}

	// These belong to a bolt's goroutine, or to whoever holds a spout's lock.
	outlets   []any // by stream: an *outlet[T], made when first used
	unflushed []*target
	closures  []closure
	random    uint64
	counts    counts

	inbox inbox
	bolt  boltState
	spout spoutState

	treesMu sync.Mutex
	trees   *acker.Table[tree]
	settled []settlement

	published published
}

func newTask(w *Worker, c *Component, id int, reach []bool) *Task {
	t := &Task{
		worker: w, component: c, id: id, reach: reach, wakeup: make(chan struct{}, 1),
		outlets: make([]any, len(c.Streams)), random: rand.Uint64(), trees: acker.New[tree](id, rand.Uint32()),
	}
	if c.Spout {
		t.spout.init(w)
	} else {
		t.bolt.init()
		t.inbox.newest = make([]atomic.Int64, len(w.graph.components))
	}
	return t
}

// ID returns the task's number within the topology, from 1.
func (t *Task) ID() int { return t.id }

// Index returns the task's number within its component, from 0.
func (t *Task) Index() int { return t.id - t.component.first }

// Component returns what the task is an instance of.
func (t *Task) Component() *Component { return t.component }

// Context ends when the task is to stop.
func (t *Task) Context() context.Context { return t.worker.ctx }

// Environment returns where the task runs.
func (t *Task) Environment() *Environment { return &t.worker.Environment }

// Environment is what a worker's tasks know of their surroundings.
type Environment struct {
	// Name stays the same when the topology is submitted again, and ID does not.
	Name, ID string
	// Files returns the file system, waiting for the cluster if need be.
	Files func(context.Context) (store.Store, error)
	// Starting means that the submitter is waiting for the topology to run for the
	// first time, and will be told if a task cannot be opened.
	Starting bool
	// Local means that nothing restarts the worker, so a spout's failure ends the run.
	Local bool
	Log   *slog.Logger
}

func (t *Task) String() string { return fmt.Sprintf("task %d of %s", t.id, t.component) }

func (t *Task) wake() {
	wakeup.Send(t.wakeup)
}

// newID returns a delivery's id, which is never zero.
func (t *Task) newID() uint64 {
	t.random += golden
	return max(mix(t.random), 1)
}

// flush hands over all output and acks. It never blocks.
func (t *Task) flush() {
	for _, to := range t.unflushed {
		if to.listed = false; to.batch != nil {
			t.handOver(to)
		}
	}
	t.unflushed = t.unflushed[:0]
	t.flushAcks()
	t.publish()
}

// blocked reports whether the task has filled a queue that has not yet made room.
func (t *Task) blocked() bool {
	if len(t.closures) > 0 {
		t.closures = slices.DeleteFunc(t.closures, closure.over)
	}
	return len(t.closures) > 0
}

func (t *Task) open() error {
	for _, open := range t.component.opens {
		var state any
		if err := guard(func() (err error) { state, err = open(t); return err }); err != nil {
			return fmt.Errorf("%s cannot start: %w", t.component, err)
		}
		t.states = append(t.states, state)
	}
	return nil
}

func (t *Task) close() (err error) {
	for _, state := range slices.Backward(t.states) {
		if closer, ok := state.(io.Closer); ok {
			err = errors.Join(err, guard(closer.Close))
		}
	}
	if err != nil {
		return fmt.Errorf("%s did not close: %w", t.component, err)
	}
	return nil
}

// guard turns a panic in users' code into an error.
func guard(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return call()
}
