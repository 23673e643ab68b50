package resourcemanager

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"tusker/compute/internal/rights"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/trust"
)

// service maps each call onto the state of the current term, if there is one.
type service struct {
	yarnpb.UnimplementedApplicationsServer
	yarnpb.UnimplementedMastersServer
	yarnpb.UnimplementedTrackerServer
	current   *atomic.Pointer[leader]
	nearQuota func() bool
}

// poll applies a request once, then answers from look as await does.
func poll[T any](ctx context.Context, v *service, apply func(*state) error, look view[T]) (answer T, err error) {
	l := v.current.Load()
	if l == nil {
		return answer, errNotLeading
	}
	var refusal error
	if apply != nil {
		l.locked(func(s *state) { refusal = apply(s) })
	}
	return await(ctx, l, func(s *state) (T, <-chan struct{}, error) {
		if refusal != nil {
			return answer, nil, refusal
		}
		return look(s)
	})
}

// now answers without holding the call.
func now[T any](ctx context.Context, v *service, step func(*state) (T, error)) (T, error) {
	return poll(ctx, v, nil, func(s *state) (T, <-chan struct{}, error) {
		answer, err := step(s)
		return answer, nil, err
	})
}

// afterSurvey is now for answers that depend on which nodes there are. It spares
// a caller the partial list of a term's first moments.
func afterSurvey[T any](ctx context.Context, v *service, step func(*state) (T, error)) (T, error) {
	if l := v.current.Load(); l != nil {
		select {
		case <-l.surveyed.Done():
		case <-ctx.Done():
		}
	}
	return now(ctx, v, step)
}

func (v *service) NewApplication(ctx context.Context, _ *yarnpb.NewApplicationRequest) (*yarnpb.NewApplicationResponse, error) {
	return now(ctx, v, func(s *state) (*yarnpb.NewApplicationResponse, error) {
		return &yarnpb.NewApplicationResponse{Id: s.newApplicationID()}, nil
	})
}

func (v *service) Submit(ctx context.Context, submission *yarnpb.Submission) (*yarnpb.Done, error) {
	if err := rights.Submitter(ctx, submission.User); err != nil {
		return nil, err
	}
	return afterSurvey(ctx, v, func(s *state) (*yarnpb.Done, error) { return &yarnpb.Done{}, s.submit(submission, v.nearQuota()) })
}

func (v *service) GetReport(ctx context.Context, r *yarnpb.GetReportRequest) (*yarnpb.Report, error) {
	return poll(ctx, v, nil, func(s *state) (*yarnpb.Report, <-chan struct{}, error) {
		a, err := s.application(r.Application)
		if err != nil {
			return nil, nil, err
		}
		report := s.reportFor(trust.Caller(ctx), a)
		if report.Revision == r.KnownRevision {
			return report, a.changed.next(), nil
		}
		return report, nil, nil
	})
}

func (v *service) ListApplications(ctx context.Context, _ *yarnpb.ListApplicationsRequest) (*yarnpb.ListApplicationsResponse, error) {
	return now(ctx, v, func(s *state) (*yarnpb.ListApplicationsResponse, error) {
		return &yarnpb.ListApplicationsResponse{Reports: s.summaries()}, nil
	})
}

func (v *service) Kill(ctx context.Context, r *yarnpb.KillRequest) (*yarnpb.Report, error) {
	return now(ctx, v, func(s *state) (*yarnpb.Report, error) {
		if err := s.checkOwner(ctx, r.Application); err != nil {
			return nil, err
		}
		if r.Failed {
			return s.giveUp(r.Application, r.Reason)
		}
		return s.kill(r.Application, r.Reason)
	})
}

func (v *service) Restart(ctx context.Context, after *yarnpb.AttemptID) (*yarnpb.Done, error) {
	return now(ctx, v, func(s *state) (*yarnpb.Done, error) { return &yarnpb.Done{}, s.restart(after) })
}

func (v *service) ListNodes(ctx context.Context, _ *yarnpb.ListNodesRequest) (*yarnpb.ListNodesResponse, error) {
	return afterSurvey(ctx, v, func(s *state) (*yarnpb.ListNodesResponse, error) {
		return &yarnpb.ListNodesResponse{Nodes: s.nodeStatuses()}, nil
	})
}

func (v *service) Drained(ctx context.Context, r *yarnpb.DrainedRequest) (*yarnpb.DrainedResponse, error) {
	return afterSurvey(ctx, v, func(s *state) (*yarnpb.DrainedResponse, error) { return s.drained(r.Node), nil })
}

func (v *service) Register(ctx context.Context, r *yarnpb.RegisterRequest) (*yarnpb.RegisterResponse, error) {
	return afterSurvey(ctx, v, func(s *state) (*yarnpb.RegisterResponse, error) {
		if err := s.checkMaster(ctx, r.Attempt.GetApplication()); err != nil {
			return nil, err
		}
		err := s.register(r)
		return s.nodeList(), err
	})
}

// calledOff reports whether the caller left a poll early. gRPC may also report one
// that has timed out as cancelled, as happens while etcd is away, but its caller lives.
func calledOff(ctx context.Context) bool {
	const margin = (yarnpb.CallTimeout - yarnpb.MaxHold) / 2 // the caller's timer runs ahead of this side's
	deadline, bounded := ctx.Deadline()
	return errors.Is(ctx.Err(), context.Canceled) && (!bounded || time.Until(deadline) > margin)
}

func (v *service) Allocate(ctx context.Context, r *yarnpb.AllocateRequest) (*yarnpb.AllocateResponse, error) {
	defer func() {
		if l := v.current.Load(); l != nil && calledOff(ctx) {
			l.locked(func(s *state) { s.hungUp(r) })
		}
	}()
	apply := func(s *state) error {
		if err := s.checkMaster(ctx, r.Attempt.GetApplication()); err != nil {
			return err
		}
		return s.allocate(r)
	}
	return poll(ctx, v, apply, func(s *state) (*yarnpb.AllocateResponse, <-chan struct{}, error) {
		a, err := s.inSession(r)
		if err != nil {
			return nil, nil, err
		}
		response := &yarnpb.AllocateResponse{Events: a.attempt.session.eventsAfter(r.Received)}
		if r.NodesVersion != nil && *r.NodesVersion != s.nodesVersion {
			response.Nodes = s.nodeList()
		}
		if len(response.Events) == 0 && r.Changes == nil {
			return response, a.changed.next(), nil
		}
		return response, nil, nil
	})
}

func (v *service) Finish(ctx context.Context, r *yarnpb.FinishRequest) (*yarnpb.Done, error) {
	return now(ctx, v, func(s *state) (*yarnpb.Done, error) {
		if err := s.checkMaster(ctx, r.Attempt.GetApplication()); err != nil {
			return nil, err
		}
		return &yarnpb.Done{}, s.finish(r)
	})
}

func (v *service) Heartbeat(ctx context.Context, r *yarnpb.NodeReport) (*yarnpb.Orders, error) {
	apply := func(s *state) error { return s.heartbeat(r) }
	return poll(ctx, v, apply, func(s *state) (*yarnpb.Orders, <-chan struct{}, error) {
		orders, later := s.orders(r)
		return orders, later, nil
	})
}
