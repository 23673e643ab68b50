package resourcemanager

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"tusker/blockstore"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
)

const (
	// endedTraces is how many ended applications keep their traces in memory.
	// That also bounds how many wait for the file system.
	endedTraces = 32
	// traceTimeout spans a failover of the namenode.
	traceTimeout = time.Minute
)

// keepTrace replaces the current attempt's trace. Traces are only for show, so one that is too large is dropped.
func (a *application) keepTrace(trace []byte) {
	if len(trace) == 0 || len(trace) > yarnpb.MaxTraceBytes {
		return
	}
	if a.traces == nil {
		a.traces = map[int32][]byte{}
	}
	if a.traces[a.attempt.number] = trace; len(a.traces) > yarnpb.TracesKept {
		delete(a.traces, slices.Min(slices.Collect(maps.Keys(a.traces))))
	}
}

func (a *application) joinedTraces() []byte {
	var all []byte
	for _, number := range slices.Sorted(maps.Keys(a.traces)) {
		all = append(append(all, a.traces[number]...), '\n')
	}
	return all
}

// shelveTraces queues the traces of an application that has ended for the file system.
func (s *state) shelveTraces(a *application) {
	if len(a.traces) == 0 {
		return
	}
	if s.traced = append(s.traced, a); len(s.traced) > endedTraces {
		s.traced[0].traces, s.traced = nil, s.traced[1:]
	}
	s.newlyTraced.raise()
}

// gatherTraces stores ended applications' traces beside their logs, so that no job waits for that. It lasts as long as the term.
func (l *leader) gatherTraces(files *blockstore.Client) {
	for l.Ctx.Err() == nil {
		var (
			ended *yarnpb.Submission
			data  []byte
			more  <-chan struct{}
		)
		l.locked(func(s *state) {
			more = s.newlyTraced.next()
			if i := slices.IndexFunc(s.traced, func(a *application) bool { return !a.tracesGathered }); i >= 0 {
				a := s.traced[i]
				a.tracesGathered, ended, data = true, a.record.Submission, a.joinedTraces()
			}
		})
		if ended == nil {
			select {
			case <-more:
			case <-l.Ctx.Done():
			}
			continue
		}
		ctx, cancel := context.WithTimeout(l.Ctx, traceTimeout)
		user := files.As(ended.User)
		err := errors.Join(yarnclient.GatherTraces(ctx, user, ended.Id, bytes.NewReader(data)), user.Close())
		if cancel(); err != nil && l.Ctx.Err() == nil {
			l.log.Warn("cannot store the record of an application's stages", "application", ended.Id, "error", err)
		}
	}
}

func (v *service) GetTraces(ctx context.Context, r *yarnpb.GetReportRequest) (*yarnpb.Traces, error) {
	return now(ctx, v, func(s *state) (*yarnpb.Traces, error) {
		a, err := s.application(r.Application)
		if err != nil {
			return nil, err
		}
		return &yarnpb.Traces{Data: a.joinedTraces(), Ended: !a.live()}, nil
	})
}
