package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"tusker/compute/internal/feed"
	"tusker/compute/internal/rddengine"
	"tusker/compute/rdd"
	"tusker/compute/source"
)

// Definition is a stream whose builder takes arguments of type A.
type Definition[A any] struct {
	source func(A) source.Source
	batch  *rdd.Definition[call[A], *Batch]
}

// call is all that the graph of one batch depends on.
type call[A any] struct {
	Args   A
	ID     int64
	Time   time.Time
	Log    string
	Parts  [][]byte
	Memory memory
}

// Batch is the batch that a builder is building.
type Batch struct {
	builder *rdd.Builder
	id      int64
	time    time.Time
	memory  memory
	used    map[string]bool // names of states and windows
	sinks   []func(context.Context, *runner) error
	cached  []rddengine.Ref // for this batch only
}

// ID numbers the batches of a checkpoint, from 0.
func (b *Batch) ID() int64 { return b.id }

// Time is when the batch was planned. It is never before an earlier batch's.
func (b *Batch) Time() time.Time { return b.time }

// Builder is for other sources, such as a file to join with.
func (b *Batch) Builder() *rdd.Builder { return b.builder }

// Define names a stream, as rdd.Define names a graph. from describes its source.
// build is called for each batch, and attaches sinks to what it makes of the records.
func Define[A any](name string, from func(args A) source.Source, build func(b *Batch, records rdd.RDD[source.Record], args A)) *Definition[A] {
	return &Definition[A]{from, rdd.Define(name, func(builder *rdd.Builder, c call[A]) *Batch {
		b := &Batch{builder: builder, id: c.ID, time: c.Time, used: map[string]bool{}, memory: memory{map[string]held{}, map[string]window{}}}
		maps.Copy(b.memory.States, c.Memory.States)
		maps.Copy(b.memory.Windows, c.Memory.Windows)
		input := rddengine.Node{Operator: "the stream's input", Partitions: max(len(c.Parts), 1)}
		records := rddengine.New((*rddengine.Builder)(builder), input, func(t *rddengine.Task, p int, emit func(source.Record)) {
			if len(c.Parts) > 0 {
				t.Check(feed.Read(t.Context, t.Store, c.Log, from(c.Args), c.Parts[p], emit))
			}
		})
		if build(b, rdd.RDD[source.Record](records), c.Args); len(b.sinks) == 0 && len(b.used) == 0 {
			rddengine.Refuse("the stream", errors.New("its records would be dropped; give it a sink, such as Save"))
		}
		return b
	})}
}

// Options says how a stream runs.
type Options struct {
	// Checkpoint is the folder that holds the stream's position and state. It is required.
	Checkpoint string
	// Interval is the least time from one batch to the next, unless input is waiting. The default is a second.
	Interval time.Duration
	// MaxRecords is about the most that a batch takes. The default is a million.
	MaxRecords int64
	// RunEmpty runs batches that have no input too, so that state can expire.
	RunEmpty bool
	// UntilIdle makes Run return as soon as there is no input.
	UntilIdle bool
	// Watch, if set, is called after each batch is committed. Its error ends Run.
	Watch func(Report) error
}

// Report describes a committed batch.
type Report struct {
	Batch int64
	Time  time.Time
	Took  time.Duration
	// Lag counts the records, or for a directory the files, that were left waiting when it was planned.
	Lag int64
}

const (
	defaultInterval   = time.Second
	defaultMaxRecords = 1_000_000
)

// Run goes on from the checkpoint until ctx ends or something fails for good. An
// application runs each checkpoint only once; under `tusker spark submit
// --supervise`, return the error, and the next driver takes over.
func (d *Definition[A]) Run(ctx context.Context, app *rdd.App, args A, o Options) error {
	if o.Checkpoint == "" {
		return errors.New("a stream needs Options.Checkpoint, a folder for its position and state")
	}
	if o.Interval < 0 || o.MaxRecords < 0 {
		return fmt.Errorf("a stream's Interval (%v) and MaxRecords (%d) cannot be negative", o.Interval, o.MaxRecords)
	}
	r := &runner{Options: o, driver: (*rddengine.Driver)(app)}
	r.apply = func(ctx context.Context) (*Batch, error) {
		p := r.state.Pending
		return d.batch.Apply(ctx, app, call[A]{args, r.state.Next, p.Time, r.log, p.Parts, r.state.Memory})
	}
	return r.run(ctx, d.source(args))
}
