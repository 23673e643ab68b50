package integration

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/renameio/v2"

	"tusker/coord"
	"tusker/integration/internal/harness"
)

const steeredProgram = "tusker/compute/internal/sparkapp/testdriver"

// steeredApp is an application of steeredProgram, whose doc tells the orders.
type steeredApp struct {
	yarnApp
	command *harness.Command
	dir     string
}

// startSteered returns once the first driver holds an executor.
func startSteered(t *testing.T, c *harness.Cluster, flags ...string) steeredApp {
	t.Helper()
	dir := filepath.Join(c.Dir, "steered-"+rand.Text())
	harness.Must(t, os.Mkdir(dir, 0o700))
	args := append([]string{"spark", "submit", "-Dtusker.spark.supervise.backoff=1ms", "-Dspark.driver.memory=256m"}, flags...)
	args = append(args, harness.Build(t, steeredProgram), dir, "-Dits=own")
	a := steeredApp{yarnApp{t: t, c: c}, c.Background(nil, harness.Binary(t), args...), dir}
	a.id = strings.Fields(a.awaitFile("ready", 1))[0]
	return a
}

func (a steeredApp) path(name string, attempt int) string {
	return filepath.Join(a.dir, fmt.Sprint(name, "-", attempt))
}

func (a steeredApp) awaitFile(name string, attempt int) string {
	a.t.Helper()
	var content []byte
	harness.Eventually(a.t, a.path(name, attempt), func() (err error) {
		if content, err = os.ReadFile(a.path(name, attempt)); err != nil {
			err = errors.New(a.command.Output())
		}
		return err
	})
	return string(content)
}

// awaitDriver returns that attempt's process id and, if it is supervised, its node.
func (a steeredApp) awaitDriver(attempt int) (pid int, node *harness.Process) {
	a.t.Helper()
	fields := strings.Fields(a.awaitFile("ready", attempt))
	requireSame(a.t, "the application's id", fields[0], a.id)
	pid, err := strconv.Atoi(fields[1])
	harness.Must(a.t, err)
	return pid, a.c.NodeByID(fields[len(fields)-1])
}

func (a steeredApp) killDriver(attempt int) {
	a.t.Helper()
	pid, _ := a.awaitDriver(attempt)
	harness.Must(a.t, syscall.Kill(pid, syscall.SIGKILL))
}

func (a steeredApp) order(attempt int, order string) {
	a.t.Helper()
	harness.Must(a.t, renameio.WriteFile(a.path("order", attempt), []byte(order), 0o600))
}

func (a steeredApp) output() string { return "/" + filepath.Base(a.dir) }

// publish has that attempt succeed, and returns what the command printed.
func (a steeredApp) publish(attempt int) harness.Result {
	a.t.Helper()
	a.order(attempt, "publish")
	result := a.command.Wait()
	result.OK(a.t)
	requireSame(a.t, "the publisher", a.c.Tusker("fs", "cat", a.output()).OK(a.t), fmt.Sprint(attempt))
	requireSame(a.t, "the result", a.status().Result, "succeeded")
	return result
}

// requireFailure waits for the command to fail with each of phrases.
func (a steeredApp) requireFailure(phrases ...string) {
	a.t.Helper()
	result := a.command.Wait()
	for _, phrase := range phrases {
		if result.Code <= 0 || !strings.Contains(result.Stderr, phrase) {
			a.t.Fatalf("want a failure with %q, but %v", phrase, result)
		}
	}
}

// awaitCleanUp also checks that no staging folder is left.
func (a steeredApp) awaitCleanUp() {
	a.t.Helper()
	a.awaitForgotten()
	if left, err := a.c.FS().Glob(a.t.Context(), a.output()+"-staging-*"); err != nil || len(left) > 0 {
		a.t.Errorf("staging folders are left: %v, %v", left, err)
	}
}

// awaitForgotten waits until a spark-master's application has no record, scratch folder or container.
func (a yarnApp) awaitForgotten() {
	a.t.Helper()
	harness.Eventually(a.t, "the record of "+a.id+" to go", func() error {
		_, found, err := a.c.Coord.Get(a.t.Context(), "spark/applications/"+a.id)
		if found {
			return errors.New("it is there")
		}
		return err
	})
	if _, err := a.c.FS().Stat(a.t.Context(), ".tusker/spark/"+a.id); !errors.Is(err, fs.ErrNotExist) {
		a.t.Errorf("the scratch folder is not gone: %v", err)
	}
	a.awaitNothingLeft()
}

func TestDriversEndInEveryWay(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Settings: map[string]string{
		"dfs.replication": "1",
		// So that only the closed connection can tell of a killed driver.
		"yarn.am.liveness-monitor.expiry-interval-ms": "1h",
	}})
	killed := startSteered(t, c)
	killed.killDriver(1)

	t.Run("in a terminal", func(t *testing.T) {
		a := startSteered(t, c, "--name", "my app", "-D", "greeting=hello")
		if status := a.status(); status.Name != "my app" || status.Type != "SPARK" || status.State != "running" || len(status.Containers) != 1 {
			t.Errorf("status: %+v", status)
		}
		if text := c.Tusker("app", "status", a.id).OK(t); !strings.Contains(text, "outside the cluster") {
			t.Errorf("status: %s", text)
		}
		for _, route := range []string{"/apps", "/apps/" + a.id + "/appattempts"} {
			requireSame(t, route, askYARN(t, c.Masters[0], http.MethodGet, route).code, http.StatusOK)
		}
		c.Tusker("app", "logs", a.id).OK(t)
		requireSame(t, "the output", a.publish(1).Stdout, "published by attempt 1 with hello [-Dits=own]\n")
		a.awaitCleanUp()
	})
	t.Run("failing in a terminal", func(t *testing.T) {
		a := startSteered(t, c)
		a.order(1, "no such column")
		a.requireFailure("no such column")
		requireSame(t, "the diagnostics", a.status().Diagnostics, "no such column")
		a.awaitCleanUp()
	})
	t.Run("killed by its id", func(t *testing.T) {
		a := startSteered(t, c)
		c.Tusker("app", "kill", a.id).OK(t)
		a.awaitCleanUp()
		a.order(1, "publish")
		a.requireFailure("this attempt is over")
	})
	for name, flags := range map[string][]string{"interrupted": nil, "supervised and interrupted": {"--supervise"}} {
		t.Run(name, func(t *testing.T) {
			a := startSteered(t, c, flags...)
			a.command.Signal(os.Interrupt)
			a.requireFailure("")
			requireSame(t, "the result", a.status().Result, "killed")
			a.awaitCleanUp()
		})
	}
	t.Run("restarted", func(t *testing.T) {
		a := startSteered(t, c, "--supervise", "-D", "greeting=hello")
		a.killDriver(1)
		a.order(2, "exit")
		a.order(3, "no such column")
		result := a.publish(4)
		requireSame(t, "the output", result.Stdout, "published by attempt 4 with hello [-Dits=own]\n")
		for _, phrase := range []string{"attempt 1 failed: exit status 137", "attempt 2 failed: exit status 3", "no such column", "driver restarted"} {
			if !strings.Contains(result.Stderr, phrase) {
				t.Errorf("want %q, but %v", phrase, result)
			}
		}
		a.awaitCleanUp()
	})
	t.Run("its node cannot hand over the output", func(t *testing.T) {
		a := startSteered(t, c, "--supervise")
		_, node := a.awaitDriver(1)
		logs, err := filepath.Glob(filepath.Join(node.Dir, "nodemanager", "logs", a.id, "*", "stdout"))
		if len(logs) == 0 {
			t.Fatalf("the driver's logs: %v, %v", logs, err)
		}
		unreadable := logs[0] + ".1" // The driver's container is the first.
		harness.Must(t, os.Symlink(unreadable, unreadable))
		if result := a.publish(1); result.Stdout != "" || !strings.Contains(result.Stderr, "output cannot be shown") {
			t.Errorf("want a warning, but %v", result)
		}
		harness.Must(t, os.Remove(unreadable))
		a.awaitCleanUp()
	})
	t.Run("the output cannot be written", func(t *testing.T) {
		result := c.Background(nil, "sh", "-c", `"$0" spark submit --supervise "$0" status 1</dev/null`, harness.Binary(t)).Wait()
		if result.Code <= 0 || !strings.Contains(result.Stderr, "output is cut short") {
			t.Errorf("want a failure, but %v", result)
		}
	})
	t.Run("detached", func(t *testing.T) {
		a := startSteered(t, c, "--supervise", "--detach")
		requireSame(t, "the output", a.command.Wait().OK(t), a.id+"\n")
		a.order(1, "publish")
		c.Tusker("app", "wait", a.id).OK(t)
	})
	t.Run("the tusker binary", func(t *testing.T) {
		if out := c.Tusker("spark", "submit", "--supervise", harness.Binary(t), "status").OK(t); !strings.Contains(out, "spark-master") {
			t.Errorf("it printed %q", out)
		}
	})
	t.Run("refused", func(t *testing.T) {
		program, jar := harness.Build(t, steeredProgram), filepath.Join(t.TempDir(), "app.jar")
		harness.Must(t, os.WriteFile(jar, []byte("PK\x03\x04"), 0o600))
		c.Tusker("spark", "submit", jar).Refused(t, "tusker/compute/rdd", "not Spark jars")
		c.Tusker("spark", "submit", "--detach", program).Refused(t, "needs --supervise")
		c.Tusker("spark", "submit", "--queue", "nowhere", program, "dir").Refused(t, `no queue "nowhere"`)
		c.Tusker("spark", "submit", "--supervise", "-Dspark.driver.memory=1t", program).Refused(t, "no node can hold")
	})

	killed.awaitCleanUp()
	if status := killed.status(); status.State != "failed" || !strings.Contains(status.Diagnostics, "killed") {
		t.Errorf("after kill -9: %+v", status)
	}
	harness.Eventually(t, "every scratch folder and record to go", func() error {
		records, err := c.Coord.List(t.Context(), "spark/")
		if left := c.Tusker("fs", "ls", ".tusker/spark").OK(t); len(records) > 0 || strings.Contains(left, "application_") {
			return fmt.Errorf("%d records, and %s", len(records), left)
		}
		return err
	})
}

func TestDriversOutliveTheirMasters(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Masters: 2, Nodes: 1, Settings: map[string]string{
		"dfs.replication": "1", "yarn.nodemanager.resource.memory-mb": "4096",
	}, Prepare: func(p *harness.Process) {
		if p.Name == "master-1" || p.Name == "master-2" {
			p.Roles = []coord.Role{coord.NameNode, coord.ResourceManager}
		} else if strings.HasPrefix(p.Name, "master-") {
			p.Roles = []coord.Role{coord.SparkMaster}
		}
	}})
	first, second := c.AddMaster(), c.AddMaster()
	terminal, unattended := startSteered(t, c), startSteered(t, c)
	healing, doomed := startSteered(t, c, "--supervise"), startSteered(t, c, "--supervise", "-Dtusker.spark.supervise.max-failures=3")
	doomed.order(1, "first failure")
	doomed.awaitDriver(2)
	executor := terminal.status().Containers[0].ID

	t.Log("the spark-master is paused, and wakes after its successor has restarted a driver")
	requireSame(t, "the active spark-master", c.Active(coord.SparkMaster).Name, first.Name)
	first.Pause()
	doomed.order(2, "second failure")
	doomed.awaitDriver(3)
	first.Resume()
	harness.Eventually(t, "the deposed spark-master to stand by", func() error {
		if m := first.Member(coord.SparkMaster); m.State != coord.Standby {
			return fmt.Errorf("%+v", m)
		}
		return nil
	})
	c.Tusker("admin", "failover", "spark-master").OK(t)
	requireSame(t, "the active spark-master", c.Active(coord.SparkMaster).Name, first.Name)
	healing.requireAttempts("ran")
	doomed.requireAttempts("charged", "charged", "ran")

	t.Log("no spark-master is left, and the resourcemanager fails over")
	second.Stop()
	first.Kill()
	healing.killDriver(1)
	healing.command.AwaitOutput("a spark-master has yet to restart it")
	c.Tusker("admin", "failover", "resourcemanager").OK(t)
	unattended.publish(1)
	healing.requireAttempts("charged")

	t.Log("a new spark-master goes on from etcd")
	c.AddMaster()
	healing.publish(2)
	doomed.order(3, "third failure")
	doomed.requireFailure("max-failures (3)", "third failure")
	requireSame(t, "the state", doomed.status().State, "failed")
	requireSame(t, "the executor's processes", len(terminal.processesIn(executor)), 1)
	terminal.publish(1)
	for _, a := range []steeredApp{terminal, unattended, healing, doomed} {
		a.awaitCleanUp()
	}
}

func TestCutOffDriverCannotPublish(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3, Settings: map[string]string{
		"dfs.replication": "1", "yarn.nm.liveness-monitor.expiry-interval-ms": "3s",
	}, Prepare: func(p *harness.Process) {
		if p.Name == "node-1" {
			p.Roles = []coord.Role{coord.DataNode}
		} else if strings.HasPrefix(p.Name, "node-") {
			p.Roles = []coord.Role{coord.NodeManager}
		}
	}})
	a := startSteered(t, c, "--supervise")
	_, cutOff := a.awaitDriver(1)
	cutOff.Pause() // Its containers go on.
	if _, node := a.awaitDriver(2); node == cutOff {
		t.Fatal("the driver was relaunched on the silent node")
	}
	staged, err := c.FS().Glob(t.Context(), a.output()+"-staging-*")
	if err != nil || len(staged) != 1 || staged[0].Path() != a.output()+"-staging-2" {
		t.Errorf("want only the second attempt's staging folder, got %v, %v", staged, err)
	}
	a.order(1, "publish")
	if refusal := a.awaitFile("refused", 1); !strings.Contains(refusal, "this attempt is over") {
		t.Errorf("the old driver was told: %s", refusal)
	}
	cutOff.Resume()
	a.awaitGone(a.requireAttempts("excused", "ran")[0].Master.ID)
	a.publish(2)
	a.awaitCleanUp()
}
