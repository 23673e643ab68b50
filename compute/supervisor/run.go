// Package supervisor runs the workers that nimbus has assigned to one node. It is
// exported only so that roles can wire it.
//
// It keeps no state of its own. What should run is in etcd, and what does run is
// in its launcher's notes, so workers outlive it and its successor adopts them.
// It restarts a dead worker from the last record that it has seen, with or without
// nimbus and etcd, and stops one only when etcd shows that it is no longer wanted.
//
// plan.go decides, and does no I/O.
package supervisor

import (
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"tusker/blockstore"
	"tusker/compute/internal/launcher"
	"tusker/compute/internal/stormpb"
	"tusker/coord"
	"tusker/coord/settings"
	"tusker/coord/trust"
	"tusker/coord/wakeup"
)

// Run serves as a supervisor until ctx ends, and leaves its workers running.
// executor is a plugin spec; empty means process.
func Run(ctx context.Context, in coord.Instance, executor string) (err error) {
	dir, err := filepath.Abs(in.Member.Dir)
	if err != nil {
		return err
	}
	files, err := blockstore.NewClient(in.Cluster, blockstore.Options{Node: in.Member.Node, Settings: in.Settings})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, files.Close()) }()
	s := &supervisor{
		Instance: in, logs: &logs{root: filepath.Join(dir, "logs"), retention: settings.WorkerLogRetention.Get(in.Settings)},
		ports: settings.SupervisorPorts.Get(in.Settings), changed: make(chan struct{}, 1), reportable: make(chan struct{}, 1),
	}
	slots := len(s.ports)
	if slots == 0 {
		slots = settings.SupervisorSlots.Get(in.Settings)
	}
	s.plan = newPlan(in.Member.Node, slots, settings.WorkerShutdownGrace.Get(in.Settings))
	if s.config, err = launcher.NodeConfig(ctx, in, dir, executor, files); err != nil {
		return err
	}
	s.config.LimitMemory, s.config.MemorySettings, s.config.Changed = true, settings.WorkerMemory.Key(), func() { wakeup.Send(s.changed) }
	// Many nodes never run a topology, and are spared the plugin. One that was named is tried at once.
	if executor != "" || !launcher.Idle(dir) {
		if s.launcher, err = launcher.Open(ctx, s.config); err != nil {
			return err
		}
	}
	defer func() {
		if s.launcher != nil {
			err = errors.Join(err, s.launcher.Close())
		}
	}()
	defer in.Vitals.Add(s.readVitals)()

	server := in.Cluster.NewServer(trust.OpenToUsers(stormpb.WorkerLogs_ListLogs_FullMethodName, stormpb.WorkerLogs_ReadLog_FullMethodName))
	stormpb.RegisterWorkerLogsServer(server, s.logs)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return coord.Serve(ctx, server, in.Control) })
	group.Go(func() error { return in.Cluster.Watch(ctx, stormpb.Prefix, s.see) })
	group.Go(func() error { return s.supervise(ctx) })
	group.Go(func() error { return s.sendReports(ctx) })
	group.Go(func() error { return in.Cluster.Register(ctx, in.Member, settings.WorkerLease.Get(in.Settings)) })
	return group.Wait()
}

// KillWorkers kills every worker of the stopped supervisor whose folder is dir, and waits until they are gone.
func KillWorkers(ctx context.Context, dir string) error { return launcher.KillAll(ctx, dir) }

type supervisor struct {
	coord.Instance
	logs   *logs
	ports  []int32
	config launcher.Config

	listing             atomic.Pointer[[]coord.Entry] // from etcd, until supervise takes it
	report              atomic.Pointer[stormpb.SupervisorReport]
	changed, reportable chan struct{}

	// These are supervise's own.
	plan       *plan
	launcher   *launcher.Launcher // nil until it is needed
	openError  error
	opened     time.Time // the last try
	complaints map[string]*rate.Sometimes
}

func (s *supervisor) see(entries []coord.Entry) {
	s.listing.Store(&entries)
	wakeup.Send(s.changed)
}
