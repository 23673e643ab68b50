package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"tusker/blockstore"
	"tusker/coord"
	"tusker/integration/internal/harness"
)

// B1: replication goes up and down, and deleted files free their disks.
func TestReplicationCanBeChanged(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 4, Racks: 2})
	c.write(nil, "/file", 1, 6)
	for _, replication := range []int{4, 2, 3, 1} {
		harness.Must(t, c.client.SetReplication(t.Context(), "/file", replication))
		c.awaitWhole(fmt.Sprint("replication ", replication))
	}
	c.requireIntact()
	harness.Must(t, c.client.Remove(t.Context(), "/file"))
	c.awaitWhole("the disks to empty")
}

// B5: a node dies and returns, a replica rots, and files vanish from a volume.
func TestLostReplicasAreRebuilt(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 4, Racks: 2, Settings: map[string]string{
		"tusker.repair.grace": "0s", "dfs.datanode.scan.period.hours": "1s",
	}})
	victim := c.Nodes[0]
	c.write(victim, "/three", 3, 6)
	c.write(victim, "/two", 2, 6)
	c.write(victim, "/doomed", 3, 2)

	victim.Kill()
	c.awaitWhole("a dead node's replicas to be rebuilt")
	harness.Must(t, c.client.Remove(t.Context(), "/doomed"))
	delete(c.stored, "/doomed")
	victim.Restart()
	c.awaitWhole("surplus replicas, and those of a file deleted meanwhile, to go")

	holder := c.onDisk()[c.blocksOf("/three")[1].ID][0]
	c.awaitMended("/three", 1, c.rotReplica(holder, "/three", 1))

	for _, path := range c.replicaFiles(holder) {
		harness.Must(t, os.Remove(path))
	}
	c.awaitWhole("an emptied volume's replicas to be rebuilt")
	c.requireIntact()
}

// B5: a reboot copies only last replicas; and a reader's complaint mends rot.
func TestRebootCopiesOnlyLastReplicas(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 4, Racks: 2, Settings: map[string]string{
		"tusker.repair.grace": "1h", "dfs.block.scanner.volume.bytes.per.second": "0",
	}})
	victim := c.Nodes[0]
	c.write(victim, "/three", 3, 6)
	c.write(victim, "/two", 2, 6)
	c.awaitWhole("every replica to be reported")

	victim.Kill()
	c.awaitCondition("/three", blockstore.UnderReplicated, 6)
	c.awaitCondition("/two", blockstore.Healthy, 6)
	c.letRepairRun()
	holders := c.onDisk()
	for _, b := range c.blocksOf("/three") {
		if len(holders[b.ID]) != 2 {
			t.Errorf("a block with two replicas left was copied within the grace period: %+v", b)
		}
	}
	victim.Restart()
	c.awaitWhole("the extra copies to go")

	id := c.rotReplica(victim, "/three", 2)
	c.client = c.FSWith(blockstore.Options{Node: victim.Node})
	c.requireIntact()
	c.awaitMended("/three", 2, id)

	t.Log("B3: an append makes up for an absent node, whose replica it makes stale")
	c.write(victim, "/appended", 3, 1)
	c.awaitWhole("every replica to be reported")
	victim.Kill()
	c.awaitCondition("/appended", blockstore.UnderReplicated, 1)
	w, err := c.client.Append(t.Context(), "/appended")
	harness.Must(t, err)
	_, err = w.Write([]byte("more"))
	harness.Must(t, errors.Join(err, w.Close()))
	if fewest, _ := w.Replicas(); fewest != 3 {
		t.Errorf("the append went to %d nodes", fewest)
	}
	c.stored["/appended"] = append(c.stored["/appended"], "more"...)
	c.requireIntact()
}

// B5: the leader changes while last replicas are being copied and a node is within its grace period.
func TestTakeoverKeepsTheBandwidthCapAndTheGracePeriod(t *testing.T) {
	t.Parallel()
	const size, blockSize, burst, perSecond = 4 << 20, 256 << 10, 1 << 20, 1 << 20
	c := startReplicaCluster(t, harness.Options{Masters: 2, Nodes: 2, Settings: map[string]string{
		"tusker.repair.grace": "1h", "dfs.datanode.data.transfer.bandwidthPerSec": fmt.Sprint(perSecond),
	}})
	awaitEveryNodeWritable(t, c)
	c.stored["/two"] = harness.Bytes("two", size)
	harness.Must(t, c.client.WriteFile(t.Context(), "/two", c.stored["/two"], blockstore.CreateOptions{Replication: 2, BlockSize: blockSize}))
	c.AddNode(c.Nodes[0].Rack)
	awaitEveryNodeWritable(t, c)
	c.write(nil, "/three", 3, 4)
	spare := c.AddNode(c.Nodes[0].Rack)
	c.awaitWhole("every replica to be reported")

	copies := func() int { return len(c.replicaFiles(spare)) + len(c.replicaFiles(c.Nodes[2])) }
	before, began := copies(), time.Now()
	c.Nodes[0].Kill()
	harness.Eventually(t, "repair to begin", func() error {
		if copies() == before {
			return errors.New("nothing has been copied")
		}
		return nil
	})
	c.Active(coord.NameNode).Stop()
	c.Active(coord.NameNode)
	c.awaitCondition("/two", blockstore.Healthy, size/blockSize)
	// A slow machine can only lengthen this.
	if took, least := time.Since(began), (size-burst)/perSecond*time.Second; took < least {
		t.Errorf("one node sent %d bytes in %v, where its cap needs %v", size, took, least)
	}
	c.letRepairRun()
	c.awaitCondition("/three", blockstore.UnderReplicated, 4)
	c.requireIntact()
}

// B5 and B2: a fresh leader mends the worst first, and uses a rack that appears later.
func TestEndangeredBlocksGoFirstAndRacksAreCorrected(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 2, Settings: map[string]string{"dfs.namenode.replication.max-streams": "1"}})
	c.write(nil, "/two-left", 3, 5)
	c.write(nil, "/one-left", 3, 5)
	twoLeft, oneLeft := c.blocksOf("/two-left"), c.blocksOf("/one-left")

	c.Masters[0].Stop()
	c.Nodes[1].Stop()
	for _, b := range oneLeft {
		harness.Must(t, os.Remove(c.replicaFiles(c.Nodes[1])[b.ID]))
	}
	c.Nodes[1].Restart()
	c.AddNode(c.Nodes[0].Rack)
	c.Masters[0].Restart()
	c.awaitWhole("three replicas of everything")

	// nth returns when a block got its nth replica.
	nth := func(b blockstore.BlockHealth, n int) time.Time {
		var times []time.Time
		for _, p := range c.Nodes {
			info, err := os.Stat(c.replicaFiles(p)[b.ID])
			harness.Must(t, err)
			times = append(times, info.ModTime())
		}
		slices.SortFunc(times, time.Time.Compare)
		return times[n-1]
	}
	for _, endangered := range oneLeft {
		for _, other := range twoLeft {
			if nth(other, 3).Before(nth(endangered, 2)) {
				t.Fatalf("block %d got a third replica while block %d had one", other.ID, endangered.ID)
			}
		}
	}

	c.AddNode("/rack-2")
	c.awaitWhole("one replica of each block to move to the new rack")
	c.requireIntact()
}

func TestRevokingEveryLeaseMovesNoReplica(t *testing.T) {
	t.Parallel()
	// With no grace and two replicas, a node taken for dead would be copied from at once.
	c := startReplicaCluster(t, harness.Options{Masters: 2, Nodes: 4, Racks: 2, Settings: map[string]string{"tusker.repair.grace": "0s"}})
	c.write(nil, "/file", 2, 16)
	c.awaitWhole("every replica to be reported")
	snapshot := func() (files []string) {
		for _, p := range c.Nodes {
			files = slices.AppendSeq(files, maps.Values(c.replicaFiles(p)))
		}
		slices.Sort(files)
		return files
	}
	before := snapshot()

	etcd, err := clientv3.New(clientv3.Config{Endpoints: c.Coord.Endpoints()})
	harness.Must(t, err)
	defer etcd.Close()
	leases, err := etcd.Leases(t.Context())
	harness.Must(t, err)
	revoked := 0
	for _, lease := range leases.Leases {
		// One may have lapsed by itself since it was listed.
		if _, err := etcd.Revoke(t.Context(), lease.ID); err == nil {
			revoked++
		}
	}
	if revoked < len(c.Nodes) {
		t.Fatalf("only %d leases were revoked", revoked)
	}
	for _, p := range slices.Concat(c.Masters, c.Nodes) {
		p.AwaitListed()
	}
	c.awaitWhole("a new leader to find all in order")
	c.letRepairRun()
	if after := snapshot(); !slices.Equal(before, after) {
		t.Errorf("replicas were %q\nand are %q", before, after)
	}
	for _, p := range c.Masters {
		if strings.Contains(p.Log(), "datanode out of service") {
			t.Errorf("%s gave up on a node that it could still hear", p.Name)
		}
	}
	c.requireIntact()
}

func TestUnknownReplicaIsQuarantined(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 1, Settings: map[string]string{"dfs.block.scanner.volume.bytes.per.second": "0"}})
	node := c.Nodes[0]
	c.write(nil, "/file", 1, 1)
	id := c.blocksOf("/file")[0].ID
	known := c.replicaFiles(node)[id]
	stray := filepath.Join(filepath.Dir(known), strings.Replace(filepath.Base(known), fmt.Sprint(id), fmt.Sprint(id+1_000_000), 1))

	node.Stop()
	harness.Must(t, os.Link(known, stray))
	node.Restart()
	harness.Eventually(t, "the stray to be set aside", func() error {
		if !strings.Contains(node.Log(), "quarantined a replica") {
			return errors.New("the datanode has not said so")
		}
		return nil
	})
	node.Restart()
	c.letRepairRun()
	if _, err := os.Stat(stray); err != nil {
		t.Errorf("a replica that the namespace never knew was deleted: %v", err)
	}
	if times := strings.Count(node.Log(), "quarantined a replica"); times != 1 {
		t.Errorf("it was quarantined %d times, so it was served again", times)
	}
	c.requireIntact()
}

// C6: the journal is trimmed, every namenode is lost with its disk, and so is a holder of the images.
func TestNamespaceOutlivesEveryNamenode(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Masters: 2, Nodes: 4, Racks: 2, Settings: map[string]string{"dfs.namenode.checkpoint.txns": "20"}})
	harness.Eventually(t, "the journal to be trimmed", func() error {
		c.write(nil, fmt.Sprintf("/dir-%d/file-%d", len(c.stored)%3, len(c.stored)), 3, 2)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := c.Coord.Journal("namespace").Follow(ctx, 0, func(uint64, []byte) error { cancel(); return nil })
		if errors.Is(err, coord.ErrTrimmed) {
			return nil
		}
		return errors.Join(err, errors.New("its first record is still there"))
	})
	c.write(nil, "/last", 3, 1)

	for _, p := range c.Masters {
		p.Kill()
		harness.Must(t, os.RemoveAll(p.Dir))
	}
	holder := slices.IndexFunc(c.Nodes, func(p *harness.Process) bool {
		images, err := filepath.Glob(filepath.Join(p.Dir, string(coord.DataNode), "images", "*.image"))
		return err == nil && len(images) > 0
	})
	c.Nodes[holder].Kill()
	c.AddMaster()
	c.Active(coord.NameNode)
	c.requireIntact()
	c.write(nil, "/after", 3, 1)
	c.requireIntact()
}
