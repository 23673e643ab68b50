package namenode

import (
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tusker/blockstore/internal/blockmanager"
	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/namespace"
	"tusker/coord/crashpoint"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
)

const (
	leaseCheckInterval = time.Second
	// A longer gap between checks means that renewals could not get through either.
	leaseOutage = 10 * time.Second
	// maxExpiries bounds what one check adds to the journal.
	maxExpiries = 1000
	// maxRecoveries is how many blocks are recovered at once.
	maxRecoveries = 32
	// maxRecoveryPause is how late a recovery may notice that a node is back.
	maxRecoveryPause = 10 * time.Second
)

func (c *call) renewLease(r *hadooppb.RenewLeaseRequest) (*hadooppb.RenewLeaseResponse, error) {
	// The answer tells nothing of the namespace, so it need not wait for the journal.
	_, err := c.stage(c.user, func(tx *namespace.Tx) error {
		tx.RenewLease(c.holder(r.GetClientName()))
		return nil
	})
	return &hadooppb.RenewLeaseResponse{EndBlocks: c.moves.blocksToEnd(c.holder(r.GetClientName()))}, err
}

func (c *call) recoverLease(r *hadooppb.RecoverLeaseRequest) (*hadooppb.BoolResponse, error) {
	response := boolResponse(false)
	return response, c.changeOnce(finishes, response, func(tx *namespace.Tx) (err error) {
		*response.Result, err = tx.RecoverLease(r.GetSrc())
		return err
	})
}

// expireLeases takes files from writers that have been silent for the hard limit.
func (l *leader) expireLeases() error {
	checked := time.Now()
	every(l.ctx, leaseCheckInterval, nil, func() {
		if l.safeMode.Load() || l.term.Confirm(l.ctx) != nil {
			return
		}
		var expired []namespace.ID
		_, err := l.stage(l.users.super(), func(tx *namespace.Tx) error {
			if time.Since(checked) > leaseOutage {
				tx.RenewAllLeases()
			}
			expired = tx.Expired()
			return nil
		})
		for i := 0; err == nil && i < min(len(expired), maxExpiries); i++ { // An error means that the term is over.
			_, err = l.stage(l.users.super(), func(tx *namespace.Tx) error {
				tx.Expire(expired[i])
				return nil
			})
		}
		checked = time.Now()
		if err == nil {
			_ = l.moveOpenFiles() // It comes here so that no lease looks lapsed after an outage.
		}
	})
	return nil
}

// recovery is the course of the attempts on one file.
type recovery struct {
	running   bool
	began     time.Time
	notBefore time.Time
	pauses    *backoff.ExponentialBackOff
}

// recoverBlocks tries to recover each block that awaits it, until that succeeds or its file is gone.
func (l *leader) recoverBlocks() error {
	var (
		attempts sync.WaitGroup
		mu       sync.Mutex // guards running and each recovery
		running  int
		known    map[namespace.ID]*recovery
	)
	defer attempts.Wait()
	attempt := func(file namespace.ID, r *recovery) {
		err := l.recoverBlock(file, time.Since(r.began) < settings.RepairGrace.Get(l.Settings))
		if err != nil && l.ctx.Err() == nil {
			l.Log.Warn("could not recover the last block of a file; will try again", "inode", file, "error", err)
		}
		mu.Lock()
		defer mu.Unlock()
		r.running, running = false, running-1
		if err != nil {
			r.notBefore = time.Now().Add(r.pauses.NextBackOff())
		}
		l.lookForRecoveries()
	}
	every(l.ctx, time.Second, l.wakeRecovery, func() {
		var files []namespace.ID
		_, err := l.peek(namespace.User{}, func(v namespace.View) error {
			files = v.Recovering()
			return nil
		})
		if err != nil {
			return // The term is over.
		}
		mu.Lock()
		defer mu.Unlock()
		waiting := make(map[namespace.ID]*recovery, len(files))
		for _, file := range files {
			r := known[file]
			if r == nil {
				r = &recovery{began: time.Now(), pauses: backoff.NewExponentialBackOff()}
				r.pauses.MaxInterval = maxRecoveryPause
			}
			if waiting[file] = r; !r.running && running < maxRecoveries && time.Now().After(r.notBefore) {
				r.running, running = true, running+1
				attempts.Go(func() { attempt(file, r) })
			}
		}
		known = waiting
	})
	return nil
}

func (l *leader) lookForRecoveries() {
	wakeup.Send(l.wakeRecovery)
}

// recoverBlock makes one attempt to bring the replicas of a file's last block into agreement, and closes the file.
func (l *leader) recoverBlock(file namespace.ID, patient bool) error {
	var r namespace.Recovery
	var needed bool
	err := l.write(l.ctx, l.users.super(), func(tx *namespace.Tx) error {
		r, needed = tx.BeginRecovery(file)
		return nil
	})
	if err != nil || !needed {
		return err
	}
	crashpoint.RecoveryStamped.Reach()
	agreed, err := l.blocks.Recover(l.ctx, blockmanager.Recovery{
		ID: r.Block.ID, NewStamp: r.Stamp, Truncate: r.Truncate, Length: r.Block.Length, Patient: patient, Restored: r.Restored,
	})
	if err != nil {
		return err
	}
	crashpoint.RecoveryAgreed.Reach()
	return l.write(l.ctx, l.users.super(), func(tx *namespace.Tx) error {
		if agreed.Lost {
			tx.GiveUpRecovery(r)
		} else {
			tx.EndRecovery(r, agreed.Length, agreed.Holders)
		}
		return nil
	})
}
