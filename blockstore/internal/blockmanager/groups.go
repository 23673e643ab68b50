package blockmanager

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"tusker/blockstore/internal/blockmap"
	"tusker/blockstore/internal/erasure"
	"tusker/blockstore/internal/nodepb"
	"tusker/blockstore/internal/placement"
	"tusker/blockstore/internal/repair"
)

// ErrNotWhole means that a block lacks some of its replicas, or a group some of its shards.
var ErrNotWhole = errors.New("not all its replicas or shards are on different live nodes")

var errFleeting = errors.New("too many of its shards are in memory to outlast a power cut; add datanodes with durable volumes, or choose a narrower policy")

// shard returns one of a group's shards as a block of its own.
func (b Block) shard(index int) Block {
	shard := Block{ID: b.ID + int64(index), Stamp: b.Stamp, Length: b.Policy.ShardLength(b.Length, index), Replication: 1, Policy: b.Policy, Open: b.Open}
	if index < len(b.Pipeline) && b.Pipeline[index] != "" {
		shard.Pipeline = b.Pipeline[index : index+1]
	}
	return shard
}

// putGroup expects every shard of an open group, and those of a closed one that are not empty.
func (m *Manager) putGroup(b Block) {
	for index := range b.Policy.Width() {
		if shard := b.shard(index); shard.Open || shard.Length > 0 {
			m.put(shard)
		} else if m.blocks.Expected(shard.ID) {
			m.remove(shard.ID)
		}
	}
}

// shards yields the ids of a group's expected shards.
func (m *Manager) shards(group int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for id := group; id < group+erasure.MaxWidth; id++ {
			if m.blocks.Expected(id) && !yield(id) {
				return
			}
		}
	}
}

// Usable returns how many nodes could be given a shard, and how many of those are on each rack and have each fate.
func (m *Manager) Usable() (nodes int, racks, fates map[string]int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	racks, fates = map[string]int{}, map[string]int{}
	for _, n := range m.places {
		if n.Reachable && !n.Draining {
			nodes++
			racks[n.Rack]++
			fates[n.Fate]++
		}
	}
	return nodes, racks, fates
}

// ChooseShards returns a node for each shard of a new group, as far as there are any.
// It fails with ErrNoTargets unless every data shard gets one.
func (m *Manager) ChooseShards(r Request, policy erasure.Policy) ([]*Node, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	chosen := placement.Choose(m.places, placement.Request{Count: policy.Width(), Size: r.BlockSize, Excluded: m.indexes(r.Excluded), Parity: policy.Parity()}, m.rng)
	if len(chosen) < policy.Data() {
		return nil, m.explainShortage(r, fmt.Sprintf("%v needs at least %d", policy, policy.Data()))
	}
	return m.infos(chosen), nil
}

// ShardNodes returns the nodes of a group's pipeline.
func (m *Manager) ShardNodes(pipeline []string) (at Locations) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for index, id := range pipeline {
		if n := m.byID[id]; n != nil && n.addressed() {
			at.add(n.info, index)
		}
	}
	return at
}

func (l *Locations) add(n *Node, index int) {
	l.Nodes, l.Indices = append(l.Nodes, n), append(l.Indices, byte(index))
}

// LocateGroup returns the nodes of a closed group's shards, of which a reader needs so many.
// Corrupt ones are named only if the others are too few, for what can be read of them.
func (m *Manager) LocateGroup(id int64, needed int) (found Locations) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var silent, rotten Locations
	for shard := range m.shards(id) {
		holders, corrupt := m.readable(m.block(shard))
		if len(holders) > 0 && !corrupt {
			needed--
		}
		for _, i := range holders {
			switch n := m.nodes[i]; {
			case !n.addressed():
			case corrupt:
				rotten.add(n.info, erasure.Index(shard))
			case !n.reachable():
				silent.add(n.info, erasure.Index(shard))
			default:
				found.add(n.info, erasure.Index(shard))
			}
		}
	}
	if needed <= 0 {
		rotten = Locations{}
	}
	return Locations{
		Nodes: slices.Concat(found.Nodes, silent.Nodes, rotten.Nodes), Indices: slices.Concat(found.Indices, silent.Indices, rotten.Indices),
		Corrupt: len(rotten.Nodes) > 0, Unreported: needed > 0 && m.reportsDue(),
	}
}

// CheckWhole fails with ErrNotWhole unless reachable nodes have reported all the replicas
// of a closed block, or each shard of a group on a node of its own. It also
// fails for a group that a power cut would lose, unless no node, even among the dead, is durable.
func (m *Manager) CheckWhole(b Block) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	holders, whole := m.whole(b)
	if !whole {
		return fmt.Errorf("block %d: %w", b.ID, ErrNotWhole)
	}
	volatile := slices.DeleteFunc(holders, func(n blockmap.NodeID) bool { return m.places[n].Fate != placement.Volatile })
	durable := func(n *datanode) bool { return !n.vacant() && n.fate != placement.Volatile }
	if b.Policy.Coded() && len(volatile) > b.Policy.Parity() && slices.ContainsFunc(m.nodes[1:], durable) {
		return fmt.Errorf("block %d: %w", b.ID, errFleeting)
	}
	return nil
}

func (m *Manager) whole(b Block) (taken []blockmap.NodeID, _ bool) {
	parts := []int64{b.ID}
	if b.Policy.Coded() {
		parts = slices.Collect(m.shards(b.ID))
	}
	for _, id := range parts {
		part := m.block(id)
		lacks := max(part.Replication, 1)
		for _, n := range m.keepers(part) {
			if lacks > 0 && m.nodes[n].reachable() && !slices.Contains(part.Pipeline, n) && !slices.Contains(taken, n) {
				lacks, taken = lacks-1, append(taken, n)
			}
		}
		if lacks > 0 {
			return nil, false
		}
	}
	return taken, true
}

func (m *Manager) rebuild(t *term, c repair.Copy) error {
	order := &nodepb.RebuildOrder{Epoch: t.epoch, Id: c.ID, Stamp: c.Stamp, Policy: uint32(c.Rebuild.Policy), GroupLength: c.Rebuild.GroupLength}
	m.mu.Lock()
	for _, s := range c.Rebuild.Sources {
		order.Sources = append(order.Sources, &nodepb.RebuildOrder_Source{Index: int32(s.Index), DataAddress: m.nodes[s.Node].info.dataAddress()})
	}
	m.mu.Unlock()
	m.log.Debug("rebuilding a shard", "block", c.ID)
	return m.order(t.ctx, t, c.Target, m.copyLimit(c.Rebuild.GroupLength), func(ctx context.Context, target nodepb.DataNodeClient) error {
		_, err := target.Rebuild(ctx, order)
		return err
	})
}

// recoverGroup keeps the whole stripes that enough shards hold. No byte of an open group has been promised
// to its writer, so it waits for silent nodes only if nothing can be kept without them.
func (m *Manager) recoverGroup(ctx context.Context, t *term, r Recovery, policy erasure.Policy) (Recovered, error) {
	shards := make([]blockmap.Block, policy.Width())
	m.mu.Lock()
	for i := range shards {
		m.blocks.Get(r.ID+int64(i), &shards[i])
	}
	m.mu.Unlock()

	lengths := make([]int64, len(shards))
	hoped := make([]int64, len(shards)) // if the silent nodes had a whole stripe
	answered, silent := eachShard(shards, func(i int, b *blockmap.Block) error {
		answers, err := m.askAll(ctx, t, b.Pipeline, orderLimit, func(ctx context.Context, node nodepb.DataNodeClient) (*nodepb.Replica, error) {
			return node.BeginRecovery(ctx, &nodepb.BeginRecoveryOrder{Epoch: t.epoch, Id: b.ID, NewStamp: r.NewStamp})
		})
		for _, usable := range repair.Survivors(b, answers, 0) {
			lengths[i] = usable.Length
		}
		if hoped[i] = lengths[i]; err != nil {
			hoped[i] = 2 * erasure.CellBytes
		}
		return err
	})
	length := policy.Salvageable(lengths)
	if silent != nil && (answered == 0 || r.Patient && length == 0 && policy.Salvageable(hoped) > 0) {
		return Recovered{}, errors.Join(repair.ErrNoReplica, silent)
	}
	if length == 0 {
		return Recovered{}, nil
	}
	each := policy.ShardLength(length, 0)
	for i := range shards {
		if lengths[i] < each {
			shards[i].Pipeline = nil
		}
	}
	holders := make([]string, len(shards))
	finished, failed := eachShard(shards, func(i int, b *blockmap.Block) error {
		return m.order(ctx, t, b.Pipeline[0], transferLimit(slices.Max(lengths)+each), func(ctx context.Context, node nodepb.DataNodeClient) error {
			_, err := node.FinishRecovery(ctx, &nodepb.FinishRecoveryOrder{Epoch: t.epoch, Id: b.ID, NewStamp: r.NewStamp, Length: each})
			if err == nil {
				holders[i] = m.nodeID(b.Pipeline[0])
			}
			return err
		})
	})
	if finished < policy.Data() {
		return Recovered{}, errors.Join(repair.ErrNoReplica, failed)
	}
	return Recovered{Length: length, Holders: holders}, nil
}

// eachShard calls ask at once for each shard that has a node, and counts the calls that succeed.
func eachShard(shards []blockmap.Block, ask func(int, *blockmap.Block) error) (succeeded int, _ error) {
	errs := make([]error, len(shards))
	var calls sync.WaitGroup
	for i := range shards {
		if len(shards[i].Pipeline) > 0 {
			calls.Go(func() { errs[i] = ask(i, &shards[i]) })
		}
	}
	calls.Wait()
	for i, err := range errs {
		if err == nil && len(shards[i].Pipeline) > 0 {
			succeeded++
		}
	}
	return succeeded, errors.Join(errs...)
}
