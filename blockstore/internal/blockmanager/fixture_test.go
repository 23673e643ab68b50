package blockmanager

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"

	"tusker/blockstore/internal/nodepb"
	"tusker/coord"
	"tusker/coord/coordtest"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
)

const (
	testEpoch  = 7
	testStamp  = 5
	testLength = 100
)

// fixture is a manager with real etcd and gRPC, between a namespace and
// datanodes that the test plays by hand.
type fixture struct {
	*Manager
	t    *testing.T
	conn *grpc.ClientConn

	// uncommitted is write-locked while the journal is to seem stuck.
	uncommitted sync.RWMutex
	barriers    chan struct{}
	files       []File
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// background runs a task until the test ends or the returned function is called.
func (f *fixture) background(task func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	done := make(chan error, 1)
	go func() { done <- task(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			f.t.Error(err)
		}
	})
	f.t.Cleanup(stop)
	return stop
}

// await polls until get returns want.
func (f *fixture) await(want string, get func() string) {
	f.t.Helper()
	_, err := backoff.Retry(f.t.Context(), func() (string, error) {
		if got := get(); got != want {
			return "", fmt.Errorf("got %q, want %q", got, want)
		}
		return want, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(5*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	if err != nil {
		f.t.Fatal(err)
	}
}

func start(t *testing.T, values map[string]string) *fixture {
	t.Parallel()
	in := coord.Instance{Cluster: coordtest.Start(t), Settings: must(settings.FromMap(values)), Log: slog.New(slog.DiscardHandler)}
	f := &fixture{Manager: New(in), t: t, barriers: make(chan struct{}, 1)}
	f.background(f.Run)
	f.conn = must(coord.Dial(nil, f.serve(f.Register)))
	t.Cleanup(func() { f.conn.Close() })
	return f
}

func (f *fixture) serve(register func(*grpc.Server)) (address string) {
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), coord.NewServer(nil)
	register(server)
	f.background(func(ctx context.Context) error { return coord.Serve(ctx, server, listener) })
	return listener.Addr().String()
}

func (f *fixture) lead() {
	f.background(func(ctx context.Context) error { return f.Lead(ctx, testEpoch, f) })
	f.await("true", func() string { return fmt.Sprint(f.currentTerm() != nil) })
}

func (f *fixture) Barrier(context.Context) error {
	wakeup.Send(f.barriers)
	f.uncommitted.RLock()
	defer f.uncommitted.RUnlock()
	return nil
}

func (f *fixture) Exclude(context.Context, int64, uint64, []string) error { return ErrNotWriting }

func (f *fixture) Files(_ context.Context, _, path string, visit func(File) error) (err error) {
	if path != "/" {
		return fs.ErrNotExist
	}
	for _, file := range f.files {
		err = errors.Join(err, visit(file))
	}
	return err
}

func (f *fixture) put(id int64, replication int) {
	f.Put(Block{ID: id, Stamp: testStamp, Length: testLength, Replication: replication})
}

// located lists a block's nodes as a reader gets them.
func (f *fixture) located(id int64, reader string) func() string {
	return func() string {
		var ids []string
		for _, n := range f.Locate(id, reader).Nodes {
			ids = append(ids, n.ID)
		}
		return strings.Join(ids, " ")
	}
}

// puppet is a datanode that notes its orders and reports only what it is told to.
type puppet struct {
	failing atomic.Bool
	nodepb.UnimplementedDataNodeServer
	f      *fixture
	member coord.Member
	leave  func() // gives up its lease

	mu      sync.Mutex
	stream  nodepb.NameNode_ReportsClient
	hangUp  func()
	orders  []string
	replica *nodepb.Replica // its answer to a recovery
}

// node registers a datanode, on the rack that its name begins with.
func (f *fixture) node(name string) *puppet {
	p := &puppet{f: f}
	control := f.serve(func(s *grpc.Server) { nodepb.RegisterDataNodeServer(s, p) })
	p.member = coord.Member{Role: coord.DataNode, ID: name, Node: name, Rack: name[:1], Control: control, Data: control, RPC: control}
	p.leave = f.background(func(ctx context.Context) error { return f.cluster.Register(ctx, p.member, time.Minute) })
	f.await("true", p.isMember)
	return p
}

func (p *puppet) isMember() string {
	p.f.mu.Lock()
	defer p.f.mu.Unlock()
	n := p.f.byID[p.member.Node]
	return fmt.Sprint(n != nil && n.member)
}

// connect opens a report stream and keeps up its heartbeat.
func (p *puppet) connect() *puppet {
	ctx, cancel := context.WithCancel(p.f.t.Context())
	stream := must(nodepb.NewNameNodeClient(p.f.conn).Reports(ctx))
	p.mu.Lock()
	p.stream, p.hangUp = stream, cancel
	p.mu.Unlock()
	m := p.member
	usage := func() *nodepb.Usage {
		return &nodepb.Usage{Capacity: 2000, Used: 1000, Remaining: 1000, Failing: p.failing.Load()}
	}
	p.send(&nodepb.Report{Usage: usage(), Hello: &nodepb.Hello{
		ClusterId: p.f.cluster.ID(), Node: m.Node, Rack: m.Rack, DataAddress: m.Data, RpcAddress: m.RPC, ControlAddress: m.Control,
	}})
	go func() {
		for ; ctx.Err() == nil; time.Sleep(nodepb.UsageInterval / 10) {
			p.mu.Lock()
			_ = stream.Send(&nodepb.Report{Usage: usage()}) // It fails only once the test has hung up.
			p.mu.Unlock()
		}
	}()
	return p
}

func (p *puppet) send(r *nodepb.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.stream.Send(r); err != nil {
		p.f.t.Error(err)
	}
}

func replicas(state nodepb.ReplicaState, ids ...int64) *nodepb.Replicas {
	list := new(nodepb.Replicas)
	for _, id := range ids {
		list.Add(id, testStamp, testLength, state)
	}
	return list
}

// holding sends a full report of good replicas.
func (p *puppet) holding(ids ...int64) *puppet {
	p.send(&nodepb.Report{BeginFull: true, Replicas: replicas(nodepb.ReplicaState_FINALIZED, ids...), EndFull: true})
	return p
}

func (p *puppet) acceptTakeover() {
	p.send(&nodepb.Report{FencedEpoch: must(p.stream.Recv()).Epoch})
}

func (p *puppet) note(epoch int64, format string, args ...any) (*nodepb.Done, error) {
	if epoch != testEpoch {
		p.f.t.Errorf("an order has epoch %d", epoch)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if order := fmt.Sprintf(format, args...); !slices.Contains(p.orders, order) {
		p.orders = append(p.orders, order)
	}
	return &nodepb.Done{}, nil
}

func (p *puppet) told() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.orders, "; ")
}

func (p *puppet) Delete(_ context.Context, o *nodepb.DeleteOrder) (*nodepb.Done, error) {
	ids := o.Removed
	for _, r := range o.Unwanted {
		ids = append(ids, r.Id)
	}
	return p.note(o.Epoch, "delete %v", ids)
}

func (p *puppet) Quarantine(_ context.Context, o *nodepb.QuarantineOrder) (*nodepb.Done, error) {
	return p.note(o.Epoch, "quarantine %v", o.Ids)
}

func (p *puppet) Copy(_ context.Context, o *nodepb.CopyOrder) (*nodepb.Done, error) {
	return p.note(o.Epoch, "copy %d to %s", o.Replica.Id, o.TargetNode)
}

func (p *puppet) Verify(_ context.Context, o *nodepb.VerifyOrder) (*nodepb.Done, error) {
	return p.note(o.Epoch, "verify %d", o.Id)
}

func (p *puppet) BeginRecovery(_ context.Context, o *nodepb.BeginRecoveryOrder) (*nodepb.Replica, error) {
	_, err := p.note(o.Epoch, "begin %d", o.NewStamp)
	return p.replica, err
}

func (p *puppet) FinishRecovery(_ context.Context, o *nodepb.FinishRecoveryOrder) (*nodepb.Done, error) {
	return p.note(o.Epoch, "finish %d at %d", o.NewStamp, o.Length)
}
