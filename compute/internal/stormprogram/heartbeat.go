package stormprogram

import (
	"context"
	"log/slog"
	"os"
	"time"

	"golang.org/x/time/rate"

	"tusker/compute/internal/stormpb"
	"tusker/coord"
	"tusker/coord/wakeup"
)

const (
	beatInterval = time.Second
	// newsPoll is how often a worker that others may be waiting for looks whether it has news.
	newsPoll    = 10 * time.Millisecond
	quietPoll   = 50 * time.Millisecond
	beatTimeout = 2 * time.Second
	retryPause  = 100 * time.Millisecond
	// complaintInterval keeps an outage from filling the log.
	complaintInterval = 30 * time.Second
)

// keepInTouch follows etcd and sends heartbeats until finished is closed, and then
// a last one. Its connections last as long as the process.
func (p *process) keepInTouch(finished <-chan struct{}) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-finished
		cancel()
	}()
	var cluster *coord.Cluster
	var nimbus stormpb.WorkersClient
	persist(ctx, "cannot reach etcd; the tasks go on", func() (err error) {
		cluster, err = coord.Discover(ctx)
		return err
	})
	persist(ctx, "cannot use the file system", func() error { return p.openFiles(cluster) })
	persist(ctx, "cannot look for nimbus", func() error {
		conn, err := cluster.DialLeader(coord.Nimbus)
		if err == nil {
			nimbus = stormpb.NewWorkersClient(conn)
		}
		return err
	})
	if nimbus == nil {
		return
	}
	go persist(ctx, "cannot follow the topology's record; the tasks go on", func() error { return p.watch(ctx, cluster) })
	p.beat(ctx, nimbus)

	last, cancel := context.WithTimeout(context.Background(), beatTimeout/2)
	defer cancel()
	report := p.report(news{phase: stormpb.WorkerReport_STOPPED})
	_, _ = nimbus.Beat(last, report) // The supervisor reports the exit too.
}

// persist repeats step until it succeeds or ctx ends.
func persist(ctx context.Context, complaint string, step func() error) {
	complaints := rate.Sometimes{Interval: complaintInterval}
	for ctx.Err() == nil {
		err := step()
		if err == nil || ctx.Err() != nil {
			return
		}
		complaints.Do(func() { slog.Warn(complaint, "error", err) })
		_ = wakeup.After(ctx, retryPause) // The loop sees the end.
	}
}

func (p *process) watch(ctx context.Context, cluster *coord.Cluster) error {
	key := stormpb.Prefix + p.launch.Topology.Definition.Id
	return cluster.Watch(ctx, key, func(entries []coord.Entry) {
		if len(entries) == 0 || entries[0].Key != key {
			p.obey(nil)
		} else if topology, err := stormpb.Decode(key, entries[0].Value); err != nil {
			slog.Warn("cannot read the topology's record; the tasks go on", "error", err)
		} else {
			p.obey(topology)
		}
	})
}

// news is what nimbus is told at once when it changes.
type news struct {
	phase             stormpb.WorkerReport_Phase
	emitting, drained bool
}

func (p *process) news() (n news) {
	select {
	case <-p.engine.Opened():
		if n.phase = stormpb.WorkerReport_CONNECTING; p.engine.Connected() {
			n.phase = stormpb.WorkerReport_RUNNING
		}
	default:
	}
	n.emitting = p.emitting.Load()
	n.drained = !n.emitting && p.engine.Drained()
	return n
}

func (p *process) report(n news) *stormpb.WorkerReport {
	return &stormpb.WorkerReport{
		Topology: p.engine.ID, Slot: p.launch.Slot, Placement: p.engine.Placement, Process: p.launch.Process, Pid: int32(os.Getpid()),
		Address: p.address, Phase: n.phase, Emitting: n.emitting, Drained: n.drained, Components: p.engine.Components(),
	}
}

func (p *process) beat(ctx context.Context, nimbus stormpb.WorkersClient) {
	var told news
	var due time.Time
	for ctx.Err() == nil {
		if now := p.news(); now != told || time.Now().After(due) {
			persist(ctx, "no nimbus takes heartbeats; the tasks go on", func() error {
				call, cancel := context.WithTimeout(ctx, beatTimeout)
				defer cancel()
				told, due = p.news(), time.Now().Add(beatInterval)
				_, err := nimbus.Beat(call, p.report(told))
				return err
			})
		}
		pause := quietPoll
		if told.phase != stormpb.WorkerReport_RUNNING {
			pause = newsPoll
		}
		_ = wakeup.After(ctx, pause) // The loop sees the end.
	}
}
