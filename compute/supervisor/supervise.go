package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"tusker/compute/internal/launcher"
	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
)

const (
	noteVersion = 1
	// reopenPause is the wait after the executor plugin has failed to start.
	reopenPause = 5 * time.Second
	// sweepInterval is how often old logs are looked for.
	sweepInterval = time.Minute
)

// supervise carries out the plan whenever something has changed or is due, until ctx ends.
func (s *supervisor) supervise(ctx context.Context) error {
	for swept := (time.Time{}); ; {
		if entries := s.listing.Swap(nil); entries != nil {
			s.complain("cannot read a topology; its workers are left as they are", s.plan.see(*entries))
		}
		if s.launcher == nil && (s.plan.wantsWorkers() || s.openError != nil) && time.Since(s.opened) > reopenPause {
			s.launcher, s.openError = launcher.Open(ctx, s.config)
			s.opened = time.Now()
			s.complain("cannot start workers", s.openError)
		}
		processes, err := s.processes()
		if err != nil {
			return err
		}
		now := time.Now()
		next := s.plan.decide(now, processes)
		ailment := s.openError
		if s.launcher != nil {
			ailment = s.launcher.Outage()
			s.carryOut(next, now)
		} else if len(next.start) > 0 {
			next.reports = failAll(next, s.openError)
		}
		report := &stormpb.SupervisorReport{Node: s.Member.Node, Slots: int32(s.plan.slots), Workers: next.reports}
		if ailment != nil {
			report.Ailment = yarnpb.Clip(ailment.Error(), yarnpb.MaxDiagnosticsBytes)
		}
		s.report.Store(report)
		wakeup.Send(s.reportable)
		if len(next.forget) > 0 || now.Sub(swept) > sweepInterval {
			swept = now
			s.complain("cannot remove old logs", s.logs.sweep(now, append(processes, next.started()...)))
		}
		select {
		case <-s.changed:
		case <-time.After(min(next.wait, reportInterval)):
		case <-ctx.Done():
			return nil
		}
	}
}

// failAll reports that no worker could be deployed, which has nimbus try another supervisor.
func failAll(next steps, cause error) []*stormpb.SlotReport {
	for _, r := range next.reports {
		r.Process, r.Alive, r.Exits = "", false, 1
		r.Exit = &yarnpb.Exit{Code: yarnpb.ExitLaunchFailed, Diagnostics: yarnpb.Clip(fmt.Sprint(cause), yarnpb.MaxDiagnosticsBytes)}
	}
	return next.reports
}

func (s *supervisor) complain(message string, err error) {
	if err == nil {
		return
	}
	if s.complaints == nil {
		s.complaints = map[string]*rate.Sometimes{}
	}
	if s.complaints[message] == nil {
		s.complaints[message] = &rate.Sometimes{Interval: complaintInterval}
	}
	s.complaints[message].Do(func() { s.Log.Warn(message, "error", err) })
}

func (s *supervisor) processes() (all []process, _ error) {
	if s.launcher == nil {
		return nil, nil
	}
	for _, status := range s.launcher.List() {
		note, err := decodeNote(status.Note)
		if err != nil {
			return nil, fmt.Errorf("the record of %s in %s %w", status.ID, s.Member.Dir, err)
		}
		all = append(all, process{note, status.Exit})
	}
	return all, nil
}

func decodeNote(value []byte) (*stormpb.WorkerNote, error) {
	note := &stormpb.WorkerNote{}
	err := proto.Unmarshal(value, note)
	if err == nil && note.Version > noteVersion {
		return nil, fmt.Errorf("has format %d, and this Tusker reads up to %d: run a newer release", note.Version, noteVersion)
	}
	if err != nil || note.Version == 0 || stormpb.CheckID(note.Topology) != nil {
		return nil, errors.New("is damaged: end that worker, and delete its folder")
	}
	return note, nil
}

// carryOut starts a process before it forgets the one before, whose note holds the count of exits.
func (s *supervisor) carryOut(next steps, now time.Time) {
	for _, start := range next.start {
		s.complain("cannot start a worker", s.start(start))
	}
	for _, p := range next.kill {
		s.launcher.Stop(p.id())
	}
	for _, p := range next.forget {
		s.Log.Info("a worker has ended", "worker", p.id(), "status", p.exit.Code)
		s.complain("cannot date a worker's logs", s.logs.date(p, now))
		s.launcher.Forget(p.id())
	}
}

func (s *supervisor) start(w start) error {
	d := w.topology.Definition
	host, _, err := net.SplitHostPort(s.Control.Addr().String())
	if err != nil {
		return err
	}
	told := &stormpb.WorkerLaunch{Topology: w.topology, Slot: w.Slot, Process: w.id(), ListenHost: host, AdvertisedHost: s.Member.Host, Ports: s.ports}
	environment := s.launcher.Environment(s.Instance, d.User, d.Launch)
	if environment[stormpb.WorkerVariable], err = told.Encode(); err != nil {
		return err
	}
	note, err := proto.Marshal(w.WorkerNote)
	if err != nil {
		return err
	}
	// The others are for the worker, which may come from another release, to judge.
	key := settings.WorkerMemory.Key()
	limit, _ := settings.FromMap(map[string]string{key: d.Settings[key]}) // Without a valid value it is nil, which holds the default.
	s.Log.Info("starting a worker", "topology", d.Name, "worker", w.id())
	return s.launcher.Start(launcher.Spec{
		ID: w.id(), User: d.User, Scope: stormpb.Prefix + d.Id, Note: note, LogDir: s.logs.dirOf(w.log()),
		Launch: &yarnpb.Launch{Command: d.Launch.GetCommand(), Files: d.Launch.GetFiles(), Environment: environment},
		Size:   &yarnpb.Resources{MemoryMib: int64(settings.WorkerMemory.Get(limit))},
	})
}
