package blockstore

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/blockstore/hadooprpc"
	"tusker/blockstore/internal/erasure"
	"tusker/blockstore/internal/nodepb"
	"tusker/coord"
	"tusker/coord/settings"
)

// A Condition is the state of a block, or the worst among a file's blocks.
type Condition string

// The conditions, from best to worst. Only the last two mean that data cannot be read.
const (
	Healthy         Condition = "healthy"
	BeingWritten    Condition = "open"
	OverReplicated  Condition = "over-replicated"
	Misplaced       Condition = "misplaced"  // Its replicas are enough, but share a rack or a fate, or are on a draining node.
	Unreported      Condition = "unreported" // Short of replicas while datanodes have yet to report.
	UnderReplicated Condition = "under-replicated"
	Corrupt         Condition = "corrupt" // Every replica in reach is corrupt.
	Missing         Condition = "missing"
)

var conditions = map[nodepb.Condition]Condition{
	nodepb.Condition_HEALTHY:          Healthy,
	nodepb.Condition_OPEN:             BeingWritten,
	nodepb.Condition_OVER_REPLICATED:  OverReplicated,
	nodepb.Condition_MISPLACED:        Misplaced,
	nodepb.Condition_UNREPORTED:       Unreported,
	nodepb.Condition_UNDER_REPLICATED: UnderReplicated,
	nodepb.Condition_CORRUPTED:        Corrupt,
	nodepb.Condition_MISSING:          Missing,
}

// Health sums up a [Client.Check].
type Health struct {
	Files  int64 `json:"files"`
	Bytes  int64 `json:"bytes"`
	Blocks int64 `json:"blocks"`
	// Conditions counts the blocks in each condition.
	Conditions map[Condition]int64 `json:"conditions"`
	LiveNodes  int                 `json:"live_nodes"`
	DeadNodes  int                 `json:"dead_nodes"`
	Racks      int                 `json:"racks"`
}

// FileHealth is the state of one file.
type FileHealth struct {
	Path        string        `json:"path"`
	Length      int64         `json:"length"`
	Replication int           `json:"replication"`
	Policy      Policy        `json:"policy,omitempty"` // Empty unless it is coded.
	Condition   Condition     `json:"condition"`
	Blocks      []BlockHealth `json:"blocks,omitempty"`
}

// BlockHealth is the state of one block.
type BlockHealth struct {
	ID        int64           `json:"id"`
	Stamp     uint64          `json:"stamp"`
	Length    int64           `json:"length"`
	Condition Condition       `json:"condition"`
	Replicas  []ReplicaHealth `json:"replicas"`
}

// ReplicaHealth is the state of one replica.
type ReplicaHealth struct {
	Node    string `json:"node"`
	Rack    string `json:"rack"`
	Address string `json:"address"`
	// State is good, writing, unreported, unreachable, surplus, stale or corrupt.
	State string `json:"state"`
	// Shard is nil unless the file is coded.
	Shard *int `json:"shard,omitempty"`
}

// Check asks the namenode about the blocks of every file at or below name; it
// reads no data. It passes visit the files and blocks that are in trouble, or
// with all set, every one. It needs a client made by [NewClient].
func (c *Client) Check(ctx context.Context, name string, all bool, visit func(FileHealth) error) (Health, error) {
	request := &nodepb.CheckRequest{Path: c.Abs(name), User: c.user, All: all}
	if c.super {
		request.User = hadooprpc.ClusterUser
	}
	health, err := c.check(ctx, request, visit)
	return health, pathError("check", name, err)
}

func (c *Client) check(ctx context.Context, request *nodepb.CheckRequest, visit func(FileHealth) error) (Health, error) {
	if c.cluster == nil {
		return Health{}, errorOf(errors.ErrUnsupported, "only a Tusker cluster found through etcd can be checked")
	}
	conn, err := c.cluster.DialLeader(coord.NameNode)
	if err != nil {
		return Health{}, err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	// Only the search for a namenode is timed, since a large tree takes long to check.
	var stream nodepb.Health_CheckClient
	limit := settings.FailoverTimeout.Get(c.settings)
	response, err := backoff.Retry(ctx, func() (first *nodepb.CheckResponse, err error) {
		timer := time.AfterFunc(limit, func() { cancel(ErrUnavailable) })
		stream, err = nodepb.NewHealthClient(conn).Check(ctx, request)
		if timer.Stop(); err == nil {
			first, err = stream.Recv()
		}
		if status.Code(err) != codes.Unavailable {
			err = backoff.Permanent(err)
		}
		return first, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(limit))

	// A file may span entries and responses, so it is held until the next begins.
	var held []*nodepb.FileHealth
	for ; err == nil; response, err = stream.Recv() {
		for _, entry := range response.Files {
			if len(held) > 0 && held[0].Path != entry.Path {
				if err := visit(fileHealth(held)); err != nil {
					return Health{}, err
				}
				held = nil
			}
			held = append(held, entry)
		}
		if response.Summary != nil {
			if len(held) > 0 {
				err = visit(fileHealth(held))
			}
			return healthOf(response.Summary), err
		}
	}
	if ctx.Err() != nil {
		return Health{}, context.Cause(ctx)
	}
	return Health{}, checkError(status.Convert(err))
}

func checkError(s *status.Status) error {
	switch s.Code() {
	case codes.NotFound:
		return fs.ErrNotExist
	case codes.PermissionDenied:
		return errorOf(fs.ErrPermission, "%s", s.Message())
	case codes.Unavailable:
		return errorOf(ErrUnavailable, "the active namenode was lost; check again")
	}
	return errors.New(s.Message())
}

func fileHealth(entries []*nodepb.FileHealth) FileHealth {
	file := FileHealth{Path: entries[0].Path, Length: entries[0].Length, Replication: int(entries[0].Replication)}
	if code := erasure.Policy(entries[0].Policy); code.Coded() {
		file.Policy = Policy(code.String())
	}
	var worst nodepb.Condition
	for _, entry := range entries {
		worst = max(worst, entry.Condition)
		for _, b := range entry.Blocks {
			replicas := make([]ReplicaHealth, len(b.Replicas))
			for i, r := range b.Replicas {
				replicas[i] = ReplicaHealth{Node: r.Node, Rack: r.Rack, Address: r.Address, State: r.State}
				if file.Policy != "" {
					replicas[i].Shard = new(int(r.Index))
				}
			}
			file.Blocks = append(file.Blocks, BlockHealth{ID: b.Id, Stamp: b.Stamp, Length: b.Length, Condition: conditions[b.Condition], Replicas: replicas})
		}
	}
	file.Condition = conditions[worst]
	return file
}

func healthOf(s *nodepb.HealthSummary) Health {
	counts := make(map[Condition]int64)
	for code, condition := range conditions {
		counts[condition] = s.Conditions[int32(code)]
	}
	h := Health{Files: s.Files, Bytes: s.Bytes, Conditions: counts, LiveNodes: int(s.LiveNodes), DeadNodes: int(s.DeadNodes), Racks: int(s.Racks)}
	for _, count := range counts {
		h.Blocks += count
	}
	return h
}
