package yarnclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tusker/blockstore"
	"tusker/compute/internal/yarnpb"
)

const (
	// LogsDir, under the submitter's home, has a folder for each application. That
	// has a file CONTAINER.NODE.STREAM for each stream that was not empty.
	LogsDir = ".tusker/logs"

	// logPatience is how long a node may keep a reader of logs waiting.
	logPatience  = 15 * time.Second
	nodesAtOnce  = 32
	privateFile  = 0o600
	privateDir   = 0o700
	partialStart = "_"
)

// Log is one stream of one container.
type Log struct {
	Container, Node, Stream string

	gathered string // its path, once it is in the file system
	address  string // or else its node's
}

func (l Log) name() string { return l.Container + "." + l.Node + "." + l.Stream }

// GatherLog stores one stream of a container that has ended, as the user of
// files. It may be repeated.
func GatherLog(ctx context.Context, files *blockstore.Client, c *yarnpb.Container, stream string, content io.Reader) error {
	return gather(ctx, files, c.Application, Log{Container: c.Id, Node: c.Node.GetId(), Stream: stream}.name(), content)
}

func gather(ctx context.Context, files *blockstore.Client, application, name string, content io.Reader) error {
	dir := path.Join(files.Home(), LogsDir, application)
	if err := files.MkdirAll(ctx, path.Dir(dir), 0o755); err != nil {
		return err
	}
	if err := files.MkdirAll(ctx, dir, privateDir); err != nil {
		return err
	}
	partial := path.Join(dir, partialStart+name)
	// An earlier try may have left it open, which would block overwriting it.
	if err := files.RemoveAll(ctx, partial); err != nil {
		return err
	}
	writer, err := files.Create(ctx, partial, blockstore.CreateOptions{BlockSize: shippedBlockBytes, Perm: privateFile, Policy: blockstore.Replicated})
	if err != nil {
		return err
	}
	if _, err := io.Copy(writer, content); err != nil {
		writer.Abort()
		return err
	}
	if err := writer.Close(); err != nil {
		return err
	}
	return files.Replace(ctx, partial, path.Join(dir, name))
}

// Logs finds an application's logs, in order of container: in the file system,
// and on the nodes for containers that run or have only just ended. It tells
// warn of each node that it has to do without.
//
// An application that the resourcemanager has forgotten is taken for the caller's own.
func (c *Client) Logs(ctx context.Context, files *blockstore.Client, application string, warn func(error)) ([]Log, error) {
	if err := yarnpb.CheckApplicationID(application); err != nil {
		return nil, err
	}
	report, forgotten := c.Report(ctx, application)
	if forgotten != nil && !errors.Is(forgotten, ErrNotFound) {
		return nil, forgotten
	}
	owner := files.User()
	if forgotten == nil {
		owner = report.User
	}
	if own := c.cluster.Credentials().Identity(); !own.May(owner) {
		return nil, fmt.Errorf("%s belongs to user %q, and you are %v: its logs take the owner's credentials or the cluster's secret", application, owner, own)
	}
	found, err := gatheredLogs(ctx, files, path.Join(path.Dir(files.Home()), owner, LogsDir, application))
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && forgotten != nil:
		return nil, forgotten
	case owner != files.User() && (missing || errors.Is(err, fs.ErrPermission)):
		return nil, fmt.Errorf("%s was submitted by %q: read its logs as that user, with HADOOP_USER_NAME", application, owner)
	case err != nil && !missing:
		return nil, err
	}
	held, err := c.logsOnNodes(ctx, application, warn)
	for _, log := range held {
		if _, gathered := found[log.name()]; !gathered {
			found[log.name()] = log
		}
	}
	logs := make([]Log, 0, len(found))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		logs = append(logs, found[name])
	}
	return logs, err
}

// gatheredLogs returns a map by name, even with an error.
func gatheredLogs(ctx context.Context, files *blockstore.Client, dir string) (map[string]Log, error) {
	found := map[string]Log{}
	entries, err := files.ReadDir(ctx, dir)
	for _, entry := range entries {
		if parts := strings.Split(entry.Name(), "."); len(parts) == 3 && !strings.HasPrefix(entry.Name(), partialStart) {
			found[entry.Name()] = Log{Container: parts[0], Node: parts[1], Stream: parts[2], gathered: entry.Path()}
		}
	}
	return found, err
}

func (c *Client) logsOnNodes(ctx context.Context, application string, warn func(error)) (logs []Log, err error) {
	nodes, err := c.Nodes(ctx)
	var (
		mu   sync.Mutex
		asks errgroup.Group
	)
	asks.SetLimit(nodesAtOnce)
	for _, status := range nodes {
		asks.Go(func() error {
			node := status.Node
			containers, err := c.containersWithLogs(ctx, node.ControlAddress, application)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				warn(fmt.Errorf("node %s does not answer, so logs that it has yet to gather are missing", node.Id))
			}
			for _, container := range containers {
				for _, stream := range yarnpb.Streams {
					logs = append(logs, Log{Container: container, Node: node.Id, Stream: stream, address: node.ControlAddress})
				}
			}
			return ctx.Err()
		})
	}
	err = errors.Join(err, asks.Wait())
	return logs, err
}

func (c *Client) containersWithLogs(ctx context.Context, address, application string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	conn, err := c.cluster.Dial(address)
	if err != nil {
		return nil, err
	}
	response, err := yarnpb.NewLogsClient(conn).ListLogs(ctx, &yarnpb.ListLogsRequest{Application: application})
	return response.GetContainers(), errors.Join(err, conn.Close())
}

// CopyLog writes out a log that Logs has found.
func (c *Client) CopyLog(ctx context.Context, files *blockstore.Client, application string, log Log, w io.Writer) (err error) {
	if log.gathered != "" {
		reader, err := files.Open(ctx, log.gathered)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, reader)
		return errors.Join(err, reader.Close())
	}
	conn, err := c.cluster.Dial(log.address) // whose keep-alive bounds the wait for a node that has frozen
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	chunks, err := yarnpb.NewLogsClient(conn).ReadLog(ctx, &yarnpb.ReadLogRequest{Application: application, Container: log.Container, Stream: log.Stream})
	for err == nil {
		var chunk *yarnpb.LogChunk
		if chunk, err = chunks.Recv(); err == nil {
			_, err = w.Write(chunk.Data)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("copy %s of %s from node %s: %w", log.Stream, log.Container, log.Node, err)
}
