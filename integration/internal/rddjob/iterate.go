package main

import (
	"context"
	"fmt"

	"tusker/compute/rdd"
	"tusker/integration/internal/points"
)

type progress struct {
	Numbers       numbers
	Rounds, Saved int
}

// iterate starts with 1000 ids in the step round0, and increments them in round1
// and round2. It commits each round, saves it to DIR/out/roundN, and commits that
// it has. The driver is counted at "resumed", and at saved-N and committed-N
// around that second commit, which needs no executor.
func iterate(ctx context.Context, app *rdd.App, dir string) error {
	var state progress
	checkpoint, err := rdd.Resume(ctx, app, dir+"/state", &state)
	if err != nil {
		return err
	}
	if err := points.Count("resumed"); err != nil {
		return err
	}
	records := rdd.NewAccumulator[int64](app)
	for round := state.Saved; round < 3; round++ {
		name := fmt.Sprint("round", round)
		if state.Rounds == round {
			next := step{"increment", name, "1000", state.Numbers, records}
			if round == 0 {
				next.Operator = "ids"
			}
			if state.Numbers, err = define.Apply(ctx, app, next); err != nil {
				return err
			}
			state.Rounds++
			if err := checkpoint.Commit(ctx, state); err != nil {
				return err
			}
		}
		count, err := rdd.Run(ctx, app, save, output{state.Numbers, dir + "/out/" + name})
		if err != nil {
			return err
		}
		fmt.Println(name, "has", count)
		if err := points.Count(fmt.Sprint("saved-", round)); err != nil {
			return err
		}
		state.Saved++
		if err := insist(func() error { return checkpoint.Commit(ctx, state) }); err != nil {
			return err
		}
		if err := points.Count(fmt.Sprint("committed-", round)); err != nil {
			return err
		}
	}
	return nil
}

// insist gets a replaced driver's commit as far as the file system. Its first
// tries may fail sooner, at tidying up in executors that it no longer has.
func insist(commit func() error) (err error) {
	for range 10 {
		if err = commit(); err == nil {
			break
		}
	}
	return err
}
