package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tusker/blockstore"
	"tusker/compute/mapreduce"
	"tusker/coord"
	"tusker/integration/internal/harness"
)

const faultJobPackage = "tusker/integration/internal/faultjob"

// jobCluster is a cluster whose nodes run one task each, for jobs of
// integration/internal/faultjob. Its jobs run one after another.
type jobCluster struct {
	*harness.Cluster
	files  *blockstore.Client
	faults string
	jobs   int
}

func startJobCluster(t *testing.T, options harness.Options) *jobCluster {
	faults, given := t.TempDir(), options.Settings
	options.Settings = map[string]string{
		"yarn.nodemanager.resource.cpu-vcores": "1",
		"yarn.nodemanager.env-whitelist":       "FAULTS,PATH",
		// Nothing expires by accident, and no test passes by waiting for it.
		"yarn.nm.liveness-monitor.expiry-interval-ms": "10m",
		"yarn.am.liveness-monitor.expiry-interval-ms": "10m",
	}
	maps.Copy(options.Settings, given)
	prepare := options.Prepare
	options.Prepare = func(p *harness.Process) {
		if p.Env = append(p.Env, "FAULTS="+faults); prepare != nil {
			prepare(p)
		}
	}
	c := &jobCluster{Cluster: harness.Start(t, options), faults: faults}
	c.Setenv("FAULTS", faults)
	c.files = c.FS()
	return c
}

// storageApart makes the fourth of four nodes the only datanode, and no
// nodemanager, so that pausing one of the others holds up no file.
func storageApart(p *harness.Process) {
	switch {
	case p.Name == "node-4":
		p.Roles = []coord.Role{coord.DataNode}
	case strings.HasPrefix(p.Name, "node-"):
		p.Roles = []coord.Role{coord.NodeManager}
	}
}

// awaitIdle waits until three nodes are in use again, with nothing granted on them.
func (c *jobCluster) awaitIdle(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "three idle nodes", func() error {
		metrics := askYARN(t, c.Masters[0], http.MethodGet, "/metrics")
		if metrics.at("clusterMetrics.activeNodes") != "3" || metrics.at("clusterMetrics.allocatedMB") != "0" {
			return fmt.Errorf("%v", metrics.body)
		}
		return nil
	})
}

func (c *jobCluster) store(t *testing.T, name, content string, options blockstore.CreateOptions) {
	t.Helper()
	harness.Must(t, c.files.WriteFile(t.Context(), name, []byte(content), options))
}

func (c *jobCluster) names(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := c.files.ReadDir(t.Context(), dir)
	harness.Must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// parts checks that out is a finished output, alone in its folder, and returns its part files.
func (c *jobCluster) parts(t *testing.T, out string) (parts []string) {
	t.Helper()
	if beside := c.names(t, path.Dir(out)); !slices.Equal(beside, []string{path.Base(out)}) {
		t.Fatalf("the output's folder holds %q", beside)
	}
	names := c.names(t, out)
	if len(names) < 2 || names[0] != "_SUCCESS" {
		t.Fatalf("the output holds %q", names)
	}
	for i, name := range names[1:] {
		if name != fmt.Sprintf("part-r-%05d", i) {
			t.Fatalf("the output holds %q", names)
		}
		data, err := c.files.ReadFile(t.Context(), path.Join(out, name))
		harness.Must(t, err)
		parts = append(parts, string(data))
	}
	return parts
}

func sortedLines(texts ...string) []string {
	return slices.Sorted(strings.Lines(strings.Join(texts, "")))
}

func countLines(counts map[string]int) (lines []string) {
	for key, n := range counts {
		lines = append(lines, fmt.Sprintf("%s\t%d\n", key, n))
	}
	slices.Sort(lines)
	return lines
}

func requireSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%.3000s", what, diff)
	}
}

// faultJob is one run of faultjob.
type faultJob struct {
	pointedProgram
	in, out string
	counts  map[string]int // the right output
	texts   []string       // each map's input
}

// jobSpec describes a faultJob. Map N reads the file IN/N, which starts with
// the line "!N" and ends with extra.
type jobSpec struct {
	maps, reduces int
	extra         string
	plans         map[string]string // by point
	defines       []string
}

func (c *jobCluster) submit(t *testing.T, spec jobSpec) *faultJob {
	t.Helper()
	c.jobs++
	j := &faultJob{in: fmt.Sprint("/in/", c.jobs), out: fmt.Sprint("/out/", c.jobs, "/result"), counts: map[string]int{}}
	// Each file is too big to share a split, and too small to be cut.
	const splitBytes, lines = 64 << 10, 5000
	for m := range spec.maps {
		var text strings.Builder
		fmt.Fprintf(&text, "!%d\n", m)
		for i := range lines {
			fmt.Fprintf(&text, "line %04d\n", (i+m)%777)
		}
		text.WriteString(spec.extra)
		for line := range strings.Lines(text.String()) {
			j.counts[strings.TrimSuffix(line, "\n")]++
		}
		j.texts = append(j.texts, text.String())
		c.store(t, fmt.Sprint(j.in, "/", m), text.String(), blockstore.CreateOptions{})
	}
	args := append([]string{
		j.in, j.out, fmt.Sprint("mapreduce.job.reduces=", spec.reduces),
		fmt.Sprint("mapreduce.input.fileinputformat.split.maxsize=", splitBytes), "mapreduce.reduce.shuffle.read.timeout=2m",
		"mapreduce.map.speculative=false", "mapreduce.reduce.speculative=false",
	}, spec.defines...)
	j.pointedProgram = c.startPointed(t, spec.plans, nil, harness.Build(t, faultJobPackage), args...)
	return j
}

// awaitHistory waits until the first master has written so many successes into the job's history.
func (j *faultJob) awaitHistory(successes int) {
	j.t.Helper()
	harness.Eventually(j.t, "the job's history", func() error {
		files, err := j.cluster.files.Glob(j.t.Context(), path.Dir(j.out)+"/_*/history-1-*")
		written := 0
		for _, file := range files {
			data, readErr := j.cluster.files.ReadFile(j.t.Context(), file.Path())
			written, err = written+strings.Count(string(data), `"succeeded"`), errors.Join(err, readErr)
		}
		if err == nil && written != successes {
			err = fmt.Errorf("it has %d successes, not %d", written, successes)
		}
		return err
	})
}

func (j *faultJob) application() string {
	j.t.Helper()
	return j.awaitEvents(mapreduce.Submitted, 1)[0].Application
}

// result waits for the job to succeed.
func (j *faultJob) result() mapreduce.Result {
	j.t.Helper()
	lines := slices.Collect(strings.Lines(j.Wait().OK(j.t)))
	var last struct{ Result mapreduce.Result }
	harness.Must(j.t, json.Unmarshal([]byte(lines[len(lines)-1]), &last))
	return last.Result
}

// events returns the events printed so far that are of a kind, or all if it is empty.
func (j *faultJob) events(kind mapreduce.EventKind) (events []mapreduce.Event) {
	j.t.Helper()
	for line := range strings.Lines(j.Output()) {
		var e mapreduce.Event
		if json.Unmarshal([]byte(line), &e) == nil && (kind == "" || e.Kind == kind) {
			events = append(events, e)
		}
	}
	return events
}

func (j *faultJob) awaitEvents(kind mapreduce.EventKind, n int) (events []mapreduce.Event) {
	j.t.Helper()
	harness.Eventually(j.t, fmt.Sprintf("%d events %q", n, kind), func() error {
		if events = j.events(kind); len(events) < n {
			return fmt.Errorf("the job printed: %s", j.Output())
		}
		return nil
	})
	return events
}

// history tells what became of a task's attempts under the last master, and where they ran.
func (j *faultJob) history(task string) (outcomes []mapreduce.EventKind, nodes []string) {
	for _, e := range j.events("") {
		switch {
		case e.Kind == mapreduce.MasterStarted:
			outcomes, nodes = nil, nil
		case e.Task != task:
		case e.Kind == mapreduce.TaskStarted:
			nodes = append(nodes, e.Node)
		default:
			outcomes = append(outcomes, e.Kind)
		}
	}
	return outcomes, nodes
}

func (j *faultJob) requireHistory(task string, want ...mapreduce.EventKind) (nodes []string) {
	j.t.Helper()
	got, nodes := j.history(task)
	requireSame(j.t, "the attempts of "+task, got, want)
	return nodes
}

// requireExactOutput also checks that the counters hold each task's work once.
func (j *faultJob) requireExactOutput() {
	j.t.Helper()
	requireSame(j.t, "the counters", j.result().Counters, []mapreduce.Counter{
		{Group: "Lines", Name: "Read", Value: int64(strings.Count(strings.Join(j.texts, ""), "\n"))},
		{Group: "Lines", Name: "Written", Value: int64(len(j.counts))},
	})
	requireSame(j.t, "the output", sortedLines(j.cluster.parts(j.t, j.out)...), countLines(j.counts))
}

// requireFailure checks that the job failed with phrases, and left only these names behind.
func (j *faultJob) requireFailure(left []string, phrases ...string) {
	j.t.Helper()
	result := j.Wait()
	for _, phrase := range phrases {
		if result.Code != 1 || !strings.Contains(result.Stderr, phrase) {
			j.t.Fatalf("want a failure with %q, but %v", phrase, result)
		}
	}
	requireSame(j.t, "what the job left", j.cluster.names(j.t, path.Dir(j.out)), left)
}
