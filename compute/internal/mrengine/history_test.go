package mrengine

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tusker/compute/internal/stage"
	"tusker/compute/internal/submission"
	"tusker/compute/internal/textinput"
	"tusker/compute/internal/yarnpb"
)

func twoMaps() *plan {
	split := textinput.Split{Pieces: []textinput.Piece{{File: "/in", Length: 9}}}
	return &plan{Splits: []textinput.Split{split, split}, Reducers: 1}
}

func readStored(t testing.TB, name string) []byte {
	stored, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return bytes.TrimSpace(stored)
}

// In the stored history map 0 runs twice, and map 1 is dropped after a success.
func TestStoredHistoryGivesStoredResult(t *testing.T) {
	stored := readStored(t, "history-v1.json")
	records, err := decodeHistory(stored, twoMaps())
	if err != nil {
		t.Fatal(err)
	}
	if written, err := json.Marshal(historyFile{historyVersion, records}); err != nil || !bytes.Equal(written, stored) {
		t.Errorf("the format changed without its version: %s, %v", written, err)
	}
	l := newLedger()
	for _, r := range records {
		if err := l.enter(r); err != nil {
			t.Fatal(err)
		}
	}
	stored = readStored(t, "result-v1.json")
	got := l.result(twoMaps())
	if want, err := decodeResult(stored); err != nil || !cmp.Equal(*got, want) || !bytes.Equal(got.encode(), stored) {
		t.Errorf("got %s, %v", got.encode(), err)
	}

	_, newerHistory := decodeHistory([]byte(`{"Version":2}`), twoMaps())
	_, newerResult := decodeResult([]byte(`{"Version":2}`))
	t.Setenv(submission.MapReduce.Variable, `{"Version":2}`)
	_, newerInvocation := submission.MapReduce.Take()
	for _, err := range []error{newerHistory, newerResult, newerInvocation} {
		if err == nil || !strings.Contains(err.Error(), "format 2") {
			t.Errorf("a newer format: got %v", err)
		}
	}
}

func FuzzHistory(f *testing.F) {
	f.Add(readStored(f, "history-v1.json"))
	f.Add([]byte(`{"Version":1,"Records":[{"Stage":2,"Change":"succeeded"}]}`))
	f.Fuzz(func(_ *testing.T, data []byte) {
		records, _ := decodeHistory(data, twoMaps())
		var history []stage.Record
		for _, r := range records {
			history = append(history, r.Record)
		}
		newScheduler(twoMaps(), nil, 2).Recover(history)
	})
}

func TestStatusLeavesOutAResultThatCannotFit(t *testing.T) {
	s := status{Result: &Result{Dropped: []string{strings.Repeat("x", yarnpb.MaxResultBytes)}}}
	s.add(Event{})
	if data := s.encode(); len(data) > yarnpb.MaxResultBytes {
		t.Errorf("%d bytes", len(data))
	}
}
