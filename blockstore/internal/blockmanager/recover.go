package blockmanager

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"tusker/blockstore/internal/blockmap"
	"tusker/blockstore/internal/nodepb"
	"tusker/blockstore/internal/repair"
	"tusker/coord/settings"
)

// Recovery asks for an open block to be finished without its writer.
type Recovery struct {
	ID int64
	// NewStamp has been reserved in the journal, and is newer with each attempt.
	NewStamp uint64
	// Truncate cuts the block to Length instead of keeping all that was written.
	Truncate bool
	Length   int64
	// Patient fails the attempt rather than settle for replicas that may have
	// lost bytes while a node that may have them is silent.
	Patient bool
	// Restored says that the block was open at a backup, so its replicas may have moved on.
	Restored bool
}

// Recovered is the outcome for the namespace to commit.
type Recovered struct {
	// Length is zero if the block is empty and should be removed. Otherwise a
	// replica is finalized with this length and the new stamp, unless it is Lost.
	Length int64
	// Holders has the ids of the nodes that have finalized it. For a group it has an entry
	// for each shard, which is empty if the shard was given up.
	Holders []string
	// Lost means that every node of the pipeline has said that it has nothing usable.
	Lost bool
}

// Recover stops a block's writers and makes its replicas agree. The block must
// be open, and still under its old stamp. It makes one attempt.
func (m *Manager) Recover(ctx context.Context, r Recovery) (Recovered, error) {
	outcome, err := m.recover(ctx, r)
	if err != nil {
		return Recovered{}, fmt.Errorf("recovering block %d: %w", r.ID, err)
	}
	return outcome, nil
}

func (m *Manager) recover(ctx context.Context, r Recovery) (Recovered, error) {
	if err := m.Settle(ctx); err != nil {
		return Recovered{}, err
	}
	var b blockmap.Block
	m.mu.Lock()
	t := m.term
	m.blocks.Get(r.ID, &b)
	m.mu.Unlock()
	if t == nil {
		return Recovered{}, errStandby
	}
	if !b.Open {
		return Recovered{}, ErrNotWriting
	}
	if err := t.namespace.Barrier(ctx); err != nil {
		return Recovered{}, err
	}

	if r.Restored {
		if err := m.followBlock(ctx, t, r, &b); err != nil || b.Policy.Coded() {
			return Recovered{}, err
		}
	}
	if b.Policy.Coded() {
		return m.recoverGroup(ctx, t, r, b.Policy)
	}

	asked := b.Pipeline
	if r.Truncate {
		asked = repair.Truncatable(&b)
	}
	answers, silent := m.askAll(ctx, t, asked, orderLimit, func(ctx context.Context, node nodepb.DataNodeClient) (*nodepb.Replica, error) {
		return node.BeginRecovery(ctx, &nodepb.BeginRecoveryOrder{Epoch: t.epoch, Id: r.ID, NewStamp: r.NewStamp})
	})
	length := r.Length
	if !r.Truncate {
		var err error
		if length, err = repair.AgreeLength(&b, answers); err != nil {
			return Recovered{}, errors.Join(err, silent)
		}
		if r.Patient && silent != nil && repair.MayBeTorn(&b, answers) {
			return Recovered{}, fmt.Errorf("the replicas in reach may have lost flushed bytes in a restart; waiting up to %s for: %w", settings.RepairGrace.Key(), silent)
		}
	}

	var survivors []blockmap.NodeID
	var moved int64 // by a volume without local files, which fetches its replica and stores the new one
	for _, replica := range repair.Survivors(&b, answers, length) {
		survivors, moved = append(survivors, replica.Node), max(moved, replica.Length+length)
	}
	if length == 0 || len(survivors) == 0 && (!r.Truncate || silent == nil) {
		return Recovered{Length: length, Lost: length > 0}, nil
	}
	finished, failed := m.askAll(ctx, t, survivors, transferLimit(moved), func(ctx context.Context, node nodepb.DataNodeClient) (*nodepb.Replica, error) {
		_, err := node.FinishRecovery(ctx, &nodepb.FinishRecoveryOrder{Epoch: t.epoch, Id: r.ID, NewStamp: r.NewStamp, Length: length})
		return nil, err
	})
	if len(finished) == 0 {
		return Recovered{}, errors.Join(repair.ErrNoReplica, silent, failed)
	}
	outcome := Recovered{Length: length}
	for _, replica := range finished {
		outcome.Holders = append(outcome.Holders, m.nodeID(replica.Node))
	}
	return outcome, nil
}

func (m *Manager) nodeID(n blockmap.NodeID) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.nodes[n].info.ID
}

// askAll calls nodes at once. It returns an answer for each that succeeded, and
// the errors of the rest.
func (m *Manager) askAll(ctx context.Context, t *term, nodes []blockmap.NodeID, limit time.Duration,
	ask func(context.Context, nodepb.DataNodeClient) (*nodepb.Replica, error),
) ([]blockmap.Replica, error) {
	replies, errs := make([]*nodepb.Replica, len(nodes)), make([]error, len(nodes))
	var calls sync.WaitGroup
	for i, n := range nodes {
		calls.Go(func() {
			errs[i] = m.order(ctx, t, n, limit, func(ctx context.Context, node nodepb.DataNodeClient) (err error) {
				replies[i], err = ask(ctx, node)
				return err
			})
		})
	}
	calls.Wait()
	var answers []blockmap.Replica
	for i, r := range replies {
		if errs[i] == nil {
			answers = append(answers, blockmap.Replica{Node: nodes[i], State: r.GetState(), Stamp: r.GetStamp(), Length: r.GetLength()})
		}
	}
	return answers, errors.Join(errs...)
}
