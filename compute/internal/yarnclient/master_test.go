package yarnclient_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
)

func TestContainersReportHowTheyEnded(t *testing.T) {
	c := startCluster(t)
	id, master := c.startMaster()
	shuffleDir := filepath.Join(c.node.Dir, "shuffle", id)
	for _, want := range []struct {
		launch *yarnpb.Launch
		code   int32
		says   string
	}{
		{shell(`touch "$TUSKER_SHUFFLE_DIR/output"`), 0, ""},
		{shell(`echo "$HADOOP_USER_NAME $TUSKER_NODE $TUSKER_ATTEMPT $TUSKER_MEMORY_MIB" >&2; exit 3`), 3, "ada node 1 512"},
		{shell(`printf 'last \377words' >&2; kill -9 $$`), 137, "signal 9 (killed)\nlast \uFFFDwords"},
		{&yarnpb.Launch{Command: []string{"no-such-program"}}, yarnpb.ExitLaunchFailed, "no-such-program"},
		{&yarnpb.Launch{}, yarnpb.ExitLaunchFailed, "no command"},
	} {
		run(t, master, want.launch)
		if exit := next[yarnclient.Exited](t, master).Exit; exit.Code != want.code || !strings.Contains(exit.Diagnostics, want.says) {
			t.Errorf("%v ended with %v, want %d and %q", want.launch.Command, exit, want.code, want.says)
		}
	}

	must(t, master.Stop(c.ctx, run(t, master, shell("sleep 600"))))
	if exit := next[yarnclient.Exited](t, master).Exit; exit.Code != yarnpb.ExitStopped {
		t.Errorf("a stopped container ended with %v", exit)
	}
	master.Ask(yarnclient.Ask{Size: &yarnpb.Resources{MemoryMib: 5000}})
	if reason := next[yarnclient.Refused](t, master).Reason; !strings.Contains(reason, "the largest has 4096 MiB") {
		t.Errorf("refused with %q", reason)
	}
	master.SetProgress(&yarnpb.Progress{Message: "half"})
	c.eventually("progress", func() bool { return c.report(id).Progress.GetMessage() == "half" })

	if !exists(shuffleDir, "output") {
		t.Error("shuffle output went with its container")
	}
	run(t, master, shell("sleep 600"))
	must(t, master.Finish(c.ctx, &yarnpb.Outcome{Status: yarnpb.FinalStatus_FINAL_STATUS_SUCCEEDED, Result: []byte("42")}))
	report, err := c.client.Wait(c.ctx, id, nil)
	if err != nil || !report.Succeeded() || string(report.Outcome.Result) != "42" {
		t.Fatalf("ended as %v, %v", report, err)
	}
	c.eventually("the node to be left empty", func() bool {
		containers, err := os.ReadDir(filepath.Join(c.node.Dir, "containers"))
		must(t, err)
		return len(containers) == 0 && !exists(shuffleDir)
	})
}

func TestMasterGoesOnThroughFailovers(t *testing.T) {
	c := startCluster(t)
	id, master := c.startMaster()
	gate := filepath.Join(t.TempDir(), "gate")
	running := run(t, master, shell("until [ -e %q ]; do sleep 0.05; done; exit 7", gate))
	other := run(t, master, shell("sleep 600"))
	waiting := master.Ask(yarnclient.Ask{Size: taskSize}) // the node is full

	c.failOver()
	c.failOver()
	must(t, os.WriteFile(gate, nil, 0o644))
	if exited := next[yarnclient.Exited](t, master); exited.Container.Id != running.Id || exited.Exit.Code != 7 {
		t.Fatalf("got %v, want status 7 from %s", exited.Exit, running.Id)
	}
	granted := next[yarnclient.Granted](t, master)
	if granted.Ask != waiting {
		t.Fatalf("granted ask %d, want %d", granted.Ask, waiting)
	}
	master.Release(granted.Container.Id)
	c.eventually("the release", func() bool { return len(c.report(id).Containers) == 2 })
	if report := c.report(id); len(report.Attempts) != 1 || report.Containers[1].Id != other.Id {
		t.Errorf("after two failovers: %v", report)
	}

	_, err := c.client.Kill(c.ctx, id, "enough")
	must(t, err)
	for event := range master.Events() {
		t.Errorf("a killed master got %#v", event)
	}
	finishing := master.Finish(c.ctx, &yarnpb.Outcome{Status: yarnpb.FinalStatus_FINAL_STATUS_SUCCEEDED})
	if !errors.Is(master.Err(), yarnclient.ErrFenced) || !errors.Is(finishing, yarnclient.ErrFenced) {
		t.Errorf("a killed master's link ended with %v and its verdict with %v", master.Err(), finishing)
	}
}

func TestSubmittingAgainRunsOnce(t *testing.T) {
	c := startCluster(t)
	runs := filepath.Join(t.TempDir(), "runs")
	submission := &yarnpb.Submission{Plain: true, Master: shell("echo ran >> %q", runs), MasterSize: masterSize}
	for range 2 {
		must(t, c.client.Submit(c.ctx, submission))
		must(t, c.client.Submit(c.ctx, submission))
		c.failOver()
		_, err := c.client.Wait(c.ctx, submission.Id, nil)
		must(t, err)
	}
	if got, err := os.ReadFile(runs); string(got) != "ran\n" {
		t.Errorf("runs: %q, %v", got, err)
	}
	if _, err := c.client.Report(c.ctx, "application_1_0001"); !errors.Is(err, yarnclient.ErrNotFound) {
		t.Errorf("an unknown application gave %v", err)
	}
}

func TestNewLeaderAnswersWithAllItsNodes(t *testing.T) {
	c := startCluster(t)
	for range 3 {
		c.failOver()
		submission := &yarnpb.Submission{Id: "application_1_0001", Master: shell("true"), MasterSize: &yarnpb.Resources{MemoryMib: 5000}}
		if err := c.client.Submit(c.ctx, submission); !errors.Is(err, yarnclient.ErrRefused) {
			t.Fatalf("an oversized master gave %v", err)
		}
	}
}

func TestEnvironmentSurvivesItsVariables(t *testing.T) {
	want := yarnclient.Environment{Application: "a", Attempt: 2, Master: true, MemoryMiB: 3, LocalDir: `/a "b"`, Files: []*yarnpb.File{{Name: "job", Size: 4}}}
	for name, value := range want.Variables() {
		t.Setenv(name, value)
	}
	if got, err := yarnclient.FromEnvironment(); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("read %v, %v, want %v", got, err, want)
	}
}

func TestJobsDoNotLinkTheEtcdServer(t *testing.T) {
	dependencies, err := exec.Command("go", "list", "-deps", ".").Output()
	must(t, err)
	if strings.Contains(string(dependencies), "go.etcd.io/etcd/server") {
		t.Error("yarnclient pulls the etcd server into users' jobs")
	}
}

// BenchmarkSubmitToExit runs an application that does nothing.
func BenchmarkSubmitToExit(b *testing.B) {
	c := startCluster(b)
	for b.Loop() {
		submission := &yarnpb.Submission{Plain: true, Master: &yarnpb.Launch{Command: []string{"true"}}, MasterSize: masterSize}
		must(b, c.client.Submit(c.ctx, submission))
		if report, err := c.client.Wait(c.ctx, submission.Id, nil); !report.Succeeded() {
			b.Fatal(report, err)
		}
	}
}

// BenchmarkAskToExit runs a container that does nothing.
func BenchmarkAskToExit(b *testing.B) {
	_, master := startCluster(b).startMaster()
	for b.Loop() {
		run(b, master, &yarnpb.Launch{Command: []string{"true"}})
		next[yarnclient.Exited](b, master)
	}
}

func TestAMasterHearsOfANodeThatJoins(t *testing.T) {
	c := startCluster(t)
	_, master := c.startMaster()
	c.startNode("later")
	c.eventually("the second node", func() bool { return len(master.Nodes()) == 2 })
}
