package integration

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"tusker/integration/internal/harness"
)

// pointedProgram is a run of a program that uses integration/internal/points.
type pointedProgram struct {
	*harness.Command
	t       *testing.T
	cluster *jobCluster
}

// startPointed forgets the last program's points. Plans are by point.
func (c *jobCluster) startPointed(t *testing.T, plans map[string]string, stdin io.Reader, program string, args ...string) pointedProgram {
	t.Helper()
	harness.Must(t, os.RemoveAll(c.faults))
	harness.Must(t, os.Mkdir(c.faults, 0o755))
	for point, plan := range plans {
		harness.Must(t, os.WriteFile(filepath.Join(c.faults, point+".plan"), []byte(plan), 0o644))
	}
	j := pointedProgram{c.Background(stdin, program, args...), t, c}
	t.Cleanup(func() {
		if j.Signal(os.Interrupt); t.Failed() {
			t.Logf("the job printed:\n%s", j.Output())
		}
		j.Wait()
	})
	return j
}

// notes returns the lines that the program has noted under a name so far.
func (j pointedProgram) notes(name string) []string {
	j.t.Helper()
	text, err := os.ReadFile(filepath.Join(j.cluster.faults, name))
	if !errors.Is(err, fs.ErrNotExist) {
		harness.Must(j.t, err)
	}
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

// arrival waits for the nth arrival at a point, and returns its process id.
func (j pointedProgram) arrival(point string, n int) (pid int) {
	j.t.Helper()
	harness.Eventually(j.t, fmt.Sprintf("arrival %d at %s", n, point), func() error {
		text, err := os.Readlink(filepath.Join(j.cluster.faults, fmt.Sprint(point, ".", n)))
		if err == nil {
			pid, err = strconv.Atoi(text)
		}
		return err
	})
	return pid
}

// requireRuns checks how often tasks' code has reached a point, whatever the events say.
func (j pointedProgram) requireRuns(point string, want int) {
	j.t.Helper()
	requireSame(j.t, "runs of "+point, len(j.notes(point+".count")), want)
}

// nodeOf returns the node that runs one of the job's processes.
func (j pointedProgram) nodeOf(pid int) string {
	j.t.Helper()
	environment, err := (&process.Process{Pid: int32(pid)}).Environ()
	harness.Must(j.t, err)
	i := slices.IndexFunc(environment, func(v string) bool { return strings.HasPrefix(v, "TUSKER_NODE=") })
	return strings.TrimPrefix(environment[i], "TUSKER_NODE=")
}

func (j pointedProgram) open(point string) {
	j.t.Helper()
	harness.Must(j.t, os.WriteFile(filepath.Join(j.cluster.faults, point+".open"), nil, 0o644))
}

func (j pointedProgram) awaitExit(pid int) {
	j.t.Helper()
	harness.Eventually(j.t, "a task's process to end", func() error {
		// An orphan may stay a zombie where nothing reaps it.
		if status, _ := (&process.Process{Pid: int32(pid)}).Status(); syscall.Kill(pid, 0) == nil && !slices.Contains(status, process.Zombie) {
			return fmt.Errorf("process %d lives", pid)
		}
		return nil
	})
}
