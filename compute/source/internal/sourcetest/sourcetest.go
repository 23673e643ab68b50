// Package sourcetest plays the stream's part in the tests of sources.
package sourcetest

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"tusker/compute/source"
)

// Must fails the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError fails the test unless err mentions text.
func WantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// WantValues fails the test unless the records have exactly these values.
func WantValues(t testing.TB, records []source.Record, want ...string) {
	t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, r.Value)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %d values %.40q, want %d: %.40q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

// Stream follows a replayable source.
type Stream struct {
	Source source.Replayable
	Files  fs.FS
	Limit  int64
	Last   source.Batch
}

// Plan moves Last on, unless it fails.
func (s *Stream) Plan(ctx context.Context) error {
	request := source.Request{From: s.Last.To, Limit: s.Limit, Parallelism: 3}
	if s.Limit == 0 {
		request.Limit = math.MaxInt64
	}
	batch, err := s.Source.Plan(ctx, s.Files, request)
	if err == nil {
		s.Last = batch
	}
	return err
}

// Read reads the parts of Last.
func (s *Stream) Read(ctx context.Context) (records []source.Record, err error) {
	for _, part := range s.Last.Parts {
		err = errors.Join(err, s.Source.Read(ctx, s.Files, part, func(r source.Record) { records = append(records, r) }))
	}
	return records, err
}

// Next plans a batch, and checks that reading it twice gives the same.
func (s *Stream) Next(t testing.TB) []source.Record {
	t.Helper()
	Must(t, s.Plan(t.Context()))
	records, err := s.Read(t.Context())
	Must(t, err)
	again, err := s.Read(t.Context())
	Must(t, err)
	if !slices.Equal(records, again) {
		t.Fatalf("a second reading gave %d other records for %d", len(again), len(records))
	}
	return records
}

// Call is one call of a receiver's store, which returns what is sent to Result.
type Call struct {
	Records []source.Record
	Result  chan<- error
}

// Running is a receiver at work.
type Running struct {
	Calls <-chan Call
	Ended <-chan error
	Stop  func() // Waits until Receive has returned.
}

// Receive runs a receiver until the test ends.
func Receive(t testing.TB, r source.Receiver) Running {
	ctx, cancel := context.WithCancel(t.Context())
	calls, ended := make(chan Call), make(chan error, 1)
	var receiving sync.WaitGroup
	receiving.Go(func() {
		ended <- r.Receive(ctx, func(ctx context.Context, records []source.Record) error {
			result := make(chan error, 1)
			for send := calls; ; {
				select {
				case send <- Call{slices.Clone(records), result}:
					send = nil
				case err := <-result:
					return err
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		})
	})
	stop := func() { cancel(); receiving.Wait() }
	t.Cleanup(stop)
	return Running{calls, ended, stop}
}

// Take lets the receiver store at least count records.
func (r Running) Take(t testing.TB, count int) (records []source.Record) {
	t.Helper()
	for len(records) < count {
		select {
		case call := <-r.Calls:
			records = append(records, call.Records...)
			call.Result <- nil
		case err := <-r.Ended:
			t.Fatalf("the receiver ended after %d of %d records: %v", len(records), count, err)
		}
	}
	return records
}

// Warnings returns the first warnings that are logged during a test, which must not be parallel.
func Warnings(t testing.TB) <-chan string {
	lines, previous := make(lineWriter, 100), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{Level: slog.LevelWarn})))
	t.Cleanup(func() { slog.SetDefault(previous) })
	return lines
}

type lineWriter chan string

func (w lineWriter) Write(p []byte) (int, error) {
	select {
	case w <- string(p):
	default:
	}
	return len(p), nil
}
