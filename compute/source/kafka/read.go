package kafka

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/twmb/franz-go/pkg/kerr"

	"tusker/compute/source"
	"tusker/compute/source/internal/stored"
)

// Read emits each partition's records in order. A null key or value is empty, and headers are left out.
func (s Source) Read(ctx context.Context, _ fs.FS, part []byte, emit func(source.Record)) error {
	spans, err := stored.Decode[span](part)
	if err != nil || len(spans) == 0 {
		return err
	}
	var topics []string
	for _, s := range spans {
		topics = append(topics, s.Topic)
	}
	// The spans move on as they are read, so another attempt emits nothing twice.
	return s.withClient(ctx, func(c client) error {
		partitions, err := c.partitions(ctx, topics)
		if err != nil {
			return err
		}
		for i := range spans {
			for rest := &spans[i]; rest.Next < rest.End; {
				p, err := locate(partitions, rest.cursor)
				if err == nil {
					err = rest.advance(ctx, c, p, emit)
				}
				switch l := s.skipped(ctx, err); {
				case l != nil && l.kind == lostStart:
					rest.Next = l.resume
				case l != nil:
					rest.Next = rest.End
				case err != nil:
					return err
				}
			}
		}
		return nil
	})
}

// advance emits what one fetch gives.
func (s *span) advance(ctx context.Context, c client, p partition, emit func(source.Record)) error {
	fetched, next, err := c.fetch(ctx, p, s.Next)
	switch {
	case err != nil:
		return err
	case errors.Is(fetched.Err, kerr.OffsetOutOfRange) || fetched.Err == nil && next == s.Next:
		return s.explainNothing(ctx, c, p, fetched.Err == nil && fetched.LastStableOffset >= s.End)
	case errors.As(fetched.Err, new(*kerr.Error)):
		return classify(fmt.Errorf("%s: %w", p, fetched.Err))
	case fetched.Err != nil && next < s.End:
		return fmt.Errorf("%s: the records near offset %d are damaged: %w", p, next, fetched.Err)
	}
	origin := p.String()
	for _, r := range fetched.Records {
		if r.Offset >= s.End {
			break
		}
		if s.Epoch >= 0 && r.LeaderEpoch > s.Epoch {
			return truncated(p.partitionName, r.Offset, s.End)
		}
		emit(source.Record{Key: string(r.Key), Value: string(r.Value), Origin: origin, Offset: r.Offset, Time: r.Timestamp.UTC()})
	}
	s.Next = min(next, s.End)
	return nil
}

// explainNothing tells lost records from a leader that is not ready, and from a log whose
// whole end was compacted away. Slow tiered storage gives the same answer as that, but is never compacted.
func (s *span) explainNothing(ctx context.Context, c client, p partition, stable bool) error {
	if err := c.checkHolds(ctx, p, s.Next, s.End); err != nil {
		return err
	}
	if stable {
		if compacted, err := c.compacted(ctx, p.topic); err != nil {
			return err
		} else if compacted {
			s.Next = s.End
			return nil
		}
	}
	return passing{fmt.Errorf("%s: the leader has yet to serve offset %d", p, s.Next)}
}
