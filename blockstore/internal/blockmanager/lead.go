package blockmanager

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/blockstore/internal/erasure"
	"tusker/blockstore/internal/repair"
	"tusker/coord"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
)

const (
	// planInterval is how often an idle leader looks for work; it batches deletions.
	planInterval = 200 * time.Millisecond
	// planPause separates the plans of a busy one, which leaves the lock mostly free.
	planPause = 2 * time.Millisecond
	// barrierLimit is how old a plan may grow before its orders are dropped.
	barrierLimit = 5 * time.Second
)

var (
	// ErrNotWriting is how a Namespace refuses to change a pipeline.
	ErrNotWriting = errors.New("the block is no longer being written under that stamp")

	errStandby = errors.New("this namenode is not the active one")
)

// Namespace is what a leading manager needs of the namenode's other half.
type Namespace interface {
	// Barrier returns once every edit applied so far is committed and the term
	// is confirmed.
	Barrier(ctx context.Context) error
	// Exclude drops nodes from an open block's pipeline and commits that. It is
	// idempotent, and fails with ErrNotWriting if the writer has been superseded.
	Exclude(ctx context.Context, blockID int64, stamp uint64, nodes []string) error
	// Files visits every file at or below a path, with no lock held. Its errors
	// match fs.ErrNotExist and fs.ErrPermission where those apply.
	Files(ctx context.Context, user, path string, visit func(File) error) error
}

// File is a file as fsck needs it.
type File struct {
	Path        string
	Length      int64
	Replication int
	Policy      erasure.Policy
	Blocks      []int64
}

// term is the state that lasts while this namenode leads.
type term struct {
	ctx       context.Context
	epoch     int64
	namespace Namespace
	wake      chan struct{}
	// orders counts the goroutines that talk to datanodes. One is added only
	// under the manager's lock while this is its term, or by Lead itself.
	orders sync.WaitGroup

	// The rest is guarded by the manager's lock.
	planner  *repair.Planner
	copying  bool
	suspects map[suspect]bool
	conns    map[string]*grpc.ClientConn
}

// Lead repairs and deletes replicas under an epoch until ctx ends. The whole
// journal must have been applied first.
func (m *Manager) Lead(ctx context.Context, epoch int64, ns Namespace) error {
	t := m.beginTerm(ctx, epoch, ns)
	ticks := time.Tick(planInterval)
	for ctx.Err() == nil {
		orders := m.plan(t)
		m.dispatch(t, orders)
		time.Sleep(planPause)
		if !orders.More {
			select {
			case <-ticks:
			case <-t.wake:
			case <-ctx.Done():
			}
		}
	}
	return m.endTerm(t)
}

func (m *Manager) beginTerm(ctx context.Context, epoch int64, ns Namespace) *term {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.term = &term{
		ctx: ctx, epoch: epoch, namespace: ns,
		wake:     make(chan struct{}, 1),
		suspects: make(map[suspect]bool),
		conns:    make(map[string]*grpc.ClientConn),
		planner: repair.New(&m.blocks, repair.Config{
			Grace:    settings.RepairGrace.Get(m.settings),
			Streams:  settings.RepairStreams.Get(m.settings),
			Seed:     m.rng.Uint64(),
			Restores: m.restores,
		}),
	}
	for _, n := range m.nodes[1:] {
		if n.member {
			// If it has been out of reach, that may have been this namenode's outage.
			n.since = time.Now()
		}
		if n.session != nil {
			wakeup.Send(n.session.takeover)
		}
	}
	return m.term
}

func (m *Manager) endTerm(t *term) error {
	m.mu.Lock()
	m.term = nil
	m.mu.Unlock()
	t.orders.Wait()
	var err error
	for _, conn := range t.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}

func (m *Manager) currentTerm() *term {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.term
}

// observe shows the planner the nodes as they are now.
func (m *Manager) observe(t *term) {
	now := time.Now()
	view := make([]repair.Node, len(m.nodes))
	for _, n := range m.nodes[1:] {
		view[n.index] = repair.Node{
			Node: m.places[n.index], Capacity: n.usage.GetCapacity(), Known: n.known,
			Current: m.current(n, now), Failing: n.usage.GetFailing(), Partial: n.partial(), Since: n.since,
		}
	}
	t.planner.Observe(view, now)
}

func (m *Manager) plan(t *term) repair.Orders {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.observe(t)
	orders := t.planner.Plan()
	t.copying = orders.Copying
	return orders
}

// dispatch sends a plan's orders once the edits behind them are committed. If
// that fails, so do they, and the planner decides afresh.
func (m *Manager) dispatch(t *term, orders repair.Orders) {
	if len(orders.Copies)+len(orders.Sweeps) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, barrierLimit)
	defer cancel()
	committed := t.namespace.Barrier(ctx) == nil
	answer := func(tell func()) {
		m.mu.Lock()
		defer m.mu.Unlock()
		tell()
		wakeup.Send(t.wake)
	}
	for _, c := range orders.Copies {
		t.orders.Go(func() {
			ok := committed && m.succeeded(t, "copy", m.copy(t, c))
			if ok {
				m.copied.Add(1)
			}
			answer(func() { t.planner.CopyDone(c, ok) })
		})
	}
	for _, s := range orders.Sweeps {
		t.orders.Go(func() {
			ok := committed && m.succeeded(t, "deletion", m.sweep(t, s))
			answer(func() { t.planner.SweepDone(s, ok) })
		})
	}
}

func (m *Manager) succeeded(t *term, order string, err error) bool {
	if err != nil && t.ctx.Err() == nil {
		m.log.Warn("an order failed", "order", order, "error", err)
	}
	return err == nil
}

// statusOf gives an error the gRPC code that the protocol promises for it.
func statusOf(err error) error {
	code := codes.Unknown
	switch {
	case errors.Is(err, errStandby), errors.Is(err, coord.ErrDeposed), errors.Is(err, context.Canceled):
		code = codes.Unavailable
	case errors.Is(err, ErrNotWriting):
		code = codes.FailedPrecondition
	case errors.Is(err, fs.ErrNotExist):
		code = codes.NotFound
	case errors.Is(err, fs.ErrPermission):
		code = codes.PermissionDenied
	}
	return status.Error(code, err.Error())
}
