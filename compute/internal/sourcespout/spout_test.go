package sourcespout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"tusker/compute/internal/store"
	"tusker/compute/internal/tuples"
	"tusker/compute/source"
	"tusker/coord/settings"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// listed has the offsets from 0 up to end.
type listed struct {
	end, committed atomic.Int64
	compacted      []int64
	failAt         atomic.Int64 // Reading it fails once, unless it is zero.
}

func (*listed) Kind() string { return "listed" }

func (l *listed) Plan(_ context.Context, _ fs.FS, r source.Request) (b source.Batch, _ error) {
	from, _ := strconv.ParseInt(string(r.From), 10, 64) // At first it is empty.
	to := l.end.Load()
	if b.To = fmt.Append(nil, to); to > from {
		b.Parts = [][]byte{fmt.Append(nil, from, to)}
	}
	return b, nil
}

func (l *listed) Read(ctx context.Context, _ fs.FS, part []byte, emit func(source.Record)) error {
	var from, to int64
	_, err := fmt.Sscan(string(part), &from, &to)
	for ; from < to && ctx.Err() == nil; from++ {
		if from > 0 && l.failAt.CompareAndSwap(from, 0) {
			return errors.New("the disk failed")
		} else if !slices.Contains(l.compacted, from) {
			emit(source.Record{Origin: "list", Offset: from})
		}
	}
	return err
}

func (l *listed) Commit(_ context.Context, _ fs.FS, position []byte) error {
	at, err := strconv.ParseInt(string(position), 10, 64)
	l.committed.Store(at)
	return err
}

// worker runs a spout as on a cluster.
type worker struct {
	*tuples.Worker
	t    *testing.T
	stop func() error

	mu      sync.Mutex
	offsets []int64
}

func start(t *testing.T, root string, placement uint64, src source.Source) *worker {
	return startAs(t, root, "first", placement, src)
}

func startAs(t *testing.T, root, submission string, placement uint64, src source.Source) *worker {
	given, err := settings.FromMap(nil)
	must(t, err)
	w, g := &worker{t: t}, tuples.NewGraph(given)
	spout := g.Add("in", true, 1)
	out := tuples.Declare[int64](spout, "default")
	Attach(spout, src, func(t *tuples.Task, r source.Record, e tuples.Emission) { out.EmitWith(t, r.Offset, e) })
	tuples.Subscribe(g.Add("out", false, 1), out, tuples.Shuffle, nil, func(_ *tuples.Task, offset int64) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.offsets = append(w.offsets, offset)
		return nil
	})
	must(t, g.Finish())
	w.Worker = tuples.NewWorker(g, tuples.Config{Slots: 1, Placement: placement, Environment: tuples.Environment{
		Name: "t", ID: submission, Files: func(context.Context) (store.Store, error) { return store.Local(root), nil }, Log: slog.New(slog.DiscardHandler),
	}})
	w.SetEmitting(true)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	w.stop = sync.OnceValue(func() error { cancel(); return <-ended })
	t.Cleanup(func() { must(t, w.stop()) })
	return w
}

// expect waits for the last of the offsets, and checks them all.
func (w *worker) expect(want ...int64) {
	w.t.Helper()
	var got []int64
	await(w.t, fmt.Sprint(want, " arrive"), func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		got = slices.Clone(w.offsets)
		return slices.Contains(got, want[len(want)-1])
	})
	if !slices.Equal(got, want) {
		w.t.Fatalf("got %v, want %v", got, want)
	}
}

func (w *worker) awaitError(text string) {
	w.t.Helper()
	await(w.t, "the spout reports "+text, func() bool { return strings.Contains(fmt.Sprint(w.Components()[0].Errors), text) })
}

func withPosition(t *testing.T, edit func(string) string) (root string) {
	data, err := os.ReadFile("testdata/position-v1.json")
	must(t, err)
	root = t.TempDir()
	dir := filepath.Join(root, ".tusker/topologies/t/in/00000000000000aa.1.2-HOLDER")
	must(t, os.MkdirAll(dir, 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "position"), []byte(edit(string(data))), 0o644))
	return root
}

func TestPositionOfVersion1ResumesWithinItsBatch(t *testing.T) {
	whole, compacted := &listed{}, &listed{compacted: []int64{3}}
	whole.end.Store(10)
	compacted.end.Store(10)
	start(t, withPosition(t, strings.Clone), 1, whole).expect(5, 6, 7, 8, 9)
	// Passing over three records again would lose 5.
	start(t, withPosition(t, strings.Clone), 1, compacted).expect(2, 4, 5, 6, 7, 8, 9)
}

func TestNewerAndDamagedPositionsAreRefused(t *testing.T) {
	start(t, withPosition(t, strings.NewReplacer(`"version":1`, `"version":2`, `"done":3`, `"done":[]`).Replace), 1, &listed{}).awaitError("build it with a newer Tusker")
	start(t, withPosition(t, func(s string) string { return s[:40] }), 1, &listed{}).awaitError("damaged")
}

func TestAFailedReadGoesOnWhereItWas(t *testing.T) {
	src := &listed{}
	src.end.Store(5)
	src.failAt.Store(3)
	w := start(t, t.TempDir(), 1, src)
	w.expect(0, 1, 2, 3, 4)
	w.awaitError("the disk failed")
}

func TestASuccessorFencesItsPredecessor(t *testing.T) {
	t.Parallel()
	for submission, placement := range map[string]uint64{"first": 2, "second": 1} {
		t.Run("in the "+submission+" submission", func(t *testing.T) {
			t.Parallel()
			root, old, next := t.TempDir(), &listed{}, &listed{}
			old.end.Store(2)
			predecessor := start(t, root, 1, old)
			await(t, "the predecessor commits", func() bool { return old.committed.Load() == 2 })
			next.end.Store(3)
			successor := startAs(t, root, submission, placement, next)
			successor.expect(2)

			old.end.Store(9)
			await(t, "the predecessor tries to claim the folder again", func() bool {
				return old.committed.Load() != 2 || strings.Contains(fmt.Sprint(predecessor.Components()[0].Errors), "/t/in: another worker has taken it over")
			})
			next.end.Store(4)
			await(t, "the successor commits", func() bool { return old.committed.Load() != 2 || next.committed.Load() == 4 })
			if must(t, predecessor.stop()); old.committed.Load() != 2 {
				t.Fatalf("the predecessor committed %d", old.committed.Load())
			}
			successor.expect(2, 3)
		})
	}
}

func TestAFencedSpoutRecoversFromAnEarlierSubmission(t *testing.T) {
	t.Parallel()
	root, src, other := t.TempDir(), &listed{}, &listed{}
	other.end.Store(10)
	earlier := start(t, root, 1, other)
	await(t, "the earlier one commits", func() bool { return other.committed.Load() == 10 })
	must(t, earlier.stop())
	src.end.Store(11)
	w := startAs(t, root, "second", 1, src)
	await(t, "it commits", func() bool { return src.committed.Load() == 11 })
	other.end.Store(12)
	intruder := start(t, root, 1, other) // Its supervisor is cut off, and has restarted it.
	intruder.expect(11)
	must(t, intruder.stop())
	src.end.Store(14)
	await(t, "it commits again", func() bool { return src.committed.Load() == 14 })
	w.awaitError("taken it over")
}

// failing stores one record at each start, and then fails.
type failing struct{ starts atomic.Int64 }

func (*failing) Kind() string { return "failing" }

func (f *failing) Receive(ctx context.Context, store source.Store) error {
	if f.starts.Add(1) > 3 {
		return nil
	}
	return errors.Join(store(ctx, []source.Record{{Value: "x"}}), errors.New("the port is gone"))
}

func TestAFailedReceiverStartsAgainAndLosesNothing(t *testing.T) {
	t.Parallel()
	w := start(t, t.TempDir(), 1, &failing{})
	await(t, "all three records arrive", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return slices.Equal(slices.Compact(slices.Sorted(slices.Values(w.offsets))), []int64{0, 1, 2})
	})
	w.awaitError("the port is gone")
}

// prompted is a receiver that stores a record, or fails, each time that it is told to.
type prompted chan error

func (prompted) Kind() string { return "prompted" }

func (p prompted) Receive(ctx context.Context, store source.Store) (err error) {
	for err == nil {
		select {
		case err = <-p:
			if err == nil {
				err = store(ctx, []source.Record{{Value: "x"}})
			}
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

func TestAReceiverThatFailsWhileDeactivatedStartsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := make(prompted)
		w := start(t, t.TempDir(), 1, src)
		w.SetEmitting(false)
		for _, prompt := range []error{nil, errors.New("the port is gone"), nil} {
			select {
			case src <- prompt:
				synctest.Wait()
			case <-time.After(time.Minute):
				t.Fatal("the receiver has not been started again")
			}
		}
		w.awaitError("the port is gone")
		w.SetEmitting(true)
		w.expect(0, 1)
	})
}

func TestLedgerNeverPassesAnUnackedRecord(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 0))
		var l ledger
		var acks []func()
		var pending []int64 // in order
		for range 10_000 {
			switch action := r.IntN(100); {
			case action < 50:
				pending = append(pending, int64(len(acks)))
				acks = append(acks, l.add(mark{Done: int64(len(acks) + 1)}))
			case action == 50:
				l.pass(mark{Done: int64(len(acks))})
			case action < 99 && len(pending) > 0:
				i := r.IntN(len(pending))
				acks[pending[i]]()
				pending = slices.Delete(pending, i, i+1)
			case action == 99:
				first := slices.Min(append(pending, int64(len(acks))))
				if done := l.settle().Done; done > first || done < first-stretchRecords || len(pending) == 0 && done != first || len(l.stretches) > len(pending) {
					t.Fatalf("seed %d: %d are done in %d stretches, and %d is the first without an ack", seed, done, len(l.stretches), first)
				}
			}
		}
	}
}

func TestLedgerIsBounded(t *testing.T) {
	var l ledger
	var acks []func()
	for i := range int64(maxStretches + 100) {
		acks = append(acks, l.add(mark{Done: i + 1}))
		l.settle()
	}
	held := len(l.stretches)
	for _, ack := range acks {
		ack()
	}
	if done := l.settle().Done; held != maxStretches || done != int64(len(acks)) {
		t.Errorf("it held %d stretches, and %d are done", held, done)
	}
}

func FuzzParseMark(f *testing.F) {
	data, err := os.ReadFile("testdata/position-v1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if at, err := parseMark(data, "listed"); err == nil && (at.Done < 0 || at.Batch == nil && len(at.Position) == 0) {
			t.Errorf("%q gave %+v", data, at)
		}
	})
}

func TestNothingIsRepeatedAfterDrainingInMidBatch(t *testing.T) {
	root, src := t.TempDir(), &listed{}
	src.end.Store(50_000_000)
	var next int64
	for placement := range uint64(3) {
		w := start(t, root, placement, src)
		await(t, "tuples flow", func() bool { return w.Components()[0].Acked > 100 })
		w.SetEmitting(false)
		await(t, "it is drained", w.Drained)
		must(t, w.stop())
		if w.offsets[0] != next {
			t.Fatalf("it went on from %d, after all before %d had been acked", w.offsets[0], next)
		}
		next += int64(len(w.offsets))
	}
}
