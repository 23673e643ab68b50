package replica

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/transfer"
	"tusker/plugins/storage"
)

const testBlock = 7

// smallChunks makes a segment 4 KiB, so that short replicas have several.
var smallChunks = transfer.Checksum{Type: hadooppb.ChecksumType_CHECKSUM_CRC32C, ChunkSize: 8}

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
}

func must(t tester, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("%v", err)
	}
}

func wantError(t tester, what string, got, want error) {
	if !errors.Is(got, want) {
		t.Helper()
		t.Fatalf("%s: got error %v, want %v", what, got, want)
	}
}

func optionsFor(b *backend) Options {
	return Options{Cluster: "ours", Log: slog.New(slog.DiscardHandler), Volumes: []Volume{{Name: "test", Backend: b, StagingDir: stagingDir}}}
}

func openStore(t tester, b *backend) *Store {
	s, err := open(t.Context(), optionsFor(b), b.disk)
	must(t, err)
	return s
}

func write(w *Writer, offset int64, data []byte) error {
	return w.Write(offset, w.request.Checksum.AppendSums(nil, data), data)
}

func text(n int) []byte { return bytes.Repeat([]byte("0123456789abcdefg"), n/17+1)[:n] }

func begin(t tester, s *Store, id int64, data []byte) *Writer {
	w, err := s.Create(Request{ID: id, Stamp: 5, Checksum: smallChunks})
	must(t, err)
	must(t, write(w, 0, data))
	return w
}

func put(t tester, s *Store, id int64, data []byte) {
	w := begin(t, s, id, data)
	defer w.Close()
	must(t, w.Finalize(t.Context()))
}

func readRange(t tester, r *Reader, offset, end int64) (content []byte) {
	must(t, r.walkVerified(t.Context(), offset, end, func(data []byte) error {
		content = append(content, data...)
		return nil
	}))
	return content
}

func contentOf(t tester, s *Store) []byte {
	r, err := s.Open(t.Context(), testBlock, 0)
	must(t, err)
	defer r.Close()
	return readRange(t, r, 0, r.Length)
}

func unpaced(int) error { return nil }

func TestAnyRangeIsReadInWholeChunks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := openStore(t, newBackend(newDisk(), rapid.Bool().Draw(t, "local")))
		data := text(rapid.IntRange(1, 13000).Draw(t, "length"))
		put(t, s, testBlock, data)
		r, err := s.Open(t.Context(), testBlock, 5)
		must(t, err)
		offset := rapid.Int64Range(0, r.Length-1).Draw(t, "offset")
		end := rapid.Int64Range(offset+1, r.Length).Draw(t, "end")
		if got, want := readRange(t, r, offset, end), data[offset/8*8:min((end+7)/8*8, r.Length)]; !bytes.Equal(got, want) {
			t.Fatalf("read %d bytes, want %d", len(got), len(want))
		}
	})
}

func TestReaderKeepsItsViewOfAGrowingReplica(t *testing.T) {
	s, data := openStore(t, newBackend(newDisk(), true)), text(100)
	w := begin(t, s, testBlock, data[:13])
	w.Acked(10)
	r, err := s.Open(t.Context(), testBlock, 5)
	must(t, err)
	must(t, write(w, 8, data[8:]))
	if got := readRange(t, r, 0, r.Length); !bytes.Equal(got, data[:13]) {
		t.Errorf("read %q", got)
	}
	if visible, err := s.VisibleLength(testBlock, 5); visible != 10 || err != nil {
		t.Errorf("visible length %d, %v; want the 10 bytes acked", visible, err)
	}
}

func TestAppendTranslatesAnotherChecksum(t *testing.T) {
	s, data := openStore(t, newBackend(newDisk(), true)), text(9000)
	put(t, s, testBlock, data[:13])
	other := transfer.Checksum{Type: hadooppb.ChecksumType_CHECKSUM_CRC32, ChunkSize: 13}
	w, err := s.Reopen(t.Context(), Request{ID: testBlock, Stamp: 5, Checksum: other}, Expect{5, 13, 13})
	must(t, err)
	must(t, write(w, 13, data[13:]))
	if !bytes.Equal(contentOf(t, s), data) {
		t.Error("the content differs")
	}
}

func TestAnAppendStartsFromTheLengthOfTheCopyThatReplacedALongerReplica(t *testing.T) {
	s, ctx := openStore(t, newBackend(newDisk(), true)), t.Context()
	stale := begin(t, s, testBlock, text(100))
	stale.Acked(100)
	must(t, stale.Finalize(ctx))
	stale.Close()
	copied, err := s.Receive(Request{ID: testBlock, Stamp: 6, Checksum: smallChunks})
	must(t, err)
	must(t, errors.Join(write(copied, 0, text(50)), copied.Finalize(ctx)))
	copied.Close()
	_, err = s.Reopen(ctx, Request{ID: testBlock, Stamp: 7, Checksum: smallChunks}, Expect{6, 50, 50})
	must(t, err)
	if visible, err := s.VisibleLength(testBlock, 7); visible != 50 || err != nil {
		t.Errorf("visible length %d, %v; want 50", visible, err)
	}
}

func TestAReplicaVanishesOnlyFromAVolumeThatAnswers(t *testing.T) {
	b := newBackend(newDisk(), true)
	s := openStore(t, b)
	put(t, s, testBlock, text(100))
	must(t, b.Remove(b.files()[0]))
	for _, away := range []bool{true, false} {
		b.dead.Store(away)
		if _, err := s.Open(t.Context(), testBlock, 5); err == nil || (s.Len() == 1) != away {
			t.Errorf("with the volume away: %v, it lists %d replicas after %v", away, s.Len(), err)
		}
	}
}

func TestConflictingRequestsChangeNothing(t *testing.T) {
	s, ctx := openStore(t, newBackend(newDisk(), true)), t.Context()
	w := begin(t, s, testBlock, text(100))
	stamped := func(stamp uint64) Request { return Request{ID: testBlock, Stamp: stamp, Checksum: smallChunks} }
	errorOf := func(_ any, err error) error { return err }
	copyOf := func(stamp uint64, length int) error {
		w, err := s.Receive(stamped(stamp))
		must(t, err)
		defer w.Close()
		return errors.Join(write(w, 0, text(length)), w.Finalize(ctx))
	}
	for what, err := range map[string]error{
		"second create":         errorOf(s.Create(stamped(6))),
		"packet after a gap":    write(w, 104, text(8)),
		"read of a later stamp": errorOf(s.Open(ctx, testBlock, 6)),
		"reopen of stale":       errorOf(s.Reopen(ctx, stamped(7), Expect{6, 0, 100})),
		"reopen with old stamp": errorOf(s.Reopen(ctx, stamped(4), Expect{4, 0, 100})),
		"reopen of too short":   errorOf(s.Reopen(ctx, stamped(6), Expect{5, 101, 200})),
		"reopen of too long":    errorOf(s.Reopen(ctx, stamped(6), Expect{5, 0, 99})),
		"old recovery":          errorOf(s.BeginRecovery(testBlock, 4)),
		"recovery not begun":    s.FinishRecovery(ctx, testBlock, 6, 100),
		"older copy":            copyOf(4, 200),
		"copy over a writer":    copyOf(5, 100),
	} {
		wantError(t, what, err, ErrConflict)
	}
	wantError(t, "damaged packet", w.Write(100, make([]byte, 4), text(4)), transfer.ErrChecksum)
	s.DeleteExactly(Info{testBlock, 5, 99, Writing})
	must(t, w.Finalize(ctx))
	wantError(t, "shorter copy", copyOf(5, 99), ErrConflict)
	if got := s.Stat(testBlock); got != (Info{testBlock, 5, 100, Finalized}) {
		t.Errorf("the replica is now %+v", got)
	}
}

func TestRecoveryStopsAndBarsWriters(t *testing.T) {
	s, ctx := openStore(t, newBackend(newDisk(), true)), t.Context()
	stopped := false
	w, err := s.Create(Request{ID: testBlock, Stamp: 5, Checksum: smallChunks, Stop: func() { stopped = true }})
	must(t, err)
	must(t, write(w, 0, text(100)))
	for _, stamp := range []uint64{7, 8} {
		if info, err := s.BeginRecovery(testBlock, stamp); err != nil || !stopped || info != (Info{testBlock, 5, 100, Writing}) {
			t.Fatalf("found %+v, %v; writer stopped: %v", info, err, stopped)
		}
	}
	wantError(t, "write", write(w, 100, text(1)), ErrStopped)
	_, err = s.Reopen(ctx, Request{ID: testBlock, Stamp: 6, Checksum: smallChunks}, Expect{5, 0, 100})
	wantError(t, "reopen", err, ErrConflict)
	wantError(t, "overtaken recovery", s.FinishRecovery(ctx, testBlock, 7, 50), ErrConflict)
	must(t, errors.Join(s.FinishRecovery(ctx, testBlock, 8, 50), s.FinishRecovery(ctx, testBlock, 8, 50)))
	if got := contentOf(t, s); !bytes.Equal(got, text(50)) {
		t.Errorf("recovered %q", got)
	}
}

func TestVerifyCondemnsDamageAndRecoveryDoesNotBlessIt(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"data":   func(b []byte) []byte { b[len(b)-1] ^= 1; return b },
		"CRC":    func(b []byte) []byte { b[headerBytes] ^= 1; return b },
		"header": func(b []byte) []byte { b[10] ^= 1; return b },
		"length": func(b []byte) []byte { return b[:len(b)-1] },
	} {
		for _, local := range []bool{true, false} {
			d := newDisk()
			s := openStore(t, newBackend(d, local))
			put(t, s, testBlock, text(7))
			file := d.find(d.files()[0])
			intact := file.states
			file.states = [][]byte{damage(slices.Clone(last(intact)))}
			if name != "CRC" { // The header has a copy of the last CRC.
				_, err := s.BeginRecovery(testBlock, 6)
				wantError(t, name, errors.Join(err, s.FinishRecovery(t.Context(), testBlock, 6, 3)), ErrCorrupt)
				wantError(t, name, s.Verify(t.Context(), testBlock, unpaced), ErrCorrupt)
				if got := s.Stat(testBlock).State; got != Corrupt {
					t.Errorf("with damaged %s the replica is %v", name, got)
				}
				file.states = intact
			}
			if err := s.Verify(t.Context(), testBlock, unpaced); err != nil || s.Stat(testBlock).State != Finalized {
				t.Errorf("%s: a readable replica is %v, %v", name, s.Stat(testBlock).State, err)
			}
		}
	}
}

func TestRotInSyncedBytesIsNotTakenForALostTail(t *testing.T) {
	d := newDisk()
	must(t, begin(t, openStore(t, newBackend(d, true)), testBlock, text(100)).Sync())
	last(d.find(d.files()[0]).states)[layoutOf(smallChunks).dataAt(50)] ^= 1
	if got := openStore(t, newBackend(d, true)).Stat(testBlock); got.State != Corrupt {
		t.Errorf("found %+v", got)
	}
}

func TestVanishedReplicaIsAnnouncedGone(t *testing.T) {
	d := newDisk()
	s := openStore(t, newBackend(d, true))
	put(t, s, testBlock, text(10))
	feed := s.Watch()
	feed.Take()
	must(t, d.Remove(d.files()[0]))
	if _, err := s.Open(t.Context(), testBlock, 0); err == nil {
		t.Fatal("opened a replica that has no file")
	}
	if diff := cmp.Diff(Changes{Replicas: []Info{{ID: testBlock}}}, feed.Take()); diff != "" {
		t.Error(diff)
	}
}

func TestQuarantineOutlastsARestartAndKeepsTheBytes(t *testing.T) {
	d := newDisk()
	s := openStore(t, newBackend(d, true))
	put(t, s, 1, text(10))
	begin(t, s, 2, text(10))
	before := d.files()
	must(t, errors.Join(s.Quarantine(t.Context(), 1), s.Quarantine(t.Context(), 2)))
	restarted := openStore(t, newBackend(d, true))
	must(t, restarted.emptyTrash(t.Context(), restarted.volumes[0]))
	if served := append(s.List(), restarted.List()...); len(served) > 0 || !slices.Equal(d.files(), before) {
		t.Errorf("serves %v and holds %v", served, d.files())
	}
}

func TestVolumeOfAnotherClusterIsRefused(t *testing.T) {
	b := newBackend(newDisk(), true)
	openStore(t, b)
	o := optionsFor(b)
	o.Cluster = "theirs"
	if _, err := open(t.Context(), o, b.disk); err == nil || !strings.Contains(err.Error(), "ours, and this is theirs") {
		t.Errorf("got %v", err)
	}
}

func TestFullVolumeIsPassedOverAndThenNamed(t *testing.T) {
	d := newDisk()
	full, roomy := newBackend(d, true), newBackend(d, true)
	full.available = 0
	o := optionsFor(full)
	o.Volumes = append(o.Volumes, Volume{Name: "roomy", Backend: roomy})
	s, err := open(t.Context(), o, d)
	must(t, err)
	for _, size := range []int64{1, 1, 1 << 40} {
		if v, err := s.chooseVolume(size); err != nil || v.name != "roomy" {
			t.Fatalf("for %d bytes: chose %v, %v", size, v, err)
		}
	}
	roomy.available = 0
	must(t, s.volumes[1].probe(t.Context()))
	_, err = s.Create(Request{ID: 1, Checksum: smallChunks})
	wantError(t, "create", err, storage.ErrNoSpace)
}

func TestVolumeThatFailsIsDoubtedNeverEmptied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisk()
		b := newBackend(d, true)
		s := openStore(t, b)
		put(t, s, 1, text(10))
		put(t, s, 2, text(10))
		before := d.files()

		b.halfListed.Store(true)
		s = openStore(t, b)
		feed := s.Watch()
		go s.Tend(t.Context(), time.Minute)
		expect := func(after time.Duration, when string, replicas int, full, incomplete bool) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if got := feed.Take(); len(s.List()) != replicas || got.Full != full || got.Incomplete != incomplete || !slices.Equal(d.files(), before) {
				t.Fatalf("%s: serves %v, announces %+v, holds %v", when, s.List(), got, d.files())
			}
		}
		expect(time.Hour, "while the listing fails", 0, true, true)
		if info, err := s.BeginRecovery(1, 9); err == nil {
			t.Errorf("recovery was told %+v", info)
		}
		b.halfListed.Store(false)
		expect(time.Minute, "once it is listed", 2, true, false)
		b.dead.Store(true)
		expect(50*time.Second, "shortly after it dies", 2, false, false)
		expect(20*time.Second, "when it has expired", 0, false, true)
		b.dead.Store(false)
		expect(time.Minute, "when it is back", 2, true, false)
	})
}

const goldenName = "blk_7_5_1700000000000000_4100.replica"

func goldenStore(t *testing.T, edit func([]byte)) (*Store, []byte) {
	golden, err := os.ReadFile(path.Join("testdata", goldenName))
	must(t, err)
	edit(golden)
	b := newBackend(newDisk(), true)
	must(t, b.Put(t.Context(), goldenName, 0, bytes.NewReader(golden)))
	return openStore(t, b), golden
}

func TestFormatVersion1IsReadAndWritten(t *testing.T) {
	s, golden := goldenStore(t, func([]byte) {})
	if !bytes.Equal(contentOf(t, s), text(4100)) {
		t.Error("the content differs")
	}
	d := newDisk()
	put(t, openStore(t, newBackend(d, true)), testBlock, text(4100))
	if !bytes.Equal(last(d.find(d.files()[0]).states), golden) {
		t.Error("the format has changed without a new version")
	}
}

func TestNewerFormatIsRefusedButNotCondemned(t *testing.T) {
	s, _ := goldenStore(t, func(b []byte) {
		b[len(magic)]++
		binary.BigEndian.PutUint32(b[44:], crc32.ChecksumIEEE(b[:44]))
	})
	err := s.Verify(t.Context(), testBlock, unpaced)
	if err == nil || !strings.Contains(err.Error(), "upgrade Tusker") || s.Stat(testBlock).State != Finalized {
		t.Errorf("got %v, and the replica is %v", err, s.Stat(testBlock).State)
	}
}

func FuzzName(f *testing.F) {
	f.Add(goldenName)
	f.Add("blk_-16_0_1_0.open")
	f.Fuzz(func(t *testing.T, name string) {
		if _, ok := parseName(name); ok && storage.CheckKey(name+quarantineSuffix) != nil {
			t.Fatalf("accepted %q, which is no key", name)
		}
	})
}

func FuzzStagedFile(f *testing.F) {
	golden, err := os.ReadFile(path.Join("testdata", goldenName))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(golden)
	f.Add(golden[:2100])
	f.Fuzz(func(t *testing.T, content []byte) {
		b := newBackend(newDisk(), true)
		must(t, b.link(path.Join(stagingDir, "blk_7_5_1_0.open"), &inode{states: [][]byte{content}}))
		if s := openStore(t, b); s.Stat(testBlock).State == Interrupted {
			must(t, s.Verify(t.Context(), testBlock, unpaced))
		}
	})
}
