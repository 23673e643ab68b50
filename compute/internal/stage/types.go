package stage

import (
	"fmt"
	"time"
)

// Stage is a set of tasks that do the same work on different partitions.
type Stage struct {
	Name        string
	Parents     []int // indexes of earlier stages
	Tasks       []Task
	MaxAttempts int  // a task that has failed this often has failed for good
	MaxDropped  int  // tasks that may fail for good; one more fails the job
	Speculative bool // whether slow attempts get twins
	// Route, if set, replaces Parents and the tasks' Nodes. Its answers are kept
	// until Reroute. Such a stage counts as descending from all lower ones.
	Route func(partition int) Route
}

// Route says what a task needs, given what is cached at the moment.
type Route struct {
	Parents []int
	Nodes   []string // that hold its input
	Worker  string   // if set, the only one that can run it
	Blocked bool     // until another attempt has ended
}

// Task describes one partition's work.
type Task struct {
	Nodes []string // that hold its input
	Input string   // names its input in messages
}

// Policy holds a job's limits.
type Policy struct {
	// Master is the number of the master that hosts this scheduler.
	Master int
	// TaskTimeout is how long an attempt may show no progress. Zero is off.
	TaskTimeout time.Duration
	// MaxNodeFailures on one node make the job avoid it.
	MaxNodeFailures int
	// Quarantine is how long a lost node is avoided.
	Quarantine time.Duration
	// Patience is how long a task waits for a node on which it has not failed,
	// and how long the whole job stands still before it uses avoided nodes.
	Patience time.Duration
	// MaxFetchFailures of one task's output fail the job.
	MaxFetchFailures int
	// MaxRollbacks is how many differing outputs the job survives.
	MaxRollbacks int
	Speculation  Speculation
}

// Speculation says when an attempt is slow, and how many may have twins.
type Speculation struct {
	// Deviations is how many standard deviations above the mean of its stage's
	// finished attempts it must have run, and at least twice that mean.
	Deviations float64
	MinRuntime time.Duration
	// A stage may have as many twins at once as the largest of these allows.
	MinTwins                     int
	ShareOfTasks, ShareOfRunning float64
}

// TaskID names a task.
type TaskID struct{ Stage, Partition int }

// Attempt names one run of a task.
type Attempt struct {
	TaskID
	Master int // that started it
	Number int // under that master, from 1, counting killed attempts too
	Node   string
}

// Change is what a Record says about an attempt.
type Change string

// An attempt starts, then succeeds, fails or is killed. Only failures count
// towards the limit. What an attempt made may later be lost or rolled back.
// Dropped follows the last failure of a task that the job goes on without, and
// Recovered stands for a success under an earlier master.
const (
	Started    Change = "started"
	Succeeded  Change = "succeeded"
	Failed     Change = "failed"
	Killed     Change = "killed"
	OutputLost Change = "lost its output"
	RolledBack Change = "was rolled back"
	Dropped    Change = "was dropped"
	Recovered  Change = "was recovered"
)

// Record is one step in the life of an attempt.
type Record struct {
	Attempt
	Change Change
	Cause  string
	Digest uint64 // of a success
	// Differs marks a success whose output is not the one that was lost.
	Differs bool `json:"-"`
}

// Lasting reports whether Recover needs the record.
func (r Record) Lasting() bool {
	return r.Change == Succeeded || r.Change == OutputLost || r.Change == Dropped
}

// TaskError is the failure of a job because of one of its tasks.
type TaskError struct {
	ID      TaskID
	Task    string // such as "map 3"
	Input   string
	Problem string
	Cause   string // of the last failure; may have many lines
}

func (e *TaskError) Error() string {
	task := e.Task
	if e.Input != "" {
		task += " (" + e.Input + ")"
	}
	return fmt.Sprintf("%s %s: %s", task, e.Problem, e.Cause)
}
