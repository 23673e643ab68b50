package integration

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"tusker/blockstore"
	"tusker/integration/internal/harness"
)

func midBatchPlans() map[string]string {
	return map[string]string{"update-executor": "vanish", "update-driver": "wait", "published-sinks": "wait"}
}

// breakMidBatch is for a stream with midBatchPlans.
func (s *tallyStream) breakMidBatch(send func(records []string)) {
	s.t.Helper()
	s.t.Log("an executor dies while it updates the state")
	send(s.records("executor"))
	s.awaitNote("published-executor.count", 1)
	s.requireRuns("update-executor", 2)

	s.t.Log("the driver dies meanwhile, and more input arrives before the batch runs again")
	send(s.records("driver"))
	s.arrival("update-driver", 1)
	send(s.records("waiting"))
	s.kill(s.driver(1))
	s.awaitNote("published-waiting.count", 1)

	s.t.Log("the driver dies between its sinks and its commit")
	records := s.records("sinks")
	send(records)
	driver, marked := s.arrival("published-sinks", 1), records[len(records)-1]
	folder := fmt.Sprintf("%s/totals/batch-%010d", s.dir, s.deliveries()[marked][0])
	marker, err := s.cluster.files.ReadFile(s.t.Context(), folder+"/_SUCCESS") // It names its driver.
	harness.Must(s.t, err)
	send(s.records("last"))
	s.kill(driver)

	s.requireExact()
	harness.RequireFile(s.t, s.cluster.files, folder+"/_SUCCESS", marker)
	requireSame(s.t, "deliveries of that batch", len(s.deliveries()[marked]), 2)
	s.app.requireAttempts("charged", "charged", "ran")
}

func TestStreamsOfReplayableSources(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Nodes: 2, Settings: map[string]string{"dfs.replication": "2"}})

	t.Run("P7 a watched directory", func(t *testing.T) {
		harness.Must(t, c.files.MkdirAll(t.Context(), "/watched", 0o755))
		s := c.startTally(t, midBatchPlans(), "directory", "/watched")
		s.breakMidBatch(func(records []string) {
			c.store(t, fmt.Sprint("/watched/", len(s.sent)), asLines(records), blockstore.CreateOptions{})
		})
	})

	t.Run("P7 Kafka", func(t *testing.T) {
		broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "records"))
		harness.Must(t, err)
		t.Cleanup(broker.Close)
		producer, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DisableClientMetrics(),
			kgo.DefaultProduceTopic("records"), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
		harness.Must(t, err)
		t.Cleanup(producer.Close)
		send := func(values []string) {
			var records []*kgo.Record
			for _, value := range values {
				records = append(records, kgo.StringRecord(value))
			}
			harness.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		}

		var backlog tallyStream
		for i := range 3 {
			send(backlog.records(fmt.Sprint("backlog", i)))
		}
		plans := midBatchPlans()
		plans["committed"] = "wait"
		s := c.startTally(t, plans, "kafka", broker.ListenAddrs()[0])
		s.sent = backlog.sent
		s.await("the lag after 40 of 60 records", func() error {
			if status := c.Tusker("app", "status", s.app.id).OK(t); !strings.Contains(status, "lag 20\n") {
				return errors.New(status)
			}
			return nil
		})
		s.open("committed")
		s.breakMidBatch(send)
	})
}

// countingHook lets anybody use an MQTT broker, and counts what it hears from its subscriber.
type countingHook struct {
	mochi.HookBase
	subscriptions, acknowledgements atomic.Int64
}

func (*countingHook) Provides(event byte) bool {
	return slices.Contains([]byte{mochi.OnConnectAuthenticate, mochi.OnACLCheck, mochi.OnSubscribed, mochi.OnQosComplete}, event)
}

func (*countingHook) OnConnectAuthenticate(*mochi.Client, packets.Packet) bool { return true }
func (*countingHook) OnACLCheck(*mochi.Client, string, bool) bool              { return true }

func (h *countingHook) OnSubscribed(*mochi.Client, packets.Packet, []byte) { h.subscriptions.Add(1) }
func (h *countingHook) OnQosComplete(*mochi.Client, packets.Packet)        { h.acknowledgements.Add(1) }

func (s *tallyStream) awaitCount(what string, count *atomic.Int64, want int) {
	s.t.Helper()
	s.await(what, func() error {
		if got := count.Load(); got < int64(want) {
			return fmt.Errorf("there are %d of %d", got, want)
		}
		return nil
	})
}

// breakReceiver kills a driver whose log holds an uncommitted batch, and records that
// no batch has. send returns once the nth driver has taken charge of the records.
func (s *tallyStream) breakReceiver(send func(driver int, records []string), whileFrozen func()) {
	s.t.Helper()
	send(1, s.records("first"))
	s.awaitNote("published-first.count", 1)
	send(1, s.records("held"))
	s.arrival("update-held", 1)
	send(1, s.records("logged"))
	s.freeze(s.driver(1))
	whileFrozen()
	s.kill(s.driver(1))
	send(2, s.records("last"))
	s.requireExact()
	s.app.requireAttempts("charged", "ran")
}

func TestStreamsOfReceivers(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Nodes: 2, Settings: map[string]string{"dfs.replication": "2"}})
	plans := map[string]string{"update-held": "wait"}

	t.Run("P8 HTTP", func(t *testing.T) {
		s := c.startTally(t, plans, "http", "127.0.0.1:0")
		s.breakReceiver(s.post, func() {})
	})

	t.Run("P8 MQTT", func(t *testing.T) {
		broker, heard := mochi.New(&mochi.Options{InlineClient: true, Logger: slog.New(slog.DiscardHandler)}), &countingHook{}
		listener := listeners.NewTCP(listeners.Config{ID: "tcp", Address: "127.0.0.1:0"})
		harness.Must(t, errors.Join(broker.AddHook(heard, nil), broker.AddListener(listener), broker.Serve()))
		t.Cleanup(func() { harness.Must(t, broker.Close()) })
		publish := func(records []string) {
			for _, record := range records {
				harness.Must(t, broker.Publish("records", []byte(record), false, 1))
			}
		}
		s := c.startTally(t, plans, "mqtt", listener.Address())
		s.breakReceiver(func(driver int, records []string) {
			s.awaitCount("subscriptions", &heard.subscriptions, driver)
			publish(records)
			s.awaitCount("acknowledgements", &heard.acknowledgements, len(s.sent))
		}, func() { publish(s.records("unacknowledged")) })
	})

	t.Run("P8 a socket", func(t *testing.T) {
		s := c.startTally(t, plans, "socket", "127.0.0.1:0")
		s.breakReceiver(func(driver int, records []string) {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.awaitNote("addresses", driver))
			harness.Must(t, err)
			defer conn.Close()
			_, err = io.WriteString(conn, asLines(records))
			harness.Must(t, errors.Join(err, conn.(*net.TCPConn).CloseWrite()))
			// The source hangs up only once it has logged all that it read.
			_, err = io.Copy(io.Discard, conn)
			harness.Must(t, err)
		}, func() {})
	})
}
