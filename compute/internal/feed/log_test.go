package feed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"tusker/compute/source"
)

var randomRecord = rapid.Custom(func(t *rapid.T) source.Record {
	return source.Record{
		Key:    rapid.SampledFrom([]string{"", "k", "\xff\x00"}).Draw(t, "key"),
		Value:  rapid.StringN(0, 40, -1).Draw(t, "value"),
		Origin: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "origin"),
		Time:   time.Unix(rapid.Int64Range(-1, 1).Draw(t, "seconds")<<33, rapid.Int64Range(0, 1).Draw(t, "nanoseconds")).UTC(),
	}
})

// Drivers are deposed while idle or in the middle of a sync, and stay alive.
func TestLogKeepsWhatItAcknowledged(t *testing.T) {
	newFolder := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		ctx, d, dir := context.Background(), newDisk(t, newFolder()), logDir
		b := defaultBounds
		b.segment, b.batch = rapid.Int64Range(1, 600).Draw(t, "segment"), rapid.Int64Range(1, 2000).Draw(t, "batch")
		current := startDriver(t, d, dir, nil, b)
		defer func() { must(t, current.Close()) }()
		var want []source.Record
		var committed, planned []byte
		var committedCount, plannedCount int
		var uncommitted []Batch
		remember := func(records []source.Record) {
			for _, r := range records {
				r.Offset = int64(len(want))
				want = append(want, r)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"store": func(t *rapid.T) {
				records := rapid.SliceOfN(randomRecord, 0, 8).Draw(t, "records")
				records = slices.Repeat(records, rapid.SampledFrom([]int{1, 1, 1, 100}).Draw(t, "copies"))
				must(t, current.store(ctx, records))
				remember(records)
			},
			"plan": func(t *rapid.T) {
				limit, parallelism := rapid.Int64Range(1, 900).Draw(t, "limit"), rapid.IntRange(1, 4).Draw(t, "parallelism")
				batch := current.plan(t, planned, limit, parallelism)
				count := len(readAll(t, d, dir, current.byHand, batch))
				left := len(want) - plannedCount
				if count > int(limit) || count == 0 && left > 0 || len(batch.Parts) > parallelism || int(batch.Lag) != left-count {
					t.Fatalf("planned %d of %d records in %d parts, with a lag of %d", count, left, len(batch.Parts), batch.Lag)
				}
				planned, plannedCount, uncommitted = batch.To, plannedCount+count, append(uncommitted, batch)
			},
			"commit": func(t *rapid.T) {
				must(t, current.Commit(ctx, planned))
				committed, committedCount, uncommitted = planned, plannedCount, nil
			},
			"depose": func(t *rapid.T) {
				old, records := current, rapid.SliceOfN(randomRecord, 1, 3).Draw(t, "unacknowledged")
				syncing, resume, stored := make(chan struct{}), make(chan struct{}), make(chan error)
				pause := func() {
					d.setBeforeSync(func() { close(syncing); <-resume })
					go func() { stored <- old.store(ctx, records) }()
					<-syncing
				}
				midSync := rapid.Bool().Draw(t, "in a sync")
				if d.torn = rapid.IntRange(0, 200).Draw(t, "torn"); midSync {
					pause()
				}
				fenced := dir + "+"
				must(t, d.Rename(ctx, dir, fenced))
				dir, current = fenced, startDriver(t, d, fenced, committed, b)
				if !midSync {
					go func() { stored <- old.store(ctx, records) }()
				}
				close(resume)
				if err := <-stored; err == nil {
					t.Fatal("a deposed driver acknowledged records")
				}
				must(t, old.Close())
				if batch := current.plan(t, planned, 1, 1); int(batch.Lag)+len(batch.Parts) > len(want)-plannedCount {
					remember(records) // The whole frame survived, which is allowed.
				}
			},
			"": func(t *rapid.T) {
				var got []source.Record
				for _, batch := range uncommitted {
					got = append(got, readAll(t, d, dir, current.byHand, batch)...)
				}
				if !slices.Equal(got, want[committedCount:plannedCount]) {
					t.Fatal(cmp.Diff(want[committedCount:plannedCount], got))
				}
			},
		})
	})
}

func TestWaitingAppendsShareASync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, resume := newDisk(t, t.TempDir()), make(chan struct{})
		driver := startDriver(t, d, logDir, nil, defaultBounds)
		defer driver.Close()
		d.setBeforeSync(func() { <-resume })
		stored := make(chan error, 50)
		for range cap(stored) {
			go func() { stored <- driver.put("x") }()
			synctest.Wait()
		}
		if batch := driver.plan(t, nil, 0, 1); len(stored) > 0 || len(batch.Parts) > 0 {
			t.Fatalf("before any sync, %d appends returned and %d parts were planned", len(stored), len(batch.Parts))
		}
		close(resume)
		for range cap(stored) {
			must(t, <-stored)
		}
		if d.syncs != 2 {
			t.Errorf("%d syncs, want 2", d.syncs)
		}
	})
}

func TestAppendsWaitForASlowDiskAndASlowStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, resume, b := newDisk(t, t.TempDir()), make(chan struct{}), defaultBounds
		b.group, b.backlog = 1, 1
		driver := startDriver(t, d, logDir, nil, b)
		defer driver.Close()
		d.setBeforeSync(func() { <-resume })
		stored := make(chan error, 3)
		for _, value := range []string{"syncing", "next", "waiting"} {
			go func() { stored <- driver.put(value) }()
			synctest.Wait()
		}
		if count := driver.log.filling.count; count != 1 {
			t.Errorf("a full group took %d records", count)
		}
		close(resume)
		if synctest.Wait(); len(stored) != 2 {
			t.Fatalf("%d appends returned while the backlog was full, want 2", len(stored))
		}
		batch := driver.plan(t, nil, 0, 1)
		for range cap(stored) {
			must(t, <-stored)
		}
		if got := values(readAll(t, d, logDir, driver.byHand, driver.plan(t, batch.To, 0, 1))); !slices.Equal(got, []string{"waiting"}) {
			t.Errorf("got %q", got)
		}
	})
}

// threeSegments holds a to f, two in each, and then an empty segment.
func threeSegments(t *testing.T) (*disk, Batch) {
	d, b := newDisk(t, t.TempDir()), defaultBounds
	b.segment = 70
	driver := startDriver(t, d, logDir, nil, b)
	for _, value := range strings.Split("abcdef", "") {
		must(t, driver.put(value))
	}
	batch := driver.plan(t, nil, 0, 1)
	must(t, driver.Close())
	if names := d.segments(t); len(names) != 4 {
		t.Fatalf("segments: %q", names)
	}
	return d, batch
}

func TestCommitTrimsTheLog(t *testing.T) {
	d, all := threeSegments(t)
	driver := startDriver(t, d, logDir, nil, defaultBounds)
	three := driver.plan(t, nil, 3, 1).To
	must(t, driver.Commit(t.Context(), three))
	if got := values(readAll(t, d, logDir, driver.byHand, driver.plan(t, three, 0, 1))); len(d.segments(t)) != 4 || !slices.Equal(got, []string{"d", "e", "f"}) {
		t.Errorf("got %q from %q", got, d.segments(t))
	}
	_, err := driver.Plan(t.Context(), nil, 0, 1)
	wantError(t, err, "runs from 3 to 6")
	must(t, errors.Join(driver.Commit(t.Context(), all.To), driver.Close()))
	if names := d.segments(t); len(names) != 1 {
		t.Errorf("left %q", names)
	}
	must(t, os.Remove(d.segments(t)[0]))
	_, err = Open(t.Context(), d, logDir, byHand{}, all.To)
	wantError(t, err, "a segment was removed")
}

func TestDamageIsNeverTakenForATornTail(t *testing.T) {
	d, batch := threeSegments(t)
	names := d.segments(t)
	refused := func(damage string, readable bool) {
		t.Helper()
		if _, err := Open(t.Context(), d, logDir, byHand{}, nil); err == nil {
			t.Fatalf("%s: the log was opened", damage)
		}
		if err := Read(t.Context(), d, logDir, byHand{}, batch.Parts[0], func(source.Record) {}); err == nil && !readable {
			t.Fatalf("%s: the part was read", damage)
		}
	}
	for _, name := range names[:3] {
		data, err := os.ReadFile(name)
		must(t, err)
		for length := range data {
			must(t, os.WriteFile(name, data[:length], 0o644))
			refused(fmt.Sprintf("%s cut to %d", name, length), false)
		}
		must(t, os.Remove(name))
		refused(name+" removed", false)
		must(t, os.WriteFile(name, data, 0o644))
	}
	must(t, os.Remove(names[3]))
	data, err := os.ReadFile(names[2])
	must(t, err)
	for i := range data {
		data[i] ^= 0x40
		must(t, os.WriteFile(names[2], data, 0o644))
		refused(fmt.Sprintf("byte %d of the last segment", i), i < segmentHeader)
		data[i] ^= 0x40
	}
}

var v1Records = []source.Record{
	{Key: "k", Value: "one", Origin: "a", Time: time.Unix(1700000000, 5).UTC()},
	{Value: "two\xff", Origin: "a", Offset: 1, Time: time.Unix(1700000000, 5).UTC()},
	{Value: "", Origin: "b", Offset: 2, Time: time.Unix(-1, 0).UTC()},
}

const (
	v1Segment  = "000000000001-0.log"
	v1Position = "1 hand\n1"
	v1Part     = "1 hand\n" + `[{"segment":{"order":1,"first":0},"start":8,"first":0,"from":1,"to":3}]`
)

func TestVersion1(t *testing.T) {
	d := newDisk(t, t.TempDir())
	must(t, os.CopyFS(filepath.Join(d.root, logDir), os.DirFS("testdata/v1")))
	driver := startDriver(t, d, logDir, []byte(v1Position), defaultBounds)
	for _, batch := range []Batch{{Parts: [][]byte{[]byte(v1Part)}}, driver.plan(t, []byte(v1Position), 0, 1)} {
		if diff := cmp.Diff(v1Records[1:], readAll(t, d, logDir, driver.byHand, batch)); diff != "" {
			t.Error(diff)
		}
	}
	must(t, driver.Close())

	must(t, os.WriteFile(filepath.Join(d.root, logDir, v1Segment), []byte(segmentMagic+"\x02"), 0o644))
	_, err := Open(t.Context(), d, logDir, byHand{}, nil)
	wantError(t, err, "has version 2")
	_, err = Open(t.Context(), d, logDir, byHand{}, []byte("2 hand\n0"))
	wantError(t, err, "has version 2")
}

// What a successor accepts, it can read in full. Any other bytes give an error, not a panic.
func FuzzLog(f *testing.F) {
	v1, err := os.ReadFile("testdata/v1/" + v1Segment)
	must(f, err)
	f.Add(v1, []byte(v1Position), []byte(v1Part))
	f.Add(v1[:len(v1)-1], []byte{}, []byte("1 hand\n[{}]"))
	f.Fuzz(func(t *testing.T, segment, position, part []byte) {
		d := newDisk(t, t.TempDir())
		must(t, os.WriteFile(filepath.Join(d.root, logDir, v1Segment), segment, 0o644))
		_ = Read(t.Context(), d, logDir, byHand{}, part, func(source.Record) {}) // Either outcome is right.
		hand := byHand{stores: make(chan source.Store, 1)}
		feed, err := Open(t.Context(), d, logDir, hand, position)
		if err != nil {
			return
		}
		defer feed.Close()
		batch, err := feed.Plan(t.Context(), position, 0, 2)
		must(t, err)
		readAll(t, d, logDir, hand, batch)
	})
}

func FuzzRecords(f *testing.F) {
	f.Add(appendRecords(nil, v1Records, time.Time{}))
	f.Fuzz(func(t *testing.T, data []byte) {
		for in := (recordReader{data: data}); len(in.data) > 0; {
			record, err := in.next(true)
			if err != nil {
				return
			}
			again := recordReader{data: appendRecords(nil, []source.Record{record}, record.Time)}
			if got, err := again.next(true); err != nil || got != record {
				t.Fatalf("%+v came back as %+v (%v)", record, got, err)
			}
		}
	})
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}
