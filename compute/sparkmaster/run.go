// Package sparkmaster registers RDD applications, restarts their supervised
// drivers and cleans up after them. It is exported only so that roles can wire it.
//
// It has no workers: each application is the resourcemanager's, and a driver
// gets its executors there, so running ones go on while no spark-master leads.
//
// Each application has a record in etcd, from before it is submitted until its
// scratch folder is gone. Every order to the resourcemanager follows from a
// committed record and may be repeated, so a successor simply gives it again,
// and a deposed leader can give none that its successor would not.
package sparkmaster

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/blockstore"
	"tusker/compute/internal/office"
	"tusker/compute/internal/rights"
	"tusker/compute/internal/sparkpb"
	"tusker/compute/internal/yarnclient"
	"tusker/coord"
	"tusker/coord/settings"
	"tusker/coord/trust"
)

var errNotLeading = status.Error(codes.Unavailable, "this spark-master is not the active one")

// Run serves as a spark-master, active or standby, until ctx ends.
func Run(ctx context.Context, in coord.Instance) (err error) {
	files, err := blockstore.NewClient(in.Cluster, blockstore.Options{Settings: in.Settings})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, files.Close()) }()
	yarn, err := yarnclient.New(in.Cluster)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, yarn.Close()) }()
	server, api := in.Cluster.NewServer(trust.OpenToUsers(sparkpb.Drivers_Register_FullMethodName)), &service{}
	sparkpb.RegisterDriversServer(server, api)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return coord.Serve(ctx, server, in.Control) })
	group.Go(func() error {
		return in.Cluster.Lead(ctx, in.Member, settings.MasterLease.Get(in.Settings), func(ctx context.Context, term *coord.Term) error {
			records, err := load(ctx, in.Cluster)
			if err != nil {
				return err
			}
			l := &leader{Instance: in, Office: office.Take(ctx, term, in.Log, errNotLeading), yarn: yarn, files: files, applications: map[string]*application{}}
			l.takeOver(records)
			api.current.Store(l)
			defer api.current.Store(nil)
			defer in.Vitals.Add(l.readVitals)()
			return l.lead()
		})
	})
	return group.Wait()
}

type service struct {
	sparkpb.UnimplementedDriversServer
	current atomic.Pointer[leader]
}

func (v *service) Register(ctx context.Context, r *sparkpb.RegisterRequest) (*sparkpb.RegisterResponse, error) {
	l := v.current.Load()
	if l == nil {
		return nil, errNotLeading
	}
	record, err := newRecord(r)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if err := rights.Submitter(ctx, record.User); err != nil {
		return nil, err
	}
	a, err := l.admit(record)
	if err != nil {
		return nil, err
	}
	select {
	case <-a.answered:
		return &sparkpb.RegisterResponse{}, a.refusal
	case <-l.Ctx.Done():
		return nil, errNotLeading
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}
