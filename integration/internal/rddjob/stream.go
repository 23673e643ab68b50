package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"tusker/compute/rdd"
	"tusker/compute/source"
	"tusker/compute/source/kafka"
	"tusker/compute/source/mqtt"
	"tusker/compute/stream"
	"tusker/integration/internal/points"
)

type streamArgs struct{ Dir, Kind, Address string }

const slide = 500 * time.Millisecond

// tally takes records "KEY ID". For each batch, it
//
//   - saves "KEY TOTAL" to DIR/totals for the keys in it;
//   - saves "RECORD END" to DIR/windows for two windows of each record;
//   - notes "RECORD BATCH" under "foreach".
//
// The key !NAME is counted at update-NAME in the task that updates its state, and
// at published-NAME in the driver, between the sinks and the commit.
var tally = stream.Define("tally", sourceOf, func(b *stream.Batch, records rdd.RDD[source.Record], a streamArgs) {
	values := rdd.Map(records, func(r source.Record) string { return r.Value })
	keys := rdd.Map(values, func(value string) rdd.Pair[string, bool] { return rdd.KV(strings.Fields(value)[0], true) })
	_, touched := stream.UpdateState(b, "totals", keys, func(key string, seen rdd.Values[bool], old rdd.Optional[int]) (int, bool) {
		if name, marked := strings.CutPrefix(key, "!"); marked && seen.Len() > 0 {
			must(points.Count("update-" + name))
		}
		return old.Value + seen.Len(), true
	})
	stream.Save(b, rdd.Map(touched, func(total rdd.Pair[string, int]) string {
		return fmt.Sprint(total.Key, " ", total.Value)
	}), rdd.Text(), a.Dir+"/totals")
	stream.Save(b, rdd.Map(stream.Window(b, "recent", values, 2*slide, slide), func(in rdd.Pair[stream.Span, string]) string {
		return fmt.Sprint(in.Value, " ", in.Key.End.UnixMilli())
	}), rdd.Text(), a.Dir+"/windows")
	stream.Foreach(b, values, func(batch int64, _ int, values iter.Seq[string]) (err error) {
		for value := range values {
			err = errors.Join(err, points.Note("foreach", fmt.Sprint(value, " ", batch)))
		}
		return err
	})
	stream.Deliver(b, keys, func(_ context.Context, _ int64, keys []rdd.Pair[string, bool]) (err error) {
		for _, key := range keys {
			if name, marked := strings.CutPrefix(key.Key, "!"); marked {
				err = errors.Join(err, points.Count("published-"+name))
			}
		}
		return err
	})
})

// sourceOf has a source that listens note its address under "addresses".
func sourceOf(a streamArgs) source.Source {
	announce := func(address string) { must(points.Note("addresses", address)) }
	switch a.Kind {
	case "directory":
		return source.Directory{Path: a.Address}
	case "kafka":
		return kafka.Source{Brokers: []string{a.Address}, Topics: []string{"records"}}
	case "mqtt":
		return mqtt.Source{Broker: a.Address, ClientID: "rddjob", Topics: []string{"records"}}
	case "http":
		return source.HTTP{Address: a.Address, OnListen: announce}
	case "socket":
		return source.Socket{Address: a.Address, Listen: true, OnListen: announce}
	}
	panic("unknown source " + a.Kind)
}

// runTally takes 40 records at a time, and reaches "committed" after each batch.
func runTally(ctx context.Context, app *rdd.App, a streamArgs) error {
	return tally.Run(ctx, app, a, stream.Options{
		Checkpoint: a.Dir + "/state", Interval: 50 * time.Millisecond, MaxRecords: 40,
		Watch: func(stream.Report) error { return points.Reach("committed") },
	})
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
