package topology_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"tusker/compute/topology"
)

func ExampleLocal() {
	// On a cluster, give this function to topology.Main.
	build := func(b *topology.Builder, args []string) error {
		reader := b.Spout("reader", 1)
		lines := topology.Output[string](reader, topology.Default)
		reader.Run(func(_ context.Context, t *topology.Task) error {
			for _, line := range args {
				lines.Emit(t, line)
			}
			return nil
		})

		splitter := b.Bolt("splitter", 1)
		words := topology.Output[string](splitter, topology.Default)
		topology.On(splitter, lines.Shuffle(), func(t *topology.Task, line string) error {
			for word := range strings.FieldsSeq(line) {
				words.Emit(t, word)
			}
			return nil
		})

		counter := b.Bolt("counter", 1)
		seen := topology.State(counter, func(*topology.Task) (map[string]int, error) { return map[string]int{}, nil })
		topology.On(counter, words.Fields(), func(t *topology.Task, word string) error {
			seen(t)[word]++
			_, err := fmt.Println(word, seen(t)[word])
			return err
		})
		return nil
	}

	counts, err := topology.Local{Args: []string{"to be or", "not to be"}}.Run(context.Background(), build)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("lines acked:", counts["reader"].Acked)
	// Output:
	// to 1
	// be 1
	// or 1
	// not 1
	// to 2
	// be 2
	// lines acked: 2
}

func ExampleOnWindow() {
	build := func(b *topology.Builder, _ []string) error {
		sensor := b.Spout("sensor", 1)
		readings := topology.Output[int](sensor, topology.Default)
		sensor.Run(func(_ context.Context, t *topology.Task) error {
			for _, degrees := range []int{18, 21, 19, 24, 22, 23, 20} {
				readings.Emit(t, degrees)
			}
			return nil
		})

		peaks := b.Bolt("peaks", 1)
		topology.OnWindow(peaks, readings.Global(), topology.ByCount{Length: 3}, func(_ *topology.Task, w topology.Window[int]) error {
			_, err := fmt.Println(w.Values, "peak", slices.Max(w.Values))
			return err
		})
		return nil
	}

	// The last window closes early, because the spout has returned.
	if _, err := (topology.Local{}).Run(context.Background(), build); err != nil {
		log.Fatal(err)
	}
	// Output:
	// [18 21 19] peak 21
	// [24 22 23] peak 24
	// [20] peak 20
}
