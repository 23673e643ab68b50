// Package imagestore keeps namespace images on the datanodes, so that a
// namenode's disk is only a cache (guarantee C6).
//
// An image is opaque bytes, known by the last journal record that it reflects
// and by its SHA-256. Each lies on three datanodes across racks, apart from
// their blocks, and etcd lists the newest two with their holders. The journal
// may be trimmed only as far as the older, so either of them is enough to
// rebuild the namespace. Every copy is verified whenever it moves.
package imagestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tusker/coord"
	"tusker/coord/crashpoint"
	"tusker/coord/wakeup"
)

const (
	// wantedCopies is how many datanodes hold an image, and leastCopies how many
	// must have it before it counts, if that many are alive.
	wantedCopies = 3
	leastCopies  = 2

	retryInterval = 250 * time.Millisecond
	warnInterval  = 10 * time.Second
)

// Store is a namenode's access to the images. It is safe for concurrent use.
type Store struct {
	cluster *coord.Cluster
	log     *slog.Logger
	cache   shelf
	// changing is held from reading the catalog until writing it.
	changing sync.Mutex
	waiting  atomic.Bool
}

// New returns a store that caches images in the instance's folder.
func New(in coord.Instance) *Store {
	return &Store{cluster: in.Cluster, log: in.Log, cache: shelf{dir: filepath.Join(in.Member.Dir, folder)}}
}

// Load verifies the newest image that can be had, passes it to read, and returns
// its sequence number. If none was ever saved it returns zero without calling
// read. While no holder answers it waits, until ctx ends.
func (s *Store) Load(ctx context.Context, read func(io.Reader) error) (seq uint64, err error) {
	defer s.waiting.Store(false)
	var warned time.Time
	for {
		c, err := s.readCatalog(ctx)
		if err != nil || len(c.Images) == 0 {
			return 0, err
		}
		nodes, err := s.cluster.Members(ctx, coord.DataNode)
		if err != nil {
			return 0, err
		}
		var failures error
		for _, i := range c.Images {
			err := s.obtain(ctx, i, nodes)
			if err == nil {
				s.waiting.Store(false)
				return i.Seq, errors.Join(s.cache.read(i.name(), read), s.cache.prune(c.names()))
			}
			failures = errors.Join(failures, err)
		}
		if s.waiting.Store(true); time.Since(warned) > warnInterval {
			warned = time.Now()
			s.log.Warn("waiting for a datanode that holds a namespace image", "holders", c.Images[0].Holders, "error", failures)
		}
		if wakeup.After(ctx, retryInterval) != nil {
			return 0, errors.Join(ctx.Err(), failures)
		}
	}
}

// Waiting reports whether a Load is under way that has failed to get any image.
func (s *Store) Waiting() bool { return s.waiting.Load() }

// Save makes an image of what write produces, which must return only once the
// record that it names is committed. It returns how far the journal may now be
// trimmed; zero means not at all.
func (s *Store) Save(ctx context.Context, t *coord.Term, write func(io.Writer) (seq uint64, err error)) (trimThrough uint64, err error) {
	name, err := s.cache.add(nil, write)
	if err != nil {
		return 0, fmt.Errorf("writing a namespace image: %w", err)
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	c, err := s.readCatalog(ctx)
	if err != nil {
		return 0, err
	}
	nodes, err := s.liveNodes(ctx)
	if err != nil {
		return 0, err
	}
	if len(c.Images) == 0 || name.Seq > c.Images[0].Seq {
		fresh := image{Seq: name.Seq, SHA256: name.Sha256}
		fresh.Holders, err = s.spread(ctx, t, fresh, nodes, nil)
		if need := neededCopies(nodes); len(fresh.Holders) < need {
			// Earlier attempts must not fill the disks while this goes on failing.
			s.prune(ctx, t, append(c.names(), name), nodes)
			shortage := fmt.Errorf("a namespace image needs %d datanodes, and %d of %d live ones took it", need, len(fresh.Holders), len(staying(nodes)))
			return 0, errors.Join(shortage, err)
		}
		crashpoint.ImageSpread.Reach()
		c.Images = slices.Insert(c.Images[:min(len(c.Images), 1)], 0, fresh)
		if err := writeCatalog(ctx, t, c.Images); err != nil {
			return 0, err
		}
	}
	s.prune(ctx, t, c.names(), nodes)
	if len(c.Images) < 2 {
		return 0, nil
	}
	return c.Images[1].Seq, nil
}

func neededCopies(nodes []coord.Member) int { return max(1, min(leastCopies, len(staying(nodes)))) }

func (s *Store) liveNodes(ctx context.Context) ([]coord.Member, error) {
	nodes, err := s.cluster.Members(ctx, coord.DataNode)
	return living(nodes), err
}

func living(nodes []coord.Member) []coord.Member {
	return slices.DeleteFunc(slices.Clone(nodes), func(m coord.Member) bool { return m.State == coord.Dead })
}
