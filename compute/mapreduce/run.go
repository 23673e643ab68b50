package mapreduce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"sync"

	"tusker/compute/internal/codec"
	"tusker/compute/internal/mrengine"
	"tusker/compute/internal/stagehost"
	"tusker/compute/internal/submission"
	"tusker/coord"
	"tusker/coord/settings"
)

// Options says where a job runs and who hears of it. The zero value is usable.
type Options struct {
	// Cluster, if nil, is found through TUSKER_ETCD or TUSKER_DIR.
	Cluster *coord.Cluster
	// Settings, if nil, are the defaults.
	Settings *settings.Settings
	// Progress gets a line for each retry, loss or wait, and a running count if
	// it is a terminal.
	Progress io.Writer
	// Watch is called with each event, in order, from Run's goroutine. The job
	// does not wait for it: events about tasks are skipped if it falls more than
	// a hundred behind, and a master's last ones may be lost with it.
	Watch func(Event)
	// Files and Archives appear in the working directory of every task, the
	// latter unpacked. Each is a local path or an hdfs:///PATH, and may end in
	// #NAME to be called so.
	Files, Archives []string
	// Detach makes Run return as soon as the cluster has accepted the job.
	// `tusker app wait ID` tells how it ends.
	Detach bool
}

// Result is what a job has to say besides its output. Its method
// Counter(group, name string) int64 looks up a counter, and it has these fields:
//
//	Application  string    // the job's id
//	Counters     []Counter // in order of group and name
//	DroppedCount int       // tasks that failed for good, within mapreduce.*.failures.maxpercent
//	Dropped      []string  // the first 32 of them, each with its input and its cause
type Result = mrengine.Result

// Counter is the sum of what tasks have given to [Count]. Its fields are Group
// and Name, which are strings, and Value, an int64.
type Counter = stagehost.Counter

// invocation is what `tusker mapreduce submit` asks of this program, or nil.
var invocation = sync.OnceValues(submission.MapReduce.Take)

// obey lets the flags of `tusker mapreduce submit` override the program's options.
func (o *Options) obey(i *submission.Invocation) error {
	given, err := settings.Load(i.ConfDir, i.Defines)
	if err != nil {
		return err
	}
	if o.Progress == nil {
		o.Progress = os.Stderr
	}
	o.Files, o.Archives, o.Detach = slices.Concat(o.Files, i.Files), slices.Concat(o.Archives, i.Archives), o.Detach || i.Detach
	o.Settings, err = o.Settings.With(given.Map())
	return err
}

// Event is one step of a job. Its String method tells it in one line, and it
// has these fields:
//
//	Kind        EventKind
//	Application string // the job's id
//	Master      int    // which of the job's masters, from 1
//	Task        string // such as "map 3"; empty unless the event is about a task
//	Attempt     int    // of the task, from 1; each master counts afresh
//	Node        string // of the attempt, or else of the master
//	Cause       string // one line, for a failure, a loss or a wait
//	MapsDone, Maps, ReducesDone, Reduces int
type Event = mrengine.Event

// EventKind says what an Event reports.
type EventKind = mrengine.Kind

// The kinds of event. The first four are about the job and its master, and the rest about a task.
const (
	Submitted     = mrengine.Submitted
	Waiting       = mrengine.Waiting // for room in the cluster
	MasterStarted = mrengine.MasterStarted
	MasterLost    = mrengine.MasterLost
	TaskStarted   = mrengine.TaskStarted
	TaskSucceeded = mrengine.TaskSucceeded
	TaskFailed    = mrengine.TaskFailed    // counts towards the task's limit
	TaskKilled    = mrengine.TaskKilled    // through no fault of its own; does not count
	OutputLost    = mrengine.OutputLost    // of a finished map, which runs again if needed
	RolledBack    = mrengine.RolledBack    // a finished reduce, because a map gave different output when it ran again
	TaskDropped   = mrengine.TaskDropped   // failed for good, and the job goes on without it
	TaskRecovered = mrengine.TaskRecovered // succeeded under an earlier master
)

// Run submits the job and waits until its output is published or it has failed.
// The error of a failed job names the task, its input, the cause and the tail of
// its standard error. Ending ctx, or Ctrl-C, kills the job. A missing input is
// an fs.ErrNotExist and an existing output an fs.ErrExist.
func (d *Definition[A]) Run(ctx context.Context, args A, o Options) (Result, error) {
	if !mainCalled.Load() {
		return Result{}, errors.New("call mapreduce.Main at the start of main: the job's containers run this same program")
	}
	invoked, err := invocation()
	if invoked != nil {
		err = o.obey(invoked)
	}
	if err != nil {
		return Result{}, err
	}
	job, encoded, err := d.instantiate(args)
	if err != nil {
		return Result{}, err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C does not wait for the clean-up.
	if o.Cluster == nil {
		if o.Cluster, err = coord.Discover(ctx); err != nil {
			return Result{}, err
		}
		defer o.Cluster.Close()
	}
	result, err := mrengine.Submit(ctx, mrengine.Submission{
		Name: d.name, Args: encoded, Job: job, Files: o.Files, Archives: o.Archives, Detach: o.Detach,
		Cluster: o.Cluster, Settings: o.Settings, Progress: o.Progress, Watch: o.Watch,
	})
	if err == nil && invoked != nil && invoked.Detach {
		_, err = fmt.Println(result.Application)
	}
	return result, err
}

// instantiate builds from the encoded arguments, and so sees what workers see.
func (d *Definition[A]) instantiate(args A) (job mrengine.Job, encoded []byte, err error) {
	c, err := codec.For[A]()
	if err != nil {
		return job, nil, fmt.Errorf("arguments of job %s: %w", d.name, err)
	}
	encoded = c.Encode(args)
	if job, err = d.decodeAndBuild(slices.Clone(encoded)); err != nil {
		return job, nil, fmt.Errorf("job %s: %w", d.name, err)
	}
	return job, encoded, nil
}

// localRuns take turns, because Count has one running task to go by.
var localRuns sync.Mutex

// RunLocal runs the job in this process, for a test. It needs neither a cluster
// nor Main. input stands for the file system's root, so the job's input /in is
// the name "in" of an fstest.MapFS or os.DirFS. Nothing is written to Output:
// the contents of the part files are returned, one unless Reducers says more.
//
// Records take the same way as on a cluster, through encoding, combining and
// sorting. Each file is one map task, and the first error or panic is final.
func (d *Definition[A]) RunLocal(ctx context.Context, args A, input fs.FS) (parts []string, result Result, err error) {
	localRuns.Lock()
	defer localRuns.Unlock()
	job, _, err := d.instantiate(args)
	if err != nil {
		return nil, result, err
	}
	return mrengine.RunLocal(ctx, job, input)
}
