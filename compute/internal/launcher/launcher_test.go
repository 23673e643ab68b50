package launcher

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tusker/compute/internal/yarnpb"
	"tusker/plugins/builtin"
	"tusker/plugins/executor"
)

func TestMain(m *testing.M) {
	builtin.Main()
	if filepath.Base(os.Args[0]) == olderExecutorName {
		executor.Serve(func(context.Context, string, string) (executor.Backend, error) { return olderExecutor{}, nil })
	}
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a launcher with the real executor plugin, over a file system in memory.
type node struct {
	*Launcher
	t   *testing.T
	dir string

	mu      sync.Mutex
	files   map[string]string
	fetches int
}

const (
	cacheBytes = 100
	stuckPath  = "/never-answers"
)

func newNode(t *testing.T) *node {
	n := &node{t: t, dir: t.TempDir(), files: map[string]string{}}
	n.open()
	t.Cleanup(func() {
		must(t, n.Close())
		must(t, KillAll(context.Background(), n.dir))
	})
	return n
}

func (n *node) open() {
	var err error
	n.Launcher, err = Open(n.t.Context(), Config{
		Dir: n.dir, Open: n.read, CacheBytes: cacheBytes, UnpackBytes: 1 << 20,
		Changed: func() {}, Gather: func(context.Context, []byte) error { return nil }, Log: slog.New(slog.DiscardHandler),
	})
	must(n.t, err)
}

func (n *node) read(ctx context.Context, _ string, file *yarnpb.File) (io.ReadCloser, error) {
	if file.Path == stuckPath {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fetches++
	if content, ok := n.files[file.Path]; ok {
		return io.NopCloser(strings.NewReader(content)), nil
	}
	return nil, fs.ErrNotExist
}

func (n *node) store(name, content string) *yarnpb.File {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.files["/"+name] = content
	return &yarnpb.File{Name: name, Path: "/" + name, Size: int64(len(content)), Sha256: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
}

func (n *node) start(id string, file *yarnpb.File, command ...string) {
	launch := &yarnpb.Launch{Command: command, Environment: map[string]string{"PATH": os.Getenv("PATH")}}
	if file != nil {
		launch.Files = append(launch.Files, file)
	}
	must(n.t, n.Start(Spec{ID: id, Launch: launch, LogDir: filepath.Join(n.dir, "logs", id), Note: []byte("note of " + id)}))
}

func (n *node) eventually(what string, done func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatal("gave up waiting for", what)
		}
	}
}

func (n *node) wantExit(id string, code int32, phrase string) {
	n.t.Helper()
	var found Status
	n.eventually("the exit of "+id, func() bool {
		for _, found = range n.List() {
			if found.ID == id {
				return found.Exit != nil
			}
		}
		return false
	})
	if found.Exit.Code != code || !strings.Contains(found.Exit.Diagnostics, phrase) || string(found.Note) != "note of "+id {
		n.t.Fatalf("%s ended as %+v, want %d and %q", id, found, code, phrase)
	}
}

func (n *node) wantFetches(want int) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.fetches != want {
		n.t.Fatalf("%d fetches, want %d", n.fetches, want)
	}
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

func TestFilesAreFetchedOnceUntilEvicted(t *testing.T) {
	n := newNode(t)
	script := n.store("script", "#!/bin/sh\necho shipped >&2; exit 5\n")
	for _, id := range []string{"a", "b", "c"} {
		n.start(id, script, "script")
	}
	for _, id := range []string{"a", "b", "c"} {
		n.wantExit(id, 5, "shipped")
	}
	n.wantFetches(1)

	n.start("large", n.store("deep/large", strings.Repeat("x", cacheBytes+1)), "test", "-s", "deep/large")
	n.wantExit("large", 0, "")
	if cached, err := os.ReadDir(n.cache.dir); err != nil || len(cached) > 0 {
		t.Errorf("the cache is over its limit with %v, %v", cached, err)
	}
	n.start("again", script, "./script")
	n.wantExit("again", 5, "shipped")
	n.wantFetches(3)
}

func TestOwnExecutableIsNotFetched(t *testing.T) {
	n := newNode(t)
	self, err := os.Executable()
	must(t, err)
	file, err := yarnpb.DescribeFile(self)
	must(t, err)
	file.Name, file.Path = "job", "/absent"
	n.start("same", file, "job", "-test.run=^$")
	n.wantExit("same", 0, "")
	n.wantFetches(0)

	n.start("same-size", &yarnpb.File{Name: "job", Path: "/absent", Size: file.Size, Sha256: strings.Repeat("0", 64)}, "job")
	n.wantExit("same-size", yarnpb.ExitLaunchFailed, "cannot fetch job from /absent")
}

func TestBadFilesFailTheLaunchAndAreNotCached(t *testing.T) {
	n := newNode(t)
	promised := n.store("data", "right")
	n.store("data", "wrong")
	n.start("changed", promised, "true")
	n.wantExit("changed", yarnpb.ExitLaunchFailed, "has changed")
	n.store("data", "right")
	n.start("mended", promised, "grep", "right", "data")
	n.wantExit("mended", 0, "")

	n.start("outside", n.store("../record.json", ""), "true")
	n.wantExit("outside", yarnpb.ExitLaunchFailed, "not inside")
}

func TestStopInterruptsAFetch(t *testing.T) {
	n := newNode(t)
	file := n.store("data", "x")
	file.Path = stuckPath
	n.start("stuck", file, "true")
	n.Stop("stuck")
	n.wantExit("stuck", yarnpb.ExitStopped, "stopped")
}

func TestSuccessorReattaches(t *testing.T) {
	n := newNode(t)
	stuck := n.store("data", "x")
	stuck.Path = stuckPath
	n.start("fetching", stuck, "true")
	for _, id := range []string{"ends", "goes-on"} {
		n.start(id, nil, "sh", "-c", "mkdir -p locked/in; chmod 500 locked; touch up; until [ -e gate ]; do sleep 0.02; done; echo bye >&2; exit 9")
		n.eventually(id, func() bool { return exists(n.WorkDir(id), "up") })
	}
	must(t, n.Close())
	must(t, os.WriteFile(filepath.Join(n.WorkDir("ends"), "gate"), nil, 0o644))
	must(t, os.Mkdir(n.dirOf("half-made"), 0o700))

	n.open()
	n.wantExit("ends", 9, "bye")
	n.wantExit("fetching", yarnpb.ExitLost, "before the container was launched")
	n.Stop("goes-on")
	n.wantExit("goes-on", yarnpb.ExitStopped, "stopped")
	for _, status := range n.List() {
		n.Forget(status.ID)
	}
	n.eventually("an empty folder", func() bool {
		left, err := os.ReadDir(filepath.Join(n.dir, processesDir))
		return err == nil && len(left) == 0
	})
}

func TestRecordFormats(t *testing.T) {
	if r, err := readRecord("testdata"); err != nil || r.LogDir != "/logs/one" || string(r.Note) != "note" {
		t.Errorf("format 1 was read as %+v, %v", r, err)
	}
	dir := t.TempDir()
	must(t, writeRecord(dir, record{Format: recordFormat + 1}))
	if _, err := readRecord(dir); err == nil || !strings.Contains(err.Error(), "run a newer release") {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestFileWithoutAHashIsCachedByUserPathAndTime(t *testing.T) {
	n := newNode(t)
	for i, c := range []struct {
		user, content, want string
		modified            int64
		fetches             int
	}{{"ann", "old", "old", 1, 1}, {"ann", "new", "old", 1, 1}, {"ann", "new", "new", 2, 2}, {"bob", "new", "new", 2, 3}} {
		id, file := fmt.Sprint(i), &yarnpb.File{Name: "f", Path: n.store("f", c.content).Path, ModifiedUnixMs: c.modified}
		launch := &yarnpb.Launch{Command: []string{"/bin/sh", "-c", "read -r f <f; echo $f >&2; exit 1"}, Files: []*yarnpb.File{file}, Hadoop: &yarnpb.HadoopLaunch{}}
		must(t, n.Start(Spec{ID: id, User: c.user, Launch: launch, LogDir: filepath.Join(n.dir, "logs", id), Note: []byte("note of " + id)}))
		n.wantExit(id, 1, c.want)
		n.wantFetches(c.fetches)
	}
}

func TestTemporaryFilesGoAtTheExitAndTheRestDespiteAnOutage(t *testing.T) {
	n := newNode(t)
	n.start("a", nil, "sh", "-c", `touch "$TMPDIR/large"`)
	n.wantExit("a", 0, "")
	n.eventually("the temporary files to go", func() bool { return !exists(n.tempDir("a")) })

	// Repeated deaths make the plugin's restart wait.
	for range 3 {
		var plugin int
		n.eventually("the plugin", func() bool { plugin = n.executor.PID(); return plugin != 0 })
		must(t, syscall.Kill(plugin, syscall.SIGKILL))
		n.eventually("its death to be seen", func() bool { return n.executor.PID() != plugin })
	}
	n.Forget("a")
	n.eventually("its folder to go", func() bool { return !exists(n.dirOf("a")) })
}
