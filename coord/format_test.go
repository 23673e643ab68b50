package coord

import (
	"bytes"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"pgregory.net/rapid"

	"tusker/coord/vitals"
)

// Values as format 1 stored them in etcd.
const (
	batchV1    = "01e96632d9ac02036f6e6500057468726565"
	memberV1   = `{"format":1,"role":"datanode","id":"d","state":"dead","pid":7,"host":"h","rack":"/r","rpc":"h:1","http":"","dir":"/d","node":"n","control":"h:2","data":"h:3"}`
	eventV1    = `{"format":1,"time":"2026-01-02T03:04:05Z","kind":"failure","role":"nimbus","node":"n","subject":"s","text":"t"}`
	ailmentsV1 = `{"format":1,"ailments":[{"subject":"s","severity":"failing","what":"w","remedy":"r"}]}`
	revokedV1  = `{"format":1,"before":"2026-01-02T03:04:05Z"}`
)

func TestFormat1StillOpens(t *testing.T) {
	value, _ := hex.DecodeString(batchV1)
	if first, records, err := decodeBatch(value); err != nil || first != 300 || string(bytes.Join(records, []byte("|"))) != "one||three" {
		t.Errorf("batch: %d, %q, %v", first, records, err)
	}
	want := Member{Role: DataNode, ID: "d", State: Dead, PID: 7, Host: "h", Rack: "/r", RPC: "h:1", Dir: "/d", Node: "n", Control: "h:2", Data: "h:3"}
	if record, err := decodeMember(&mvccpb.KeyValue{Value: []byte(memberV1)}); err != nil || record.Member != want {
		t.Errorf("member: %+v, %v", record, err)
	}
	var event eventRecord
	if err := decode("event", []byte(eventV1), &event); err != nil || event.Event != (Event{time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Failure, Nimbus, "n", "s", "t", ""}) {
		t.Errorf("event: %+v, %v", event, err)
	}
	var said ailmentRecord
	if err := decode("ailments", []byte(ailmentsV1), &said); err != nil || !slices.Equal(said.Ailments, []vitals.Ailment{{Subject: "s", Severity: vitals.Failing, What: "w", Remedy: "r"}}) {
		t.Errorf("ailments: %+v, %v", said, err)
	}
	var revoked revocation
	if err := decode("revocation", []byte(revokedV1), &revoked); err != nil || !revoked.Before.Equal(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)) {
		t.Errorf("revocation: %+v, %v", revoked, err)
	}
	if id, err := ReadIdentity("testdata"); err != nil || id.Node[:4] != "6d0f" || id.Cluster[:4] != "0e6f" || id.Ports["datanode data"] != 9866 {
		t.Errorf("identity: %+v, %v", id, err)
	}
	if fence, err := OpenFence("testdata/fence.json"); err != nil || fence.Admit(41) != nil || !errors.Is(fence.Admit(40), ErrDeposed) {
		t.Errorf("fence: %v", err)
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	_, _, batchErr := decodeBatch([]byte{batchFormat + 1})
	for _, err := range []error{batchErr, decode("a value", []byte(`{"format":2,"epoch":"of another type"}`), new(fenceRecord))} {
		if err == nil || !strings.Contains(err.Error(), "run a newer release") {
			t.Error(err)
		}
	}
}

func TestFenceOutlastsARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fence")
	for _, step := range []struct {
		epoch int64
		want  error
	}{{5, nil}, {4, ErrDeposed}, {5, nil}, {9, nil}, {5, ErrDeposed}} {
		fence, err := OpenFence(path)
		if err == nil {
			err = fence.Admit(step.epoch)
		}
		if !errors.Is(err, step.want) {
			t.Errorf("epoch %d: %v", step.epoch, err)
		}
	}
	if err := os.Truncate(path, 3); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenFence(path); err == nil {
		t.Error("a damaged fence admits everything")
	}
}

func TestNewEpochNeedsNoRoomOnDisk(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fence")
	admit := func(epoch int64) os.FileInfo {
		fence, err := OpenFence(path)
		if err == nil {
			err = fence.Admit(epoch)
		}
		file, missing := os.Stat(path)
		if err != nil || missing != nil {
			t.Fatal(err, missing)
		}
		return file
	}
	if first, next := admit(1), admit(1<<62); !os.SameFile(first, next) || first.Size() != next.Size() {
		t.Error("the file was replaced, or has grown")
	}
}

func TestBatchesRoundTripAndNoticeDamage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.Uint64Range(1, 1<<62).Draw(t, "first")
		records := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "records")
		b := newBatch(first)
		for _, record := range records {
			b.add(record)
		}
		value := b.seal()
		if gotFirst, got, err := decodeBatch(value); err != nil || gotFirst != first || !slices.EqualFunc(got, records, bytes.Equal) {
			t.Fatalf("decoded %d, %q, %v", gotFirst, got, err)
		}
		value[rapid.IntRange(0, len(value)-1).Draw(t, "at")] ^= rapid.ByteRange(1, 255).Draw(t, "flip")
		if _, _, err := decodeBatch(value); err == nil {
			t.Fatal("damage went unnoticed")
		}
	})
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte("\x01\x03one\x00"))
	f.Fuzz(func(t *testing.T, body []byte) {
		sealed := (&batch{encoded: append([]byte{batchFormat, 0, 0, 0, 0}, body...)}).seal()
		if first, records, err := decodeBatch(sealed); err == nil && (first == 0 || len(records) >= len(body)) {
			t.Errorf("read %d records from %d out of %d bytes", len(records), first, len(body))
		}
	})
}

func TestParseEndpoints(t *testing.T) {
	got, err := ParseEndpoints("a:1, http://b:2/,c,[::1]:3,https://D,fd00:0::1,[::2],a:1")
	if want := []string{"a:1", "b:2", "c:2379", "[::1]:3", "d:2379", "[fd00::1]:2379", "[::2]:2379"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("%q, %v", got, err)
	}
	for _, bad := range []string{"", "a:1,", ":1", "a:b", "a:70000", "ftp://a:1"} {
		if got, err := ParseEndpoints(bad); err == nil {
			t.Errorf("%q gave %q", bad, got)
		}
	}
}
