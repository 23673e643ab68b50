package coord

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"tusker/coord/wakeup"
)

const (
	// defaultQuota is assumed of an etcd that does not report its own.
	defaultQuota = 2 << 30

	upkeepInterval  = 500 * time.Millisecond
	statusTimeout   = 2 * time.Second
	compactInterval = time.Minute
	tidyTimeout     = 2 * time.Minute

	// Shares of the quota, in per cent. What lies above nearQuotaPercent is reserved for
	// elections, deletions and the list of images.
	compactPercent    = 20
	nearQuotaPercent  = 70
	defragmentPercent = 85
	fullPercent       = 97
)

// NearQuota reports whether etcd is so full that growth should be refused. [Cluster.Upkeep] keeps it current.
func (c *Cluster) NearQuota() bool { return c.nearQuota.Load() }

// Quota returns how many bytes etcd may store. [Cluster.Upkeep] keeps it current.
func (c *Cluster) Quota() int64 { return c.quota.Load() }

// Upkeep watches how full etcd is until ctx ends. With tidy, it also discards etcd's history,
// shrinks its files and clears its out-of-space alarm.
//
// Every step is harmless to repeat, so several processes may run it. It must not depend on an
// election, because a full etcd grants no leases.
func (c *Cluster) Upkeep(ctx context.Context, tidy bool) {
	u := upkeep{Cluster: c, compactedAt: time.Now(), defragmented: map[string]int64{}}
	for {
		members := u.measure(ctx)
		if tidy && len(members) > 0 {
			if err := u.tidy(ctx, members); err != nil && ctx.Err() == nil {
				slog.Warn("could not tidy etcd; will try again", "error", err)
			}
		}
		if wakeup.After(ctx, upkeepInterval) != nil {
			return
		}
	}
}

type upkeep struct {
	*Cluster
	compacted    int64
	compactedAt  time.Time
	defragmented map[string]int64 // for each endpoint, how far it had been compacted by then
}

// measure returns the status of each member that answers, by endpoint.
func (u *upkeep) measure(ctx context.Context) map[string]*clientv3.StatusResponse {
	members := map[string]*clientv3.StatusResponse{}
	near, survey := false, &etcdSurvey{answers: map[string]bool{}}
	for _, endpoint := range u.Endpoints() {
		attempt, cancel := context.WithTimeout(ctx, statusTimeout)
		status, err := u.etcd.Status(attempt, endpoint)
		cancel()
		if survey.answers[endpoint] = err == nil; err != nil {
			continue // A member that is down needs no tidying, and `tusker status` shows it.
		}
		if status.DbSizeQuota > 0 {
			u.quota.Store(status.DbSizeQuota)
		}
		members[endpoint], survey.used = status, max(survey.used, status.DbSizeInUse)
		near = near || u.exceeds(status.DbSizeInUse, nearQuotaPercent)
	}
	if len(members) > 0 {
		u.nearQuota.Store(near)
		u.survey.Store(survey)
	}
	return members
}

func (u *upkeep) exceeds(size, percent int64) bool { return size > u.Quota()/100*percent }

func (u *upkeep) tidy(ctx context.Context, members map[string]*clientv3.StatusResponse) error {
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	roomy, alarmed := true, false
	for endpoint, status := range members {
		if u.exceeds(status.DbSizeInUse, compactPercent) || time.Since(u.compactedAt) > compactInterval {
			if err := u.compact(ctx, status.Header.Revision); err != nil {
				return err
			}
		}
		// etcd reuses freed pages, but its quota counts them. Defragmenting stalls a member, so it waits for need.
		// Freed pages count as in use until a later write, which an alarm may never let happen: so then it is tried once for each compaction.
		hiddenRoom := len(status.Errors) > 0 && u.defragmented[endpoint] < u.compacted
		if u.exceeds(status.DbSize, defragmentPercent) && (status.DbSizeInUse < status.DbSize/10*9 || hiddenRoom) {
			if _, err := u.etcd.Defragment(ctx, endpoint); err != nil {
				return fmt.Errorf("defragmenting %s: %w", endpoint, err)
			}
			u.defragmented[endpoint] = u.compacted
		}
		// What would free the live data, a trim of the journal, is refused during an alarm. So once shrinking is done, any room will do.
		shrunk := u.defragmented[endpoint] >= u.compacted && !u.exceeds(status.DbSize, fullPercent)
		roomy = roomy && (shrunk || !u.exceeds(status.DbSize, defragmentPercent))
		alarmed = alarmed || len(status.Errors) > 0
	}
	if roomy && alarmed {
		return u.clearSpaceAlarms(ctx)
	}
	if u.NearQuota() && !alarmed {
		return u.recount(ctx)
	}
	return nil
}

// recount has etcd write, since only then does it count freed pages, and refusing growth may have stopped all other writes.
// A lease makes no revision, so there is nothing new to compact.
func (u *upkeep) recount(ctx context.Context) error {
	lease, err := u.etcd.Grant(ctx, int64(tidyTimeout/time.Second))
	if err == nil {
		_, err = u.etcd.Revoke(ctx, lease.ID)
	}
	if err != nil {
		return fmt.Errorf("making it count its free pages: %w", err)
	}
	return nil
}

// compact discards all history: readers here only ever ask for the present, and read again when a watch fails.
func (u *upkeep) compact(ctx context.Context, revision int64) error {
	if revision <= u.compacted {
		return nil
	}
	if _, err := u.etcd.Compact(ctx, revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return fmt.Errorf("compacting: %w", err)
	}
	u.compacted, u.compactedAt = revision, time.Now()
	return nil
}

func (u *upkeep) clearSpaceAlarms(ctx context.Context) error {
	raised, err := u.etcd.AlarmList(ctx)
	if err != nil {
		return fmt.Errorf("listing alarms: %w", err)
	}
	for _, alarm := range raised.Alarms {
		if alarm.Alarm == etcdserverpb.AlarmType_NOSPACE {
			if _, err := u.etcd.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
				return fmt.Errorf("clearing the out-of-space alarm: %w", err)
			}
		}
	}
	return nil
}
