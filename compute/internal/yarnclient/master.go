package yarnclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/trust"
	"tusker/coord/wakeup"
)

var errClosed = errors.New("the master has finished")

// Master is an application master's link to the resourcemanager. It sends
// heartbeats by itself, however slowly its events are read. It is safe for
// concurrent use, and methods without a context never block, so they suit an
// event loop.
type Master struct {
	cluster *coord.Cluster
	attempt *yarnpb.AttemptID
	conn    *grpc.ClientConn
	rpc     yarnpb.MastersClient
	events  chan Event

	ctx         context.Context // ends with the link
	stop        context.CancelCauseFunc
	goroutines  sync.WaitGroup
	deliverable chan struct{}

	mu        sync.Mutex
	ledger    *ledger
	interrupt context.CancelFunc // ends the long poll, if one is under way
	nodes     *yarnpb.RegisterResponse
	nodeConns map[string]*grpc.ClientConn // by address
	starting  map[string]chan struct{}    // by container; closed when its node has answered
}

// Register announces the master of env's attempt. The link lasts until ctx ends,
// Close is called or the attempt is fenced.
func Register(ctx context.Context, cluster *coord.Cluster, env Environment) (*Master, error) {
	conn, err := cluster.DialLeader(coord.ResourceManager)
	if err != nil {
		return nil, err
	}
	m := &Master{
		cluster:     cluster,
		attempt:     &yarnpb.AttemptID{Application: env.Application, Number: env.Attempt},
		conn:        conn,
		rpc:         yarnpb.NewMastersClient(conn),
		events:      make(chan Event),
		deliverable: make(chan struct{}, 1),
		ledger:      newLedger(),
		nodeConns:   map[string]*grpc.ClientConn{},
		starting:    map[string]chan struct{}{},
	}
	m.ctx, m.stop = context.WithCancelCause(ctx)
	if err := m.openSession(1); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.goroutines.Go(func() { m.stop(m.runSessions()) })
	m.goroutines.Go(m.deliverEvents)
	return m, nil
}

// Credentials returns those with which the master calls the cluster.
func (m *Master) Credentials() *trust.Credentials { return m.cluster.Credentials() }

// Events is closed when the link ends; Err then says why.
func (m *Master) Events() <-chan Event { return m.events }

// Err is nil while the link lasts. ErrFenced is the cause to look for.
func (m *Master) Err() error { return context.Cause(m.ctx) }

// Nodes returns the cluster's nodes as they were a heartbeat ago.
func (m *Master) Nodes() []*yarnpb.NodeStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.nodes.Nodes
}

// Ask asks for one container.
func (m *Master) Ask(ask Ask) (id AskID) {
	m.update(func(l *ledger) { id = l.ask(ask) })
	return id
}

// Cancel withdraws an ask. Its answer may already be on the way through Events.
func (m *Master) Cancel(id AskID) {
	m.update(func(l *ledger) { l.cancel(id) })
}

// Release gives a container back, killing whatever runs in it. No Exited
// follows, unless it is already on the way through Events.
func (m *Master) Release(container string) {
	m.update(func(l *ledger) { l.release(container) })
}

// Avoid replaces the list of nodes on which the attempt wants no containers.
// They are still used for an ask that no other node could ever hold.
func (m *Master) Avoid(nodes []string) {
	m.update(func(l *ledger) { l.avoided, l.dirty = slices.Clone(nodes), true })
}

// SetProgress replaces the progress in the application's report, and wakes the
// submitter. The caller must not change progress afterwards.
func (m *Master) SetProgress(progress *yarnpb.Progress) {
	progress.Message = yarnpb.Clip(progress.Message, yarnpb.MaxDiagnosticsBytes)
	m.update(func(l *ledger) { l.progress, l.dirty = progress, true })
}

// Finish ends the application with a verdict, failure included: no further
// attempt follows. The submitter sees it at once, the other containers are
// stopped, and the master has a few seconds left to exit, so clean up first.
// For a supervised application it ends only the attempt; see yarnpb.Submission.
func (m *Master) Finish(ctx context.Context, outcome *yarnpb.Outcome) error {
	outcome.Diagnostics = yarnpb.Clip(outcome.Diagnostics, yarnpb.MaxDiagnosticsBytes)
	m.mu.Lock()
	request := &yarnpb.FinishRequest{Attempt: m.attempt, Outcome: outcome, Trace: m.ledger.trace}
	m.mu.Unlock()
	_, err := call(ctx, untilCancelled, m.rpc.Finish, request)
	return err
}

// Close ends the link and frees its connections. It gives no verdict.
func (m *Master) Close() error {
	m.mu.Lock()
	m.stop(errClosed)
	m.mu.Unlock()
	m.goroutines.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.conn.Close()
	for _, conn := range m.nodeConns {
		err = errors.Join(err, conn.Close())
	}
	return err
}

// update changes the ledger and wakes whichever goroutine that gives work.
func (m *Master) update(change func(*ledger)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(m.ledger)
	if m.ledger.dirty && m.interrupt != nil {
		m.interrupt()
	}
	wakeup.Send(m.deliverable)
}

func (m *Master) deliverEvents() {
	defer close(m.events)
	for {
		select {
		case <-m.deliverable:
		case <-m.ctx.Done():
			return
		}
		m.mu.Lock()
		events := m.ledger.undelivered
		m.ledger.undelivered = nil
		m.mu.Unlock()
		for _, event := range events {
			select {
			case m.events <- event:
			case <-m.ctx.Done():
				return
			}
		}
	}
}

func (m *Master) openSession(session uint64) error {
	request := &yarnpb.RegisterRequest{Attempt: m.attempt, Session: session}
	m.update(func(l *ledger) { l.reopen(request) })
	response, err := call(m.ctx, untilCancelled, m.rpc.Register, request)
	if err != nil {
		return fmt.Errorf("register the master: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.nodes = response
	return nil
}

// runSessions goes on from the first session, opening another whenever it
// meets a resourcemanager that does not know the master.
func (m *Master) runSessions() error {
	for session := uint64(1); ; session++ {
		if err := m.exchange(session); !errors.Is(err, errNotRegistered) {
			return err
		}
		if err := m.openSession(session + 1); err != nil {
			return err
		}
	}
}

// exchange sends changes as they are made and long-polls for events between
// them. Only a poll is ever interrupted, and that loses nothing, because events
// are sent until they are acknowledged.
func (m *Master) exchange(session uint64) error {
	var sequence, received uint64
	for m.ctx.Err() == nil {
		request := &yarnpb.AllocateRequest{Attempt: m.attempt, Session: session, Received: received}
		ctx, cancel := context.WithCancel(m.ctx)
		m.mu.Lock()
		m.interrupt, request.NodesVersion = cancel, m.nodes.NodesVersion
		if request.Changes = m.ledger.takeChanges(); request.Changes != nil {
			sequence++
			request.Changes.Sequence, m.interrupt = sequence, nil
		}
		m.mu.Unlock()

		response, err := call(ctx, untilCancelled, m.rpc.Allocate, request)
		interrupted := ctx.Err() != nil
		cancel()
		if err != nil && !interrupted {
			return err
		}
		received += uint64(len(response.GetEvents()))
		m.update(func(l *ledger) {
			m.nodes = cmp.Or(response.GetNodes(), m.nodes)
			for _, event := range response.GetEvents() {
				l.apply(event)
			}
		})
	}
	return m.Err()
}
