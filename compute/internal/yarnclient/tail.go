package yarnclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"tusker/blockstore"
	"tusker/compute/internal/yarnpb"
)

// TailLog returns the last limit bytes of a log, from the file system or else from its node.
// files acts as the application's user; if it is nil, only the node is asked.
func (c *Client) TailLog(ctx context.Context, files *blockstore.Client, application string, log Log, limit int64) ([]byte, error) {
	if yarnpb.CheckContainerID(log.Container, application) != nil || !slices.Contains(yarnpb.Streams, log.Stream) || strings.Contains(log.Node, "/") {
		return nil, fmt.Errorf("that is not the stdout or stderr of one of the application's containers: %w", fs.ErrNotExist)
	}
	if files != nil {
		if tail, err := tailFile(ctx, files, path.Join(LogsDir, application, log.name()), limit); !errors.Is(err, fs.ErrNotExist) {
			return tail, err
		}
	}
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(nodes, func(n *yarnpb.NodeStatus) bool { return n.Node.Id == log.Node })
	if i < 0 {
		return nil, errors.New("this log was empty, or its node was lost before it was copied to the file system")
	}
	conn, err := c.cluster.Dial(nodes[i].Node.ControlAddress)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	chunks, err := yarnpb.NewLogsClient(conn).ReadLog(ctx, &yarnpb.ReadLogRequest{Application: application, Container: log.Container, Stream: log.Stream, TailBytes: limit})
	if err != nil {
		return nil, fmt.Errorf("the log's node does not answer: %w", err)
	}
	return ReceiveTail(chunks, limit)
}

func tailFile(ctx context.Context, files *blockstore.Client, name string, limit int64) ([]byte, error) {
	reader, err := files.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if _, err := reader.Seek(max(reader.Size()-limit, 0), io.SeekStart); err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

// ReceiveTail returns the last limit bytes of a log. A node of an older release sends all of it.
func ReceiveTail(chunks grpc.ServerStreamingClient[yarnpb.LogChunk], limit int64) (tail []byte, _ error) {
	for {
		chunk, err := chunks.Recv()
		if errors.Is(err, io.EOF) {
			return tail, nil
		}
		if err != nil {
			return nil, fmt.Errorf("the log's node does not answer: %w", err)
		}
		tail = append(tail, chunk.Data...)
		tail = tail[max(int64(len(tail))-limit, 0):]
	}
}
