package rddengine

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"weak"

	"tusker/compute/internal/stage"
)

// Job asks for something of a node's partitions.
type Job struct {
	Name       string
	Node       *Node
	Kind       Kind
	Partitions []int // nil means all
	Limit      int64
	Dir        string
}

// Result is what one task returned.
type Result struct {
	File string // the name of its private file, if it wrote one
	Data []byte
}

// Total adds up results that are counts.
func Total(results []Result) (total int64) {
	for _, r := range results {
		n, _ := binary.Uvarint(r.Data)
		total += int64(n)
	}
	return total
}

// takeTurn waits until no other job is under way.
func (d *Driver) takeTurn(ctx context.Context) (release func(), err error) {
	select {
	case d.turn <- struct{}{}:
		return func() { <-d.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Run returns the results of a job's tasks, in order.
func (d *Driver) Run(ctx context.Context, job Job) (results []Result, err error) {
	release, err := d.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	err = d.run(ctx, job, func(all []Result) error { results = all; return nil })
	return results, err
}

// run needs the turn. The job counts only if deliver succeeds.
func (d *Driver) run(ctx context.Context, job Job, deliver func([]Result) error) (err error) {
	if err := cmp.Or(context.Cause(ctx), d.collectGarbage(ctx)); err != nil {
		return err
	}
	defer runtime.KeepAlive(job.Node)
	var wanted []int
	defer func() {
		if ended := d.pool.Do(func() { d.endJob(wanted, err) }); err == nil && ended != nil {
			// Its results are whole, but its accumulators are not.
			err = ended
		}
	}()
	want := func(job Job) ([]Result, error) {
		id := d.newID()
		wanted = append(wanted, id)
		return d.await(ctx, id, job)
	}
	var fresh []*Node
	if err := d.pool.Do(func() { fresh = unplanned(job.Node, map[*Node]bool{}, nil) }); err != nil {
		return err
	}
	for _, n := range fresh {
		if n.Ranged && n.Partitions > 1 {
			samples, err := want(Job{Name: "the sample", Node: n, Kind: sample, Limit: sampleSize(n)})
			if err != nil {
				return err
			}
			n.bounds = chooseBounds(samples, n.Partitions)
		}
		if err := d.enter(n); err != nil {
			return err
		}
	}
	results, err := want(job)
	if err != nil {
		return err
	}
	return deliver(results)
}

// unplanned lists the nodes that the scheduler has yet to hear of, parents first.
func unplanned(n *Node, seen map[*Node]bool, list []*Node) []*Node {
	if n.planned || seen[n] {
		return list
	}
	seen[n] = true
	for _, parent := range n.Parents {
		list = unplanned(parent, seen, list)
	}
	return append(list, n)
}

func (d *Driver) enter(n *Node) error {
	n.planned = true
	if n.Link != Shuffled && (n.invocation == nil || n.invocation.counters == nil) {
		return nil
	}
	return d.pool.Do(func() {
		if d.watch(n); n.Link == Shuffled {
			d.addStage(n.ID, n.name(), n.Parents[0].Partitions, &stageInfo{node: weak.Make(n), goal: goal{Kind: shuffleOut, Bounds: n.bounds}})
		}
	})
}

func (d *Driver) await(ctx context.Context, id int, job Job) ([]Result, error) {
	tasks := len(job.Partitions)
	if job.Kind == sample {
		tasks = job.Node.Parents[0].Partitions
	} else if tasks == 0 {
		tasks = job.Node.Partitions
	}
	info := &stageInfo{
		node: weak.Make(job.Node), goal: goal{Kind: job.Kind, Limit: job.Limit, Dir: job.Dir},
		partitions: job.Partitions, results: make([]Result, tasks),
	}
	name := job.Node.name()
	if job.Name != "" {
		name = job.Name + " of " + name
	}
	err := d.pool.Do(func() {
		d.addStage(id, name, tasks, info)
		d.scheduler.Want(id)
	})
	if err == nil {
		err = d.pool.Await(ctx)
	}
	var results []Result
	ended := d.pool.Do(func() {
		results = slices.Clone(info.results) // A sample's tasks run again after a rollback.
		if failure, ok := errors.AsType[*stage.TaskError](err); ok && d.stages[failure.ID.Stage] != nil {
			failure.Input = d.planTask(failure.ID).input
			err = failure
		}
	})
	return results, cmp.Or(err, ended)
}

func (d *Driver) endJob(wanted []int, failure error) {
	if failure == nil {
		d.scheduler.Seal()
		d.sealCaches()
		d.ledger.seal()
	} else {
		d.scheduler.Abandon()
		d.forgetUnsealed(0)
	}
	d.jobs++
	d.scheduler.RerouteAll()
	clear(d.unsealed)
	clear(d.ledger.pending)
	d.progress.jobEnded()
	for _, id := range wanted {
		if info := d.stages[id]; info != nil {
			info.results = nil
		}
		d.garbage.add(litter{id: id})
	}
}
