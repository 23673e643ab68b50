package topology

import (
	"context"
	"time"

	"tusker/compute/internal/tuples"
)

// Build declares a topology, given the program's arguments. Mistakes in the declarations need no
// checking: the topology is refused afterwards, with the file and line of each.
type Build func(b *Builder, args []string) error

// Builder is a topology under construction.
type Builder tuples.Graph

func (b *Builder) graph() *tuples.Graph { return (*tuples.Graph)(b) }

// Set gives a setting, such as topology.workers, a value that -D can override.
func (b *Builder) Set(key, value string) { b.graph().Set(key, value) }

// Setting returns what -D or Set has given for a key, which may be one of your own, or else "".
func (b *Builder) Setting(key string) string { return b.graph().Settings().Map()[key] }

// Component is a [Spout], a [Bolt], a [ShellSpout], a [ShellBolt] or a [SinkBolt].
type Component interface {
	component() *tuples.Component
}

// Spout is a source of tuples.
type Spout struct{ c *tuples.Component }

// Spout adds a spout that runs as so many tasks.
func (b *Builder) Spout(name string, tasks int) *Spout {
	return &Spout{b.graph().Add(name, true, tasks)}
}

func (s *Spout) component() *tuples.Component { return s.c }

// Run sets what each task does: emit tuples until ctx ends, or return nil when there are no
// more. It may block for as long as it likes. If it fails or panics, the error is listed, and
// it is called again after a pause.
func (s *Spout) Run(run func(ctx context.Context, t *Task) error) {
	s.c.Run = func(ctx context.Context, t *tuples.Task) error { return run(ctx, (*Task)(t)) }
}

// Bolt handles tuples. Each of its tasks runs one handler at a time.
type Bolt struct{ c *tuples.Component }

// Bolt adds a bolt that runs as so many tasks.
func (b *Builder) Bolt(name string, tasks int) *Bolt { return &Bolt{b.graph().Add(name, false, tasks)} }

func (b *Bolt) component() *tuples.Component { return b.c }

// Every has each task call tick at an interval, between tuples: Storm's tick tuples.
// What it emits is not tracked, unless it calls [Task.AnchorTo]. Its error is listed.
func (b *Bolt) Every(interval time.Duration, tick func(t *Task) error) {
	b.c.Every(interval, func(t *tuples.Task) error { return tick((*Task)(t)) })
}

// On subscribes a bolt to a stream; it may have any number. What handle emits is anchored to
// the tuple that it was given. That is acked when it returns nil, unless it has called
// [Task.Hold]. If it fails or panics, the error is listed and the tuple's tree is replayed.
func On[T any](bolt *Bolt, in Input[T], handle func(t *Task, value T) error) {
	tuples.Subscribe(bolt.c, in.stream, in.grouping, in.fields, func(t *tuples.Task, value T) error { return handle((*Task)(t), value) })
}

// State gives each of a component's tasks a value of its own, and returns the way to it. Each
// worker calls open for its tasks before any tuple flows, and exits if that fails. A
// value that is an [io.Closer] is closed when its task stops in good order.
func State[S any](c Component, open func(t *Task) (S, error)) func(t *Task) S {
	of := tuples.State(c.component(), func(t *tuples.Task) (S, error) { return open((*Task)(t)) })
	return func(t *Task) S { return of(t.task()) }
}
