package nodemanager

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"tusker/blockstore"
	"tusker/compute/internal/launcher"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/settings"
)

const (
	// gatherPatience outlasts a restart of the file system. After it, a log can
	// be read only from its node.
	gatherPatience = 10 * time.Minute
	// gathersAtOnce keeps logs from competing with the work itself.
	gathersAtOnce = 2
)

// gather copies the logs of a container that has ended into its submitter's home.
func (m *manager) gather(ctx context.Context, note []byte) (err error) {
	if !settings.GatherLogs.Get(m.in.Settings) {
		return nil
	}
	c := &yarnpb.Container{}
	if err := proto.Unmarshal(note, c); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, gatherPatience) // which includes the wait for a turn
	defer cancel()
	files := m.files.As(c.User)
	defer func() { err = errors.Join(err, files.Close()) }()
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := m.gatherOnce(ctx, files, c)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrInvalid) || errors.Is(err, blockstore.ErrQuota) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(gatherPatience))
	return err
}

func (m *manager) gatherOnce(ctx context.Context, files *blockstore.Client, c *yarnpb.Container) error {
	if err := m.gathering.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.gathering.Release(1)
	for _, stream := range yarnpb.Streams {
		err := launcher.WithLog(m.folders.logDir(c.Application, c.Id), stream, func(log io.Reader) error { return yarnclient.GatherLog(ctx, files, c, stream, log) })
		if err != nil {
			return err
		}
	}
	return nil
}

// ListLogs serves a reader of logs.
func (m *manager) ListLogs(ctx context.Context, r *yarnpb.ListLogsRequest) (*yarnpb.ListLogsResponse, error) {
	if err := yarnpb.CheckApplicationID(r.Application); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	entries, err := os.ReadDir(filepath.Join(m.folders.logRoot, r.Application))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	response := &yarnpb.ListLogsResponse{}
	for _, entry := range entries {
		response.Containers = append(response.Containers, entry.Name())
	}
	response.Containers, err = launcher.Readable(ctx, response.Containers, func(id string) string { return m.folders.logDir(r.Application, id) })
	return response, err
}

// ReadLog serves a reader of logs.
func (m *manager) ReadLog(r *yarnpb.ReadLogRequest, chunks grpc.ServerStreamingServer[yarnpb.LogChunk]) error {
	if yarnpb.CheckContainerID(r.Container, r.Application) != nil || !slices.Contains(yarnpb.Streams, r.Stream) {
		return status.Error(codes.InvalidArgument, "that is not the stdout or stderr of one of the application's containers")
	}
	if err := launcher.CheckReader(chunks.Context(), m.folders.logDir(r.Application, r.Container)); err != nil {
		return err
	}
	return launcher.SendLog(m.folders.logDir(r.Application, r.Container), r.Stream, r.TailBytes, chunks.Send)
}
