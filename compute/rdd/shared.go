package rdd

import (
	"context"
	"fmt"

	"tusker/compute/internal/rddengine"
	"tusker/compute/internal/yarnclient"
)

// Broadcast is a value of up to 256 MiB that each executor fetches once, however
// many builders it is passed to.
type Broadcast[T any] struct {
	_   rddengine.Of[T]
	ref rddengine.BlobRef
}

// NewBroadcast stores a copy of value.
func NewBroadcast[T any](ctx context.Context, app *App, value T) (Broadcast[T], error) {
	ref, err := rddengine.Broadcast(ctx, app.driver(), value)
	if err != nil {
		err = fmt.Errorf("broadcast: %w", err)
	}
	return Broadcast[T]{ref: ref}, err
}

// Value returns the value, which must not be changed.
func (b Broadcast[T]) Value() T { return rddengine.Value[T](b.ref) }

// Accumulator is a sum that operators add to and the driver reads. Pass it to a
// builder among its arguments.
//
// Each partition of each operator counts once, however often it is computed,
// and only when an action that has read all of it succeeds.
type Accumulator[N int64 | float64] struct{ ref rddengine.CounterRef }

// NewAccumulator returns one at zero.
func NewAccumulator[N int64 | float64](app *App) Accumulator[N] {
	return Accumulator[N]{app.driver().NewCounter()}
}

// Add adds n.
func (a Accumulator[N]) Add(n N) {
	if whole, ok := any(n).(int64); ok {
		a.ref.Add(rddengine.Amount{Int: whole})
	} else {
		a.ref.Add(rddengine.Amount{Float: float64(n)})
	}
}

// Value returns the sum so far. It panics in an executor.
func (a Accumulator[N]) Value() N {
	total := a.ref.Total()
	return N(total.Int) + N(total.Float)
}

// Checkpoint keeps a driver's state in the file system, for a later driver. S is
// plain data, and may hold RDDs.
type Checkpoint[S any] struct{ inner rddengine.Checkpoint[S] }

// Resume takes over the checkpoint in a folder, or starts one there. If a state
// has been committed it replaces *state, and otherwise *state is left alone.
// From then on, no driver that opened the folder earlier can commit to it.
func Resume[S any](ctx context.Context, app *App, dir string, state *S) (*Checkpoint[S], error) {
	inner, err := rddengine.Resume(ctx, app.driver(), dir, state)
	if err != nil {
		return nil, err
	}
	return &Checkpoint[S]{inner}, nil
}

// Commit replaces the stored state, in one step. It computes and stores the
// state's RDDs, and cuts their lineage.
func (c *Checkpoint[S]) Commit(ctx context.Context, state S) error { return c.inner.Commit(ctx, state) }

// ErrFenced means that the application was killed, or that another driver has
// taken over it or its checkpoint.
var ErrFenced = yarnclient.ErrFenced
