// Rddjob is a user's RDD program whose driver and tasks pass named points; see
// package points. Each driver notes "APPLICATION PID" under "drivers".
//
//	rddjob orders                             see obey
//	rddjob iterate DIR [stubborn]             see iterate
//	rddjob stream DIR KIND ADDRESS [stubborn] see tally
//
// A stubborn driver ignores the news that it has a successor, so that only the
// fences in the file system can stop it.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"tusker/compute/rdd"
	"tusker/integration/internal/points"
)

func main() {
	rdd.Main(func(ctx context.Context, app *rdd.App) error {
		if err := points.Note("drivers", fmt.Sprint(app.ID(), " ", os.Getpid())); err != nil {
			return err
		}
		if slices.Contains(os.Args, "stubborn") {
			ctx = context.WithoutCancel(ctx)
		}
		switch mode, args := os.Args[1], os.Args[2:]; mode {
		case "orders":
			return obey(ctx, app)
		case "iterate":
			return iterate(ctx, app, args[0])
		case "stream":
			return runTally(ctx, app, streamArgs{Dir: args[0], Kind: args[1], Address: args[2]})
		default:
			return fmt.Errorf("unknown mode %q", mode)
		}
	})
}
