package datanode

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tusker/blockstore/internal/nodepb"
	"tusker/blockstore/internal/replica"
	"tusker/coord"
	"tusker/coord/wakeup"
)

const (
	reconnectPause = 100 * time.Millisecond
	// standbyDelay gathers changes for a namenode on which no client is waiting.
	standbyDelay = 50 * time.Millisecond
)

// reportToAll keeps a stream of reports open to each namenode until ctx ends.
// A stream that works outlives its namenode's lease, which may lapse by accident.
func (n *node) reportToAll(ctx context.Context, instance coord.Instance) error {
	m := instance.Member
	hello := &nodepb.Hello{
		ClusterId: instance.Cluster.ID(), Node: m.Node, Rack: m.Rack,
		DataAddress: m.Data, RpcAddress: m.RPC, ControlAddress: m.Control,
	}
	hello.Volatile, hello.Shared = n.store.Frailty()
	var reporters sync.WaitGroup
	defer reporters.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var mu sync.Mutex
	// alive has an entry for each address with a reporter.
	alive := map[string]bool{}
	stillWanted := func(address string) bool {
		mu.Lock()
		defer mu.Unlock()
		if !alive[address] {
			delete(alive, address)
		}
		return alive[address]
	}
	return instance.Cluster.WatchMembers(ctx, coord.NameNode, func(namenodes []coord.Member) {
		mu.Lock()
		defer mu.Unlock()
		for address := range alive {
			alive[address] = false
		}
		for _, namenode := range namenodes {
			if namenode.State == coord.Dead {
				continue
			}
			address := namenode.Control
			if _, reporting := alive[address]; !reporting {
				reporters.Go(func() {
					for {
						err := n.reportTo(ctx, address, hello)
						n.log.Debug("reports to a namenode broke off", "address", address, "error", err)
						if wakeup.After(ctx, reconnectPause) != nil || !stillWanted(address) {
							return
						}
					}
				})
			}
			alive[address] = true
		}
	})
}

// reportTo sends reports to one namenode until the stream breaks.
func (n *node) reportTo(ctx context.Context, address string, hello *nodepb.Hello) error {
	connection, err := coord.Dial(n.credentials, address)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	takeovers := make(chan int64)
	group.Go(func() error {
		stream, err := nodepb.NewNameNodeClient(connection).Reports(ctx)
		if err != nil {
			return err
		}
		group.Go(func() error { return n.sendReports(ctx, stream, hello, takeovers) })
		return n.receiveTakeovers(ctx, stream, takeovers)
	})
	return errors.Join(group.Wait(), connection.Close())
}

// receiveTakeovers passes on each epoch once no older order can remove a replica.
func (n *node) receiveTakeovers(ctx context.Context, stream nodepb.NameNode_ReportsClient, fenced chan<- int64) error {
	for {
		takeover, err := stream.Recv()
		if err != nil {
			return err
		}
		n.removing.Lock()
		err = n.fence.Admit(takeover.GetEpoch())
		n.removing.Unlock()
		if errors.Is(err, coord.ErrDeposed) {
			wakeup.Send(n.outdated)
			continue
		} else if err != nil {
			n.log.Error("cannot record the namenode's epoch", "error", err)
			return err
		}
		select {
		case fenced <- takeover.GetEpoch():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (n *node) sendReports(ctx context.Context, stream nodepb.NameNode_ReportsClient, hello *nodepb.Hello, fenced <-chan int64) error {
	feed := n.store.Watch()
	defer feed.Close()
	heartbeats := time.NewTicker(nodepb.UsageInterval)
	defer heartbeats.Stop()

	err := stream.Send(&nodepb.Report{Hello: hello, Usage: n.usage()})
	changed := feed.Ready()
	var leading bool
	var gathered <-chan time.Time
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-heartbeats.C:
			err = stream.Send(&nodepb.Report{Usage: n.usage()})
		case epoch := <-fenced:
			leading = true
			if err = sendChanges(stream, feed.Take()); err == nil {
				err = stream.Send(&nodepb.Report{FencedEpoch: epoch})
			}
		case <-changed:
			if leading {
				err = sendChanges(stream, feed.Take())
			} else {
				changed, gathered = nil, time.After(standbyDelay)
			}
		case <-gathered:
			changed, err = feed.Ready(), sendChanges(stream, feed.Take())
		}
	}
	return err
}

func sendChanges(stream nodepb.NameNode_ReportsClient, changes replica.Changes) error {
	if changes.Full {
		if err := stream.Send(&nodepb.Report{BeginFull: true}); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(changes.Replicas, nodepb.MaxReplicasPerMessage) {
		replicas := &nodepb.Replicas{}
		for _, r := range batch {
			replicas.Add(r.ID, r.Stamp, r.Length, wireStates[r.State])
		}
		if err := stream.Send(&nodepb.Report{Replicas: replicas, Incomplete: changes.Incomplete}); err != nil {
			return err
		}
	}
	if changes.Full {
		return stream.Send(&nodepb.Report{EndFull: true, Incomplete: changes.Incomplete})
	}
	return nil
}

func (n *node) usage() *nodepb.Usage {
	u := n.store.Usage()
	failing := slices.ContainsFunc(n.store.Volumes(), func(v replica.VolumeState) bool { return v.Loaded && v.Usage == nil })
	return &nodepb.Usage{Capacity: u.Capacity, Used: u.Used, Remaining: u.Available, Failing: failing}
}
