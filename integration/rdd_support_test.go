package integration

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"tusker/coord"
	"tusker/integration/internal/harness"
)

const (
	rddJobPackage = "tusker/integration/internal/rddjob"
	// rddPartitions is how many each of rddjob's sources and shuffles has.
	rddPartitions = 6
	// onEveryNode is a plan that holds a task on each of three nodes; see spread.
	onEveryNode = "wait wait wait"
)

// rddApp is an application of integration/internal/rddjob.
type rddApp struct {
	pointedProgram
	app    yarnApp
	dir    string // in the file system
	orders *os.File
	given  int
	dead   *harness.Process // see killNode
}

// submitRDD returns once the first driver runs. DIR among args stands for the application's folder.
func (c *jobCluster) submitRDD(t *testing.T, plans map[string]string, stdin io.Reader, flags []string, args ...string) *rddApp {
	t.Helper()
	c.jobs++
	a := &rddApp{dir: fmt.Sprint("/rdd-", c.jobs)}
	command := slices.Concat([]string{
		"spark", "submit", "-Dtusker.spark.supervise.backoff=1ms", "-Dspark.driver.memory=256m",
		"-Dspark.executor.memory=256m", "-Dspark.dynamicAllocation.executorIdleTimeout=10m",
	}, flags, []string{harness.Build(t, rddJobPackage)})
	for _, arg := range args {
		command = append(command, strings.Replace(arg, "DIR", a.dir, 1))
	}
	a.pointedProgram = c.startPointed(t, plans, stdin, harness.Binary(t), command...)
	a.app = yarnApp{t, c.Cluster, strings.Fields(a.awaitNote("drivers", 1))[0]}
	return a
}

// startOrdered starts a driver in a terminal that takes orders.
func (c *jobCluster) startOrdered(t *testing.T, plans map[string]string, flags ...string) *rddApp {
	t.Helper()
	stdin, orders, err := os.Pipe()
	harness.Must(t, err)
	defer stdin.Close()
	t.Cleanup(func() { _ = orders.Close() }) // finish may have closed it.
	a := c.submitRDD(t, plans, stdin, flags, "orders")
	a.orders = orders
	return a
}

// await is harness.Eventually, but gives up as soon as the command has ended.
func (a *rddApp) await(what string, condition func() error) {
	a.t.Helper()
	harness.Eventually(a.t, what, func() error {
		select {
		case <-a.Ended():
			if err := condition(); err != nil {
				a.t.Fatalf("the application ended before %s: %v", what, err)
			}
			return nil
		default:
			return condition()
		}
	})
}

// awaitNote returns the nth line under a name, counting from 1.
func (a *rddApp) awaitNote(name string, n int) string {
	a.t.Helper()
	a.await(fmt.Sprintf("line %d of %s", n, name), func() error {
		if lines := a.notes(name); len(lines) < n {
			return fmt.Errorf("it has %q", lines)
		}
		return nil
	})
	return a.notes(name)[n-1]
}

func (a *rddApp) number(text string) int {
	a.t.Helper()
	n, err := strconv.Atoi(text)
	harness.Must(a.t, err)
	return n
}

// driver returns the process id of the nth driver.
func (a *rddApp) driver(n int) int {
	a.t.Helper()
	return a.number(strings.Fields(a.awaitNote("drivers", n))[1])
}

// begin gives an order without waiting for its answer.
func (a *rddApp) begin(order string) {
	a.t.Helper()
	a.given++
	_, err := fmt.Fprintln(a.orders, order)
	harness.Must(a.t, err)
}

func (a *rddApp) answer() string {
	a.t.Helper()
	return a.awaitNote("answers", a.given)
}

func (a *rddApp) requireAnswer(want any) {
	a.t.Helper()
	requireSame(a.t, fmt.Sprint("answer ", a.given), a.answer(), fmt.Sprint(want))
}

func (a *rddApp) expect(order string, want any) {
	a.t.Helper()
	a.begin(order)
	a.requireAnswer(want)
}

func (a *rddApp) do(orders ...string) {
	a.t.Helper()
	for _, order := range orders {
		a.expect(order, "done")
	}
}

func (a *rddApp) expectError(order string, phrases ...string) {
	a.t.Helper()
	a.begin(order)
	for _, phrase := range append(phrases, "error: ") {
		if answer := a.answer(); !strings.Contains(answer, phrase) {
			a.t.Fatalf("want %q in the answer to %q, but it is %.2000s", phrase, order, answer)
		}
	}
}

// spread lets a step go on that is planned onEveryNode, so that each node has a part of it.
func (a *rddApp) spread(step string) {
	a.t.Helper()
	a.arrival(step, 3)
	a.open(step)
}

// finish ends the orders, and so the application.
func (a *rddApp) finish() {
	a.t.Helper()
	harness.Must(a.t, a.orders.Close())
	a.Wait().OK(a.t)
	if a.dead != nil {
		a.dead.Restart()
	}
	a.app.awaitForgotten()
	a.cluster.awaitIdle(a.t)
}

func (a *rddApp) kill(pid int) {
	a.t.Helper()
	harness.Must(a.t, syscall.Kill(pid, syscall.SIGKILL))
	a.awaitExit(pid)
}

// freeze returns once a process has stopped.
func (a *rddApp) freeze(pid int) {
	a.t.Helper()
	harness.Must(a.t, syscall.Kill(pid, syscall.SIGSTOP))
	a.await("a process to stop", func() error {
		status, err := (&process.Process{Pid: int32(pid)}).Status()
		if err == nil && !slices.Contains(status, process.Stop) {
			err = fmt.Errorf("its state is %v", status)
		}
		return err
	})
}

// killNode kills a node with its containers, until finish.
func (a *rddApp) killNode(id string) {
	a.t.Helper()
	a.dead = a.cluster.NodeByID(id)
	a.dead.KillMachine()
	a.t.Cleanup(func() {
		if !a.dead.Running() { // The test has failed, but the next need not.
			a.dead.Restart()
		}
	})
}

// partitionRun is one computation of a partition.
type partitionRun struct {
	partition, pid int
	node           string
}

func (a *rddApp) runs(step string) (runs []partitionRun) {
	a.t.Helper()
	for _, line := range a.notes(step + ".runs") {
		fields := strings.Fields(line)
		runs = append(runs, partitionRun{a.number(fields[0]), a.number(fields[1]), fields[2]})
	}
	return runs
}

// requireComputed checks that each of a step's partitions was computed once, and those given once more.
func (a *rddApp) requireComputed(step string, again ...int) {
	a.t.Helper()
	got, want := make([]int, rddPartitions), slices.Repeat([]int{1}, rddPartitions)
	for _, run := range a.runs(step) {
		got[run.partition]++
	}
	for _, partition := range again {
		want[partition]++
	}
	requireSame(a.t, "the runs of each partition of "+step, got, want)
}

// heldBy returns the partitions of a step that were last computed in a place. There must be some, but not all.
func (a *rddApp) heldBy(step string, place func(partitionRun) bool) []int {
	a.t.Helper()
	last := map[int]partitionRun{}
	for _, run := range a.runs(step) {
		last[run.partition] = run
	}
	maps.DeleteFunc(last, func(_ int, run partitionRun) bool { return !place(run) })
	if len(last) == 0 || len(last) == rddPartitions {
		a.t.Fatalf("%d partitions of %s are in that place: %v", len(last), step, a.runs(step))
	}
	return slices.Sorted(maps.Keys(last))
}

func inProcess(pid int) func(partitionRun) bool {
	return func(run partitionRun) bool { return run.pid == pid }
}

func onNode(id string) func(partitionRun) bool {
	return func(run partitionRun) bool { return run.node == id }
}

// shuffles counts the stages that have left output on the nodes.
func (a *rddApp) shuffles() int {
	a.t.Helper()
	files, err := filepath.Glob(filepath.Join(a.cluster.Dir, "node-*", string(coord.NodeManager), "shuffle", a.app.id, "master*-stage*"))
	harness.Must(a.t, err)
	stages := map[string]bool{}
	for _, file := range files {
		stages[strings.Split(filepath.Base(file), "-")[1]] = true
	}
	return len(stages)
}

// savedText checks that out is a whole output of an RDD, and returns its parts one after another.
func (c *jobCluster) savedText(t *testing.T, out string) string {
	t.Helper()
	names := c.names(t, out)
	if len(names) < 2 || names[0] != "_SUCCESS" {
		t.Fatalf("%s holds %q", out, names)
	}
	var text []byte
	for i, name := range names[1:] {
		requireSame(t, "a name in "+out, name, fmt.Sprintf("part-%05d", i))
		data, err := c.files.ReadFile(t.Context(), path.Join(out, name))
		harness.Must(t, err)
		text = append(text, data...)
	}
	return string(text)
}

// requireIDs checks that an output holds each of count numbers from first, once.
func (a *rddApp) requireIDs(out string, first, count int) {
	a.t.Helper()
	seen := make([]int, count)
	for line := range strings.FieldsSeq(a.cluster.savedText(a.t, out)) {
		id, err := strconv.Atoi(line)
		if err != nil || id < first || id >= first+count {
			a.t.Fatalf("%s holds %q", out, line)
		}
		seen[id-first]++
	}
	if i := slices.IndexFunc(seen, func(n int) bool { return n != 1 }); i >= 0 {
		a.t.Fatalf("%s holds %d %d times", out, first+i, seen[i])
	}
}

// sumBelow is the sum of the step "ids count".
func sumBelow(count int) int { return count * (count - 1) / 2 }
