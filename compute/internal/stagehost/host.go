package stagehost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"tusker/compute/internal/shuffle"
	"tusker/compute/internal/stage"
	"tusker/compute/internal/stagepb"
	"tusker/compute/internal/trace"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/trust"
)

// tick paces timeouts only; nothing waits for it to start a task.
const tick = 250 * time.Millisecond

// Job is what an engine gives the host.
type Job struct {
	Scheduler *stage.Scheduler
	Size      *yarnpb.Resources // of a worker
	Launch    *yarnpb.Launch    // starts a process that calls Work
	// Description goes to each worker once, and Describe's result with a task.
	Description []byte
	Describe    func(a stage.Attempt, to Worker) ([]byte, error)
	// Fetcher tells a dead node from a dead worker.
	Fetcher *shuffle.Fetcher
	// Observe is given every record. It must not block. Its error fails the job.
	Observe func([]Record) error
	// Silence is the cause given for an attempt that times out.
	Silence string

	// The rest is optional.
	MaxWorkers int
	Linger     func(worker string) time.Duration // how long a free worker is kept
	Gone       func(worker string)
}

// Worker says who is given a task.
type Worker struct{ ID, ShuffleAddress string }

// Record is a step in the life of an attempt.
type Record struct {
	stage.Record
	Product // of a success
}

// Product is what a successful attempt tells besides its digest.
type Product struct {
	File     uint64    `json:",omitempty"` // see Task.File
	Counters []Counter `json:",omitempty"`
	Report   []byte    `json:"-"` // see Task.Report; also of an attempt that declined
}

// OutputName returns the file name that is an attempt's alone, under any master
// of the application.
func OutputName(a stage.Attempt) string {
	return fmt.Sprintf("master%d-stage%d-task%d-attempt%d", a.Master, a.Stage, a.Partition, a.Number)
}

// Host's state belongs to its loop. Other goroutines reach it through post.
type Host struct {
	Job
	master     *yarnclient.Master
	address    string
	inbox      chan func()
	ctx        context.Context // ends with the loop
	stop       context.CancelCauseFunc
	goroutines sync.WaitGroup

	verdict       chan<- error // nil unless someone awaits one
	workers       []*worker
	asks          map[stage.TaskID]yarnclient.AskID
	postponed     map[stage.TaskID]bool     // not to be asked for until the next tick
	products      map[stage.Attempt]Product // until they are observed
	avoided       []string
	shuffleAt     map[string]string // addresses, by node
	probing       map[string]bool   // by node
	startFailures startFailures
	nodesAtFirst  int
	err           error

	trace      *trace.Recorder
	traceStale bool
	traceDue   time.Time
}

// Run returns once the job is done or has failed, or ctx or the master's link
// has ended. It releases every container before that.
func Run(ctx context.Context, master *yarnclient.Master, env yarnclient.Environment, job Job) error {
	h, err := Start(ctx, master, env, job)
	if err != nil {
		return err
	}
	defer h.Close()
	return h.Await(ctx)
}

// Start returns a host that lasts until Close, or until ctx or the master's link ends.
func Start(ctx context.Context, master *yarnclient.Master, env yarnclient.Environment, job Job) (*Host, error) {
	listener, address, err := listen(master.Credentials(), env.Host)
	if err != nil {
		return nil, fmt.Errorf("listen for workers: %w", err)
	}
	h := &Host{
		Job: job, master: master, address: address, inbox: make(chan func()),
		asks: map[stage.TaskID]yarnclient.AskID{}, postponed: map[stage.TaskID]bool{},
		shuffleAt: map[string]string{}, probing: map[string]bool{}, products: map[stage.Attempt]Product{},
		trace: trace.NewRecorder(job.Scheduler, time.Now()), traceDue: time.Now().Add(tick),
	}
	h.ctx, h.stop = context.WithCancelCause(ctx)
	server := coord.NewServer(master.Credentials(), trust.OpenToUsers(stagepb.Tasks_Work_FullMethodName))
	stagepb.RegisterTasksServer(server, tasksServer{Host: h, workers: trust.Identity{Kind: trust.Container, User: env.User, Scope: yarnpb.Scope(env.Application)}})
	for _, n := range master.Nodes() {
		h.shuffleAt[n.Node.Id] = n.Node.ShuffleAddress // Recovered outputs may be on any.
	}
	for _, n := range h.usableNodes() {
		job.Scheduler.AddNode(n.Node.Id, n.Node.Rack)
		h.nodesAtFirst++
	}
	h.goroutines.Go(func() { h.stop(coord.Serve(h.ctx, server, listener)) })
	h.goroutines.Go(func() {
		h.stop(h.loop())
		h.releaseAll()
		master.SetTrace(h.trace.Encode(master.Number(), time.Now()))
	})
	return h, nil
}

// Close releases every container.
func (h *Host) Close() {
	h.stop(errors.New("the application has ended"))
	h.goroutines.Wait()
}

// Context ends when the host does, with the reason as its cause.
func (h *Host) Context() context.Context { return h.ctx }

// Do runs action where it may use the scheduler and whatever the Job's functions
// do. The records that it leads to are observed before Do returns.
func (h *Host) Do(action func()) error {
	done := make(chan struct{})
	if !h.post(func() { action(); h.settle(); close(done) }) {
		return context.Cause(h.ctx)
	}
	<-done
	return nil
}

// Await starts tasks until the scheduler is done or has failed. One call at a time.
func (h *Host) Await(ctx context.Context) error {
	verdict := make(chan error, 1)
	h.post(func() { h.verdict, h.err, h.startFailures = verdict, nil, startFailures{} })
	select {
	case err := <-verdict:
		return err
	case <-h.ctx.Done():
		return context.Cause(h.ctx)
	case <-ctx.Done():
		h.post(func() { h.verdict = nil })
		return context.Cause(ctx)
	}
}

func (h *Host) loop() error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-h.ctx.Done():
			return context.Cause(h.ctx)
		case action := <-h.inbox:
			action()
		case event, open := <-h.master.Events():
			if !open {
				return h.master.Err()
			}
			h.handle(event)
		case <-ticker.C:
			// Counting ticks instead of reading the clock means that a master
			// which was frozen does not blame its workers for the silence.
			for _, silent := range h.Scheduler.Tick(tick) {
				h.timeOut(silent)
			}
			h.reviewWorkers()
			clear(h.postponed)
			h.publishTrace(time.Now())
		}
		h.advance()
	}
}

func (h *Host) advance() {
	h.settle()
	h.releaseLeaving()
	if h.settle(); h.verdict != nil {
		h.feedWorkers()
		h.settle()
		if err := errors.Join(h.err, h.Scheduler.Err()); err != nil || h.Scheduler.Done() {
			h.verdict <- err
			h.verdict = nil
		}
	}
	h.adjustAsks()
}

// post has the loop run action, and reports whether it will.
func (h *Host) post(action func()) bool {
	select {
	case h.inbox <- action:
		return true
	case <-h.ctx.Done():
		return false
	}
}

// settle goes on until Observe has led to no further records.
func (h *Host) settle() {
	for drained := h.Scheduler.Drain(); len(drained) > 0; drained = h.Scheduler.Drain() {
		records, now := make([]Record, len(drained)), time.Now()
		h.traceStale = true
		for i, r := range drained {
			h.trace.Note(r, now)
			records[i] = Record{r, h.products[r.Attempt]}
			if r.Change != stage.Failed && r.Change != stage.Killed {
				continue
			}
			if w := h.find(func(w *worker) bool { return w.busy && w.attempt == r.Attempt }); w != nil {
				h.release(w)
			}
		}
		clear(h.products)
		h.err = cmp.Or(h.err, h.Observe(records))
	}
}

func (h *Host) feedWorkers() {
	for _, w := range h.workers {
		if w.link != connected || w.busy || h.err != nil {
			continue
		}
		attempt, ok := h.Scheduler.Assign(w.node(), w.container.Id)
		if !ok && h.Scheduler.Starved() {
			return
		} else if !ok {
			continue
		}
		w.busy, w.attempt, w.inputs, w.waited = true, attempt, h.Scheduler.Inputs(attempt.TaskID), 0
		h.trace.Start(attempt, w.container.Id, time.Now())
		assignment, err := h.assignment(w)
		if err != nil {
			h.err = err
			return
		}
		w.assignments <- assignment
	}
}

func (h *Host) assignment(w *worker) (*stagepb.Assignment, error) {
	description, err := h.Describe(w.attempt, Worker{w.container.Id, w.container.Node.ShuffleAddress})
	if err != nil {
		return nil, err
	}
	assignment := &stagepb.Assignment{
		Stage: uint64(w.attempt.Stage), Partition: uint32(w.attempt.Partition), Attempt: uint32(w.attempt.Number),
		Name: OutputName(w.attempt), Task: description,
	}
	if !w.knowsJob {
		assignment.Job, w.knowsJob = h.Description, true
	}
	for _, producer := range w.inputs {
		assignment.Inputs = append(assignment.Inputs, &stagepb.Input{Name: OutputName(producer), ShuffleAddress: h.shuffleAt[producer.Node]})
	}
	return assignment, nil
}
