// Command driver stands in for a stream, in tests on a real cluster. It prints
// each record of an HTTP source whose log is in a folder, or of the folder itself.
//
//	driver http|directory FOLDER
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"tusker/blockstore"
	"tusker/compute/internal/feed"
	"tusker/compute/internal/store"
	"tusker/compute/source"
	"tusker/coord"
)

func main() {
	var s source.Source = source.Directory{Path: os.Args[2]}
	if os.Args[1] == "http" {
		s = source.HTTP{Address: ":0", OnListen: func(address string) { fmt.Printf("<%s> listens\n", address) }}
	}
	log.Fatal(follow(context.Background(), s, os.Args[2]))
}

// follow commits nothing, so a successor prints all again.
func follow(ctx context.Context, s source.Source, dir string) error {
	cluster, err := coord.Discover(ctx)
	if err != nil {
		return err
	}
	client, err := blockstore.NewClient(cluster, blockstore.Options{})
	if err != nil {
		return err
	}
	files := store.Cluster(client)
	f, err := feed.Open(ctx, files, dir, s, nil)
	if err != nil {
		return err
	}
	defer f.Close()
	var batch feed.Batch
	for range time.Tick(10 * time.Millisecond) {
		if batch, err = f.Plan(ctx, batch.To, 0, 2); err != nil {
			return err
		}
		for _, part := range batch.Parts {
			if err := feed.Read(ctx, files, dir, s, part, func(r source.Record) { fmt.Printf("%d %s\n", r.Offset, r.Value) }); err != nil {
				return err
			}
		}
	}
	return nil
}
