package stream_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tusker/compute/rdd"
	"tusker/compute/source"
	"tusker/compute/stream"
)

var update = flag.Bool("update", false, "write the checkpoint in testdata, if there is none")

// counting is a source of the numbers below Upto, as a user would write one.
type counting struct{ Upto int }

func (counting) Kind() string                                { return "counting" }
func (counting) Commit(context.Context, fs.FS, []byte) error { return nil }

func (c counting) Plan(_ context.Context, _ fs.FS, r source.Request) (batch source.Batch, err error) {
	next := 0
	if r.From != nil {
		next, err = strconv.Atoi(string(r.From))
	}
	end := min(c.Upto, next+int(r.Limit))
	for ; next < end; next = min(next+4, end) {
		batch.Parts = append(batch.Parts, fmt.Append(nil, next, min(next+4, end)))
	}
	batch.To, batch.Lag = fmt.Append(nil, next), int64(c.Upto-next)
	return batch, err
}

func (counting) Read(_ context.Context, _ fs.FS, part []byte, emit func(source.Record)) error {
	var first, end int64
	_, err := fmt.Sscan(string(part), &first, &end)
	for n := first; n < end; n++ {
		emit(source.Record{Offset: n})
	}
	return err
}

const (
	keys   = 5
	slide  = 10 * time.Second
	length = 3 * slide
)

// hooks are how the tests, which take turns, look into a batch and crash it.
var hooks struct {
	mayCrash func() error
	saw      func(batch, number int64, at time.Time)
}

func from(upto int) source.Source { return counting{upto} }

var tally = stream.Define("tally", from, func(b *stream.Batch, records rdd.RDD[source.Record], _ int) {
	numbers := rdd.Map(records, func(r source.Record) int64 { return r.Offset })
	crashPoint := func() {
		stream.Deliver(b, numbers, func(context.Context, int64, []int64) error { return hooks.mayCrash() })
	}
	crashPoint()
	stream.Foreach(b, numbers, func(batch int64, _ int, numbers iter.Seq[int64]) error {
		for n := range numbers {
			hooks.saw(batch, n, b.Time())
		}
		return hooks.mayCrash()
	})
	stream.Save(b, numbers, rdd.JSONLines[int64](), "/numbers")
	crashPoint()
	keyed := rdd.Map(numbers, func(n int64) rdd.Pair[int64, int64] { return rdd.KV(n%keys, n) })
	all, _ := stream.UpdateState(b, "counts", keyed, func(_ int64, values rdd.Values[int64], old rdd.Optional[int]) (int, bool) {
		return old.Value + values.Len(), true
	})
	stream.Save(b, rdd.Map(all, func(p rdd.Pair[int64, int]) string { return fmt.Sprint(p.Key, " ", p.Value) }), rdd.Text(), "/counts")
	stream.Save(b, rdd.Map(stream.Window(b, "recent", numbers, length, slide), func(p rdd.Pair[stream.Span, int64]) string {
		return fmt.Sprint(p.Value, " ", p.Key.Start.Unix(), " ", p.Key.End.Unix())
	}), rdd.Text(), "/windows")
	crashPoint()
})

func drive[A any](t *testing.T, root string, d *stream.Definition[A], args A, o stream.Options) error {
	if o.Checkpoint == "" {
		o.Checkpoint = "/checkpoint"
	}
	return rdd.Local(t.Context(), root, rdd.Options{}, func(ctx context.Context, app *rdd.App) error { return d.Run(ctx, app, args, o) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lines returns the sorted lines of the part files in the folders that match.
func lines(t *testing.T, root, folders string) (all []string) {
	names, err := filepath.Glob(filepath.Join(root, folders, "part-*"))
	must(t, err)
	for _, name := range names {
		data, err := os.ReadFile(name)
		must(t, err)
		all = slices.AppendSeq(all, strings.Lines(string(data)))
	}
	slices.Sort(all)
	return all
}

func requireExact(t *testing.T, root string, upto int, times map[int64]time.Time) {
	var numbers, windows, counts []string
	for n := range int64(upto) {
		numbers = append(numbers, fmt.Sprintln(n))
		for start := times[n].Truncate(slide); times[n].Before(start.Add(length)); start = start.Add(-slide) {
			windows = append(windows, fmt.Sprintln(n, start.Unix(), start.Add(length).Unix()))
		}
	}
	for key := range min(keys, upto) {
		counts = append(counts, fmt.Sprintln(key, (upto-key+keys-1)/keys))
	}
	batches, err := filepath.Glob(filepath.Join(root, "counts", "*"))
	must(t, err)
	for folders, want := range map[string][]string{"numbers/*": numbers, "windows/*": windows, "counts/" + filepath.Base(slices.Max(batches)): counts} {
		if got := lines(t, root, folders); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s holds %q, want %q", folders, got, want)
		}
	}
}

func TestCrashesChangeNoCountAndNoWindow(t *testing.T) {
	errCrash := errors.New("crash")
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			random, root := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			batches, times, crashes := map[int64]int64{}, map[int64]time.Time{}, 0
			hooks.mayCrash = func() error {
				if time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond); random.IntN(9) == 0 {
					return errCrash
				}
				return nil
			}
			hooks.saw = func(batch, n int64, at time.Time) {
				if before, seen := batches[n]; seen && (before != batch || !times[n].Equal(at)) {
					t.Errorf("seed %d: %d moved from batch %d to %d", seed, n, before, batch)
				}
				batches[n], times[n] = batch, at
			}
			catchUp := func(upto int) (err error) {
				if err = drive(t, root, tally, upto, stream.Options{UntilIdle: true, MaxRecords: 1 + random.Int64N(12)}); err != nil {
					if crashes++; !strings.Contains(err.Error(), "crash") {
						t.Fatalf("seed %d: %v", seed, err)
					}
				}
				return err
			}
			upto := 0
			for range 12 {
				upto += 1 + random.IntN(15)
				_ = catchUp(upto) // The input grows before a crashed batch runs again.
				time.Sleep(time.Duration(random.ExpFloat64() * float64(slide)))
			}
			for catchUp(upto) != nil {
			}
			for time.Sleep(length); catchUp(upto) != nil; {
			}
			if requireExact(t, root, upto, times); crashes == 0 {
				t.Errorf("seed %d had no crash", seed)
			}
		})
	}
}

func TestWindowsCloseWithoutInputAndThenTheStreamRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root, times := t.TempDir(), map[int64]time.Time{}
		hooks.mayCrash, hooks.saw = func() error { return nil }, func(_, n int64, at time.Time) { times[n] = at }
		var lags []int64
		ctx, cancel := context.WithTimeout(t.Context(), 10*length)
		defer cancel()
		err := rdd.Local(ctx, root, rdd.Options{}, func(ctx context.Context, app *rdd.App) error {
			return tally.Run(ctx, app, 25, stream.Options{Checkpoint: "/c", MaxRecords: 10, Watch: func(r stream.Report) error {
				lags = append(lags, r.Lag)
				return nil
			}})
		})
		if !errors.Is(err, context.DeadlineExceeded) || fmt.Sprint(lags) != "[15 5 0 0 0 0]" {
			t.Errorf("ended with %v after batches with the lags %v", err, lags)
		}
		requireExact(t, root, 25, times)
	})
}

// delivered is what the stream expiring has given its driver.
var delivered map[int64]string

var expiring = stream.Define("expiring", from, func(b *stream.Batch, records rdd.RDD[source.Record], _ int) {
	keyed := rdd.Map(records, func(r source.Record) rdd.Pair[int64, bool] { return rdd.KV(r.Offset, true) })
	all, touched := stream.UpdateState(b, "ages", keyed, func(_ int64, _ rdd.Values[bool], old rdd.Optional[int]) (int, bool) {
		return old.Value + 1, old.Value < 2
	})
	for _, r := range []rdd.RDD[rdd.Pair[int64, int]]{all, touched} {
		stream.Deliver(b, rdd.Sort(r), func(_ context.Context, batch int64, records []rdd.Pair[int64, int]) error {
			delivered[batch] += fmt.Sprint(records)
			return nil
		})
	}
})

func TestStateExpiresInEmptyBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		delivered = map[int64]string{}
		enough := errors.New("enough")
		err := drive(t, t.TempDir(), expiring, 2, stream.Options{MaxRecords: 1, RunEmpty: true, Watch: func(r stream.Report) error {
			return map[bool]error{true: enough}[r.Batch == 3]
		}})
		want := map[int64]string{0: "[{0 1}][{0 1}]", 1: "[{0 2} {1 1}][{1 1}]", 2: "[{1 2}][]", 3: "[][]"}
		if !errors.Is(err, enough) || !maps.Equal(delivered, want) {
			t.Errorf("got %v, %v", delivered, err)
		}
	})
}

var changed = stream.Define("changed", func(string) source.Source { return counting{100} }, func(b *stream.Batch, records rdd.RDD[source.Record], change string) {
	numbers := rdd.Map(records, func(r source.Record) int64 { return r.Offset })
	switch change {
	case "type":
		stream.Window(b, "recent", records, length, slide)
	case "slide":
		stream.Window(b, "recent", numbers, length, length)
	case "uneven":
		stream.Window(b, "other", numbers, length+1, slide)
	case "twice":
		stream.Window(b, "other", stream.Window(b, "other", numbers, slide, slide), slide, slide)
	}
})

func TestStoredCheckpointGoesOn(t *testing.T) {
	const stored = "testdata/v1"
	hooks.mayCrash, hooks.saw = func() error { return nil }, func(int64, int64, time.Time) {}
	// A bubble's clock always starts at the same time.
	synctest.Test(t, func(t *testing.T) {
		if _, err := os.Stat(stored); *update && err != nil {
			must(t, os.MkdirAll(stored, 0o755))
			must(t, drive(t, stored, tally, 3, stream.Options{UntilIdle: true}))
			hooks.mayCrash = func() error { return errors.New("leave a batch pending") }
			t.Log(drive(t, stored, tally, 6, stream.Options{UntilIdle: true}))
			hooks.mayCrash = func() error { return nil }
		}
		root, times := t.TempDir(), map[int64]time.Time{}
		must(t, os.CopyFS(root, os.DirFS(stored)))
		for change, want := range map[string]string{
			"type": `holds "recent" as int64`, "slide": "a slide of 10s", "uneven": "1 to 1000 times the slide", "twice": "used twice", "": "give it a sink",
		} {
			if err := drive(t, root, changed, change, stream.Options{UntilIdle: true}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("the change %q gave %v", change, err)
			}
		}
		if err := drive(t, root, tally, 9, stream.Options{UntilIdle: true, Checkpoint: "/another"}); !errors.Is(err, fs.ErrExist) {
			t.Errorf("another stream with the same output gave %v", err)
		}
		for n := range int64(9) {
			times[n] = time.Now()
		}
		must(t, drive(t, root, tally, 9, stream.Options{UntilIdle: true}))
		time.Sleep(length)
		must(t, drive(t, root, tally, 9, stream.Options{UntilIdle: true}))
		requireExact(t, root, 9, times)
	})
}

var savedTwice = stream.Define("saved-twice", from, func(b *stream.Batch, records rdd.RDD[source.Record], _ int) {
	for range 2 {
		stream.Save(b, records, rdd.JSONLines[source.Record](), "/out")
	}
})

func TestARestartDoesNotExcuseATakenOutput(t *testing.T) {
	root := t.TempDir()
	for range 2 {
		if err := drive(t, root, savedTwice, 1, stream.Options{UntilIdle: true}); !errors.Is(err, fs.ErrExist) {
			t.Errorf("got %v", err)
		}
	}
}
