package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/compute/internal/launcher"
	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnpb"
)

const (
	// logsPerSlot is how many of a slot's latest processes keep their logs.
	logsPerSlot = 5
	logName     = "%d.%019d"
)

// logs keeps the output of each process in the folder TOPOLOGY/SLOT.STARTED.
type logs struct {
	stormpb.UnimplementedWorkerLogsServer
	root      string
	retention time.Duration
}

func (l *logs) dirOf(log *stormpb.WorkerLog) string {
	return filepath.Join(l.root, log.Topology, fmt.Sprintf(logName, log.Slot, log.StartedUnixNs))
}

// list returns a topology's logs, each slot's oldest first.
func (l *logs) list(topology string) (found []*stormpb.WorkerLog, _ error) {
	entries, err := os.ReadDir(filepath.Join(l.root, topology))
	for _, entry := range entries {
		log := &stormpb.WorkerLog{Topology: topology}
		if _, err := fmt.Sscanf(entry.Name(), "%d.%d", &log.Slot, &log.StartedUnixNs); err == nil {
			found = append(found, log)
		}
	}
	return found, unlessMissing(err)
}

// date starts the retention of the logs of a process that has ended.
func (l *logs) date(p process, now time.Time) error {
	return unlessMissing(os.Chtimes(l.dirOf(p.log()), now, now))
}

// sweep removes the logs that are too old or too many, except those of processes that are still listed.
func (l *logs) sweep(now time.Time, listed []process) error {
	topologies, err := os.ReadDir(l.root)
	errs := []error{unlessMissing(err)}
	for _, topology := range topologies {
		found, err := l.list(topology.Name())
		errs = append(errs, err)
		left, later := len(found), map[int32]int{}
		for _, log := range slices.Backward(found) {
			later[log.Slot]++
			dir := l.dirOf(log)
			info, err := os.Stat(dir)
			if err == nil && (later[log.Slot] > logsPerSlot || now.Sub(info.ModTime()) > l.retention) &&
				!slices.ContainsFunc(listed, func(p process) bool { return l.dirOf(p.log()) == dir }) {
				err = os.RemoveAll(dir)
				left--
			}
			errs = append(errs, err)
		}
		if left == 0 && !slices.ContainsFunc(listed, func(p process) bool { return p.Topology == topology.Name() }) {
			errs = append(errs, os.Remove(filepath.Join(l.root, topology.Name())))
		}
	}
	return errors.Join(errs...)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// ListLogs serves a reader of logs.
func (l *logs) ListLogs(ctx context.Context, r *stormpb.ListLogsRequest) (*stormpb.ListLogsResponse, error) {
	if err := stormpb.CheckID(r.Topology); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	found, err := l.list(r.Topology)
	if err == nil {
		found, err = launcher.Readable(ctx, found, l.dirOf)
	}
	return &stormpb.ListLogsResponse{Logs: found}, err
}

// ReadLog serves a reader of logs.
func (l *logs) ReadLog(r *stormpb.ReadLogRequest, chunks grpc.ServerStreamingServer[yarnpb.LogChunk]) error {
	if stormpb.CheckID(r.Log.GetTopology()) != nil || !slices.Contains(yarnpb.Streams, r.Stream) {
		return status.Error(codes.InvalidArgument, "that is not the stdout or stderr of a topology's worker")
	}
	if err := launcher.CheckReader(chunks.Context(), l.dirOf(r.Log)); err != nil {
		return err
	}
	return launcher.SendLog(l.dirOf(r.Log), r.Stream, r.TailBytes, chunks.Send)
}
