package nimbus

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
)

var (
	crash       = &yarnpb.Exit{Code: 1, Diagnostics: "no database"}
	cannotFetch = &yarnpb.Exit{Code: yarnpb.ExitLaunchFailed, Diagnostics: "cannot fetch program"}
)

func TestWorkersAreSpreadOverNodesRacksAndLoad(t *testing.T) {
	w := newWorld(t, 4, 4, 4, 4, 4)
	w.machines[1].Rack, w.machines[4].Platform = "0", "darwin/arm64" // Only d is in another rack.
	w.pass(tick)
	w.run("one", 2)
	w.wantNodes("one", "ad")
	w.run("two", 1)
	w.wantNodes("two", "b")
	w.run("many", 200)
	w.wantNodes("many", "cdabdcab") // one worker for each task
}

func TestSubmissionsAreRefusedWithTheRemedy(t *testing.T) {
	for want, spoil := range map[string]func(*world, *stormpb.Definition){
		"tusker storm kill old":    func(_ *world, d *stormpb.Definition) { d.Name = "old" },
		"cannot name a topology":   func(_ *world, d *stormpb.Definition) { d.Name = ".x" },
		"not a topology's id":      func(_ *world, d *stormpb.Definition) { d.Id = "../x" },
		"have 2 free":              func(_ *world, d *stormpb.Definition) { d.Settings["topology.workers"] = "3" },
		"from 1 to 256":            func(_ *world, d *stormpb.Definition) { d.Settings["topology.workers"] = "257" },
		"over the limit of 10000":  func(_ *world, d *stormpb.Definition) { d.Components[1].Tasks = stormpb.MaxTasks },
		"over the limit of 49152":  func(_ *world, d *stormpb.Definition) { d.Fingerprint = strings.Repeat("x", 48<<10) },
		"a name of its own":        func(_ *world, d *stormpb.Definition) { d.Components[1].Name = "in" },
		"has no command":           func(_ *world, d *stormpb.Definition) { d.Launch = nil },
		"is built for plan9/386":   func(_ *world, d *stormpb.Definition) { d.Platform = "plan9/386" },
		"max-topologies":           func(w *world, _ *stormpb.Definition) { w.maxTopologies = 1 },
		"no supervisor is running": func(w *world, _ *stormpb.Definition) { w.machines[0].lose(); w.survey() },
		"cannot start workers: ill": func(w *world, _ *stormpb.Definition) {
			w.report(&stormpb.SupervisorReport{Node: "a", Slots: 3, Ailment: "ill"})
		},
	} {
		w := newWorld(t, 3)
		w.run("old", 1)
		d := w.define("new", 1)
		spoil(w, d)
		w.contains(w.submit(d, false), want)
		if len(w.topologies) != 1 {
			t.Errorf("%q: it was admitted", want)
		}
	}
	w := newWorld(t, 1)
	w.contains(w.submit(w.define("new", 1), true), "etcd is nearly full")
	w.failover()
	if err := w.submit(w.define("new", 1), false); !errors.Is(err, errUnsurveyed) {
		t.Errorf("before the supervisor has reported: %v", err)
	}
}

func TestHealthyWorkersAreNeverMoved(t *testing.T) {
	for name, event := range map[string]func(*world){
		"failover":        (*world).failover,
		"dead supervisor": func(w *world) { w.machines[0].unsupervised, w.machines[0].State = true, coord.Dead },
		"both":            func(w *world) { w.machines[0].unsupervised = true; w.failover() },
		"stall": func(w *world) {
			p := w.postOf("t", 0)
			p.frozen = true // Its heartbeats do not get through, on either side of the stall.
			w.pass(9 * time.Second)
			w.advance(time.Minute)
			w.pass(9 * time.Second)
			p.frozen = false
		},
	} {
		w := newWorld(t, 2, 2, 2)
		w.run("t", 2)
		before := w.pids("t")
		event(w)
		w.pass(3 * time.Minute)
		if after := w.pids("t"); !slices.Equal(before, after) || w.show("t").Workers[0].Restarts != 0 {
			t.Errorf("%s: pids went from %v to %v", name, before, after)
		}
	}
}

func TestADeadWorkerStaysInPlaceAndKeepsItsCounts(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.run("t", 1)
	var acked int64
	for range 5 {
		w.pass(stableAfter + time.Second)
		p := w.postOf("t", 0)
		late := proto.CloneOf(w.named("t").workers[0].report)
		acked += p.acked
		p.end(killed)
		w.pass(tick)
		w.beat(late)
	}
	w.failover()
	w.pass(tick)
	w.wantNodes("t", "a")
	status := w.show("t")
	if totals := status.Components[0].Totals; totals.Acked != acked+2 || totals.Pending != 1 || status.Workers[0].Restarts != 5 || len(status.Errors) != 5 {
		t.Errorf("want %d acked, 1 pending, 5 restarts and 5 errors: %v", acked+2, status)
	}
	w.contains(status.Errors[0].Text, "signal 9")
}

func TestFailingWorkersAreMoved(t *testing.T) {
	for cause, c := range map[string]struct {
		event        func(*world, *post)
		after, until time.Duration
	}{
		"sent no heartbeat for 10s": {func(_ *world, p *post) { p.frozen = true }, 9 * time.Second, 11 * time.Second},
		"no heartbeat for":          {func(w *world, _ *post) { w.machines[0].lose() }, 9 * time.Second, 11 * time.Second},
		"ended 3 times in a row":    {func(w *world, p *post) { w.machines[0].broken = crash; p.end(killed) }, tick, time.Second},
		"could not be started":      {func(w *world, p *post) { w.machines[0].broken = cannotFetch; p.end(killed) }, 0, tick},
		"within 2m0s": {func(_ *world, p *post) {
			p.Process, p.frozen = p.Process+"+", true // restarted, and stuck while its files are fetched
		}, 119 * time.Second, 121 * time.Second},
		"supervisor does not answer": {func(w *world, p *post) {
			p.Process, p.frozen = p.Process+"+", true
			w.pass(tick)
			w.machines[0].unsupervised = true
		}, 4 * time.Second, 6 * time.Second},
	} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t, 1, 1)
			w.run("t", 1)
			c.event(w, w.postOf("t", 0))
			w.pass(c.after)
			w.wantNodes("t", "a")
			w.pass(c.until - c.after)
			w.wantNodes("t", "b")
			w.contains(w.show("t").Errors, cause)
		})
	}
}

func TestAWorkerWithNoRoomWaitsAndSaysWhy(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.run("t", 2)
	w.machines[0].lose()
	w.pass(time.Minute)
	w.wantNodes("t", "-b")
	w.contains(w.show("t").Waiting, "worker 0 has no place, because every supervisor's slots are taken")
	w.addMachine(1)
	w.pass(time.Second)
	w.wantNodes("t", "cb")
}

func TestATopologyThatCrashesEverywhereBacksOffAndIsNeverGivenUp(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.run("t", 1)
	w.machines[0].broken, w.machines[1].broken = crash, crash
	w.postOf("t", 0).end(killed)
	w.pass(10 * time.Minute)
	if moves := w.named("t").record.Placements - 1; moves < 10 || moves > 20 {
		t.Errorf("it was moved %d times", moves)
	}
	w.machines[0].heal()
	w.pass(2 * time.Minute)
	w.wantNodes("t", "a")
	w.contains(w.show("t").Workers[0].State, "running")
}

func TestANewTopologyTriesOtherSupervisors(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	w.machines[0].broken, w.machines[1].unsupervised = cannotFetch, true
	w.succeeds(w.begin("t", 1), 7*time.Second)
	w.wantNodes("t", "c")
}

func TestANewTopologyThatCannotRunFailsWithItsCause(t *testing.T) {
	for failoverAfter := range 12 {
		w := newWorld(t, 2, 2, 2, 2, 2)
		for _, m := range w.machines {
			m.broken = crash
		}
		start := w.begin("t", 2)
		d := w.named("t").record.Definition
		w.pass(time.Duration(failoverAfter) * tick)
		w.failover()
		w.contains(w.await(start, 3*time.Second).Failure, "exit status 1\nno database")
		w.must(w.submit(d, false))
		if w.pass(tick); len(w.records()) > 0 || w.show("t").State != "failed" {
			t.Fatalf("it is still there: %v", w.records())
		}
	}

	w := newWorld(t, 1)
	start := w.begin("t", 1)
	w.supervise(w.machines[0], w.records())
	w.postOf("t", 0).opening = true
	w.pending(start, 119*time.Second, "is opening its spouts and bolts")
	if w.named("t").record.Emitting {
		t.Error("its spouts may emit before all its workers have run")
	}
	w.contains(w.await(start, 3*time.Second).Failure, "nimbus.task.launch.secs")
}

func TestDeactivateWaitsForEveryWorkerAndTakesEffectOnce(t *testing.T) {
	w := newWorld(t, 2)
	w.run("t", 2)
	w.postOf("t", 1).frozen = true
	off := w.given(w.order("t", stormpb.Order_DEACTIVATE))
	w.pending(off, 2*time.Second, "confirm")
	w.postOf("t", 1).frozen = false
	w.succeeds(off, tick)
	w.succeeds(w.given(w.order("t", stormpb.Order_ACTIVATE)), tick)
	w.failover()
	w.contains(w.progress(w.given(off)).Failure, "a later order has made t active")
}

func TestKillDrainsThenStopsThenRemoves(t *testing.T) {
	w := newWorld(t, 2, 2)
	w.run("t", 2)
	w.clogged = true
	kill := w.given(w.order("t", stormpb.Order_KILL))
	w.pending(kill, 20*time.Second, "up to 30s")
	w.contains(w.submit(w.define("t", 1), false), "is being killed")
	w.contains(w.give(w.order("t", stormpb.Order_ACTIVATE)), "is being killed")
	w.failover()
	w.pending(kill, 29*time.Second, "up to 30s")
	w.succeeds(kill, 2*time.Second)

	w.clogged = false
	w.run("t", 2)
	w.succeeds(w.given(kill), 0)
	w.contains(w.show("t").State, "active")
	w.succeeds(w.given(w.order("t", stormpb.Order_KILL)), 2*time.Second) // sooner, since it has drained

	w.run("t", 2)
	w.clogged = true
	w.pending(w.given(w.order("t", stormpb.Order_KILL)), time.Second, "pending tuples")
	hurry := w.order("t", stormpb.Order_KILL)
	hurry.WaitMs = proto.Int64(0)
	w.succeeds(w.given(hurry), time.Second)
}

func TestKillWaitsForAWorkerThatMayStillRun(t *testing.T) {
	w := newWorld(t, 1)
	w.run("t", 1)
	w.postOf("t", 0).frozen, w.machines[0].unsupervised = true, true
	kill := w.order("t", stormpb.Order_KILL)
	kill.WaitMs = proto.Int64(0)
	w.pending(w.given(kill), 9*time.Second, "stopping")
	w.succeeds(kill, 2*time.Second)
}

func TestAKillThatOvertakesItsSubmissionHolds(t *testing.T) {
	w := newWorld(t, 1)
	d := w.define("t", 1)
	w.succeeds(w.given(&stormpb.Order{Request: "kill", Topology: d.Id, Action: stormpb.Order_KILL}), 0)
	w.must(w.submit(d, false))
	w.contains(w.progress(&stormpb.Order{Topology: d.Id}).Failure, "has been killed")
}

func TestRebalance(t *testing.T) {
	w := newWorld(t, 4)
	w.run("t", 2)
	w.succeeds(w.given(w.order("t", stormpb.Order_DEACTIVATE)), tick)
	acked := w.show("t").Components[0].Totals.Acked
	rebalance := func(workers int32, tasks map[string]int32) *stormpb.Order {
		o := w.order("t", stormpb.Order_REBALANCE)
		o.Workers, o.Tasks = workers, tasks
		return o
	}
	w.contains(w.give(rebalance(0, map[string]int32{"nope": 2})), "choose from in, out")
	w.contains(w.give(rebalance(0, map[string]int32{"in": 2})), "only one task")
	w.contains(w.give(rebalance(0, map[string]int32{"out": 0})), "at least one")
	w.contains(w.give(rebalance(5, nil)), "have 4 free")
	w.contains(w.give(rebalance(-1, nil)), "use 1 to 256")

	w.addMachine(4)
	w.pass(tick)
	first := w.given(rebalance(4, map[string]int32{"out": 2}))
	w.contains(w.give(rebalance(1, nil)), "is being rebalanced")
	w.failover()
	w.succeeds(w.given(first), 2*time.Second)
	w.wantNodes("t", "aba")
	w.succeeds(w.given(first), 0)
	w.succeeds(w.given(rebalance(0, map[string]int32{"out": 9})), 2*time.Second)
	w.wantNodes("t", "abab")
	status, record := w.show("t"), w.records()[first.Topology]
	if status.State != "inactive" || record.Emitting || record.Generation != 3 || status.Components[1].Component.Tasks != 9 || status.Components[0].Totals.Acked != acked {
		t.Errorf("got %v with %v", status, record)
	}
}

func TestWhatIsRememberedIsBounded(t *testing.T) {
	w := newWorld(t, 1)
	for i := range rememberedTopologies + 3 {
		w.run(fmt.Sprint(i), 1)
		w.succeeds(w.given(w.order(fmt.Sprint(i), stormpb.Order_KILL)), time.Second)
	}
	if w.failover(); len(w.etcd) != rememberedTopologies || w.statuses("2") != nil || w.show("3").State != "killed" {
		t.Errorf("etcd holds %d keys", len(w.etcd))
	}

	w.pass(tick)
	w.run("t", 1)
	w.remember(w.named("t"), 0, "sneezed")
	r := proto.CloneOf(w.named("t").workers[0].report)
	for i := range 100 {
		r.Components[0].Errors = append(r.Components[0].Errors, &stormpb.ComponentError{UnixMs: w.now.UnixMilli() + 1 + int64(i), Text: strings.Repeat("x", 9000)})
	}
	w.beat(r)
	if kept := w.show("t").Errors; len(kept) != 1+errorsPerSource || len(kept[1].Text) > maxErrorBytes || !strings.HasSuffix(kept[0].Text, "sneezed") {
		t.Errorf("kept %.200v", kept)
	}
}
