package datanode

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"tusker/blockstore/internal/replica"
	"tusker/blockstore/internal/transfer"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
	"tusker/plugins/storage"
)

const (
	// maxSuspects bounds the replicas that await a check. Those past it are left
	// to their next reader, or to the scrubber.
	maxSuspects = 256
	// seekCostBytes is charged for each replica, so small ones are paced too.
	seekCostBytes = 64 << 10
)

// scrub checks every finalized replica once a period, until ctx ends.
func (n *node) scrub(ctx context.Context, volumes int) {
	bandwidth := settings.ScrubBandwidth.Get(n.settings) * int64(volumes)
	if bandwidth == 0 {
		return
	}
	limit := newLimiter(bandwidth)
	for {
		next := time.Now().Add(settings.ScrubPeriod.Get(n.settings))
		replicas := n.store.List()
		// In a new order each time, so that frequent restarts starve none.
		rand.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
		for _, r := range replicas {
			if limit.WaitN(ctx, seekCostBytes) != nil {
				return
			}
			if r.State == replica.Finalized || r.State == replica.Corrupt {
				n.verify(ctx, r.ID, limit)
			}
		}
		if wakeup.After(ctx, time.Until(next)) != nil {
			return
		}
	}
}

// suspectOn has a replica checked soon if err casts doubt on it, and returns err.
func (n *node) suspectOn(id int64, err error) error {
	if replica.IsDamage(err) || errors.Is(err, transfer.ErrChecksum) || errors.Is(err, storage.ErrNotFound) {
		select {
		case n.suspects <- id:
		default:
		}
	}
	return err
}

func (n *node) verifySuspects(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-n.suspects:
			n.verify(ctx, id, newLimiter(0))
		}
	}
}

// verify leaves it to the store to log and announce any damage.
func (n *node) verify(ctx context.Context, id int64, limit *rate.Limiter) {
	err := n.store.Verify(ctx, id, func(size int) error { return limit.WaitN(ctx, size) })
	if err != nil && ctx.Err() == nil && !replica.IsDamage(err) && !errors.Is(err, replica.ErrNotFound) {
		n.log.Warn("cannot check a replica", "block", id, "error", err)
	}
}
