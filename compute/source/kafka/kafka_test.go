package kafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tusker/compute/source"
	"tusker/compute/source/internal/sourcetest"
	"tusker/compute/source/internal/stored"
)

var (
	must       = sourcetest.Must
	wantError  = sourcetest.WantError
	wantValues = sourcetest.WantValues
)

// cluster has the topic "t".
type cluster struct {
	*kfake.Cluster
	t *testing.T
}

func startCluster(t *testing.T, partitions int32, options ...kfake.Opt) cluster {
	c, err := kfake.NewCluster(append(options, kfake.SeedTopics(partitions, "t"))...)
	must(t, err)
	t.Cleanup(c.Close)
	return cluster{c, t}
}

func (c cluster) source() Source { return Source{Brokers: c.ListenAddrs(), Topics: []string{"t"}} }

func (c cluster) stream(start Start) *sourcetest.Stream {
	s := c.source()
	s.Start = start
	return &sourcetest.Stream{Source: s}
}

func (c cluster) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.ListenAddrs()...), kgo.DisableClientMetrics(),
		kgo.DefaultProduceTopic("t"), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// produce makes a value's first letter its key.
func (c cluster) produce(partition int32, values ...string) {
	c.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Key: []byte(value[:1]), Value: []byte(value)})
	}
	must(c.t, c.client().ProduceSync(c.t.Context(), records...).FirstErr())
}

func TestBatchesAreExactAndShareTheLimit(t *testing.T) {
	c := startCluster(t, 2)
	var big []string
	for i := range 9000 {
		big = append(big, strconv.Itoa(i))
	}
	c.produce(0, big...)
	c.produce(1, "a", "b")
	stream := c.stream(Start{})
	stream.Limit = 4000
	wantValues(t, stream.Next(t), append(slices.Clone(big[:4000]), "a")...)
	if len(stream.Last.Parts) != 3 || stream.Last.Lag != 5001 {
		t.Errorf("%d parts and a lag of %d", len(stream.Last.Parts), stream.Last.Lag)
	}
	c.ShufflePartitionLeaders()
	stream.Limit = 0
	wantValues(t, stream.Next(t), append(big[4000:], "b")...)
	if wantValues(t, stream.Next(t)); len(stream.Last.Parts) > 0 || stream.Last.Lag > 0 {
		t.Errorf("an idle topic gave %+v", stream.Last)
	}
}

func TestStart(t *testing.T) {
	c, noon := startCluster(t, 2), time.Now().Truncate(time.Second).UTC()
	for i, value := range []string{"gone", "early", "noon", "late"} {
		record := &kgo.Record{Key: []byte("k"), Value: []byte(value), Timestamp: noon.Add(time.Duration(i-2) * time.Minute)}
		must(t, c.client().ProduceSync(t.Context(), record).FirstErr())
	}
	must(t, c.DeleteRecords("t", 0, 1))
	wantValues(t, c.stream(Start{}).Next(t), "early", "noon", "late")
	wantValues(t, c.stream(Start{Latest: true, Offsets: map[string]int64{"t/0": 3}}).Next(t), "late")
	records := c.stream(Start{Time: noon}).Next(t)
	if wantValues(t, records, "noon", "late"); records[0] != (source.Record{Key: "k", Value: "noon", Origin: "t/0", Offset: 2, Time: noon}) {
		t.Errorf("got %+v", records[0])
	}
	for text, start := range map[string]Start{
		"whose offsets run from 1 to 4": {Offsets: map[string]int64{"t/0": 5}},
		`names ["t/2"]`:                 {Offsets: map[string]int64{"t/2": 0}},
		"set only one":                  {Latest: true, Time: noon},
	} {
		wantError(t, c.stream(start).Plan(t.Context()), text)
	}

	latest := c.stream(Start{Latest: true})
	wantValues(t, latest.Next(t))
	c.produce(1, "while down")
	_, err := kadm.NewClient(c.client()).CreatePartitions(t.Context(), 1, "t")
	must(t, err)
	c.produce(2, "in a new partition")
	wantValues(t, latest.Next(t), "while down", "in a new partition")
}

func TestOnlyCommittedRecordsAreRead(t *testing.T) {
	c := startCluster(t, 1)
	stream, producer := c.stream(Start{}), c.client(kgo.TransactionalID("x"))
	begin := func(value string) {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	begin("committed")
	c.produce(0, "behind it")
	wantValues(t, stream.Next(t))
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	begin("aborted")
	must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	wantValues(t, stream.Next(t), "committed", "behind it")

	singly := c.stream(Start{})
	singly.Limit = 1
	var records []source.Record
	for range 5 {
		records = append(records, singly.Next(t)...)
	}
	if wantValues(t, records, "committed", "behind it"); singly.Last.Lag != 0 {
		t.Errorf("a lag of %d", singly.Last.Lag)
	}
}

func TestCompactedGapsArePassed(t *testing.T) {
	c := startCluster(t, 1)
	must(t, c.DeleteTopic("t"))
	must(t, c.CreateTopic("t", 1, map[string]string{"cleanup.policy": "compact"}))
	for _, value := range []string{"b1", "a1", "a2", "a3", "c1"} {
		c.produce(0, value)
	}
	c.Compact()
	stream := c.stream(Start{})
	stream.Limit = 3
	wantValues(t, stream.Next(t), "b1")
	wantValues(t, stream.Next(t), "a3", "c1")

	c.answerNextFetch(func(*kmsg.FetchResponseTopicPartition) {})
	records, err := stream.Read(t.Context())
	must(t, err)
	wantValues(t, records)
}

// answerNextFetch claims a long log, but sends no records.
func (c cluster) answerNextFetch(change func(*kmsg.FetchResponseTopicPartition)) {
	c.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		answer := kmsg.NewFetchResponseTopicPartition()
		answer.HighWatermark, answer.LastStableOffset = 100, 100
		change(&answer)
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
		return response, nil, true
	})
}

func TestPassingFailuresOfAFetchLoseNothing(t *testing.T) {
	c := startCluster(t, 1)
	c.produce(0, "a")
	for _, code := range []int16{0, kerr.NotLeaderForPartition.Code, kerr.OffsetOutOfRange.Code} {
		c.answerNextFetch(func(answer *kmsg.FetchResponseTopicPartition) { answer.ErrorCode = code })
		wantValues(t, c.stream(Start{}).Next(t), "a")
	}
}

func TestLostRecordsAreAnErrorUnlessSkipped(t *testing.T) {
	for _, test := range []struct {
		lose    func(cluster, *sourcetest.Stream)
		failure string
		rest    []string // Of the batch that was planned, and the next.
	}{
		{func(c cluster, _ *sourcetest.Stream) {
			c.produce(0, "d")
			must(t, c.DeleteRecords("t", 0, 3))
		}, "were removed, by retention", []string{"d"}},
		{func(c cluster, _ *sourcetest.Stream) {
			must(t, errors.Join(c.DeleteTopic("t"), c.CreateTopic("t", 1, nil)))
			c.produce(0, "x", "y", "z")
		}, "deleted and created again", []string{"x", "y", "z"}},
		{planTo5, "truncated to offset 3 after it had reached 5", []string{"a", "b", "c"}},
		{func(c cluster, stream *sourcetest.Stream) {
			planTo5(c, stream)
			c.ShufflePartitionLeaders()
			c.produce(0, "x", "y", "z")
		}, "truncated to offset 3 after it had reached 5", []string{"a", "b", "c", "x", "y", "z"}},
	} {
		c := startCluster(t, 1)
		c.produce(0, "a", "b")
		stream := c.stream(Start{})
		stream.Next(t)
		c.produce(0, "c")
		test.lose(c, stream)
		_, err := stream.Read(t.Context())
		wantError(t, err, test.failure)
		wantError(t, stream.Plan(t.Context()), test.failure)

		s, warnings := c.source(), sourcetest.Warnings(t)
		s.SkipLost = true
		stream.Source = s
		records, err := stream.Read(t.Context())
		must(t, err)
		if wantValues(t, append(records, stream.Next(t)...), test.rest...); !strings.Contains(<-warnings, test.failure) {
			t.Errorf("%q was not logged", test.failure)
		}
	}
}

func TestMissingTopicIsAnError(t *testing.T) {
	s := startCluster(t, 1).source()
	s.Topics = []string{"t", "typo"}
	wantError(t, (&sourcetest.Stream{Source: s}).Plan(t.Context()), `the topic "typo": it does not exist`)
}

// planTo5 pretends that the log was once longer, since the fake cannot truncate.
func planTo5(_ cluster, stream *sourcetest.Stream) {
	stream.Last.To = []byte(strings.Replace(string(stream.Last.To), `"next":2`, `"next":5`, 1))
	stream.Last.Parts[0] = []byte(strings.Replace(string(stream.Last.Parts[0]), `"end":2`, `"end":5`, 1))
}

func TestOutageIsLoggedAndWaitedOut(t *testing.T) {
	c, warnings := startCluster(t, 1), sourcetest.Warnings(t)
	c.produce(0, "a")
	stream, planned := c.stream(Start{}), make(chan error)
	fault := c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.LeaderNotAvailable, Count: -1})
	go func() { planned <- stream.Plan(t.Context()) }()
	if line := <-warnings; !strings.Contains(line, "LEADER_NOT_AVAILABLE") {
		t.Errorf("logged %s", line)
	}
	fault.Remove()
	must(t, <-planned)

	c.Close()
	warnings = sourcetest.Warnings(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-warnings; <-warnings; cancel() }()
	if _, err := stream.Read(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestGroupShowsTheOffsets(t *testing.T) {
	c := startCluster(t, 1)
	c.produce(0, "a", "b", "c")
	s := c.source()
	s.Group = "g"
	stream := sourcetest.Stream{Source: s, Limit: 2}
	stream.Next(t)
	must(t, s.Commit(t.Context(), nil, stream.Last.To))
	offsets, err := kadm.NewClient(c.client()).FetchOffsets(t.Context(), "g")
	if must(t, err); offsets["t"][0].At != 2 {
		t.Errorf("the group has %+v", offsets)
	}

	warnings := sourcetest.Warnings(t)
	c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.GroupAuthorizationFailed})
	must(t, s.Commit(t.Context(), nil, stream.Last.To))
	if line := <-warnings; !strings.Contains(line, "GROUP_AUTHORIZATION_FAILED") {
		t.Errorf("logged %s", line)
	}
}

func TestTLSAndSASL(t *testing.T) {
	t.Setenv("PASSWORD", "hunter2")
	server, client := sourcetest.MutualTLS(t)
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		c := startCluster(t, 1, kfake.TLS(server), kfake.EnableSASL(), kfake.Superuser(mechanism, "ann", "hunter2"))
		s := c.source()
		s.TLS, s.SASL = client, SASL{strings.ToLower(mechanism), "ann", source.Secret{Env: "PASSWORD"}}
		producer, err := s.connect()
		must(t, err)
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte("a")}).FirstErr())
		producer.Close()
		stream := sourcetest.Stream{Source: s}
		wantValues(t, stream.Next(t), "a")
		if text := fmt.Sprintf("%s", stream.Last.Parts) + string(stream.Last.To); strings.Contains(text, "hunter2") {
			t.Errorf("the password is in %s", text)
		}

		s.TLS = &source.TLS{}
		wantError(t, (&sourcetest.Stream{Source: s}).Plan(t.Context()), "unknown authority")
		s.SASL.Mechanism = "GSSAPI"
		wantError(t, (&sourcetest.Stream{Source: s}).Plan(t.Context()), "use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
}

func version1(t testing.TB) source.Batch {
	position, err := os.ReadFile("testdata/position-v1.json")
	must(t, err)
	part, err := os.ReadFile("testdata/part-v1.json")
	must(t, err)
	return source.Batch{To: position, Parts: [][]byte{part}}
}

func TestVersion1(t *testing.T) {
	c := startCluster(t, 1)
	c.produce(0, "a", "b", "c")
	stream := c.stream(Start{})
	stream.Last = version1(t)
	records, err := stream.Read(t.Context())
	must(t, err)
	wantValues(t, append(records, stream.Next(t)...), "b", "c")
}

func FuzzPart(f *testing.F) {
	f.Add(version1(f).Parts[0])
	f.Fuzz(func(t *testing.T, part []byte) {
		spans, err := stored.Decode[span](part)
		if err != nil {
			return
		}
		if again, err := stored.Decode[span](stored.Encode(spans)); err != nil || !slices.Equal(again, spans) {
			t.Fatalf("%+v came back as %+v (%v)", spans, again, err)
		}
	})
}
