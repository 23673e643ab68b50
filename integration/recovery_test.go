package integration

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tusker/blockstore"
	"tusker/integration/internal/harness"
)

// abandonFlushed writes a file in parts, flushes each, and leaves it open.
func (c *replicaCluster) abandonFlushed(name string, parts ...[]byte) {
	c.t.Helper()
	w, err := c.client.Create(c.t.Context(), name, blockstore.CreateOptions{Replication: len(c.Nodes)})
	harness.Must(c.t, err)
	defer w.Abort()
	for _, part := range parts {
		_, err = w.Write(part)
		harness.Must(c.t, errors.Join(err, w.Flush()))
	}
}

// openReplica returns the path of a node's only unfinished replica.
func (c *replicaCluster) openReplica(p *harness.Process) string {
	c.t.Helper()
	paths, err := filepath.Glob(filepath.Join(p.Dir, "datanode", "volume", "*", "blk_*.open"))
	if err != nil || len(paths) != 1 {
		c.t.Fatalf("the unfinished replicas of %s are %q, %v", p.Name, paths, err)
	}
	return paths[0]
}

// B7: the nodes of a pipeline fail along with its writer.
func TestRecoveryAfterThePipelineFailed(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 2, Settings: map[string]string{"tusker.repair.grace": "1h"}})
	ctx, first, second := t.Context(), c.Nodes[0], c.Nodes[1]
	data := harness.Bytes("log", replicaBlock+700)

	t.Run("the first node back has lost flushed bytes", func(t *testing.T) {
		awaitEveryNodeWritable(t, c)
		c.abandonFlushed("/torn", data[:700], data[700:3000])
		first.Kill()
		second.Kill()
		info, err := os.Stat(c.openReplica(first))
		harness.Must(t, err)
		harness.Must(t, os.Truncate(c.openReplica(first), info.Size()-1500))
		first.Restart()

		recovered := make(chan error, 1)
		go func() { recovered <- c.client.RecoverLease(ctx, "/torn") }()
		harness.Eventually(t, "an attempt that hears only the torn replica", func() error {
			if len(recovered) == 0 && !strings.Contains(c.Masters[0].Log(), "may have lost") {
				return errors.New("there has been none")
			}
			return nil
		})
		second.Restart()
		harness.Must(t, <-recovered)
		harness.RequireFile(t, c.client, "/torn", data[:3000])
		c.awaitWhole("the torn replica to be replaced")
		c.awaitNothingUnfinished()
	})

	t.Run("a node that missed the recovery is not taken for a holder", func(t *testing.T) {
		awaitEveryNodeWritable(t, c)
		c.abandonFlushed("/missed", data[:700], data[700:3000])
		first.Kill()
		harness.Must(t, os.Remove(c.openReplica(first)))
		first.Restart()
		awaitEveryNodeWritable(t, c)
		harness.Must(t, c.client.RecoverLease(ctx, "/missed"))
		// Repair would wait for such a node, and an append could be left with it alone.
		for _, r := range c.blocksOf("/missed")[0].Replicas {
			if r.Node == first.Node && r.State == "unreported" {
				t.Error("it is presumed to have a replica")
			}
		}
		c.awaitWhole("the replica to be replaced")
		harness.RequireFile(t, c.client, "/missed", data[:3000])
		c.awaitNothingUnfinished()
	})

	t.Run("a node outside the pipeline has the block", func(t *testing.T) {
		c.write(nil, "/reopened", 2, 1)
		id := c.blocksOf("/reopened")[0].ID
		second.Kill()
		c.awaitCondition("/reopened", blockstore.UnderReplicated, 1)
		w, err := c.client.Append(ctx, "/reopened")
		harness.Must(t, err)
		w.Abort()
		first.Kill()
		harness.Must(t, os.Remove(c.replicaFiles(first)[id]))
		first.Restart()
		second.Restart()
		harness.Must(t, c.client.RecoverLease(ctx, "/reopened"))
		c.awaitWhole("the other replica to count")
		c.requireIntact()
	})

	t.Run("every node has lost the block", func(t *testing.T) {
		awaitEveryNodeWritable(t, c)
		c.abandonFlushed("/lost", data)
		for _, p := range c.Nodes {
			p.Kill()
			harness.Must(t, os.Remove(c.openReplica(p)))
		}
		c.awaitCondition("/lost", blockstore.Missing, 2)
		for _, p := range c.Nodes {
			p.Restart()
		}
		requireWholeLength := func() {
			r, err := c.client.Open(ctx, "/lost")
			harness.Must(t, err)
			if r.Size() != int64(len(data)) {
				t.Errorf("a reader takes %d of %d flushed bytes for the whole file", r.Size(), len(data))
			}
			harness.Must(t, r.Close())
		}
		requireWholeLength()
		harness.Must(t, c.client.RecoverLease(ctx, "/lost"))
		requireWholeLength()
		c.awaitCondition("/lost", blockstore.Healthy, 1)
		harness.Must(t, c.client.Remove(ctx, "/lost"))
	})
}
