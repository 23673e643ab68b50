package coord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"tusker/coord/wakeup"
)

const (
	renewalsPerLease = 4
	// revokeTimeout bounds a goodbye; the lease runs out by itself if it fails.
	revokeTimeout = time.Second
)

// registration is one process's claim to a member's key, over any number of leases.
type registration struct {
	cluster *Cluster
	member  Member
	ttl     time.Duration
	run     string
	claimed bool // whether this run has ever held the key
}

func (c *Cluster) newRegistration(m Member, ttl time.Duration) *registration {
	return &registration{cluster: c, member: m, ttl: ttl, run: newRun()}
}

// Register lists m as live until ctx ends, and as dead whenever it has been silent for a lease.
// It returns nil when ctx ends.
func (c *Cluster) Register(ctx context.Context, m Member, lease time.Duration) error {
	r := c.newRegistration(m, lease)
	return r.hold(ctx, func(ctx context.Context, lease clientv3.LeaseID) error {
		err := r.claim(ctx,
			clientv3.OpPut(m.key(knownSuffix), m.encode(Dead, "")),
			clientv3.OpPut(m.key(liveSuffix), m.encode(Live, r.run), clientv3.WithLease(lease)))
		// A lease outlasts the emptying of its keys, and so gives no sign of a restore. An etcd member goes on, to take one.
		for err == nil && wakeup.After(ctx, rereadInterval) == nil {
			if m.Role != Etcd {
				err = c.checkSame(ctx)
			}
		}
		return err
	})
}

// hold calls use with one lease after another until ctx ends or use fails. The context that use
// gets ends when its lease is known to be gone.
func (r *registration) hold(ctx context.Context, use func(context.Context, clientv3.LeaseID) error) error {
	for {
		granted, err := retry(ctx, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
			return r.cluster.etcd.Grant(ctx, int64(math.Ceil(r.ttl.Seconds())))
		})
		if err != nil {
			return unlessEnded(ctx, err)
		}
		leased, lost := context.WithCancel(ctx)
		go func() {
			defer lost()
			r.renew(leased, granted.ID)
		}()
		err = unlessEnded(leased, use(leased, granted.ID))
		lost()
		if ctx.Err() != nil {
			r.sayFarewell(ctx)
		}
		r.revoke(ctx, granted.ID)
		if ctx.Err() != nil || err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
		slog.Warn("lost the lease; registering again", "member", r.member.ID)
	}
}

// renew returns when etcd says that the lease is gone. Silence is no such answer: a new etcd
// leader restarts every lease's clock, so the lease may outlive an outage of any length.
func (r *registration) renew(ctx context.Context, lease clientv3.LeaseID) {
	interval := r.ttl / renewalsPerLease
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	gone := make(chan struct{}, 1)
	for {
		select {
		case <-ctx.Done():
			return
		case <-gone:
			return
		case <-ticks.C:
		}
		// Attempts overlap, so that one sent to a hung member does not delay the next.
		go func() {
			attempt, cancel := context.WithTimeout(ctx, r.ttl)
			defer cancel()
			if _, err := r.cluster.etcd.KeepAliveOnce(attempt, lease); errors.Is(err, rpctypes.ErrLeaseNotFound) {
				wakeup.Send(gone)
			}
		}()
	}
}

func (r *registration) revoke(ctx context.Context, lease clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeTimeout)
	defer cancel()
	if _, err := r.cluster.etcd.Revoke(ctx, lease); err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		slog.Debug("left a lease to run out", "member", r.member.ID, "error", err)
	}
}

// claim applies ops, which replace the member's key.
// The first claim replaces whatever is there, because the folder's lock shows that its writer is
// dead. Later, another run's key means that a copy of the folder is running elsewhere.
func (r *registration) claim(ctx context.Context, ops ...clientv3.Op) error {
	key := r.member.key(liveSuffix)
	for {
		if err := r.cluster.checkSame(ctx); err != nil {
			return err
		}
		found, err := r.cluster.do(ctx, clientv3.OpGet(key))
		if err != nil {
			return err
		}
		var modified int64
		for _, kv := range found.Get().Kvs {
			holder, err := decodeMember(kv)
			if err != nil {
				return err
			}
			if r.claimed && holder.Run != r.run {
				return fmt.Errorf("process %d on %s also runs as %s: its folder %s is a copy of this one, so start one of them with an empty folder",
					holder.PID, holder.Host, holder.ID, holder.Dir)
			}
			modified = kv.ModRevision
		}
		// A build is thus either listed before a level is finalized, which it then prevents, or not at all.
		sameLevel, err := r.cluster.readLevel(ctx)
		if err = cmp.Or(err, CheckLevel(r.cluster.Level())); err != nil {
			return err
		}
		unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", modified)
		response, err := r.cluster.do(ctx, clientv3.OpTxn([]clientv3.Cmp{unchanged, sameLevel}, ops, nil))
		if err != nil {
			return err
		}
		if response.Txn().Succeeded {
			r.claimed = true
			return nil
		}
	}
}
