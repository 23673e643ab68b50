package examples

import (
	"context"
	"fmt"
	"io"
	"strings"

	"tusker/compute/rdd"
	"tusker/compute/source"
	"tusker/compute/source/kafka"
	"tusker/compute/source/mqtt"
	"tusker/compute/stream"
)

// streamWordCount writes, for each batch, the new totals of the words in it.
var streamWordCount = stream.Define("stream-wordcount", func(p paths) source.Source { return sourceAt(p.in) },
	func(b *stream.Batch, records rdd.RDD[source.Record], p paths) {
		words := rdd.FlatMap(records, func(r source.Record, emit func(wordTotal)) { countOnce(r.Value, emit) })
		_, changed := stream.UpdateState(b, "totals", rdd.ReduceByKey(words, add),
			func(_ string, counts rdd.Values[int64], old rdd.Optional[int64]) (int64, bool) {
				total := old.Value
				for n := range counts.All() {
					total += n
				}
				return total, true
			})
		stream.Save(b, rdd.Map(changed, showTotal), rdd.Text(), p.out)
	})

// sourceAt returns nil for an address of an unknown kind.
func sourceAt(address string) source.Source {
	scheme, rest, found := strings.Cut(address, "://")
	if !found {
		return source.Directory{Path: address}
	}
	host, topic, _ := strings.Cut(rest, "/")
	switch strings.ToLower(scheme) {
	case "kafka":
		return kafka.Source{Brokers: strings.Split(host, ","), Topics: []string{topic}}
	case "mqtt":
		return mqtt.Source{Broker: host, ClientID: "tusker-wordcount-" + topic, Topics: []string{topic}}
	case "http":
		return source.HTTP{Address: host}
	case "tcp":
		return source.Socket{Address: host}
	}
	return nil
}

func runStreamWordCount(ctx context.Context, app *rdd.App, args []string, progress io.Writer) error {
	if sourceAt(args[0]) == nil {
		return fmt.Errorf("%q is no source; use a folder, kafka://HOST:PORT/TOPIC, mqtt://HOST:PORT/TOPIC, http://:PORT or tcp://HOST:PORT", args[0])
	}
	return streamWordCount.Run(ctx, app, paths{in: args[0], out: args[1]}, stream.Options{Checkpoint: args[2], Watch: func(r stream.Report) error {
		_, err := fmt.Fprintf(progress, "batch %d is committed; lag %d\n", r.Batch, r.Lag)
		return err
	}})
}
