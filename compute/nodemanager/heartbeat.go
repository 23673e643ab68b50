package nodemanager

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/wakeup"
)

const (
	retryPause = 50 * time.Millisecond
	// complaintInterval keeps an outage from filling the log.
	complaintInterval = 30 * time.Second
	// failoverTime is how long an outage may be before it is worth a warning.
	failoverTime = 10 * time.Second
)

func (m *manager) reportSoon() {
	wakeup.Send(m.changed)
}

// sendHeartbeats always has one report waiting at the resourcemanager, which
// answers it as soon as it has an order.
func (m *manager) sendHeartbeats(ctx context.Context) (err error) {
	machine, err := openMachine(ctx, m.in.Member.Dir, m.in.Settings)
	if err != nil {
		return err
	}
	conn, err := m.in.Cluster.DialLeader(coord.ResourceManager)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	tracker, incarnation := yarnpb.NewTrackerClient(conn), uuid.NewString()
	complaints, refusals := rate.Sometimes{Interval: complaintInterval}, rate.Sometimes{Interval: complaintInterval}

	answered := time.Now()
	for sequence := uint64(1); ctx.Err() == nil; sequence++ {
		report, err := m.report()
		if err != nil {
			return err
		}
		report.Incarnation, report.Sequence = incarnation, sequence
		if full := machine.describe(ctx, report); full {
			m.stopAll(report)
		}
		m.reported.Store(report)
		orders, err := m.exchange(ctx, tracker, report)
		if err == nil {
			err = m.obey(orders)
		}
		switch {
		case err == nil || status.Code(err) == codes.Canceled:
			answered = time.Now()
			continue
		case errors.Is(err, coord.ErrDeposed):
			refusals.Do(func() { m.in.Log.Warn("refused the orders of a deposed resourcemanager", "error", err) })
		case status.Code(err) != codes.Unavailable || time.Since(answered) > failoverTime:
			complaints.Do(func() { m.in.Log.Warn("no orders from a resourcemanager; containers go on", "error", err) })
		}
		time.Sleep(retryPause)
	}
	return nil
}

func (m *manager) report() (*yarnpb.NodeReport, error) {
	select {
	case <-m.changed:
	default:
	}
	containers, err := m.containers()
	if err != nil {
		return nil, err
	}
	report := &yarnpb.NodeReport{Node: m.node, Host: m.in.Member.Host, Containers: containers, Applications: m.folders.applications()}
	if err := m.launcher.Outage(); err != nil {
		report.Ailment = yarnpb.Clip(err.Error(), yarnpb.MaxDiagnosticsBytes)
	}
	return report, nil
}

// stopAll keeps containers from taking the last of a disk, which etcd may share.
func (m *manager) stopAll(report *yarnpb.NodeReport) {
	for _, c := range report.Containers {
		if c.Exit == nil && !c.Stopping {
			m.in.Log.Warn("stopping a container, because the disk is nearly full", "container", c.Container.Id, "free", report.FreeDiskBytes)
			m.launcher.Evict(c.Container.Id, "the node is short of space: "+report.Ailment)
		}
	}
}

// exchange gives the call up as soon as the report is out of date. No order is
// lost by that: the next report draws the same ones.
func (m *manager) exchange(ctx context.Context, tracker yarnpb.TrackerClient, report *yarnpb.NodeReport) (*yarnpb.Orders, error) {
	ctx, cancel := context.WithTimeout(ctx, yarnpb.CallTimeout)
	watching := make(chan struct{})
	go func() {
		defer close(watching)
		select {
		case <-m.changed:
			cancel()
		case <-ctx.Done():
		}
	}()
	// The watcher must be gone before the next report is made, or it could swallow a change.
	defer func() { cancel(); <-watching }()
	return tracker.Heartbeat(ctx, report)
}

func (m *manager) obey(orders *yarnpb.Orders) (err error) {
	if err := m.fence.Admit(orders.Epoch); err != nil {
		return err
	}
	for _, id := range orders.StopContainers {
		m.launcher.Stop(id)
	}
	for _, id := range orders.ForgetContainers {
		m.launcher.Forget(id)
	}
	for _, request := range orders.StartMasters {
		err = errors.Join(err, m.start(request, nil))
	}
	for _, id := range orders.RemoveApplications {
		err = errors.Join(err, m.removeApplication(id))
	}
	return err
}

// removeApplication spares one with a container that was started after the
// report. That is stopped first, and the order comes again.
func (m *manager) removeApplication(id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	containers, err := m.containers()
	if err == nil && !slices.ContainsFunc(containers, func(c *yarnpb.ContainerStatus) bool { return c.Container.Application == id }) {
		m.folders.retire(id)
	}
	return err
}
