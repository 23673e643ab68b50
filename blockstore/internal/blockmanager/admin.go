package blockmanager

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/blockstore/internal/nodepb"
	"tusker/blockstore/internal/repair"
	"tusker/coord/wakeup"
)

const (
	// maxOpenListed bounds the open blocks that one answer names.
	maxOpenListed    = 10_000
	progressInterval = 250 * time.Millisecond
)

type adminService struct {
	nodepb.UnimplementedAdminServer
	m *Manager
}

func (service *adminService) term(ctx context.Context) (*term, error) {
	if err := service.m.Settle(ctx); err != nil {
		return nil, statusOf(err)
	}
	if t := service.m.currentTerm(); t != nil {
		return t, nil
	}
	return nil, statusOf(errStandby)
}

func (service *adminService) Drained(ctx context.Context, r *nodepb.DrainedRequest) (*nodepb.DrainedResponse, error) {
	t, err := service.term(ctx)
	if err != nil {
		return nil, err
	}
	response, err := service.m.drained(ctx, t, r.Node)
	if err == nil {
		// A deletion that is not committed must not make a block look gone.
		err = t.namespace.Barrier(ctx)
	}
	if err != nil {
		return nil, statusOf(err)
	}
	return response, nil
}

// drained sees every block that the node held when it began, and a draining node is given no others.
func (m *Manager) drained(ctx context.Context, t *term, node string) (*nodepb.DrainedResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.byID[node]
	if n == nil {
		return &nodepb.DrainedResponse{}, nil
	}
	response := &nodepb.DrainedResponse{Draining: true, Current: true}
	look := func() {
		m.observe(t)
		response.Draining = response.Draining && n.draining()
		response.Current = response.Current && n.reachable() && m.current(n, time.Now()) && !n.partial()
	}
	look()
	for some := range slices.Chunk(m.blocks.Pages(), pagesPerLock) {
		for _, page := range some {
			for id := range m.blocks.IDs(page) {
				tally(response, id, t.planner, n)
			}
		}
		if m.yield(); m.term != t || ctx.Err() != nil {
			return nil, errStandby
		}
		look()
	}
	return response, nil
}

func tally(r *nodepb.DrainedResponse, id int64, planner *repair.Planner, n *datanode) {
	switch dependence, length := planner.Dependence(id, n.index); dependence {
	case repair.Writing:
		if len(r.Open) < maxOpenListed {
			r.Open = append(r.Open, id)
		}
	case repair.Stuck:
		r.Stuck++
		fallthrough
	case repair.Moving:
		r.Blocks, r.Bytes = r.Blocks+1, r.Bytes+length
	}
}

func (service *adminService) Balance(r *nodepb.BalanceRequest, stream nodepb.Admin_BalanceServer) error {
	m, ctx := service.m, stream.Context()
	if !(r.Threshold >= 0 && r.Threshold <= 1) {
		return status.Error(codes.InvalidArgument, "the threshold must be from 0 to 1")
	}
	t, err := service.term(ctx)
	if err != nil {
		return err
	}
	locked := func(use func()) {
		m.mu.Lock()
		defer m.mu.Unlock()
		use()
	}
	var started bool
	if locked(func() { started = t.planner.StartBalance(r.Threshold) }); !started {
		return status.Error(codes.Aborted, "the cluster is being balanced already")
	}
	defer locked(t.planner.StopBalance)
	wakeup.Send(t.wake)
	for ticks := time.Tick(progressInterval); ; {
		select {
		case <-ticks:
		case <-t.ctx.Done():
			return statusOf(errStandby)
		case <-ctx.Done():
			return statusOf(ctx.Err())
		}
		var p repair.BalanceProgress
		locked(func() { p = t.planner.Balance() })
		err := stream.Send(&nodepb.BalanceProgress{MovedBlocks: p.MovedBlocks, MovedBytes: p.MovedBytes, ExcessBytes: p.ExcessBytes, Failures: p.Failures})
		if err != nil || p.Done {
			return err
		}
	}
}
