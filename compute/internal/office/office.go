// Package office is how the resourcemanager, nimbus and the spark-master hold a term.
//
// Each changes its state in memory first and commits afterwards. State that is ahead of etcd must
// never be shown, so an answer waits for [Office.Settle], and a commit that fails ends the term.
package office

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"google.golang.org/grpc/status"

	"tusker/coord"
)

// restAfterRefusal keeps a leader whose writes etcd refuses from spinning through elections.
const restAfterRefusal = time.Second

// An Office is safe for concurrent use.
type Office struct {
	Term *coord.Term
	// Ctx ends with the term, or when Resign is called.
	Ctx    context.Context
	Resign context.CancelCauseFunc

	log        *slog.Logger
	notLeading error
	// saving is held across commits, so whoever passes it has waited for every
	// change that was taken out of the state before.
	saving chan struct{}
}

// Take begins to hold a term whose context is ctx. notLeading is what callers are told after its end.
func Take(ctx context.Context, term *coord.Term, log *slog.Logger, notLeading error) *Office {
	o := &Office{Term: term, log: log, notLeading: notLeading, saving: make(chan struct{}, 1)}
	o.Ctx, o.Resign = context.WithCancelCause(ctx)
	return o
}

// Announce lists the master as active, or else resigns.
func (o *Office) Announce() {
	if err := o.Term.Ready(o.Ctx); err != nil {
		o.Resign(err)
		return
	}
	o.log.Info("leading", "epoch", o.Term.Epoch())
}

// Settle returns nil once every change made so far is committed and the term is confirmed. takeUnsaved
// removes those changes from the state, as commits. Callers that arrive during a commit share the next.
func (o *Office) Settle(ctx context.Context, takeUnsaved func() ([][]coord.Change, error)) error {
	select {
	case o.saving <- struct{}{}:
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	commits, err := takeUnsaved()
	for _, changes := range commits {
		if err == nil {
			err = o.Term.Commit(o.Ctx, changes...)
		}
	}
	if err != nil {
		o.Resign(err)
	}
	<-o.saving
	if o.Ctx.Err() != nil || o.Term.Confirm(ctx) != nil {
		return o.notLeading
	}
	return nil
}

// Leave is called once Ctx has ended, and returns what makes [coord.Cluster.Lead] stand by again.
func (o *Office) Leave() error {
	if cause := context.Cause(o.Ctx); !errors.Is(cause, coord.ErrDeposed) && !errors.Is(cause, context.Canceled) {
		o.log.Error("standing by again", "error", cause)
		time.Sleep(restAfterRefusal)
	}
	return coord.ErrDeposed
}
