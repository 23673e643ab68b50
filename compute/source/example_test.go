package source_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"tusker/compute/source"
)

// A stream or a topology drives a Replayable like this: it plans a batch, reads
// the parts, commits the position, and plans the next batch from there.
func ExampleDirectory() {
	ctx, files := context.Background(), fstest.MapFS{}
	logs := source.Directory{Path: "/logs"}

	var position []byte
	for _, day := range []string{"monday", "tuesday"} {
		files["logs/"+day] = &fstest.MapFile{Data: []byte("start\nstop\n")}

		batch, err := logs.Plan(ctx, files, source.Request{From: position, Limit: 1000, Parallelism: 1})
		if err != nil {
			log.Fatal(err)
		}
		for _, part := range batch.Parts {
			err := logs.Read(ctx, files, part, func(r source.Record) { fmt.Println(r.Origin, r.Offset, r.Value) })
			if err != nil {
				log.Fatal(err)
			}
		}
		position = batch.To
		if err := logs.Commit(ctx, files, position); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// /logs/monday 0 start
	// /logs/monday 6 stop
	// /logs/tuesday 0 start
	// /logs/tuesday 6 stop
}

// queue is a Receiver. Its messages stand for those that a broker has not had acknowledged.
type queue struct{ messages []string }

func (queue) Kind() string { return "queue" }

func (q queue) Receive(ctx context.Context, store source.Store) error {
	for _, message := range q.messages {
		if err := store(ctx, []source.Record{{Value: message}}); err != nil {
			return err
		}
		fmt.Println("acknowledged", message) // Only now is it durable.
	}
	return nil
}

// A receiver is tested by giving it a Store.
func ExampleReceiver() {
	var receiver source.Receiver = queue{messages: []string{"order-1", "order-2"}}
	err := receiver.Receive(context.Background(), func(_ context.Context, records []source.Record) error {
		for _, r := range records {
			fmt.Println("stored", r.Value)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// stored order-1
	// acknowledged order-1
	// stored order-2
	// acknowledged order-2
}
