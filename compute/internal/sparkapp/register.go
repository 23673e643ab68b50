package sparkapp

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"tusker/blockstore"
	"tusker/compute/internal/sparkpb"
	"tusker/compute/internal/sparkscratch"
	"tusker/compute/internal/submission"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/settings"
)

// registrar creates an application, for a driver in this process or a supervised one.
type registrar struct {
	cluster  *coord.Cluster
	files    *blockstore.Client
	settings *settings.Settings
}

// describe ships the program and its files.
func (r registrar) describe(ctx context.Context, name, program string, files, archives []string) (*yarnpb.Submission, error) {
	if err := submission.CheckPlatform(ctx, r.cluster); err != nil {
		return nil, err
	}
	shipped, err := yarnclient.ShipAll(ctx, r.files, files, archives)
	if err != nil {
		return nil, err
	}
	binary, err := yarnclient.Ship(ctx, r.files, program, Program)
	if err != nil {
		return nil, err
	}
	launch := &yarnpb.Launch{Command: []string{Program}, Files: append(shipped, binary)}
	return &yarnpb.Submission{
		Name: cmp.Or(settings.SparkAppName.Get(r.settings), name), Type: "SPARK", User: r.files.User(),
		Queue: settings.SparkQueue.Get(r.settings), Master: launch,
	}, launch.Check()
}

// register gives the application its id and its scratch folder, and has the
// spark-master submit it. After an error no driver can open it.
func (r registrar) register(ctx context.Context, application *yarnpb.Submission) error {
	yarn, err := yarnclient.New(r.cluster)
	if err != nil {
		return err
	}
	defer yarn.Close()
	if application.Id, err = yarn.NewApplication(ctx); err != nil {
		return err
	}
	if err := application.Check(); err != nil {
		return err
	}
	folder := sparkscratch.Of(r.files, application.Id)
	if err := folder.Create(ctx); err != nil {
		return err
	}
	if err = r.send(ctx, application); err == nil {
		return nil
	}
	ctx, cancel := afterwards(ctx)
	defer cancel()
	err = errors.Join(err, folder.Remove(ctx))
	// It may have got through. If this misses it, it fails for want of its folder or its driver.
	_, _ = yarn.Kill(ctx, application.Id, "its submitter gave up")
	return err
}

func (r registrar) send(ctx context.Context, application *yarnpb.Submission) error {
	conn, err := r.cluster.DialLeader(coord.SparkMaster)
	if err != nil {
		return err
	}
	defer conn.Close()
	request := &sparkpb.RegisterRequest{Submission: application}
	if application.Supervised {
		request.Supervision = &sparkpb.Supervision{
			MaxFailures: int32(settings.DriverFailures.Get(r.settings)),
			BackoffMs:   settings.DriverBackoff.Get(r.settings).Milliseconds(),
			StableMs:    settings.DriverStableAfter.Get(r.settings).Milliseconds(),
		}
	}
	_, err = yarnclient.Call(ctx, sparkpb.NewDriversClient(conn).Register, request)
	if errors.Is(err, yarnclient.ErrUnreachable) {
		return fmt.Errorf("spark-master: %w; if `tusker status` shows no active one, start one with `tusker serve --role spark-master`", err)
	}
	return err
}
