package nimbus

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/compute/internal/office"
	"tusker/coord"
	"tusker/coord/wakeup"
)

const (
	// ticksPerSurvey says how often the list of supervisors is read.
	ticksPerSurvey = 4
)

var errNotLeading = status.Error(codes.Unavailable, "this nimbus is not the active one")

// leader is one term's state, with the lock and the commits around it.
type leader struct {
	coord.Instance
	*office.Office

	// unsaved holds a token while changes wait that no caller will commit.
	unsaved chan struct{}

	mu    sync.Mutex
	state *state
	news  chan struct{} // closed and replaced whenever an order may have got further
}

func takeOver(ctx context.Context, in coord.Instance, term *coord.Term) (*leader, error) {
	stored, err := load(ctx, in.Cluster)
	if err != nil {
		return nil, err
	}
	members, err := in.Cluster.Members(ctx, coord.Supervisor)
	if err != nil {
		return nil, err
	}
	l := &leader{Instance: in, Office: office.Take(ctx, term, in.Log, errNotLeading), unsaved: make(chan struct{}, 1), news: make(chan struct{})}
	l.state = newState(policyOf(in.Settings), in.Log, stored)
	l.state.list(members)
	return l, nil
}

// lead runs the clock, and commits what heartbeats have changed, until the term ends.
func (l *leader) lead() error {
	l.Announce()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ticks, last := 1, time.Now(); l.Ctx.Err() == nil; {
		select {
		case <-l.Ctx.Done():
		case <-l.unsaved:
			_ = l.settle(l.Ctx) // A failure ends the term.
		case <-ticker.C:
			if ticks++; ticks%ticksPerSurvey == 0 {
				if err := l.survey(l.Ctx); err != nil {
					l.Resign(err)
				}
			}
			if l.settle(l.Ctx) == nil {
				l.update(func(s *state) { s.advance(s.now.Sub(last)); last = s.now })
			}
		}
	}
	return l.Leave()
}

func (l *leader) survey(ctx context.Context) error {
	members, err := l.Cluster.Members(ctx, coord.Supervisor)
	if err == nil {
		l.update(func(s *state) { s.list(members) })
	}
	return err
}

// update runs step on the state, and has its changes committed soon.
func (l *leader) update(step func(*state)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.now = time.Now()
	step(l.state)
	close(l.news)
	l.news = make(chan struct{})
	if len(l.state.unsaved) > 0 {
		wakeup.Send(l.unsaved)
	}
}

// look reads the state, and returns a channel that is closed when it may have changed.
func (l *leader) look(read func(*state)) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.now = time.Now()
	read(l.state)
	return l.news
}

func (l *leader) settle(ctx context.Context) error {
	return l.Settle(ctx, func() (commits [][]coord.Change, err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		unsaved, err := l.state.takeUnsaved()
		for _, writes := range unsaved {
			commits = append(commits, changesOf(writes))
		}
		return commits, err
	})
}
