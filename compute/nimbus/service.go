package nimbus

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/compute/internal/rights"
	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/trust"
)

type service struct {
	stormpb.UnimplementedTopologiesServer
	stormpb.UnimplementedSupervisorsServer
	stormpb.UnimplementedWorkersServer
	current *atomic.Pointer[leader]
}

// Beat does not wait for etcd, since its answer says nothing.
func (v *service) Beat(ctx context.Context, r *stormpb.WorkerReport) (*stormpb.BeatResponse, error) {
	var refusal error
	err := v.note(func(s *state) {
		if refusal = s.checkOwner(ctx, r.Topology); refusal == nil {
			s.beat(r)
		}
	})
	return &stormpb.BeatResponse{}, cmp.Or(err, refusal)
}

func (v *service) Report(_ context.Context, r *stormpb.SupervisorReport) (*stormpb.ReportResponse, error) {
	return &stormpb.ReportResponse{}, v.note(func(s *state) { s.report(r) })
}

func (v *service) note(step func(*state)) error {
	l := v.current.Load()
	if l == nil {
		return errNotLeading
	}
	l.update(step)
	return nil
}

func (v *service) Submit(ctx context.Context, d *stormpb.Definition) (*stormpb.Progress, error) {
	if err := rights.Submitter(ctx, d.User); err != nil {
		return nil, err
	}
	return v.change(ctx, &stormpb.Order{Topology: d.Id}, func(l *leader, s *state) error {
		if err := checkScope(d.Id); err != nil && l.Cluster.Credentials() != nil {
			return err
		}
		return s.submit(d, l.Cluster.NearQuota())
	})
}

func (v *service) Give(ctx context.Context, o *stormpb.Order) (*stormpb.Progress, error) {
	return v.change(ctx, o, func(_ *leader, s *state) error { return s.give(o) })
}

// change applies an order with a fresh list of supervisors, so that one that has just started counts.
func (v *service) change(ctx context.Context, o *stormpb.Order, apply func(*leader, *state) error) (p *stormpb.Progress, err error) {
	l := v.current.Load()
	if l == nil || l.survey(ctx) != nil {
		return nil, errNotLeading
	}
	var refusal error
	l.update(func(s *state) {
		if refusal = s.checkOwner(ctx, o.Topology); refusal != nil {
			return
		}
		if err = apply(l, s); err == nil {
			p = s.progress(o)
		}
	})
	if refusal != nil {
		return nil, refusal
	}
	if errors.Is(err, errUnsurveyed) {
		return nil, status.Error(codes.Unavailable, err.Error())
	} else if err != nil {
		p = &stormpb.Progress{Failure: yarnpb.Clip(err.Error(), maxErrorBytes)}
	}
	return p, l.settle(ctx)
}

func (v *service) Await(ctx context.Context, o *stormpb.Order) (p *stormpb.Progress, _ error) {
	l := v.current.Load()
	if l == nil {
		return nil, errNotLeading
	}
	for hold := time.After(yarnpb.MaxHold); ; {
		var refusal error
		news := l.look(func(s *state) { p, refusal = s.progress(o), s.checkOwner(ctx, o.Topology) })
		if refusal != nil {
			return nil, refusal
		}
		if p.Done || p.Failure != "" {
			return p, l.settle(ctx)
		}
		select {
		case <-news:
		case <-hold:
			return p, l.settle(ctx)
		case <-l.Ctx.Done():
			return nil, errNotLeading
		}
	}
}

func (v *service) Drained(ctx context.Context, r *stormpb.DrainedRequest) (response *stormpb.DrainedResponse, _ error) {
	l := v.current.Load()
	if l == nil || l.survey(ctx) != nil {
		return nil, errNotLeading
	}
	l.look(func(s *state) { response = s.drained(r.Node) })
	return response, l.settle(ctx)
}

func (v *service) List(ctx context.Context, r *stormpb.ListRequest) (*stormpb.ListResponse, error) {
	l := v.current.Load()
	if l == nil {
		return nil, errNotLeading
	}
	response := &stormpb.ListResponse{}
	l.look(func(s *state) { response.Topologies = s.statuses(r.Name) })
	withhold(trust.Caller(ctx), response.Topologies)
	return response, l.settle(ctx)
}
