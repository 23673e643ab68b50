package integration

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"tusker/blockstore"
	"tusker/compute/mapreduce"
	"tusker/integration/internal/harness"
)

const (
	taskSucceeded = mapreduce.TaskSucceeded
	taskFailed    = mapreduce.TaskFailed
	taskKilled    = mapreduce.TaskKilled
)

func requireApart(t *testing.T, nodes []string) {
	t.Helper()
	if len(slices.Compact(slices.Sorted(slices.Values(nodes)))) != len(nodes) {
		t.Errorf("one node ran it twice: %v", nodes)
	}
}

// leaveOut takes one map's input out of what the job should give.
func (j *faultJob) leaveOut(m int) {
	for line := range strings.Lines(j.texts[m]) {
		j.counts[strings.TrimSuffix(line, "\n")]--
	}
	maps.DeleteFunc(j.counts, func(_ string, n int) bool { return n == 0 })
	j.texts[m] = ""
}

func TestMapReduceTaskFaults(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Nodes: 3})

	t.Run("Y1 Y3 Y5 failed attempts are retried elsewhere", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 3, reduces: 1, defines: []string{"mapreduce.job.maxtaskfailures.per.tracker=9"},
			plans: map[string]string{"map-0": "error panic", "map-1": "vanish", "reduce": "error"}})
		j.requireExactOutput()
		for _, nodes := range [][]string{
			j.requireHistory("map 0", taskFailed, taskFailed, taskSucceeded),
			j.requireHistory("map 1", taskFailed, taskSucceeded),
			j.requireHistory("map 2", taskSucceeded),
			j.requireHistory("reduce 0", taskFailed, taskSucceeded),
		} {
			requireApart(t, nodes)
		}
		for _, cause := range []string{j.in + "/0: planned error", "panic: planned panic", "exit status 137"} {
			if !strings.Contains(j.Wait().Stderr, cause) {
				t.Errorf("the submitter was not told %q", cause)
			}
		}
	})

	t.Run("Y1 Y5 the fourth failure fails the job", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 2, reduces: 1, plans: map[string]string{"map-1": "vanish panic error error"}})
		j.requireFailure(nil, "map 1 ("+j.in+"/1:0+", "failed 4 times", "planned error", "last words before the error")
		j.requireHistory("map 1", taskFailed, taskFailed, taskFailed, taskFailed)
		j.requireRuns("map-1", 4)
		j.awaitExit(j.arrival("map-1", 4))
		c.awaitIdle(t)
	})

	t.Run("Y1 a panic's stack reaches the submitter", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 1, reduces: 1, plans: map[string]string{"reduce": "panic"}, defines: []string{"mapreduce.reduce.maxattempts=1"}})
		j.requireFailure(nil, "reduce 0 failed once", "planned panic", "points/points.go")
	})

	t.Run("Y4 a hung task is killed with its child, and a working one is not", func(t *testing.T) {
		// Map 2 would make the others slow by comparison, if speculation were not off.
		j := c.submit(t, jobSpec{maps: 3, reduces: 1, plans: map[string]string{"map-0": "hang pass", "map-1": "work"},
			defines: []string{"mapreduce.task.timeout=3000", "tusker.job.speculative.min-runtime=0"}})
		j.awaitExit(j.arrival("map-0", 1))
		j.awaitExit(j.arrival("map-0-child", 1))
		j.arrival("map-0", 2)
		j.open("map-1")
		j.requireExactOutput()
		requireApart(t, j.requireHistory("map 0", taskFailed, taskSucceeded))
		j.requireHistory("map 1", taskSucceeded)
		if cause := j.events(taskFailed)[0].Cause; !strings.Contains(cause, "timed out") {
			t.Errorf("the cause: %s", cause)
		}
	})

	t.Run("Y4 a timeout tells the split and the last words", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 1, reduces: 1, plans: map[string]string{"map-0": "hang"},
			defines: []string{"mapreduce.task.timeout=2000", "mapreduce.map.maxattempts=1"}})
		j.requireFailure(nil, "map 0 ("+j.in+"/0:0+", "mapreduce.task.timeout", "last words before hanging")
	})

	t.Run("Y6 a tolerated map is dropped and named", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 4, reduces: 2, plans: map[string]string{"map-1": "error error"},
			defines: []string{"mapreduce.map.maxattempts=2", "mapreduce.map.failures.maxpercent=25"}})
		j.leaveOut(1)
		j.requireExactOutput()
		j.requireHistory("map 1", taskFailed, taskFailed, mapreduce.TaskDropped)
		j.requireRuns("map-1", 2)
		dropped := "map 1 (" + j.in + "/1:0+"
		for _, told := range []string{strings.Join(j.result().Dropped, ""), j.Wait().Stderr, c.Tusker("app", "status", j.application()).OK(t)} {
			if !strings.Contains(told, dropped) || !strings.Contains(told, "planned error") {
				t.Errorf("%q is not named in %s", dropped, told)
			}
		}
	})

	t.Run("Y6 a tolerated reducer leaves no part", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 1, reduces: 2, plans: map[string]string{"reduce": "error"},
			defines: []string{"mapreduce.reduce.maxattempts=1", "mapreduce.reduce.failures.maxpercent=50"}})
		requireSame(t, "tasks dropped", j.result().DroppedCount, 1)
		kept := map[string]int{"reduce 0": 1, "reduce 1": 0}[j.events(mapreduce.TaskDropped)[0].Task]
		name := fmt.Sprintf("part-r-%05d", kept)
		requireSame(t, "the output", c.names(t, j.out), []string{"_SUCCESS", name})
		part, err := c.files.ReadFile(t.Context(), j.out+"/"+name)
		harness.Must(t, err)
		undisturbed := c.submit(t, jobSpec{maps: 1, reduces: 2})
		undisturbed.requireExactOutput()
		requireSame(t, "the part", string(part), c.parts(t, undisturbed.out)[kept])
	})

	t.Run("Y6 one more than is tolerated fails the job", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 4, reduces: 1, plans: map[string]string{"map-1": "error", "map-2": "error"},
			defines: []string{"mapreduce.map.maxattempts=1", "mapreduce.map.failures.maxpercent=49"}})
		j.requireFailure(nil, "had dropped the 1 that it may", "planned error")
	})

	t.Run("Y7 Y8 a slow map's twin wins, and the loser does not count", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 2, reduces: 1, plans: map[string]string{"map-0": "wait", "map-1": "work", "reduce": "wait"},
			defines: []string{"mapreduce.map.speculative=true", "tusker.job.speculative.min-runtime=0", "mapreduce.map.maxattempts=1"}})
		slow := j.arrival("map-1", 1)
		j.open("map-0")
		j.awaitExit(slow) // while the job still runs
		j.open("reduce")
		j.requireExactOutput()
		requireApart(t, j.requireHistory("map 1", taskSucceeded, taskKilled))
		requireSame(t, "the attempt that was killed", j.events(taskKilled)[0].Attempt, 1)
		j.requireRuns("map-0", 1)
		j.requireRuns("map-1", 2)
	})

	t.Run("Y11 a node that fails three tasks is avoided", func(t *testing.T) {
		bad, good := c.Nodes[0].Node, []string{"node-" + c.Nodes[1].Node, "node-" + c.Nodes[2].Node}
		j := c.submit(t, jobSpec{maps: 12, reduces: 4,
			plans: map[string]string{"node-" + bad: strings.Repeat("error ", 20), good[0]: "wait", good[1]: "wait"}})
		j.awaitEvents(taskFailed, 3)
		j.open(good[0])
		j.open(good[1])
		j.requireExactOutput()
		onBad := slices.DeleteFunc(j.events(mapreduce.TaskStarted), func(e mapreduce.Event) bool { return e.Node != bad })
		requireSame(t, "attempts on the node, and failures", []int{len(onBad), len(j.events(taskFailed))}, []int{3, 3})
	})

	t.Run("Y11 unless no other is left", func(t *testing.T) {
		plans := map[string]string{}
		for _, node := range c.Nodes {
			plans["node-"+node.Node] = "error"
		}
		j := c.submit(t, jobSpec{maps: 1, reduces: 1, plans: plans, defines: []string{"mapreduce.job.maxtaskfailures.per.tracker=1"}})
		j.requireExactOutput()
		requireApart(t, j.requireHistory("map 0", taskFailed, taskFailed, taskFailed, taskSucceeded)[:3])
	})

	t.Run("Ctrl-C kills the job", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 1, reduces: 1, plans: map[string]string{"reduce": "wait"}})
		reducer := j.arrival("reduce", 1)
		j.Signal(os.Interrupt)
		j.requireFailure(nil, "was killed")
		j.awaitExit(reducer)
	})

	t.Run("an output made meanwhile is not replaced", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 1, reduces: 1, plans: map[string]string{"reduce": "wait"}})
		j.arrival("reduce", 1)
		c.store(t, j.out+"/theirs", "", blockstore.CreateOptions{})
		j.open("reduce")
		j.requireFailure([]string{"result"}, "already exists")
		requireSame(t, "the other output", c.names(t, j.out), []string{"theirs"})
	})

	t.Run("one key larger than the container", func(t *testing.T) {
		const kibibytes, containerMiB = 300 << 10, 128
		j := c.submit(t, jobSpec{maps: 1, reduces: 1, extra: fmt.Sprintf("*%d\n", kibibytes),
			plans:   map[string]string{"map-output-written": "measure", "reduced": "measure"},
			defines: []string{fmt.Sprint("mapreduce.map.memory.mb=", containerMiB), fmt.Sprint("mapreduce.reduce.memory.mb=", containerMiB)}})
		j.counts["*"] = kibibytes
		j.requireExactOutput()
		j.arrival("map-output-written", 1)
		j.arrival("reduced", 1)
		j.requireHistory("map 0", taskSucceeded)
		j.requireHistory("reduce 0", taskSucceeded)
	})
}
