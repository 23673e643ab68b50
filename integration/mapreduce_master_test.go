package integration

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"testing"

	"tusker/compute/mapreduce"
	"tusker/coord"
	"tusker/integration/internal/harness"
)

const (
	taskRecovered = mapreduce.TaskRecovered
	noRecovery    = "yarn.app.mapreduce.am.job.recovery.enable=false"
)

// halfDone returns a job whose three maps and first reducer are done, and whose other two reducers are held.
func (c *jobCluster) halfDone(t *testing.T, defines ...string) (j *faultJob, master int) {
	j = c.submit(t, jobSpec{maps: 3, reduces: 3, defines: defines, plans: map[string]string{"output-claimed": "pass", "reduce": "pass wait wait"}})
	j.arrival("reduce", 3)
	j.awaitEvents(taskSucceeded, 4)
	return j, j.arrival("output-claimed", 1)
}

// requireTwoMasters checks that the second ran on another node than the first.
func (j *faultJob) requireTwoMasters() {
	j.t.Helper()
	started := j.events(mapreduce.MasterStarted)
	requireSame(j.t, "masters started", len(started), 2)
	requireApart(j.t, []string{started[0].Node, started[1].Node})
}

func (j *faultJob) requireHalfRecovered() {
	j.t.Helper()
	j.requireExactOutput()
	j.requireTwoMasters()
	for m := range 3 {
		j.requireHistory(fmt.Sprint("map ", m), taskRecovered)
		j.requireRuns(fmt.Sprint("map-", m), 1)
	}
	requireSame(j.t, "tasks recovered", len(j.events(taskRecovered)), 4)
	j.requireRuns("reduce", 3+2)
}

func TestMapReduceMasterFaults(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Nodes: 4, Prepare: storageApart})

	t.Run("Y9 finished tasks are recovered", func(t *testing.T) {
		j, master := c.halfDone(t)
		j.awaitHistory(4)
		harness.Must(t, syscall.Kill(master, syscall.SIGKILL))
		j.requireHalfRecovered()
	})

	t.Run("Y9 with recovery off they run again", func(t *testing.T) {
		j, master := c.halfDone(t, noRecovery)
		harness.Must(t, syscall.Kill(master, syscall.SIGKILL))
		j.requireExactOutput()
		j.requireTwoMasters()
		j.requireHistory("map 0", taskSucceeded)
		j.requireRuns("map-0", 2)
		j.requireRuns("reduce", 3+3)
	})

	t.Run("Y9 a damaged history costs only work", func(t *testing.T) {
		j, master := c.halfDone(t)
		j.awaitHistory(4)
		first := path.Join(path.Dir(j.out), "_"+j.application(), "history-1-0")
		harness.Must(t, c.files.Truncate(t.Context(), first, 0))
		harness.Must(t, syscall.Kill(master, syscall.SIGKILL))
		j.requireExactOutput()
		j.requireRuns("map-0", 2)
	})

	t.Run("Y9 a master that cannot read the plan leaves the job to the next", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 1, reduces: 1, plans: map[string]string{"output-claimed": "wait"}})
		j.arrival("output-claimed", 1)
		storage := replicaCluster{t: t, client: c.files}
		plan := storage.blocksOf(path.Join(path.Dir(j.out), "_"+j.application(), "plan.json"))[0]
		replica := storage.replicaFiles(c.Nodes[3])[plan.ID]
		content, err := os.ReadFile(replica)
		harness.Must(t, err)
		content[len(content)-1]++
		harness.Must(t, os.WriteFile(replica, content, 0o600))
		j.open("output-claimed")
		j.requireFailure(nil, "plan.json")
		j.requireTwoMasters()
	})

	t.Run("Y9 Y14 killed with some parts committed", func(t *testing.T) {
		const reduces, movedAtOnce = 18, 16
		j := c.submit(t, jobSpec{maps: 1, reduces: reduces, plans: map[string]string{"part-moved": strings.Repeat("wait ", movedAtOnce)}})
		master := j.arrival("part-moved", movedAtOnce)
		j.awaitHistory(1 + reduces)
		j.requireUnpublished()
		harness.Must(t, syscall.Kill(master, syscall.SIGKILL))
		j.requireExactOutput()
		requireSame(t, "tasks recovered", len(j.events(taskRecovered)), 1+reduces)
		j.requireRuns("map-0", 1)
		j.requireRuns("reduce", reduces)
	})

	t.Run("Y9 Y14 killed before publishing, with recovery off", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 1, reduces: 2, defines: []string{noRecovery}, plans: map[string]string{"output-assembled": "vanish"}})
		j.requireExactOutput()
		j.requireRuns("reduce", 2+2)
	})

	for _, point := range []string{"output-published", "job-ended"} {
		t.Run("Y9 Y14 killed at "+point, func(t *testing.T) {
			j := c.submit(t, jobSpec{maps: 1, reduces: 2, plans: map[string]string{point: "vanish"}})
			j.requireExactOutput()
			j.requireTwoMasters()
			j.requireRuns("map-0", 1)
			j.requireRuns("reduce", 2)
		})
	}

	t.Run("Y9 the last master dies before publishing", func(t *testing.T) {
		for attempts, define := range map[int]string{1: "mapreduce.am.max-attempts=1", 2: "mapreduce.am.max-attempts=9"} {
			j := c.submit(t, jobSpec{maps: 1, reduces: 2, defines: []string{define}, plans: map[string]string{"output-assembled": "vanish vanish"}})
			j.requireFailure(nil, "failed", "137")
			requireSame(t, "masters started", len(j.events(mapreduce.MasterStarted)), attempts)
		}
	})

	t.Run("Y14 the last master dies after publishing", func(t *testing.T) {
		j := c.submit(t, jobSpec{maps: 1, reduces: 2, plans: map[string]string{"output-assembled": "vanish", "output-published": "vanish"}})
		j.requireExactOutput()
		requireSame(t, "masters lost", len(j.events(mapreduce.MasterLost)), 2)
	})

	t.Run("Y7 Y14 a reducer paused before its commit loses to its twin", func(t *testing.T) {
		// Only once its peer is let go can the first to have written its part be slow.
		j := c.submit(t, jobSpec{maps: 1, reduces: 2, plans: map[string]string{"reduce": "wait", "part-written": "wait pass wait"},
			defines: []string{"mapreduce.reduce.speculative=true", "tusker.job.speculative.min-runtime=0"}})
		paused := j.arrival("part-written", 1)
		harness.Must(t, syscall.Kill(paused, syscall.SIGSTOP))
		j.open("reduce")
		j.arrival("part-written", 3)
		node := c.NodeByID(j.nodeOf(paused))
		node.Pause() // or it would kill the loser
		j.open("part-written")
		j.requireExactOutput()
		harness.Must(t, syscall.Kill(paused, syscall.SIGCONT))
		j.awaitExit(paused)
		node.Resume()
		j.requireExactOutput()
		loser := j.events(taskKilled)[0]
		requireSame(t, "the loser's node", loser.Node, node.Node)
		requireApart(t, j.requireHistory(loser.Task, taskSucceeded, taskKilled))
		j.requireRuns("reduce", 3)
		c.awaitIdle(t)
	})
}

func (j *faultJob) requireUnpublished() {
	j.t.Helper()
	if _, err := j.cluster.files.Stat(j.t.Context(), j.out); !errors.Is(err, fs.ErrNotExist) {
		j.t.Fatalf("the output should not exist yet: %v", err)
	}
}

func TestMapReduceThroughFailovers(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Masters: 2, Nodes: 2})
	j := c.submit(t, jobSpec{maps: 4, reduces: 3, plans: map[string]string{"map-1": "wait", "reduce": "wait"}})
	j.arrival("map-1", 1)
	first := c.Active(coord.NameNode)
	first.Kill()
	j.open("map-1")
	j.arrival("reduce", 1) // with its part file open
	first.Restart()
	c.Active(coord.NameNode).Kill()
	j.open("reduce")
	j.requireExactOutput()
	requireSame(t, "masters started", len(j.events(mapreduce.MasterStarted)), 1)
	requireSame(t, "attempts started", len(j.events(mapreduce.TaskStarted)), 4+3)
}
