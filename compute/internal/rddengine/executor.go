package rddengine

import (
	"container/list"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"tusker/compute/internal/shuffle"
	"tusker/compute/internal/stagehost"
	"tusker/compute/internal/store"
	"tusker/coord/settings"
)

// Budget divides an executor's memory, in bytes.
type Budget struct {
	Sort   int // for combining and sorting
	Cache  int
	Merge  int // for each shuffle that a task reads
	Group  int // for one key's values, before they spill
	Result int // zero leaves it to the settings
}

// programBytes covers what a process needs outside the heap and the sort buffer.
const programBytes = 40 << 20

func budgetOf(s *settings.Settings) (b Budget, heap int) {
	total := int(settings.ExecutorMemory.Get(s))
	b.Sort = min(total/4, 1<<30) &^ (1<<20 - 1)
	heap = total - b.Sort - programBytes
	b.Cache, b.Merge, b.Group = int(float64(heap)*settings.StorageFraction.Get(s)), heap/16, heap/32
	b.Result = heap / 4 // It is copied as it grows.
	return b, heap
}

// executor keeps what the tasks of one process share. It runs one at a time.
type executor struct {
	store      store.Store
	scratch    string
	master     int
	settings   *settings.Settings
	budget     Budget
	buffer     []byte
	fetcher    *shuffle.Fetcher
	address    string // at which shuffleDir is served
	shuffleDir string
	spillDir   string
	local      bool // every address is a shuffleDir on this machine

	memory   memory
	fetching sync.Mutex       // of broadcasts, which users' goroutines may ask for
	replayed map[int]*Builder // for the latest task, by first id
	task     *Task
	scope    atomic.Pointer[scope]
}

func (e *executor) start() *executor {
	e.memory = memory{free: e.budget.Cache, entries: map[part]*list.Element{}}
	return e
}

func (e *executor) run(ctx context.Context, hosted *stagehost.Task) (digest uint64, err error) {
	hosted.KeepAlive()
	a, err := unmarshal[assignment](hosted.Description)
	if err != nil {
		return 0, err
	}
	for _, node := range a.DropEntries {
		e.memory.drop(node)
	}
	if len(a.DropFiles) > 0 {
		if err := e.removeFiles(func(name string) bool {
			return slices.ContainsFunc(a.DropFiles, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		}); err != nil {
			return 0, err
		}
	}
	t := newTask(ctx, e, hosted, a)
	e.task = t
	e.memory.task++
	t.guard(func() {
		t.prepare(a.Calls)
		digest = t.pursue()
	})
	err = errors.Join(t.err, t.close())
	switch {
	case errors.Is(err, errOversized):
		t.report, t.result = report{Exceeded: t.maxResult}, nil
	case errors.Is(err, stagehost.ErrDeclined):
		t.report.Kept, t.report.Tallies, t.result = nil, nil, nil
	case err != nil:
		return 0, err
	}
	t.report.Evicted, e.memory.evicted = e.memory.evicted, nil
	var encodingErr error
	hosted.Report, encodingErr = t.report.appendTo(t.result)
	e.task = nil
	return digest, errors.Join(err, encodingErr)
}

func (e *executor) removeFiles(unused func(name string) bool) error {
	entries, err := os.ReadDir(e.shuffleDir)
	for _, entry := range entries {
		if unused(entry.Name()) {
			if failure := os.Remove(filepath.Join(e.shuffleDir, entry.Name())); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

// prepare gets the task's code, and keeps what it has to read from being evicted.
func (t *Task) prepare(calls []call) {
	e := t.executor
	for at, s := range t.steps {
		if s.From == InMemory {
			if held := e.memory.get(at); held == nil || held.digest != s.Digest {
				t.miss(s, errors.New("it has been evicted"))
			}
		}
	}
	earlier := e.replayed
	e.replayed = map[int]*Builder{}
	for _, c := range calls {
		b := earlier[c.FirstID]
		if b == nil {
			var err error
			b, err = e.replay(t.Context, c)
			t.Check(err)
		}
		e.replayed[c.FirstID] = b
		for _, n := range b.nodes {
			t.nodes[n.ID], n.counts = n, len(b.invocation.counters) > 0
		}
	}
}

// pursue does what the task is for, and returns the digest of a shuffle's output.
func (t *Task) pursue() (digest uint64) {
	at := t.goal.Part
	n := t.nodes[at.Node] // It is nil if its lineage was cut.
	encoded := func(emit func([]byte)) { t.readEncoded(t.steps[at], emit) }
	if n != nil {
		encoded = func(emit func([]byte)) { n.encoded(t, at.Partition, emit) }
	}
	switch t.goal.Kind {
	case shuffleOut:
		t.countIf(n, part{at.Node, ^at.Partition}, func() { digest = n.Shuffle(t, at.Partition).Digest })
	case Act:
		t.countIf(n, part{t.hosted.Stage, at.Partition}, func() { n.Act(t, at.Partition) })
	case sample:
		t.sample(n, at.Partition)
	case Count:
		var count int64
		if n != nil {
			count = n.count(t, at.Partition)
		} else {
			encoded(func([]byte) { count++ })
		}
		t.ReturnCount(count)
	case Collect:
		left := t.goal.Limit
		if left == 0 {
			encoded(t.Return)
			break
		}
		until(t, encoded, func(record []byte) bool {
			t.Return(record)
			left--
			return left > 0
		})
	case keep:
		t.WriteFile(0, func(file io.Writer) {
			var count int64
			out := shuffle.NewAppender(file, t.Step)
			encoded(func(record []byte) {
				t.Check(out.Add(nil, record))
				count++
			})
			t.Check(out.Finish())
			t.ReturnCount(count)
		})
	}
	return digest
}

func (t *Task) countIf(n *Node, at part, work func()) {
	if !n.counts {
		work()
		return
	}
	t.counting(at, func(*scope) { work() })
}

var errOversized = fmt.Errorf("%w: the result is too large", stagehost.ErrDeclined)

// Return adds an encoded record to the task's result.
func (t *Task) Return(record []byte) {
	if int64(len(t.result)+len(record)) > t.maxResult {
		t.Fail(errOversized)
	}
	t.result = appendFramed(t.result, record)
}

// ReturnCount makes a number the task's result.
func (t *Task) ReturnCount(n int64) { t.result = binary.AppendUvarint(nil, uint64(n)) }

// WriteFile stores what fill writes as the attempt's private file in the job's folder.
func (t *Task) WriteFile(replicas int, fill func(io.Writer)) {
	t.Check(store.Write(t.Context, t.Store, path.Join(t.goal.Dir, t.hosted.Name), replicas, func(file io.Writer) error {
		fill(file)
		return t.err
	}))
}
