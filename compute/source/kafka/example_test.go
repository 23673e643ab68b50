package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kfake"

	"tusker/compute/sink"
	"tusker/compute/source"
	"tusker/compute/source/kafka"
	"tusker/compute/topology"
)

// This writes to a broker in this process and reads the records back. A program leaves these
// calls to topology.ToSink, and to topology.FromSource or a stream.
func Example() {
	ctx := context.Background()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "clicks"))
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()

	w, err := kafka.Sink{Brokers: broker.ListenAddrs(), Topic: "clicks"}.Open(ctx)
	if err != nil {
		log.Fatal(err)
	}
	err = w.Write(ctx, []sink.Record{{Key: "ada", Value: "/home"}, {Key: "bob", Value: "/cart"}})
	if err := errors.Join(err, w.Close()); err != nil {
		log.Fatal(err)
	}

	clicks := kafka.Source{Brokers: broker.ListenAddrs(), Topics: []string{"clicks"}}
	batch, err := clicks.Plan(ctx, nil, source.Request{Limit: 1000, Parallelism: 1})
	if err != nil {
		log.Fatal(err)
	}
	for _, part := range batch.Parts {
		err := clicks.Read(ctx, nil, part, func(r source.Record) { fmt.Println(r.Origin, r.Offset, r.Key, r.Value) })
		if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// clicks/0 0 ada /home
	// clicks/0 1 bob /cart
}

// This is the main function of a topology that copies a secured topic into the file system.
func ExampleSource() {
	topology.Main("archive", func(b *topology.Builder, _ []string) error {
		clicks := topology.FromSource(b, "clicks", kafka.Source{
			Brokers: []string{"k1.example:9093"},
			Topics:  []string{"clicks"},
			TLS:     &source.TLS{CAFile: "/etc/kafka/ca.pem"},
			SASL:    kafka.SASL{Mechanism: "SCRAM-SHA-512", User: "archive", Password: source.Secret{File: "/etc/kafka/password"}},
		})
		files := topology.ToSink(b, "files", 1, topology.Files{Dir: "/archive/clicks"})
		topology.Write(files, clicks.Shuffle(), func(r source.Record) (key, value string) { return r.Key, r.Value })
		return nil
	})
}
