package integration

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"tusker/integration/internal/harness"
)

var supervised = []string{"--supervise"}

// requireIterated checks the end of `rddjob iterate` whose first driver was lost after it had saved round 1.
func (a *rddApp) requireIterated() {
	a.t.Helper()
	if out := a.Wait().OK(a.t); !strings.HasSuffix(out, "round1 has 1000\nround2 has 1000\n") {
		a.t.Errorf("the last driver printed %q", out)
	}
	a.app.awaitForgotten()
	requireSame(a.t, "the outputs", a.cluster.names(a.t, a.dir+"/out"), []string{"round0", "round1", "round2"})
	requireSame(a.t, "the checkpoint's folder", a.cluster.names(a.t, a.dir+"/state"), []string{"checkpoint"})
	for round, driver := range []int{1, 2, 2} {
		step := fmt.Sprint("round", round)
		a.requireIDs(a.dir+"/out/"+step, round, 1000)
		a.requireComputed(step)
		commits := a.notes(fmt.Sprint("committed-", round, ".count"))
		if len(commits) != 1 || a.number(strings.Fields(commits[0])[0]) != a.driver(driver) {
			a.t.Errorf("want %s committed by driver %d of %q alone, but got %q", step, driver, a.notes("drivers"), commits)
		}
	}
	a.requireRuns("saved-0", 1)
	a.requireRuns("saved-1", 2)
}

func TestRDDDriverResumesFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Nodes: 1, Settings: map[string]string{"dfs.replication": "1"}})
	a := c.submitRDD(t, map[string]string{"saved-1": "vanish"}, nil, supervised, "iterate", "DIR")
	a.requireIterated()
	a.app.requireAttempts("charged", "ran")
}

// cutOff stops the first driver and its node. wake lets the driver go on, but not
// the node, which would kill it.
func (a *rddApp) cutOff() (node *harness.Process, wake func()) {
	a.t.Helper()
	pid := a.driver(1)
	node = a.cluster.NodeByID(a.nodeOf(pid))
	a.freeze(pid)
	node.Pause()
	a.t.Cleanup(node.Resume)
	return node, func() { harness.Must(a.t, syscall.Kill(pid, syscall.SIGCONT)) }
}

// The old drivers are stubborn, so only the file system stops them.
func TestRDDDriverIsCutOff(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Nodes: 4, Prepare: storageApart, Settings: map[string]string{
		"dfs.replication": "1", "yarn.nm.liveness-monitor.expiry-interval-ms": "4s",
	}})

	t.Run("P6 only its successor commits", func(t *testing.T) {
		a := c.submitRDD(t, map[string]string{"saved-1": "wait", "resumed": "pass wait"}, nil, supervised, "iterate", "DIR", "stubborn")
		old := a.arrival("saved-1", 1)
		node, wake := a.cutOff()
		a.arrival("resumed", 2)
		wake()
		a.open("saved-1")
		a.awaitExit(old)
		a.requireRuns("committed-1", 0)

		node.Resume()
		harness.Eventually(t, "only the new driver to be counted", func() error {
			metrics, held := askYARN(t, c.Masters[0], http.MethodGet, "/metrics"), a.app.status().Containers
			if metrics.at("clusterMetrics.activeNodes") != "3" || len(held) != 1 || len(a.app.processes()) != len(a.app.processesIn(held[0].ID)) ||
				metrics.at("clusterMetrics.containersAllocated") != "1" || metrics.at("clusterMetrics.allocatedMB") != fmt.Sprint(held[0].MemoryMiB) {
				return fmt.Errorf("containers %+v, processes %v, metrics %v", held, a.app.processes(), metrics.body)
			}
			return nil
		})
		a.open("resumed")
		a.requireIterated()
		a.app.requireAttempts("excused", "ran")
		c.awaitIdle(t)
	})

	t.Run("P8 it acknowledges nothing once it has a successor", func(t *testing.T) {
		s := c.startTally(t, map[string]string{"published-held": "wait"}, "http", "127.0.0.1:0", "stubborn")
		s.post(1, s.records("held"))
		s.arrival("published-held", 1)
		s.post(1, s.records("logged"))
		node, wake := s.cutOff()
		s.post(2, s.records("after"))
		wake()
		requireSame(t, "the old driver's answer", s.tryPost(1, []string{"stale 0"}), http.StatusServiceUnavailable)
		s.open("published-held")
		s.awaitExit(s.driver(1))
		node.Resume()
		s.post(2, s.records("last"))
		s.requireExact()
		c.awaitIdle(t)
	})
}
