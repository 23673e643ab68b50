package rddengine

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"
	"weak"

	"github.com/dustin/go-humanize"

	"tusker/compute/internal/stage"
	"tusker/compute/internal/stagehost"
	"tusker/compute/internal/store"
	"tusker/coord/settings"
)

// pool is where tasks run: a stagehost.Host, or this process.
type pool interface {
	Do(action func()) error
	Await(ctx context.Context) error
}

// Driver is one application. It is safe for concurrent use; jobs take turns.
type Driver struct {
	application string
	master      int
	supervised  bool
	settings    *settings.Settings
	store       store.Store
	scratch     string
	slots       func() int // executors that could run at once
	noteStaging func(ctx context.Context, dir string) error
	progress    progress
	pool        pool

	building sync.Mutex
	lastID   int
	defined  int64 // definitions that there were at the start
	garbage  garbage

	turn        chan struct{}   // held by the job under way
	takenOver   map[string]bool // outputs of earlier drivers that have counted as done; guarded by turn
	checkpoints []*folder       // their RDDs must stay reachable; guarded by turn

	// The rest is used only inside pool.Do, and by the pool's callbacks.
	scheduler *stage.Scheduler
	jobs      int // that have ended
	stages    map[int]*stageInfo
	attempts  map[stage.Attempt]*attempt
	caches    map[int]*cache
	holding   map[string]int // partitions in memory, by worker
	unsealed  map[part]bool  // cached by the job under way
	ledger    ledger
	traces    traces
}

// stageInfo says what the tasks of one of the scheduler's stages do.
type stageInfo struct {
	node       weak.Pointer[Node]
	goal       goal
	partitions []int    // of the node, by task; nil if they are the same
	results    []Result // nil for a shuffle
	size       int64    // of the results
}

// attempt is one that is running.
type attempt struct {
	worker      stagehost.Worker
	node        string
	invocations []*invocation
	making      []*cachedPart
}

const (
	maxRollbacks    = 4
	maxNodeFailures = 3
	patience        = 10 * time.Second
)

func (d *Driver) start() {
	d.turn, d.garbage.due = make(chan struct{}, 1), time.Now().Add(time.Second)
	d.defined, d.takenOver = definitions.Load(), map[string]bool{}
	d.scheduler = stage.New(nil, stage.Policy{
		Master:           d.master,
		TaskTimeout:      settings.ExecutorTimeout.Get(d.settings),
		MaxNodeFailures:  maxNodeFailures,
		Quarantine:       settings.NodeManagerExpiry.Get(d.settings),
		Patience:         patience,
		MaxFetchFailures: settings.FetchFailures.Get(d.settings),
		MaxRollbacks:     maxRollbacks,
		Speculation:      stagehost.Speculation(d.settings),
	})
	d.stages, d.attempts = map[int]*stageInfo{}, map[stage.Attempt]*attempt{}
	d.caches, d.holding, d.unsealed = map[int]*cache{}, map[string]int{}, map[part]bool{}
	d.ledger = ledger{map[part][]contribution{}, map[int]map[int]bool{}}
	d.traces = traces{map[int]*holders{}, map[string][]int{}, map[string][]string{}}
}

// Application returns the application's id.
func (d *Driver) Application() string { return d.application }

// Store returns the file system.
func (d *Driver) Store() store.Store { return d.store }

func (d *Driver) newID() int {
	d.building.Lock()
	defer d.building.Unlock()
	d.lastID++
	return d.lastID
}

// Parallelism returns into how many partitions input is cut by default.
func (d *Driver) Parallelism() int {
	if n := settings.Parallelism.Get(d.settings); n > 0 {
		return n
	}
	return min(d.slots(), cmp.Or(settings.MaxExecutors.Get(d.settings), MaxPartitions))
}

// planTask is called only while a job keeps the stage's node reachable.
func (d *Driver) planTask(task stage.TaskID) *plan {
	info := d.stages[task.Stage]
	n, g := info.node.Value(), info.goal
	if g.Part = (part{n.ID, task.Partition}); info.partitions != nil {
		g.Part.Partition = info.partitions[task.Partition]
	}
	return d.plan(n, g)
}

// route also has the task told when a cached partition on its way changes.
func (d *Driver) route(task stage.TaskID) stage.Route {
	p := d.planTask(task)
	for _, held := range p.consulted {
		if held.job != d.jobs {
			held.job, held.readers = d.jobs, nil
		}
		held.readers = append(held.readers, task)
	}
	return p.route
}

func (d *Driver) addStage(id int, name string, tasks int, info *stageInfo) {
	d.stages[id] = info
	d.scheduler.Add(id, stage.Stage{
		Name: name + stage.TaskSuffix, Tasks: make([]stage.Task, tasks),
		MaxAttempts: settings.TaskFailures.Get(d.settings), Speculative: settings.SparkSpeculation.Get(d.settings),
		Route: func(partition int) stage.Route { return d.route(stage.TaskID{Stage: id, Partition: partition}) },
	})
}

func (d *Driver) describe(a stage.Attempt, to stagehost.Worker) ([]byte, error) {
	p := d.planTask(a.TaskID)
	running := &attempt{worker: to, node: a.Node, invocations: p.invocations}
	d.attempts[a] = running
	d.traces.deliver(running, &p.assignment)
	if p.assignment.Goal.Kind == shuffleOut {
		d.traces.note(a.Stage, running)
	}
	for _, i := range p.invocations {
		p.assignment.Calls = append(p.assignment.Calls, i.call)
		for _, b := range i.blobs {
			d.traces.note(b.ID, running)
		}
	}
	for _, s := range p.assignment.Steps {
		if s.Keep != 0 {
			held := d.cached(s.Part)
			held.makers++
			running.making = append(running.making, held)
			d.traces.note(s.Part.Node, running)
			d.changed(held)
		}
	}
	return marshal(p.assignment)
}

func (d *Driver) observe(records []stagehost.Record) (err error) {
	for _, r := range records {
		d.progress.record(d.scheduler, r.Record)
		running := d.attempts[r.Attempt]
		if running == nil || r.Change == stage.Started {
			continue
		}
		delete(d.attempts, r.Attempt)
		for _, held := range running.making {
			held.makers--
			d.changed(held)
		}
		if r.Report != nil {
			err = cmp.Or(err, d.hear(r, running))
		}
	}
	return err
}

// hear takes in the report of an attempt that succeeded or declined.
func (d *Driver) hear(r stagehost.Record, from *attempt) error {
	said, result, err := parseReport(r.Report)
	if err != nil {
		return err
	}
	d.noteLosses(said, from.worker.ID)
	if said.Exceeded == settings.MaxResultSize.Get(d.settings) {
		return d.oversized()
	} else if said.Exceeded != 0 {
		return fmt.Errorf("one partition's result is larger than the %s that an executor can hold; use more partitions, or raise %s",
			humanize.IBytes(uint64(said.Exceeded)), settings.ExecutorMemory.Key())
	}
	if r.Change != stage.Succeeded {
		return nil
	}
	if r.Differs {
		d.forgetUnsealed(r.Stage - 1) // A shuffle's reading side has its stage's id.
	}
	// Also for an attempt that turns out void: its successor reads the copies that it kept, and tallies only the rest.
	d.ledger.enter(said.Tallies, from.invocations)
	if consistent, err := d.noteKept(said.Kept, from); !consistent {
		return err
	}
	if info := d.stages[r.Stage]; info.results != nil {
		info.size += int64(len(result) - len(info.results[r.Partition].Data))
		info.results[r.Partition] = Result{stagehost.OutputName(r.Attempt), result}
		if info.size > settings.MaxResultSize.Get(d.settings) && info.goal.Kind != sample {
			return d.oversized()
		}
	}
	return nil
}

func (d *Driver) oversized() error {
	return fmt.Errorf("the result is larger than the limit of %s; save it to files, take a part of it, or raise %s",
		humanize.IBytes(uint64(settings.MaxResultSize.Get(d.settings))), settings.MaxResultSize.Key())
}
