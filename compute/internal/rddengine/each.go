package rddengine

import (
	"errors"
	"fmt"
	"path/filepath"

	"tusker/compute/internal/shuffle"
	"tusker/compute/internal/stagehost"
)

// Each pushes a partition's records to emit, from wherever the plan says.
func (r RDD[T]) Each(t *Task, partition int, emit func(T)) {
	at := part{r.ref.node.ID, partition}
	s := t.steps[at]
	if s == nil || s.Keep == 0 {
		produce(t, at, s, emit)
		return
	}
	// A partition is kept whole and has one version, so a reader that may leave
	// early, or is one of several, waits for it.
	if s.Shared || t.mayStop {
		s.Shared = false
		if keepPartition(t, s, func(T) {}); s.From != 0 {
			produce(t, at, s, emit)
			return
		}
	}
	keepPartition(t, s, emit)
}

// Fold adds a partition's records to sum. Those in memory cost one call each, where Each would take two.
func Fold[T, A any](r RDD[T], t *Task, partition int, sum A, add func(A, T) A) A {
	at := part{r.ref.node.ID, partition}
	if s := t.steps[at]; s != nil && s.Keep == 0 && s.From == InMemory {
		for _, chunk := range chunksInMemory[T](t, at) {
			for i := range chunk {
				sum = add(sum, chunk[i])
			}
		}
		return sum
	}
	boxed := sum // A closure's variable lives on the heap, which would slow the loop above.
	r.Each(t, partition, func(record T) { boxed = add(boxed, record) })
	return boxed
}

func chunksInMemory[T any](t *Task, at part) [][]T { return t.executor.memory.get(at).value.([][]T) }

func produce[T any](t *Task, at part, s *step, emit func(T)) {
	switch {
	case s == nil || s.From == 0:
		compute(t, at, emit)
	case s.From == InMemory:
		for _, chunk := range chunksInMemory[T](t, at) {
			for i := range chunk {
				emit(chunk[i])
			}
		}
	default:
		c := CodecIn[T](t)
		t.readEncoded(s, func(encoded []byte) {
			record, err := c.Decode(encoded)
			t.Check(err)
			emit(record)
		})
	}
}

func compute[T any](t *Task, at part, emit func(T)) {
	n := t.nodes[at.Node]
	work := n.compute.(Compute[T])
	if !n.counts {
		work(t, at.Partition, emit)
		return
	}
	current := &t.executor.scope
	outer := current.Load()
	t.counting(at, func(inner *scope) {
		work(t, at.Partition, func(record T) {
			current.Store(outer)
			emit(record)
			current.Store(inner)
		})
	})
}

// readEncoded emits a partition from a disk or the file system.
func (t *Task) readEncoded(s *step, emit func([]byte)) {
	each := func(_, value []byte) { emit(value) }
	var err error
	if s.From == OnDisk {
		input := shuffle.Input{Address: s.Address, Name: s.File}
		if e := t.executor; e.local {
			input.Path = filepath.Join(s.Address, s.File)
		} else if s.Address == e.address {
			input.Path = filepath.Join(e.shuffleDir, s.File)
		}
		err = t.fetch([]shuffle.Input{input}, 0, each)
	} else {
		err = t.readStored(s.File, each)
	}
	switch {
	case err == nil:
	case s.Checkpoint:
		t.Fail(fmt.Errorf("checkpoint: %w", err))
	default:
		t.miss(s, err)
	}
}

func (t *Task) readStored(name string, emit func(key, value []byte)) error {
	file, err := t.Store.Open(t.Context, name)
	if err != nil {
		return err
	}
	defer file.Close()
	in, err := shuffle.ReadAppended(name, file, file.Size(), t.mergeBudget())
	if err != nil {
		return err
	}
	return emitAll(in, emit)
}

// miss hands the task back, to be planned without a copy that is gone. If the
// task made that copy itself, the driver has no better plan.
func (t *Task) miss(s *step, cause error) {
	for _, k := range t.report.Kept {
		if k.Part == s.Part {
			t.Fail(fmt.Errorf("read a partition just persisted: %v", cause)) //nolint:errorlint // It must not pass for a shuffle's FetchError.
		}
	}
	fetch, ok := errors.AsType[*shuffle.FetchError](cause)
	t.report.Missed, t.report.Unreachable = *s, ok && fetch.Unreachable
	t.Fail(fmt.Errorf("%w: a persisted partition is gone: %w", stagehost.ErrDeclined, cause))
}
