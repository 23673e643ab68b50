package supervisor

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
)

const grace = 5 * time.Second

// node is a plan with a launcher that does as it is told.
type node struct {
	*plan
	t         rapid.TB
	now       time.Time
	etcd      map[string][]byte
	processes []process
	last      steps
	starts    int
}

func newNode(t rapid.TB, slots int) *node {
	return &node{plan: newPlan("here", slots, grace), t: t, now: time.Unix(1_700_000_000, 0), etcd: map[string][]byte{}}
}

// assign puts a topology's slots here with these placements; a negative one is elsewhere.
func (n *node) assign(id string, stopping bool, placements ...int) {
	t := &stormpb.Topology{Version: stormpb.StoreVersion, Definition: &stormpb.Definition{Id: id}, Stopping: stopping}
	for _, placement := range placements {
		slot := &stormpb.Slot{Placement: uint64(placement), Node: "here"}
		if placement < 0 {
			slot = &stormpb.Slot{Placement: uint64(-placement), Node: "there"}
		}
		t.Slots = append(t.Slots, slot)
	}
	value, err := proto.Marshal(t)
	if err != nil {
		n.t.Fatal(err)
	}
	n.etcd[stormpb.Prefix+id] = value
}

func (n *node) watch() error {
	var entries []coord.Entry
	for _, key := range slices.Sorted(maps.Keys(n.etcd)) {
		entries = append(entries, coord.Entry{Key: key, Value: n.etcd[key]})
	}
	return n.see(entries)
}

func (n *node) mustWatch() {
	if err := n.watch(); err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) restart() { n.plan = newPlan("here", n.slots, grace) }

func (n *node) end(id string, code int32) {
	n.processes[slices.IndexFunc(n.processes, func(p process) bool { return p.id() == id })].exit = &yarnpb.Exit{Code: code}
}

// after lets time pass, and decides once.
func (n *node) after(d time.Duration) {
	n.now = n.now.Add(d)
	n.last = n.decide(n.now, slices.Clone(n.processes))
	for _, p := range n.last.kill {
		n.end(p.id(), yarnpb.ExitStopped)
	}
	for _, gone := range n.last.forget {
		if gone.exit == nil {
			n.t.Fatalf("%s was forgotten alive", gone.id())
		}
		n.processes = slices.DeleteFunc(n.processes, func(p process) bool { return p.id() == gone.id() })
	}
	n.processes, n.starts = append(n.processes, n.last.started()...), n.starts+len(n.last.start)
	slices.SortFunc(n.processes, func(a, b process) int { return strings.Compare(a.id(), b.id()) })
}

func (n *node) alive() []process {
	return slices.DeleteFunc(slices.Clone(n.processes), func(p process) bool { return p.exit != nil })
}

func (n *node) want(alive, starts int) {
	n.t.Helper()
	if len(n.alive()) != alive || n.starts != starts {
		n.t.Fatalf("%d run after %d starts, want %d after %d", len(n.alive()), n.starts, alive, starts)
	}
}

func running(t *testing.T, slots int) *node {
	n := newNode(t, slots)
	n.assign("t", false, 1, -2)
	n.mustWatch()
	n.after(0)
	n.want(1, 1)
	return n
}

func TestOnlyRepeatedEarlyDeathsDelayARestart(t *testing.T) {
	n := running(t, 2)
	const ms = time.Millisecond
	for i, delay := range []time.Duration{0, 100 * ms, 200 * ms, 400 * ms, 800 * ms, 1600 * ms, 3200 * ms, 6400 * ms, 12800 * ms, maxDelay, maxDelay} {
		n.end(n.alive()[0].id(), 1)
		if n.after(ms); delay > 0 {
			if n.want(0, i+1); n.last.wait != delay {
				t.Fatalf("it waits %v, want %v", n.last.wait, delay)
			}
			n.after(delay)
		}
		if n.want(1, i+2); n.last.reports[0].Exits != int32(i+1) || n.last.reports[0].Exit.GetCode() != 1 {
			t.Fatalf("reported %v", n.last.reports)
		}
	}
	n.end(n.alive()[0].id(), 137)
	n.after(steadyAfter)
	n.want(1, 13)
}

func TestAnEarlierRunIsForgottenOnlyOnceItsExitIsKnown(t *testing.T) {
	n := running(t, 2)
	earlier := n.processes[0]
	n.end(earlier.id(), 1)
	n.after(time.Millisecond)
	n.processes = slices.Insert(n.processes, 0, earlier) // The supervisor died before it had removed the record.
	n.restart()
	n.mustWatch()
	n.after(0)
	n.end(earlier.id(), 1)
	n.after(0)
	if n.want(1, 2); len(n.processes) != 1 {
		t.Errorf("it lists %v", n.processes)
	}
}

func TestACleanExitWaitsForEtcdToExplainIt(t *testing.T) {
	n := running(t, 2)
	n.end(n.alive()[0].id(), 0)
	n.after(time.Hour)
	n.assign("t", true, 1, -2)
	n.mustWatch()
	n.after(cleanExitDelay)
	if n.want(0, 1); !n.last.reports[0].Stopping || len(n.processes) > 0 {
		t.Errorf("reported %v, and kept %v", n.last.reports, n.processes)
	}
}

func TestNothingIsStoppedOnDoubt(t *testing.T) {
	n := running(t, 2)
	n.etcd[stormpb.Prefix+"t"] = []byte("\x08\x63")
	if n.watch() == nil {
		t.Fatal("a newer format was read")
	}
	n.end(n.alive()[0].id(), 137)
	n.after(time.Hour)
	n.want(1, 2) // from the last record that it could read

	for _, etcdAnswers := range []bool{false, true} {
		if n.restart(); etcdAnswers && n.watch() == nil {
			t.Fatal("a newer format was read")
		}
		n.after(0)
		n.after(time.Hour)
		n.want(1, 2)
	}
	n.assign("t", false, 1, -2)
	n.mustWatch()
	n.after(time.Hour)
	if n.want(1, 2); n.last.reports[0].Exits != 1 {
		t.Errorf("the adopted worker is reported as %v", n.last.reports)
	}
}

func TestAnUnwantedWorkerIsKilledAfterItsGraceAndOnlyThenReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		slots, successors int
		change            func(*node)
	}{
		"removed":         {2, 0, func(n *node) { clear(n.etcd) }},
		"stopping":        {2, 0, func(n *node) { n.assign("t", true, 1, -2) }},
		"moved away":      {2, 0, func(n *node) { n.assign("t", false, -3, -2) }},
		"placed again":    {2, 1, func(n *node) { n.assign("t", false, 3, -2) }},
		"its port wanted": {1, 1, func(n *node) { clear(n.etcd); n.assign("u", false, 1) }},
	} {
		t.Run(name, func(t *testing.T) {
			n := running(t, c.slots)
			c.change(n)
			n.mustWatch()
			n.after(time.Hour)
			n.after(grace - 1)
			n.want(1, 1)
			n.after(1)
			n.want(0, 1)
			n.after(0)
			n.want(c.successors, 1+c.successors)
		})
	}
}

func TestRandomAssignmentsAndDeaths(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, placements := newNode(t, 4), 0
		wanted := map[string][]int{}
		t.Repeat(map[string]func(*rapid.T){
			"assign": func(t *rapid.T) {
				id := rapid.SampledFrom([]string{"t", "u"}).Draw(t, "id")
				if placements++; wanted[id] == nil {
					wanted[id] = []int{-1, -1}
				}
				wanted[id][rapid.IntRange(0, 1).Draw(t, "slot")] = (placements + 1) * rapid.SampledFrom([]int{1, -1}).Draw(t, "here")
				n.assign(id, false, wanted[id]...)
			},
			"watch":   func(*rapid.T) { n.mustWatch() },
			"restart": func(*rapid.T) { n.restart() },
			"die": func(t *rapid.T) {
				if alive := n.alive(); len(alive) > 0 {
					n.end(rapid.SampledFrom(alive).Draw(t, "victim").id(), rapid.Int32Range(0, 1).Draw(t, "code"))
				}
			},
			"decide": func(t *rapid.T) {
				before := slices.Clone(n.processes)
				n.after(rapid.SampledFrom([]time.Duration{-time.Minute, 0, time.Second, time.Minute}).Draw(t, "time"))
				for _, p := range n.last.kill {
					if wanted[p.Topology][p.Slot] == int(p.Placement) {
						t.Fatalf("%s was killed in its place", p.id())
					}
				}
				for _, p := range n.last.start {
					for _, old := range before {
						if old.Topology == p.Topology && old.Slot == p.Slot && (old.exit == nil || old.id() >= p.id()) {
							t.Fatalf("%s was started beside, or sorts before, %s", p.id(), old.id())
						}
					}
				}
			},
		})
		n.mustWatch()
		for range 4 {
			n.after(24 * time.Hour)
		}
		left := 0
		for id, slots := range wanted {
			for slot, placement := range slots {
				if placement > 0 {
					left++
					if !slices.ContainsFunc(n.alive(), func(p process) bool { return p.Topology == id && int(p.Slot) == slot && int(p.Placement) == placement }) {
						t.Fatalf("slot %d of %s does not run", slot, id)
					}
				}
			}
		}
		if len(n.processes) != left {
			t.Fatalf("%v are listed for %v", n.processes, wanted)
		}
	})
}

func TestNotesOfVersion1AreReadAndNewerOnesRefused(t *testing.T) {
	value, err := os.ReadFile("testdata/note-v1.pb")
	if err != nil {
		t.Fatal(err)
	}
	note, err := decodeNote(value)
	if err != nil || note.Placement != 7 || note.Exits != 3 || (process{WorkerNote: note}).id() != "id-1.2.0000000000000000042" {
		t.Errorf("read %v, %v", note, err)
	}
	for value, want := range map[string]string{"\x08\x02": "run a newer release", "": "damaged", "\xff": "damaged", "\x08\x01": "damaged"} {
		if _, err := decodeNote([]byte(value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", value, err, want)
		}
	}
}
