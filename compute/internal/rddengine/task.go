package rddengine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"tusker/compute/internal/shuffle"
	"tusker/compute/internal/stagehost"
	"tusker/compute/internal/store"
	"tusker/coord/settings"
)

// Task is one attempt, as operators see it.
type Task struct {
	Context context.Context
	Store   store.Store

	executor  *executor
	hosted    *stagehost.Task
	goal      goal
	steps     map[part]*step
	shuffles  []shuffleInputs
	nodes     map[int]*Node
	maxResult int64
	mayThin   bool // see Thin
	thinned   int  // by what factor
	mayStop   bool // some reader may leave before the end

	result  []byte
	report  report
	closers []func() error
	failing sync.Mutex
	err     error // the first; it stands even if user code recovers the panic
}

func newTask(ctx context.Context, e *executor, hosted *stagehost.Task, a assignment) *Task {
	t := &Task{
		Context: ctx, Store: e.store, executor: e, hosted: hosted, goal: a.Goal, shuffles: a.Shuffles, mayThin: a.Goal.Kind == sample && !a.Whole,
		steps: map[part]*step{}, nodes: map[int]*Node{}, maxResult: settings.MaxResultSize.Get(e.settings),
	}
	if e.budget.Result > 0 {
		t.maxResult = min(t.maxResult, int64(e.budget.Result))
	}
	for i := range a.Steps {
		t.steps[a.Steps[i].Part] = &a.Steps[i]
	}
	return t
}

// Step notes that a buffer was read or written.
func (t *Task) Step() { t.hosted.Step() }

// aborted is the panic of a task whose error is set.
type aborted struct{}

func (aborted) Error() string { return "rdd: the task has failed" }

// Fail ends the task.
func (t *Task) Fail(err error) {
	t.note(err)
	panic(aborted{})
}

// Check ends the task unless err is nil.
func (t *Task) Check(err error) {
	if err != nil {
		t.Fail(err)
	}
}

func (t *Task) note(err error) {
	t.failing.Lock()
	defer t.failing.Unlock()
	if t.err == nil {
		t.err = err
	}
}

// guard turns a panic into the task's error, while its stack is still there.
func (t *Task) guard(work func()) {
	defer func() {
		if value := recover(); value != nil {
			t.note(describePanic(value))
		}
	}()
	work()
}

func (t *Task) close() (err error) {
	for _, closer := range t.closers {
		err = errors.Join(err, closer())
	}
	return err
}

// until runs a producer that cannot be stopped, and unwinds it once yield says so.
func until[T any](t *Task, produce func(emit func(T)), yield func(T) bool) {
	t.mayStop = true
	unwind(produce, yield)
}

func unwind[T any](produce func(emit func(T)), yield func(T) bool) {
	stop, stopping := new(struct{ _ byte }), false
	defer func() {
		// Other panics must pass untouched, to keep their stacks.
		if stopping {
			if value := recover(); value != nil && value != any(stop) {
				panic(value)
			}
		}
	}()
	produce(func(record T) {
		if stopping = stopping || !yield(record); stopping {
			panic(stop)
		}
	})
}

// Seq returns a partition's records for a loop that may break.
func (r RDD[T]) Seq(t *Task, partition int) iter.Seq[T] {
	return func(yield func(T) bool) {
		until(t, func(emit func(T)) { r.Each(t, partition, emit) }, yield)
	}
}

// Pull returns a partition's records one by one. The caller reads them all, and defers stop.
func (r RDD[T]) Pull(t *Task, partition int) (next func() (T, bool), stop func()) {
	pull, stop := iter.Pull(func(yield func(T) bool) {
		t.guard(func() { unwind(func(emit func(T)) { r.Each(t, partition, emit) }, yield) })
	})
	return func() (T, bool) {
		record, ok := pull()
		if !ok {
			t.Check(t.err)
		}
		return record, ok
	}, stop
}

func (t *Task) mergeBudget() shuffle.Budget {
	e := t.executor
	return shuffle.Budget{Bytes: e.budget.Merge, FanIn: settings.SortFactor.Get(e.settings), Dir: e.spillDir, Progress: t.Step}
}

// Buffer returns the memory with which the task's one shuffle combines and sorts.
func (t *Task) Buffer() []byte { return t.executor.buffer }

// GroupBytes is the heap that an operator may fill before it spills.
func (t *Task) GroupBytes() int { return t.executor.budget.Group }

// Bounds returns those of the task's shuffle, if it is ranged.
func (t *Task) Bounds() [][]byte { return t.goal.Bounds }

// WriteShuffle makes the task's output from what fill adds to a sorter in buffer.
func (t *Task) WriteShuffle(buffer []byte, partitions int, combine shuffle.Combiner, fill func(*shuffle.Sorter)) shuffle.Output {
	sorter := shuffle.NewSorter(buffer, partitions, combine, t.mergeBudget())
	t.closers = append(t.closers, sorter.Close)
	fill(sorter)
	output, err := sorter.Finish(t.hosted.OutputPath)
	t.Check(err)
	return output
}

// ReadShuffle emits a partition of a node's shuffle in order of key.
func (t *Task) ReadShuffle(n *Node, partition int, emit func(key, value []byte)) {
	first := 0
	for _, s := range t.shuffles {
		if s.Node == n.ID {
			err := t.fetch(t.hosted.Inputs[first:][:s.Count], partition, emit)
			if fetch, ok := errors.AsType[*shuffle.FetchError](err); ok {
				fetch.Input += first
			}
			t.Check(err)
			return
		}
		first += s.Count
	}
	t.Fail(fmt.Errorf("the task's plan lacks the shuffle of %s", n.Operator))
}

func (t *Task) fetch(inputs []shuffle.Input, partition int, emit func(key, value []byte)) (err error) {
	in, err := t.executor.fetcher.Open(t.Context, inputs, partition, t.mergeBudget())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close()) }()
	return emitAll(&in.Groups, emit)
}

func emitAll(in *shuffle.Groups, emit func(key, value []byte)) error {
	for key, value, ok := in.NextRecord(); ok; key, value, ok = in.NextRecord() {
		emit(key, value)
	}
	return in.Err()
}
