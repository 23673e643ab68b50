package imagestore

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/blockstore/internal/nodepb"
	"tusker/coord"
	"tusker/coord/wakeup"
)

const (
	// auditInterval is how often every copy is read through with no other cause.
	auditInterval = 10 * time.Minute
	// auditDelay lets a burst of changes in membership pass first.
	auditDelay = time.Second
	// auditRetry follows an audit that failed.
	auditRetry = 5 * time.Second
)

// Maintain verifies the images and replaces lost copies until ctx ends, whenever
// a datanode comes, goes or drains, and now and then. Unlike blocks, images get no grace
// period and no bandwidth cap.
func (s *Store) Maintain(ctx context.Context, t *coord.Term) error {
	changed := make(chan struct{}, 1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return s.cluster.WatchMembers(ctx, coord.DataNode, func([]coord.Member) {
			wakeup.Send(changed)
		})
	})
	group.Go(func() error {
		var due <-chan time.Time
		for soon := false; ; {
			select {
			case <-ctx.Done():
				return nil
			case <-changed:
				if !soon {
					due, soon = time.After(auditDelay), true
				}
			case <-due:
				next := auditInterval
				if err := s.audit(ctx, t); err != nil && ctx.Err() == nil {
					s.log.Warn("cannot keep every copy of the namespace images", "error", err)
					next = auditRetry
				}
				due, soon = time.After(next), false
			}
		}
	})
	return group.Wait()
}

func (s *Store) audit(ctx context.Context, t *coord.Term) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	c, err := s.readCatalog(ctx)
	if err != nil || len(c.Images) == 0 {
		return err
	}
	nodes, err := s.cluster.Members(ctx, coord.DataNode)
	if err != nil {
		return err
	}
	var failures error
	safe := false
	for i := range c.Images {
		holders, sound, err := s.mend(ctx, t, c.Images[i], living(nodes))
		holders, failures = relieve(holders, sound, nodes), errors.Join(failures, err)
		if !slices.Equal(holders, c.Images[i].Holders) {
			c.Images[i].Holders = holders
			if err := writeCatalog(ctx, t, c.Images); err != nil {
				return err
			}
		}
		safe = safe || len(sound) >= neededCopies(nodes)
	}
	if safe {
		failures = errors.Join(failures, s.dropSeed(ctx, t))
	}
	return failures
}

// mend checks an image's live holders and adds to them. It returns the new list,
// from which a holder is dropped only on its own word, and those known to have it.
func (s *Store) mend(ctx context.Context, t *coord.Term, i image, nodes []coord.Member) (holders, sound []string, failures error) {
	holders = slices.Clone(i.Holders)
	for _, node := range nodes {
		if !slices.Contains(holders, node.Node) {
			continue
		}
		err := s.call(ctx, node, s.passLimit(i), func(ctx context.Context, holder nodepb.ImagesClient) error {
			_, err := holder.Check(ctx, i.name())
			return err
		})
		switch status.Code(err) {
		case codes.OK:
			sound = append(sound, node.Node)
		case codes.NotFound, codes.DataLoss:
			s.log.Warn("a copy of a namespace image is lost", "seq", i.Seq, "error", err)
			holders = slices.DeleteFunc(holders, func(h string) bool { return h == node.Node })
		default:
			failures = errors.Join(failures, err)
		}
	}
	if _, wanted := nextHolder(nodes, sound, nil); !wanted {
		return holders, sound, failures
	}
	if err := s.obtain(ctx, i, nodes); err != nil {
		return holders, sound, errors.Join(failures, err)
	}
	added, err := s.spread(ctx, t, i, nodes, sound)
	for _, node := range added {
		if !slices.Contains(holders, node) {
			holders = append(holders, node)
		}
	}
	return holders, append(sound, added...), errors.Join(failures, err)
}
