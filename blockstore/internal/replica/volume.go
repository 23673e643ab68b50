package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tusker/coord/wakeup"
	"tusker/plugins/storage"
)

const (
	probeInterval = time.Second
	// deleteBatch keeps one call to a plugin well within its timeout.
	deleteBatch = 256
	// minFreeBytes is the least with which a volume is given another replica.
	minFreeBytes = 64 << 10
	// maxSpaceBytes caps what a plugin says of its space, so that sums cannot overflow.
	maxSpaceBytes = 1 << 50
)

// Volume is one place where replicas are kept.
type Volume struct {
	// Name identifies the volume in messages.
	Name    string
	Backend storage.Backend
	// StagingDir is an existing folder, used if the backend has none of its own.
	StagingDir string
	// Reserve, if set, says how much of its capacity a backend made of local files leaves to others on the disk.
	Reserve func(capacity int64) int64
}

// Options configure a Store.
type Options struct {
	// Cluster is the id of the cluster, to which each volume is bound on first use.
	Cluster string
	// Node is the id of the datanode, to which a shared volume is bound.
	Node    string
	Volumes []Volume
	Log     *slog.Logger
}

type volume struct {
	name    string
	backend storage.Backend
	local   storage.LocalFiles // nil unless the backend is made of local files
	staging string
	owner   string // the key of its marker, if it needs one
	reserve func(capacity int64) int64

	// due is the fraction of a replica that the volume is owed. The store's mutex guards it.
	due float64
	// These belong to whoever loads and tends the volume.
	claiming bool // its marker is new, and may have raced another
	emptied  bool // its marker was found missing, and a recount is due
	probes   int

	// loaded says that the store holds all of the volume's replicas.
	loaded atomic.Bool
	// usage is nil while the volume does not answer.
	usage atomic.Pointer[storage.Usage]

	trashMu sync.Mutex
	trash   []file
	trashed chan struct{}
}

// Open loads the volumes' replicas. A volume that cannot be listed is left for
// Tend to retry; one that belongs to another cluster or datanode is an error.
func Open(ctx context.Context, o Options) (*Store, error) {
	return open(ctx, o, osFileSystem{})
}

func open(ctx context.Context, o Options, files fileSystem) (*Store, error) {
	s := &Store{fs: files, log: o.Log, cluster: o.Cluster, node: o.Node, entries: map[int64]*entry{}, feeds: map[*Feed]struct{}{}}
	for _, given := range o.Volumes {
		v := &volume{name: given.Name, backend: given.Backend, staging: given.StagingDir, owner: ownerKey(o.Node, given), trashed: make(chan struct{}, 1)}
		if local, ok := v.backend.(storage.LocalFiles); ok && v.backend.Info().StagingDir != "" {
			v.local, v.staging, v.reserve = local, v.backend.Info().StagingDir, given.Reserve
		}
		s.volumes = append(s.volumes, v)
	}
	for _, v := range s.volumes {
		if err := s.load(ctx, v); errors.Is(err, errForeignVolume) || errors.Is(err, errTakenVolume) {
			return nil, err
		} else if err != nil {
			s.log.Warn("cannot load a volume; will keep trying", "volume", v.name, "error", err)
		}
	}
	return s, nil
}

// Tend looks after the volumes until ctx ends. It frees the space of deleted
// replicas, follows usage, gives up the replicas of a volume that has not
// answered for lostAfter, and loads a volume that has come back.
func (s *Store) Tend(ctx context.Context, lostAfter time.Duration) {
	var tenders sync.WaitGroup
	for _, v := range s.volumes {
		tenders.Go(func() {
			for s.awaitLoaded(ctx, v) && s.tendUntilLost(ctx, v, lostAfter) {
				s.unload(v)
			}
		})
	}
	tenders.Wait()
}

// awaitLoaded returns false if ctx ends first.
func (s *Store) awaitLoaded(ctx context.Context, v *volume) bool {
	if v.loaded.Load() {
		return true
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 10*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, s.load(ctx, v) },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			s.log.Warn("cannot load a volume; will keep trying", "volume", v.name, "error", err)
		}))
	return err == nil
}

// tendUntilLost returns false if ctx ends first.
func (s *Store) tendUntilLost(ctx context.Context, v *volume, lostAfter time.Duration) bool {
	probes := time.NewTicker(probeInterval)
	defer probes.Stop()
	var failingSince time.Time
	for {
		select {
		case <-ctx.Done():
			return false
		case <-v.trashed:
		case <-probes.C:
			err := v.probe(ctx)
			if err == nil {
				err = s.watchOwner(ctx, v)
			}
			switch {
			case err == nil || ctx.Err() != nil:
				failingSince = time.Time{}
			case errors.Is(err, errTakenVolume) || errors.Is(err, errForeignVolume):
				s.log.Error("volume taken over; its replicas are given up", "volume", v.name, "error", err)
				return true
			case failingSince.IsZero():
				failingSince = time.Now()
			case time.Since(failingSince) >= lostAfter:
				s.log.Error("volume lost; its replicas will be rebuilt elsewhere", "volume", v.name, "error", err)
				return true
			}
		}
		if !failingSince.IsZero() {
			continue
		}
		if err := s.emptyTrash(ctx, v); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot delete replicas; will keep trying", "volume", v.name, "error", err)
		}
	}
}

func (v *volume) probe(ctx context.Context) error {
	usage, err := v.backend.Usage(ctx)
	if err != nil {
		v.usage.Store(nil)
		return err
	}
	for _, bytes := range []*int64{&usage.Capacity, &usage.Used, &usage.Available} {
		*bytes = min(max(*bytes, 0), maxSpaceBytes)
	}
	if v.reserve != nil {
		reserved := v.reserve(usage.Capacity)
		usage.Capacity, usage.Available = max(usage.Capacity-reserved, 0), max(usage.Available-reserved, 0)
	}
	v.usage.Store(&usage)
	return nil
}

// discard queues a file for deletion. If a crash comes first, the file is
// found again: shadowed by a newer one, or reported and deleted once more.
func (f file) discard() {
	v := f.volume
	v.trashMu.Lock()
	defer v.trashMu.Unlock()
	v.trash = append(v.trash, f)
	wakeup.Send(v.trashed)
}

// emptyTrash deletes discarded files, and keeps the failures for the next call.
func (s *Store) emptyTrash(ctx context.Context, v *volume) error {
	v.trashMu.Lock()
	trash := v.trash
	v.trash = nil
	v.trashMu.Unlock()

	var failure error
	var kept []file
	for batch := range slices.Chunk(trash, deleteBatch) {
		if err := s.deleteFiles(ctx, v, batch); err != nil {
			failure, kept = err, append(kept, batch...)
		}
	}
	v.trashMu.Lock()
	defer v.trashMu.Unlock()
	v.trash = append(v.trash, kept...)
	return failure
}

// deleteFiles takes objects first. A move that was cut short leaves one as a
// second name of a staged file, which must not be exposed by a crash in between.
func (s *Store) deleteFiles(ctx context.Context, v *volume, files []file) error {
	var keys, paths []string
	for _, f := range files {
		if f.kind == object {
			keys = append(keys, f.name())
		} else {
			paths = append(paths, f.stagingPath())
		}
	}
	if len(keys) > 0 {
		if err := v.backend.Delete(ctx, keys...); err != nil {
			return err
		}
	}
	for _, path := range paths {
		if err := s.fs.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// complete reports whether the replicas of every volume are known.
func (s *Store) complete() bool {
	return !slices.ContainsFunc(s.volumes, func(v *volume) bool { return !v.loaded.Load() })
}

// Usage sums the space of the volumes that work.
func (s *Store) Usage() (total storage.Usage) {
	for _, v := range s.volumes {
		if u := v.usage.Load(); u != nil && v.loaded.Load() {
			total.Capacity += u.Capacity
			total.Used += u.Used
			total.Available += u.Available
		}
	}
	return total
}

// VolumeState is how one volume stands.
type VolumeState struct {
	Name   string
	Loaded bool           // its replicas are served
	Usage  *storage.Usage // nil while it does not answer
}

// Volumes describes each volume as it was last probed.
func (s *Store) Volumes() (states []VolumeState) {
	for _, v := range s.volumes {
		states = append(states, VolumeState{v.name, v.loaded.Load(), v.usage.Load()})
	}
	return states
}

// Len returns how many replicas the store holds.
func (s *Store) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.entries)
}

// Frailty tells whether any volume is not durable, and what the first to share
// something with other nodes shares. A replica may land on any of them.
func (s *Store) Frailty() (volatile bool, shared string) {
	for _, v := range s.volumes {
		info := v.backend.Info()
		volatile, shared = volatile || !info.Durable, cmp.Or(shared, info.Shared)
	}
	return volatile, shared
}

// chooseVolume shares replicas among the volumes with room for size bytes, in
// proportion to their free space, so that they fill up together. As most blocks
// end early, it falls back on the emptiest.
func (s *Store) chooseVolume(size int64) (*volume, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var emptiest, chosen *volume
	var most, total int64
	shares := make([]int64, len(s.volumes))
	for i, v := range s.volumes {
		u := v.usage.Load()
		if u == nil || !v.loaded.Load() {
			continue
		}
		if u.Available >= max(size, minFreeBytes) {
			shares[i], total = u.Available, total+u.Available
		}
		if emptiest == nil || u.Available > most {
			emptiest, most = v, u.Available
		}
	}
	for i, v := range s.volumes {
		if shares[i] > 0 {
			if v.due += float64(shares[i]) / float64(total); chosen == nil || v.due > chosen.due {
				chosen = v
			}
		}
	}
	switch {
	case chosen != nil:
		chosen.due--
		return chosen, nil
	case emptiest == nil:
		return nil, errors.New("no volume is in service: see the datanode's log")
	case most < minFreeBytes:
		return nil, fmt.Errorf("%s: %w: delete files or add a volume", emptiest.name, storage.ErrNoSpace)
	}
	return emptiest, nil
}
