package kafka

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"

	"tusker/compute/source"
	"tusker/compute/source/internal/stored"
)

const (
	// defaultLimit stands in for a bound in bytes, which Kafka cannot tell in advance.
	defaultLimit = 1 << 20
	// minPartRecords are worth a task of their own.
	minPartRecords = 1000
)

func compareNames(a, b partitionName) int {
	return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index))
}

// Plan shares the limit among the partitions by their backlogs. The limit and the lag
// count offsets, of which some may be transactions' markers or gaps.
func (s Source) Plan(ctx context.Context, _ fs.FS, r source.Request) (source.Batch, error) {
	position := map[partitionName]cursor{}
	if r.From != nil {
		cursors, err := stored.Decode[cursor](r.From)
		if err != nil {
			return source.Batch{}, err
		}
		for _, c := range cursors {
			position[c.name()] = c
		}
	}
	var backlog []span
	err := s.withClient(ctx, func(c client) (err error) {
		backlog, err = s.backlog(ctx, c, position, r.From == nil)
		return err
	})
	if err != nil {
		return source.Batch{}, err
	}

	var batch source.Batch
	if r.Limit == math.MaxInt64 {
		r.Limit = defaultLimit
	}
	share := min(1, float64(r.Limit)/float64(max(1, count(backlog))))
	for i, b := range backlog {
		backlog[i].End = min(b.End, b.Next+int64(math.Ceil(float64(b.End-b.Next)*share)))
		b.Next = backlog[i].End
		position[b.name()], batch.Lag = b.cursor, batch.Lag+b.End-b.Next
	}
	// A topic that is no longer read keeps its cursors, in case it comes back.
	batch.To = stored.Encode(slices.SortedFunc(maps.Values(position), func(a, b cursor) int { return compareNames(a.name(), b.name()) }))
	batch.Parts = cut(backlog, r.Parallelism)
	return batch, nil
}

func count(spans []span) (offsets int64) {
	for _, s := range spans {
		offsets += s.End - s.Next
	}
	return offsets
}

func cut(spans []span, parallelism int) (parts [][]byte) {
	size := max(count(spans)/int64(parallelism)+1, minPartRecords)
	var part []span
	room := size
	for _, rest := range spans {
		for rest.Next < rest.End {
			s := rest
			s.End = min(s.End, s.Next+room)
			part, rest.Next, room = append(part, s), s.End, room-(s.End-s.Next)
			if room == 0 {
				parts, part, room = append(parts, stored.Encode(part)), nil, size
			}
		}
	}
	if part != nil {
		parts = append(parts, stored.Encode(part))
	}
	return parts
}

// backlog returns all that is committed after position, with a span for every partition.
func (s Source) backlog(ctx context.Context, c client, position map[partitionName]cursor, first bool) ([]span, error) {
	byName, err := c.partitions(ctx, s.Topics)
	if err != nil {
		return nil, err
	}
	for _, at := range position {
		if !slices.Contains(s.Topics, at.Topic) {
			continue
		}
		p, err := locate(byName, at)
		if err == nil && at.Epoch >= 0 && p.epoch > at.Epoch {
			err = c.checkKept(ctx, p, at)
		}
		switch l := s.skipped(ctx, err); {
		case l != nil && l.kind == lostTopic:
			delete(position, at.name())
		case l != nil:
			at.Next = l.resume
			position[at.name()] = at
		case err != nil:
			return nil, err
		}
	}
	partitions := slices.SortedFunc(maps.Values(byName), func(a, b partition) int { return compareNames(a.partitionName, b.partitionName) })
	starts, err := c.offsets(ctx, partitions, earliest, committed)
	if err != nil {
		return nil, err
	}
	ends, err := c.offsets(ctx, partitions, latest, committed)
	if err == nil && first {
		starts, err = s.Start.resolve(ctx, c, partitions, starts, ends)
	}
	if err != nil {
		return nil, err
	}

	var backlog []span
	for _, p := range partitions {
		// A new partition of a known topic starts at 0, so that what has expired from it is noticed.
		start, end, next := starts[p.partitionName], ends[p.partitionName], position[p.partitionName].Next
		if _, known := position[partitionName{p.topic, 0}]; !known {
			next = start
		}
		// An explicit start may lie beyond an open transaction, which is no loss.
		if next < start || next > end {
			err := c.checkHolds(ctx, p, next, next)
			if l := s.skipped(ctx, err); l != nil {
				next = l.resume
			} else if err != nil {
				return nil, err
			}
		}
		backlog = append(backlog, span{cursor{p.topic, hex.EncodeToString(p.topicID[:]), p.index, next, p.epoch}, max(next, end)})
	}
	return backlog, nil
}

func (s Start) resolve(ctx context.Context, c client, partitions []partition, firsts, ends map[partitionName]int64) (starts map[partitionName]int64, err error) {
	switch {
	case s.Latest:
		starts = maps.Clone(ends)
	case s.Time.IsZero():
		starts = maps.Clone(firsts)
	default:
		if starts, err = c.offsets(ctx, partitions, max(s.Time.UnixMilli(), 0), committed); err != nil {
			return nil, err
		}
	}
	written := ends
	if len(s.Offsets) > 0 {
		if written, err = c.offsets(ctx, partitions, latest, uncommitted); err != nil {
			return nil, err
		}
	}
	unused := maps.Clone(s.Offsets)
	for name, start := range starts {
		switch offset, explicit := s.Offsets[name.String()]; {
		case explicit && (offset < firsts[name] || offset > written[name]):
			return nil, fmt.Errorf("Start.Offsets has %d for %s, whose offsets run from %d to %d", offset, name, firsts[name], written[name])
		case explicit:
			starts[name] = offset
			delete(unused, name.String())
		case start < 0:
			starts[name] = ends[name]
		}
	}
	if len(unused) > 0 {
		return nil, fmt.Errorf(`Start.Offsets names %q, but each key must be "topic/partition" for one of the Topics`, slices.Sorted(maps.Keys(unused)))
	}
	return starts, nil
}
