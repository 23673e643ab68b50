package stream_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tusker/compute/rdd"
	"tusker/compute/source"
	"tusker/compute/stream"
)

type visits = rdd.Pair[string, int]

var pageVisits = stream.Define("example-page-visits",
	func(dir string) source.Source { return source.Directory{Path: dir} },
	func(b *stream.Batch, records rdd.RDD[source.Record], _ string) {
		pages := rdd.Map(records, func(r source.Record) visits { return rdd.KV(r.Value, 1) })
		totals, _ := stream.UpdateState(b, "totals", pages, func(_ string, values rdd.Values[int], old rdd.Optional[int]) (int, bool) {
			return old.Value + values.Len(), true
		})
		stream.Deliver(b, totals, func(_ context.Context, batch int64, totals []visits) error {
			slices.SortFunc(totals, func(a, b visits) int { return strings.Compare(a.Key, b.Key) })
			_, err := fmt.Println("batch", batch, totals)
			return err
		})
	})

// The second run goes on from the first one's checkpoint: it has the totals, and reads only the new file.
func ExampleDefinition_Run() {
	root, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() {
		if err := os.RemoveAll(root); err != nil {
			log.Print(err)
		}
	}()
	if err := os.Mkdir(filepath.Join(root, "in"), 0o755); err != nil {
		log.Fatal(err)
	}

	for i, lines := range []string{"/home\n/cart\n/home\n", "/home\n"} {
		if err := os.WriteFile(filepath.Join(root, "in", fmt.Sprint("log-", i)), []byte(lines), 0o644); err != nil {
			log.Fatal(err)
		}
		// On a cluster, give this function to rdd.Main.
		err := rdd.Local(context.Background(), root, rdd.Options{}, func(ctx context.Context, app *rdd.App) error {
			return pageVisits.Run(ctx, app, "/in", stream.Options{Checkpoint: "/state", UntilIdle: true})
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// batch 0 [{/cart 1} {/home 2}]
	// batch 1 [{/cart 1} {/home 3}]
}
