package imagestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"tusker/blockstore/internal/blockmap"
	"tusker/blockstore/internal/nodepb"
	"tusker/blockstore/internal/placement"
	"tusker/coord"
)

const (
	// transferLimit bounds one pass over an image of unknown size. A node that stops answering
	// is noticed much sooner, by the connection's keep-alive, but one whose disk hangs is not.
	transferLimit = 30 * time.Minute
	// slowestPass is in bytes a second.
	slowestPass    = 2 << 20
	pruneLimit     = 5 * time.Second
	parallelPrunes = 32
)

func (s *Store) call(ctx context.Context, node coord.Member, limit time.Duration, use func(context.Context, nodepb.ImagesClient) error) error {
	conn, err := s.cluster.Dial(node.Control)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		err = errors.Join(use(ctx, nodepb.NewImagesClient(conn)), conn.Close())
	}
	if err != nil {
		return fmt.Errorf("datanode %s: %w", node.Node, err)
	}
	return nil
}

// passLimit bounds one pass over an image.
func (s *Store) passLimit(i image) time.Duration {
	cached, err := os.Stat(s.cache.path(i.name()))
	if err != nil {
		return transferLimit
	}
	return time.Minute + time.Duration(cached.Size()/slowestPass)*time.Second
}

// obtain makes sure that the cache has a sound copy of an image. It asks the
// holders, the live ones first.
func (s *Store) obtain(ctx context.Context, i image, nodes []coord.Member) error {
	name := i.name()
	failures := s.cache.verify(name)
	if failures == nil {
		return nil
	}
	if err := s.fetchSeed(ctx, name); !errors.Is(err, errNoSeed) {
		if failures = errors.Join(failures, err); err == nil {
			return nil
		}
	}
	for _, dead := range []bool{false, true} {
		for _, node := range nodes {
			if (node.State == coord.Dead) != dead || !slices.Contains(i.Holders, node.Node) {
				continue
			}
			err := s.call(ctx, node, transferLimit, func(ctx context.Context, holder nodepb.ImagesClient) error {
				stream, err := holder.Fetch(ctx, name)
				if err != nil {
					return err
				}
				return s.cache.receive(name, stream.Recv)
			})
			if err == nil {
				return nil
			}
			failures = errors.Join(failures, err)
		}
	}
	return fmt.Errorf("image %d: %w", i.Seq, failures)
}

// spread copies a cached image to live nodes until it is well placed, given
// those that have it already. It returns the nodes added, and why others failed.
func (s *Store) spread(ctx context.Context, t *coord.Term, i image, nodes []coord.Member, sound []string) (added []string, failures error) {
	var refused []string
	for {
		node, ok := nextHolder(nodes, slices.Concat(sound, added), refused)
		if !ok {
			return added, failures
		}
		err := s.call(ctx, node, s.passLimit(i), func(ctx context.Context, holder nodepb.ImagesClient) error {
			return s.upload(ctx, holder, t.Epoch(), i.name())
		})
		if err == nil {
			added = append(added, node.Node)
		} else {
			refused, failures = append(refused, node.Node), errors.Join(failures, err)
		}
	}
}

// nextHolder picks a node for one more copy, if there are too few or all are on one rack.
// A draining node neither counts nor is picked.
func nextHolder(nodes []coord.Member, holders, refused []string) (coord.Member, bool) {
	places := make([]placement.Node, len(nodes)+1)
	request := placement.Request{Count: 1}
	for i, node := range nodes {
		places[i+1] = placement.Node{Rack: node.Rack, Reachable: !node.Draining && !slices.Contains(refused, node.Node)}
		if !node.Draining && slices.Contains(holders, node.Node) {
			request.Existing = append(request.Existing, blockmap.NodeID(i+1))
		}
	}
	chosen := placement.Choose(places, request, rand.New(rand.NewPCG(rand.Uint64(), 0)))
	if len(chosen) == 0 {
		return coord.Member{}, false
	}
	addsSecondRack := placement.Racks(places, request.Existing) == 1 && places[chosen[0]].Rack != places[request.Existing[0]].Rack
	return nodes[chosen[0]-1], len(request.Existing) < wantedCopies || addsSecondRack
}

func (s *Store) upload(ctx context.Context, holder nodepb.ImagesClient, epoch int64, name *nodepb.ImageName) error {
	stream, err := holder.Store(ctx)
	if err != nil {
		return err
	}
	if err = stream.Send(&nodepb.ImagePart{Epoch: epoch, Name: name}); err == nil {
		err = s.cache.send(name, stream.Send)
	}
	// io.EOF means that the holder has ended the call; its reason comes next.
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err = stream.CloseAndRecv()
	return err
}

// prune deletes superseded images everywhere. What it misses, the next one gets.
func (s *Store) prune(ctx context.Context, t *coord.Term, keep []*nodepb.ImageName, nodes []coord.Member) {
	order := &nodepb.PruneOrder{Epoch: t.Epoch(), Keep: keep}
	var group errgroup.Group
	group.SetLimit(parallelPrunes)
	group.Go(func() error { return s.cache.prune(keep) })
	for _, node := range nodes {
		group.Go(func() error {
			return s.call(ctx, node, pruneLimit, func(ctx context.Context, holder nodepb.ImagesClient) error {
				_, err := holder.Prune(ctx, order)
				return err
			})
		})
	}
	if err := group.Wait(); err != nil && ctx.Err() == nil {
		s.log.Warn("an old namespace image was left behind", "error", err)
	}
}
