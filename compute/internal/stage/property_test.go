package stage

import (
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// world plays the cluster around a scheduler. An output's lineage names the
// version of every task that went into it, and its digest follows from that.
type world struct {
	*Scheduler
	running   []Attempt
	started   []Attempt
	inputs    map[Attempt][]Attempt
	lineage   map[Attempt]map[TaskID]int
	available map[Attempt]bool
	failures  map[TaskID]int
	exhausted map[TaskID]bool // has failed for good
	history   []Record
}

var worldNodes = []string{"a1", "a2", "b1"}

func drawStages(t *rapid.T) []Stage {
	stages := make([]Stage, rapid.IntRange(1, 4).Draw(t, "stages"))
	for i := range stages {
		stages[i] = Stage{Name: fmt.Sprint("s", i), MaxAttempts: 4, Tasks: make([]Task, rapid.IntRange(0, 3).Draw(t, "tasks"))}
		stages[i].Speculative = rapid.Bool().Draw(t, "speculative")
		if rapid.Bool().Draw(t, "tolerant") {
			stages[i].MaxAttempts, stages[i].MaxDropped = 1, 2
		}
		for parent := range i {
			if rapid.IntRange(0, 2).Draw(t, "edge") > 0 {
				stages[i].Parents = append(stages[i].Parents, parent)
			}
		}
	}
	return stages
}

func (w *world) assign(t *rapid.T, node string) {
	w.AddNode(node, node[:1])
	if a, ok := w.Assign(node, ""); ok {
		w.inputs[a] = w.Inputs(a.TaskID)
		for _, input := range w.inputs[a] {
			if !w.available[input] {
				t.Fatalf("%v was told to read %v, which is not there", a, input)
			}
		}
	}
}

func (w *world) succeed(a Attempt, version int) {
	if w.lineage[a] == nil {
		w.lineage[a] = map[TaskID]int{a.TaskID: version}
		for _, input := range w.inputs[a] {
			maps.Copy(w.lineage[a], w.lineage[input])
		}
	}
	digest := fnv.New64()
	fmt.Fprint(digest, w.lineage[a])
	w.Succeeded(a, digest.Sum64())
}

func (w *world) check(t *rapid.T) {
	for _, r := range w.Drain() {
		w.running = slices.DeleteFunc(w.running, func(a Attempt) bool { return a == r.Attempt })
		w.available[r.Attempt] = r.Change == Succeeded || r.Change == Recovered
		if r.Lasting() {
			w.history = append(w.history, r)
		}
		switch r.Change {
		case Started:
			if slices.ContainsFunc(w.started, func(a Attempt) bool {
				return a.TaskID == r.TaskID && (a.Master == r.Master && a.Number == r.Number || w.available[a])
			}) || w.attemptsOf(r.TaskID) > 1 || w.attemptsOf(r.TaskID) == 1 && !w.stages[r.Stage].Speculative {
				t.Fatalf("%v started beside another attempt of its task", r.Attempt)
			}
			w.running, w.started = append(w.running, r.Attempt), append(w.started, r.Attempt)
		case Failed:
			if w.failures[r.TaskID]++; w.failures[r.TaskID] >= w.stages[r.Stage].MaxAttempts && w.attemptsOf(r.TaskID) == 0 {
				w.exhausted[r.TaskID] = true
			}
		case Dropped:
			w.exhausted[r.TaskID] = true
		}
	}
	byStage, exhausted := map[int]int{}, false
	for task := range w.exhausted {
		byStage[task.Stage]++
		exhausted = exhausted || byStage[task.Stage] > w.stages[task.Stage].MaxDropped
	}
	if _, failed := errors.AsType[*TaskError](w.Err()); failed != exhausted {
		t.Fatalf("failures %v, but the job's error is %v", w.failures, w.Err())
	}
}

func (w *world) attemptsOf(id TaskID) int {
	return len(slices.DeleteFunc(slices.Clone(w.running), func(a Attempt) bool { return a.TaskID != id }))
}

// restart replaces the scheduler with one that has read some of the history,
// and has found some result files missing.
func (w *world) restart(t *rapid.T) {
	var stages []Stage
	for _, st := range w.ordered {
		stages = append(stages, st.Stage)
	}
	policy := w.policy
	policy.Master++
	history := slices.DeleteFunc(w.history[:len(w.history)-rapid.IntRange(0, len(w.history)).Draw(t, "unwritten")], func(r Record) bool {
		return r.Change == Succeeded && w.stages[r.Stage].result && rapid.IntRange(0, 3).Draw(t, "missing") == 3
	})
	w.Scheduler, w.running, w.history = New(stages, policy), nil, nil
	clear(w.available)
	clear(w.failures)
	clear(w.exhausted)
	w.Recover(history)
	w.check(t)
	w.history = history
}

// heal lets everything succeed from now on, which must finish the job.
func (w *world) heal(t *rapid.T) {
	for round := 0; !w.Done() && w.Err() == nil; round++ {
		if round > 1000 {
			t.Fatal("the job makes no progress")
		}
		for _, node := range worldNodes {
			w.assign(t, node)
			w.check(t)
		}
		for _, a := range slices.Clone(w.running) {
			w.succeed(a, 0)
		}
		w.check(t)
	}
}

func (w *world) checkResultsAgree(t *rapid.T) {
	versions := map[TaskID]int{}
	for i, st := range w.ordered {
		if !st.result {
			continue
		}
		for _, result := range w.Outputs(i) {
			if !w.available[result] {
				t.Fatalf("result %v did not succeed, or was rolled back", result)
			}
			for task, version := range w.lineage[result] {
				if w.exhausted[task] {
					t.Fatalf("result %v was made from %v, which is said to be dropped", result, task)
				}
				if other, seen := versions[task]; seen && other != version {
					t.Fatalf("results mix versions %d and %d of %v", version, other, task)
				}
				versions[task] = version
			}
		}
	}
}

func TestResultsAgreeThroughAnyFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := testPolicy
		policy.MaxRollbacks, policy.MaxFetchFailures = 1000, 1000
		w := &world{
			Scheduler: New(drawStages(t), policy),
			inputs:    map[Attempt][]Attempt{}, lineage: map[Attempt]map[TaskID]int{},
			available: map[Attempt]bool{}, failures: map[TaskID]int{}, exhausted: map[TaskID]bool{},
		}
		for range 150 {
			if w.Done() || w.Err() != nil {
				break
			}
			w.step(t)
			w.check(t)
		}
		if w.heal(t); w.Done() {
			w.checkResultsAgree(t)
		}
	})
}

func (w *world) step(t *rapid.T) {
	node := rapid.SampledFrom(worldNodes).Draw(t, "node")
	w.assign(t, node)
	w.check(t)
	if len(w.running) == 0 {
		return
	}
	a := rapid.SampledFrom(w.running).Draw(t, "attempt")
	switch rapid.SampledFrom([]string{"succeed", "succeed", "succeed", "wait", "lose", "fetch", "kill", "fail", "late", "tick", "tick", "restart"}).Draw(t, "event") {
	case "succeed":
		w.succeed(a, rapid.IntRange(0, 1).Draw(t, "version"))
	case "lose":
		w.NodeLost(node, "")
	case "fetch":
		if len(w.inputs[a]) > 0 {
			w.FetchFailed(a, rapid.SampledFrom(w.inputs[a]).Draw(t, "producer"), rapid.Bool().Draw(t, "unreachable"), "")
		}
	case "kill":
		w.Killed(a, "")
	case "fail":
		w.Failed(a, "")
	case "late":
		w.succeed(rapid.SampledFrom(w.started).Draw(t, "old attempt"), 2)
	case "restart":
		w.restart(t)
	case "tick":
		w.Tick(11 * time.Second)
	}
}
