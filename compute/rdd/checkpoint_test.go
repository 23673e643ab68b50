package rdd_test

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"tusker/compute/rdd"
)

var update = flag.Bool("update", false, "write the checkpoint in testdata, if there is none")

// everything has each kind of value that is encoded in a way of its own.
type everything struct {
	Small  int8
	Large  uint64
	Below  int
	Real   float64
	Short  float32
	Text   string
	Bytes  []byte
	Flag   bool
	When   time.Time
	List   []string
	Pair   [2]int16
	Lookup map[string]int
	None   *int
}

type progress struct {
	Round  int
	Values everything
	Totals rdd.RDD[rdd.Pair[string, int]]
}

var sample = everything{
	-3, 1 << 63, -70000, -1.5, 2.25, "a\x00b", []byte{0, 255}, true, time.Date(2020, 2, 3, 4, 5, 6, 7, time.UTC),
	[]string{"", "x"}, [2]int16{1, -1}, map[string]int{"k": 1, "j": 2}, nil,
}

// advance counts the alphabet once more.
func advance(s session, p progress) progress {
	totals, err := tryBuild(s, p, func(b *rdd.Builder, p progress) rdd.RDD[rdd.Pair[string, int]] {
		ones := rdd.Map(rdd.Parallelize(b, strings.Split("abcdefgh", "")), func(letter string) rdd.Pair[string, int] { return rdd.KV(letter, 1) })
		if p.Totals.IsZero() {
			return rdd.PartitionBy(ones, 3, nil)
		}
		// The stored side is not shuffled again, so this finds a match only if keys are hashed as they were.
		return rdd.MapValues(rdd.Join(p.Totals, ones), func(j rdd.Joined[int, int]) int { return j.Left + j.Right })
	})
	s.must(err)
	return progress{p.Round + 1, sample, totals}
}

func (s session) requireRound(p progress, round int) {
	s.Helper()
	totals := collect(s, p.Totals)
	s.equal([]any{p.Round, p.Values, len(totals)}, []any{round, sample, 8})
	for _, total := range totals {
		s.equal(total.Value, round)
	}
}

func TestALaterDriverResumesAndFences(t *testing.T) {
	root := t.TempDir()
	local(t, root, nil, func(old session) {
		var p progress
		checkpoint, err := rdd.Resume(old.ctx, old.app, "/ck", &p)
		old.must(err)
		for range 2 {
			p = advance(old, p)
			old.must(checkpoint.Commit(old.ctx, p))
		}
		_, err = rdd.Resume(old.ctx, old.app, "/ck", &p)
		old.refused(err, "opened it already")
		local(t, root, nil, func(s session) {
			var resumed progress
			own, err := rdd.Resume(s.ctx, s.app, "/ck", &resumed)
			s.must(err)
			s.requireRound(resumed, 2)
			for _, late := range []progress{{Round: 9}, advance(old, progress{})} {
				if err := checkpoint.Commit(old.ctx, late); !errors.Is(err, rdd.ErrFenced) {
					t.Errorf("the old driver's commit gave %v", err)
				}
			}
			s.must(own.Commit(s.ctx, advance(s, resumed)))
		})
	})
	local(t, root, nil, func(s session) {
		var p progress
		_, err := rdd.Resume(s.ctx, s.app, "/ck", &p)
		s.must(err)
		s.requireRound(advance(s, p), 4)
		s.equal(len(s.list("ck/checkpoint/"+s.list("ck/checkpoint")[0]+"/data")), 1)
	})
}

func TestStoredCheckpointOpens(t *testing.T) {
	const stored = "testdata/v1"
	if _, err := os.Stat(stored); *update && err != nil {
		if err := os.MkdirAll(stored, 0o755); err != nil {
			t.Fatal(err)
		}
		local(t, stored, nil, func(s session) {
			checkpoint, err := rdd.Resume(s.ctx, s.app, "/", &progress{})
			s.must(err)
			s.must(checkpoint.Commit(s.ctx, advance(s, progress{})))
		})
	}
	opened := func(test func(s session), change func(manifest string) string) {
		root := t.TempDir()
		if err := os.CopyFS(root, os.DirFS(stored)); err != nil {
			t.Fatal(err)
		}
		local(t, root, nil, func(s session) {
			name := filepath.Join("checkpoint", s.list("checkpoint")[0], "manifest")
			manifest, err := os.ReadFile(filepath.Join(root, name))
			s.must(err)
			s.put(name, change(string(manifest)))
			test(s)
		})
	}
	opened(func(s session) {
		var p progress
		_, err := rdd.Resume(s.ctx, s.app, "/", &p)
		s.must(err)
		s.requireRound(p, 1)
		s.requireRound(advance(s, p), 2)
	}, strings.Clone)
	opened(func(s session) {
		_, err := rdd.Resume(s.ctx, s.app, "/", &struct{ Round string }{})
		s.refused(err, "it holds a {Round int;", "asks for a {Round string}")
	}, strings.Clone)
	for want, change := range map[string]func(string) string{
		"it has format 2": func(m string) string { return strings.Replace(m, `"Version":1`, `"Version":2`, 1) },
		"is damaged":      func(m string) string { return m[:len(m)/2] },
	} {
		opened(func(s session) {
			_, err := rdd.Resume(s.ctx, s.app, "/", &progress{})
			s.refused(err, want)
			s.equal(len(s.list("checkpoint/"+s.list("checkpoint")[0]+"/data")), 1)
		}, change)
	}
}

func TestAnRDDThatIsInTheStateTwiceKeepsItsFiles(t *testing.T) {
	type both struct{ Best, Current rdd.RDD[int] }
	root := t.TempDir()
	for driver := range 3 {
		local(t, root, nil, func(s session) {
			var state both
			checkpoint, err := rdd.Resume(s.ctx, s.app, "/ck", &state)
			s.must(err)
			if driver == 0 {
				state.Best = build(s, func(b *rdd.Builder) rdd.RDD[int] { return numbers(b, 3, 1) })
				s.must(checkpoint.Commit(s.ctx, both{state.Best, state.Best}))
				return
			}
			// Once a later RDD's files are gone, those of the first Current have had their turn.
			data := "ck/checkpoint/" + s.list("ck/checkpoint")[0] + "/data"
			s.must(checkpoint.Commit(s.ctx, both{state.Best, build(s, func(b *rdd.Builder) rdd.RDD[int] { return numbers(b, 1, 1) })}))
			state.Current = state.Best
			for deadline := time.Now().Add(time.Minute); len(s.list(data)) > 1 && time.Now().Before(deadline); runtime.GC() {
				s.must(checkpoint.Commit(s.ctx, state))
			}
			s.equal([]any{len(s.list(data)), collect(s, state.Best)}, "[1 [0 1 2]]")
		})
	}
}
