package resourcemanager

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/compute/internal/hadoopyarn"
	"tusker/compute/internal/office"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
)

const (
	tick = 250 * time.Millisecond
)

var errNotLeading = status.Error(codes.Unavailable, "this resourcemanager is not the active one")

// leader is one term's state, with the lock and the commits around it.
type leader struct {
	*office.Office
	log *slog.Logger

	// surveyed ends once the term's nodes have reported, or have had their chance.
	surveyed  context.Context
	endSurvey context.CancelFunc

	mu    sync.Mutex
	state *state
}

func takeOver(ctx context.Context, in coord.Instance, term *coord.Term) (*leader, error) {
	stored, err := load(ctx, in.Cluster)
	if err != nil {
		return nil, err
	}
	nodes, err := in.Cluster.Members(ctx, coord.NodeManager)
	if err != nil {
		return nil, err
	}
	l := &leader{Office: office.Take(ctx, term, in.Log, errNotLeading), log: in.Log}
	l.surveyed, l.endSurvey = context.WithCancel(l.Ctx)
	l.state = newState(policyOf(in.Settings), in.Log, term.Epoch(), time.Now(), stored)
	l.state.sealer = yarnpb.NewSealer(in.Cluster.Credentials())
	l.state.tokens, l.state.webAddress = hadoopyarn.KeyOf(in.Cluster), in.Member.HTTP
	l.state.markDraining(nodes)
	for _, member := range nodes {
		if member.State == coord.Live {
			l.state.expectNode(member.Node).host = member.Host
		}
	}
	return l, nil
}

// lead runs the expiry clock until the term ends.
func (l *leader) lead() error {
	if err := l.Term.Commit(l.Ctx, putTerm(l.state.clusterTimestamp)); err != nil {
		l.Resign(err)
		return l.Leave()
	}
	l.Announce()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-l.Ctx.Done():
			return l.Leave()
		}
		// However long this blocks, it counts as one tick.
		if l.settle(l.Ctx) == nil {
			l.locked(func(s *state) { s.advance(tick) })
		}
	}
}

// followDrains keeps the marks of draining nodes up to date until the term ends.
func (l *leader) followDrains(cluster *coord.Cluster) {
	l.Resign(cluster.WatchMembers(l.Ctx, coord.NodeManager, func(nodes []coord.Member) {
		l.locked(func(s *state) { s.markDraining(nodes) })
	}))
}

// locked runs step on the state, then grants whatever that has made possible.
func (l *leader) locked(step func(*state)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.now = time.Now()
	step(l.state)
	l.state.schedule()
	if l.surveyed.Err() == nil && (l.state.clock > l.state.policy.hold || l.state.knowsAllNodes()) {
		l.endSurvey()
	}
}

func (l *leader) settle(ctx context.Context) error {
	return l.Settle(ctx, func() ([][]coord.Change, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		return encodeUnsaved(l.state)
	})
}

// A view reads an answer from the state. If that answer is not worth giving
// yet, it also returns a channel that is closed when it may have changed.
type view[T any] func(*state) (answer T, later <-chan struct{}, err error)

// await holds a call until look has news or the hold is over. Like any answer,
// even an error, the result is given only once it is settled.
func await[T any](ctx context.Context, l *leader, look view[T]) (answer T, err error) {
	hold := time.NewTimer(l.state.policy.hold)
	defer hold.Stop()
	for over := false; ; {
		var later <-chan struct{}
		l.locked(func(s *state) { answer, later, err = look(s) })
		if later == nil || err != nil || over {
			break
		}
		select {
		case <-later:
		case <-hold.C:
			over = true
		case <-l.Ctx.Done():
			return answer, errNotLeading
		case <-ctx.Done():
			return answer, status.FromContextError(ctx.Err()).Err()
		}
	}
	if unsettled := l.settle(ctx); unsettled != nil {
		return answer, unsettled
	}
	return answer, err
}
