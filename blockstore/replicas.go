package blockstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/transfer"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
)

// searchPauses lie between the rounds in which all of a block's replicas are
// tried. They add up to what a datanode needs to restart and report.
var searchPauses = [...]time.Duration{0, 100 * time.Millisecond, 400 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second}

const (
	// firstPatience is all that a silent datanode gets while others are untried.
	firstPatience = 10 * time.Second
	// errandTimeout bounds a call that a read can do without.
	errandTimeout = 5 * time.Second
)

// A search is the memory of what has failed at one place in a block.
type search struct {
	round   int
	failed  []string // In this round.
	corrupt []string // In any round.
	cause   error
}

func (s *search) ruledOut(node *hadooppb.DatanodeInfo) bool {
	return slices.Contains(s.failed, nodeID(node)) || slices.Contains(s.corrupt, nodeID(node))
}

// exhausted reports that another round would not help.
func (s *search) exhausted() bool {
	onlyCorrupt := s.round > 0 && len(s.failed) == 0 && len(s.corrupt) > 0
	return onlyCorrupt || s.round == len(searchPauses)
}

// withReplica runs try on one replica after another, nearest first, until it succeeds.
func (l *layout) withReplica(ctx context.Context, b *block, s *search, try func(*hadooppb.LocatedBlock, *hadooppb.DatanodeInfo, time.Duration) error) error {
	for ctx.Err() == nil {
		located := b.located.Load()
		untried := slices.DeleteFunc(slices.Clone(located.Locs), s.ruledOut)
		if len(untried) == 0 {
			if err := l.nextRound(ctx, b, s); err != nil {
				return err
			}
			continue
		}
		timeout := settings.SocketTimeout.Get(l.client.settings)
		if s.round == 0 && len(untried) > 1 {
			timeout = min(timeout, firstPatience)
		}
		node := l.client.nearest(untried)
		err := try(located, node, timeout)
		if err == nil {
			return nil
		}
		l.client.noteFailure(ctx, located, s, node, err)
	}
	return context.Cause(ctx)
}

func (l *layout) nextRound(ctx context.Context, b *block, s *search) error {
	if s.exhausted() {
		return errorOf(ErrUnreadable, "no replica of block %d, at offset %d, can be read (see `tusker fs fsck`): %w",
			int64(b.located.Load().B.GetBlockId()), b.offset, cmp.Or(s.cause, errors.New("no live datanode holds one")))
	}
	if wakeup.After(ctx, searchPauses[s.round]) != nil {
		return context.Cause(ctx)
	}
	s.round++
	s.failed = nil
	return l.refresh(ctx, b)
}

func (c *Client) noteFailure(ctx context.Context, located *hadooppb.LocatedBlock, s *search, node *hadooppb.DatanodeInfo, err error) {
	if ctx.Err() != nil {
		return
	}
	s.cause = fmt.Errorf("datanode %s: %w", dataAddress(node), err)
	if errors.Is(err, transfer.ErrChecksum) {
		s.corrupt = append(s.corrupt, nodeID(node))
		c.reportCorrupt(ctx, located, node)
		return
	}
	s.failed = append(s.failed, nodeID(node))
	if _, unreachable := errors.AsType[net.Error](err); unreachable {
		c.datanodes.suspect(node)
	}
}

func (c *Client) reportCorrupt(ctx context.Context, located *hadooppb.LocatedBlock, node *hadooppb.DatanodeInfo) {
	ctx, cancel := context.WithTimeout(ctx, errandTimeout)
	defer cancel()
	report := &hadooppb.LocatedBlock{
		B: located.B, Offset: located.Offset, Corrupt: new(false), BlockToken: located.BlockToken,
		Locs: []*hadooppb.DatanodeInfo{node}, StorageTypes: []hadooppb.StorageType{hadooppb.StorageType_DISK},
	}
	// Should the report be lost, the next reader or the scrubber makes it again.
	_ = c.do(ctx, "reportBadBlocks", &hadooppb.ReportBadBlocksRequest{Blocks: []*hadooppb.LocatedBlock{report}})
}

// nearest prefers the client's node, then its rack, and puts datanodes that
// failed lately last. Among equals the namenode's order, which spreads load, stands.
func (s *shared) nearest(nodes []*hadooppb.DatanodeInfo) *hadooppb.DatanodeInfo {
	if trusted := slices.DeleteFunc(slices.Clone(nodes), s.datanodes.isSuspect); len(trusted) > 0 {
		nodes = trusted
	}
	if s.node == "" || len(nodes) == 1 {
		return nodes[0]
	}
	i := slices.IndexFunc(nodes, func(node *hadooppb.DatanodeInfo) bool { return nodeID(node) == s.node })
	if i < 0 {
		i = slices.IndexFunc(nodes, func(node *hadooppb.DatanodeInfo) bool { return node.GetLocation() == s.rack() })
	}
	return nodes[max(i, 0)]
}

// lookUpRack returns the rack of the client's node. Not knowing it only costs locality.
func (s *shared) lookUpRack(ctx context.Context) string {
	if s.cluster == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, errandTimeout)
	defer cancel()
	members, err := s.cluster.Members(ctx, "")
	if err != nil {
		return ""
	}
	for _, m := range members {
		if m.Node == s.node {
			return m.Rack
		}
	}
	return ""
}
