package datanode

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"tusker/blockstore/hadooprpc"
	"tusker/blockstore/internal/blocktoken"
	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/imagestore"
	"tusker/blockstore/internal/lineage"
	"tusker/blockstore/internal/nodepb"
	"tusker/blockstore/internal/replica"
	"tusker/blockstore/internal/socket"
	"tusker/blockstore/internal/transfer"
	"tusker/coord"
	"tusker/coord/settings"
)

// node is what the parts of a running datanode share.
type node struct {
	id       string
	log      *slog.Logger
	settings *settings.Settings
	store    *replica.Store
	leader   nodepb.NameNodeClient
	*guard
	// timeout is how long a writer may stay silent. Writers derive their own
	// patience from the same setting.
	timeout time.Duration

	idle         idleLinks
	largePackets *semaphore.Weighted
	copyRate     *rate.Limiter
	suspects     chan int64
	evictable    sync.Map // of *pipeline, by block id

	// restores are all that this folder has seen, whether or not they led to the present namespace.
	restores lineage.History

	bytesRead, bytesLent, bytesWritten, failedTransfers atomic.Int64

	fence *coord.Fence
	// outdated is signalled when a namenode claims an epoch that the fence refuses.
	outdated chan struct{}
	// removing is read-locked by an order from its admission until its replicas
	// are gone, so that a new leader can wait out those of its predecessor.
	removing sync.RWMutex
}

// Run serves until ctx ends. Each volume is a plugin spec such as disk:/data/1;
// with none, there is one disk volume in the member's folder.
func Run(ctx context.Context, instance coord.Instance, volumes []string) error {
	fence, err := coord.OpenFence(filepath.Join(instance.Member.Dir, "fence"))
	if err != nil {
		return err
	}
	if err := fence.Check(ctx, instance.Cluster, coord.NameNode); err != nil {
		return err
	}
	restores, err := noteRestores(ctx, instance)
	if err != nil {
		return err
	}
	store, closeVolumes, err := openStore(ctx, instance, volumes)
	if err != nil {
		return err
	}
	defer closeVolumes()
	leader, err := instance.Cluster.DialLeader(coord.NameNode)
	if err != nil {
		return err
	}
	defer func() { _ = leader.Close() }() // It fails only if already closed.

	n := newNode(instance.Log, instance.Settings, store)
	n.id, n.restores, n.fence, n.leader = instance.Member.Node, restores, fence, nodepb.NewNameNodeClient(leader)
	n.guard = newGuard(instance.Cluster)
	networks := settings.HDFSNetworks.Get(n.settings)
	defer instance.Vitals.Add(n.readVitals)()
	control := instance.Cluster.NewServer()
	nodepb.RegisterDataNodeServer(control, orders{node: n})
	nodepb.RegisterQuarantineServer(control, quarantine{node: n, dir: instance.Member.Dir})
	imagestore.Mount(control, instance.Member.Dir, fence)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.serveData(ctx, socket.ListenBulk(instance.Data, n.credentials, networks)) })
	group.Go(func() error { return n.ipcServer().ServeSecured(ctx, instance.RPC, n.credentials, networks) })
	group.Go(func() error { return coord.Serve(ctx, control, instance.Control) })
	group.Go(func() error { return n.reportToAll(ctx, instance) })
	group.Go(func() error { return n.checkFence(ctx, instance.Cluster) })
	group.Go(func() error {
		return instance.Cluster.Register(ctx, instance.Member, settings.WorkerLease.Get(n.settings))
	})
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() { store.Tend(ctx, settings.VolumeExpiry.Get(n.settings)) })
	chores.Go(func() { n.scrub(ctx, max(len(volumes), 1)) })
	chores.Go(func() { n.verifySuspects(ctx) })
	return group.Wait()
}

func newNode(log *slog.Logger, s *settings.Settings, store *replica.Store) *node {
	return &node{
		log:          log,
		settings:     s,
		store:        store,
		guard:        new(guard),
		timeout:      settings.SocketTimeout.Get(s),
		largePackets: semaphore.NewWeighted(largePacketBudget),
		copyRate:     newLimiter(settings.CopyBandwidth.Get(s)),
		suspects:     make(chan int64, maxSuspects),
		outdated:     make(chan struct{}, 1),
	}
}

// checkFence stops the datanode if a leader that it refuses is the rightful one.
// Otherwise it would go on serving, deaf to every order.
func (n *node) checkFence(ctx context.Context, cluster *coord.Cluster) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-n.outdated:
		}
		if err := n.fence.Check(ctx, cluster, coord.NameNode); err != nil {
			return err
		}
	}
}

// newLimiter paces a stream of packets. Zero means no limit.
func newLimiter(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), transfer.MaxChunkBytes)
}

// ipcServer answers the one call that readers of an open file make by RPC.
func (n *node) ipcServer() *hadooprpc.Server {
	server := hadooprpc.NewServer(n.log, hadooprpc.Limits{FrameBytes: 64 << 10})
	hadooprpc.Handle(server, hadooprpc.ClientDatanodeProtocol, "getReplicaVisibleLength", n.visibleLength)
	return server
}

func (n *node) visibleLength(_ context.Context, call *hadooprpc.Call, request *hadooppb.GetReplicaVisibleLengthRequest) (*hadooppb.GetReplicaVisibleLengthResponse, error) {
	// Hadoop's client has no place for a token here. A caller without credentials could have any for the asking.
	if call.Caller.Kind != "" {
		if err := n.tokens.Check(request.TuskerToken, blockID(request.GetBlock()), blocktoken.Read, call.Caller, time.Now()); err != nil {
			return nil, hadooprpc.Errorf(hadooprpc.AccessControl, "%v", err)
		}
	}
	length, err := n.store.VisibleLength(blockID(request.GetBlock()), request.GetBlock().GetGenerationStamp())
	if errors.Is(err, replica.ErrNotFound) {
		return nil, hadooprpc.Errorf(hadooprpc.ReplicaNotFound, "%v", err)
	}
	return &hadooppb.GetReplicaVisibleLengthResponse{Length: new(uint64(length))}, err
}

func blockID(b *hadooppb.ExtendedBlock) int64 { return int64(b.GetBlockId()) }
