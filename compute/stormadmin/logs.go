package stormadmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
)

const (
	// logPatience is how long a supervisor may take to say which logs it has.
	logPatience       = 15 * time.Second
	supervisorsAtOnce = 32
)

// Log is one stream of one of a worker's processes.
type Log struct {
	Slot         int
	Started      time.Time
	Node, Stream string
}

type heldLog struct {
	*stormpb.WorkerLog
	holder coord.Member
}

// Logs writes out what the processes of a slot, or of all if it is negative, have printed so far. It calls
// begin before each log that is not empty. The topology may be one that has lately ended.
func (c *Client) Logs(ctx context.Context, name string, slot int, w io.Writer, begin func(Log) error) error {
	topology, err := c.nimbus.Latest(ctx, name)
	if err != nil {
		return err
	}
	if own := c.cluster.Credentials().Identity(); !own.May(topology.User) {
		return fmt.Errorf("%s belongs to user %q, and you are %v: its logs take the owner's credentials or the cluster's secret", name, topology.User, own)
	}
	logs, err := c.findLogs(ctx, topology.Id)
	if err != nil {
		return err
	}
	if len(logs) == 0 {
		return fmt.Errorf("no running supervisor has logs of %s: its workers have yet to start, or their logs have expired", name)
	}
	if logs = slices.DeleteFunc(logs, func(log heldLog) bool { return slot >= 0 && int(log.Slot) != slot }); len(logs) == 0 {
		return fmt.Errorf("%s has no logs of a worker %d: leave out --worker to see all", name, slot)
	}
	slices.SortFunc(logs, func(a, b heldLog) int {
		return cmp.Or(cmp.Compare(a.Slot, b.Slot), cmp.Compare(a.StartedUnixNs, b.StartedUnixNs))
	})
	for _, log := range logs {
		if err := log.copy(ctx, c.cluster, w, begin); err != nil {
			return fmt.Errorf("copy the logs of worker %d from node %s: %w", log.Slot, log.holder.Node, err)
		}
	}
	return nil
}

// findLogs asks every supervisor, since a worker may have been moved.
func (c *Client) findLogs(ctx context.Context, topology string) (logs []heldLog, _ error) {
	supervisors, err := c.cluster.Members(ctx, coord.Supervisor)
	var (
		mu   sync.Mutex
		asks errgroup.Group
	)
	asks.SetLimit(supervisorsAtOnce)
	for _, m := range slices.DeleteFunc(supervisors, func(m coord.Member) bool { return m.State != coord.Live }) {
		asks.Go(func() error {
			held, err := c.logsOn(ctx, m.Control, topology)
			mu.Lock()
			defer mu.Unlock()
			if err != nil && ctx.Err() == nil {
				fmt.Fprintf(c.progress, "warning: the supervisor of node %s does not answer, so its logs are missing\n", m.Node)
			}
			for _, log := range held {
				logs = append(logs, heldLog{log, m})
			}
			return ctx.Err()
		})
	}
	err = errors.Join(err, asks.Wait())
	return logs, err
}

func (c *Client) logsOn(ctx context.Context, address, topology string) ([]*stormpb.WorkerLog, error) {
	conn, err := c.cluster.Dial(address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	response, err := stormpb.NewWorkerLogsClient(conn).ListLogs(ctx, &stormpb.ListLogsRequest{Topology: topology})
	return response.GetLogs(), err
}

func (l heldLog) copy(ctx context.Context, cluster *coord.Cluster, w io.Writer, begin func(Log) error) error {
	conn, err := cluster.Dial(l.holder.Control) // whose keep-alive bounds the wait for a node that has frozen
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, stream := range yarnpb.Streams {
		chunks, err := stormpb.NewWorkerLogsClient(conn).ReadLog(ctx, &stormpb.ReadLogRequest{Log: l.WorkerLog, Stream: stream})
		for first := true; err == nil; first = false {
			chunk, failure := chunks.Recv()
			if err = failure; err == nil && first {
				err = begin(Log{int(l.Slot), time.Unix(0, l.StartedUnixNs), l.holder.Node, stream})
			}
			if err == nil {
				_, err = w.Write(chunk.Data)
			}
		}
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}
