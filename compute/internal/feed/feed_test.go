package feed

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"tusker/compute/internal/store"
	"tusker/compute/source"
)

func TestReplayableSourcePassesThrough(t *testing.T) {
	files, watched := store.Local(t.TempDir()), source.Directory{Path: "in"}
	must(t, files.Mkdir(t.Context(), "in"))
	f, err := Open(t.Context(), files, logDir, watched, nil)
	must(t, err)
	start, err := f.Plan(t.Context(), nil, 0, 0)
	must(t, err)
	must(t, store.WriteFile(t.Context(), files, "in/a", []byte("one\ntwo\n")))
	batch, err := f.Plan(t.Context(), start.To, 0, 0)
	must(t, err)
	if got := values(readAll(t, files, logDir, watched, batch)); len(start.To) == 0 || !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("started at %q and got %q", start.To, got)
	}
	must(t, errors.Join(f.Commit(t.Context(), batch.To), f.Close()))

	const refusal = `of kind "directory", not "http"`
	_, err = Open(t.Context(), files, logDir, source.HTTP{}, batch.To)
	wantError(t, err, refusal)
	wantError(t, Read(t.Context(), files, logDir, source.HTTP{}, batch.Parts[0], nil), refusal)
}

type onlyAKind struct{}

func (onlyAKind) Kind() string { return "nothing" }

func TestIncompleteSourceIsRefused(t *testing.T) {
	_, err := Open(t.Context(), nil, logDir, onlyAKind{}, nil)
	wantError(t, err, "feed.onlyAKind is neither")
}

func TestPlanReturnsAReceiversError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, fatal := newDisk(t, t.TempDir()), errors.New("wrong password")
		first := startDriver(t, d, logDir, nil, defaultBounds)
		must(t, first.put("kept"))
		first.fatal <- fatal
		synctest.Wait()
		if _, err := first.Plan(t.Context(), nil, 0, 1); !errors.Is(err, fatal) {
			t.Errorf("got %v", err)
		}
		must(t, first.Close())
		second := startDriver(t, d, logDir, nil, defaultBounds)
		defer second.Close()
		if got := readAll(t, d, logDir, second.byHand, second.plan(t, nil, 0, 1)); len(got) != 1 || got[0].Value != "kept" || got[0].Time.IsZero() {
			t.Errorf("got %+v", got)
		}
	})
}
