package rddengine

import (
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"

	"tusker/compute/internal/codec"
	"tusker/compute/internal/shuffle"
)

// Group is one key's values, in memory or else in a file that lasts as long as its task.
type Group[V any] struct {
	held    []V
	spilled *spilled
}

type spilled struct {
	task  *Task
	file  *io.SectionReader
	count int
}

// Len counts the values.
func (g Group[V]) Len() int {
	if g.spilled != nil {
		return g.spilled.count
	}
	return len(g.held)
}

// All is an iter.Seq.
func (g Group[V]) All(yield func(V) bool) {
	if g.spilled != nil {
		g.readSpilled(yield)
		return
	}
	for _, value := range g.held {
		if !yield(value) {
			return
		}
	}
}

func (g Group[V]) readSpilled(yield func(V) bool) {
	t, file := g.spilled.task, g.spilled.file
	c := CodecIn[V](t)
	in, err := shuffle.ReadAppended("a key's spilled values", file, file.Size(), t.mergeBudget())
	t.Check(err)
	for _, encoded, ok := in.NextRecord(); ok; _, encoded, ok = in.NextRecord() {
		value, err := c.Decode(encoded)
		if t.Check(err); !yield(value) {
			return
		}
	}
	t.Check(in.Err())
}

// Slice returns the values in memory, unless they are more than a record may hold.
func (g Group[V]) Slice() []V {
	if g.spilled == nil {
		return g.held
	}
	if size := g.spilled.file.Size(); size > shuffle.MaxRecordBytes {
		g.spilled.task.Fail(fmt.Errorf("the %d values of one key take %d MiB, and pass the limit of %d MiB for one record; go through them with All, and persist or shuffle the outcome",
			g.spilled.count, size>>20, shuffle.MaxRecordBytes>>20))
	}
	return slices.AppendSeq(make([]V, 0, g.spilled.count), g.All)
}

func (Group[V]) proxy() *codec.Proxy {
	return proxy(Group[V].Slice, func(values []V) Group[V] { return Group[V]{held: values} })
}

// Grouper makes group after group.
type Grouper[V any] struct {
	task  *Task
	codec *codec.Codec[V]
	held  []V
	size  int

	file     *os.File // shared by the groups that spill
	start    int64
	appender *shuffle.Appender // if the current one has
	count    int
}

// NewGrouper returns a Grouper for a task.
func NewGrouper[V any](t *Task) *Grouper[V] { return &Grouper[V]{task: t, codec: CodecIn[V](t)} }

// Add adds to the current group.
func (g *Grouper[V]) Add(value V) {
	if g.appender != nil {
		g.task.Check(g.appender.Add(nil, g.codec.Encode(value)))
		g.count++
		return
	}
	g.held = append(g.held, value)
	if g.size += int(unsafe.Sizeof(value)); !g.codec.Flat() {
		g.size += len(g.codec.Encode(value))
	}
	if g.size > g.task.GroupBytes() {
		g.spill()
	}
}

func (g *Grouper[V]) spill() {
	t := g.task
	if g.file == nil {
		var err error
		g.file, err = os.CreateTemp(t.executor.spillDir, ".group-")
		t.Check(err)
		t.closers = append(t.closers, g.file.Close)
		t.Check(os.Remove(g.file.Name()))
	}
	appender := shuffle.NewAppender(g.file, t.Step)
	g.appender, g.count = &appender, 0
	for _, value := range g.held {
		g.Add(value)
	}
	g.held = nil
}

// Lend ends the group, which is valid until the next Add.
func (g *Grouper[V]) Lend() Group[V] {
	group := Group[V]{held: g.held}
	g.held, g.size = g.held[:0], 0
	if g.appender != nil {
		g.task.Check(g.appender.Finish())
		end, err := g.file.Seek(0, io.SeekCurrent)
		g.task.Check(err)
		group.spilled = &spilled{g.task, io.NewSectionReader(g.file, g.start, end-g.start), g.count}
		g.appender, g.start = nil, end
	}
	return group
}

// Take ends the group, which is the caller's to keep.
func (g *Grouper[V]) Take() Group[V] {
	group := g.Lend()
	group.held = slices.Clip(append([]V(nil), group.held...))
	return group
}
