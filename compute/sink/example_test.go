package sink_test

import (
	"context"
	"fmt"
	"log"

	"tusker/compute/sink"
	"tusker/compute/topology"
)

// console is a sink that prints. Having no connection to keep, it is its own writer.
type console struct{}

func (c console) Open(context.Context) (sink.Writer, error) { return c, nil }

func (console) Write(_ context.Context, records []sink.Record) error {
	for _, r := range records {
		if _, err := fmt.Printf("%s=%s\n", r.Key, r.Value); err != nil {
			return err // All of the records are replayed.
		}
	}
	return nil // A sink that stores its records syncs them first.
}

func (console) Close() error { return nil }

func Example() {
	type reading struct{ Room, Degrees string }
	build := func(b *topology.Builder, _ []string) error {
		sensors := b.Spout("sensors", 1)
		readings := topology.Output[reading](sensors, topology.Default)
		sensors.Run(func(_ context.Context, t *topology.Task) error {
			readings.Emit(t, reading{"hall", "19"})
			readings.Emit(t, reading{"attic", "24"})
			return nil
		})

		out := topology.ToSink(b, "out", 1, console{})
		topology.Write(out, readings.Shuffle(), func(r reading) (key, value string) { return r.Room, r.Degrees })
		return nil
	}
	if _, err := (topology.Local{}).Run(context.Background(), build); err != nil {
		log.Fatal(err)
	}
	// Output:
	// hall=19
	// attic=24
}
