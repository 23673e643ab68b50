package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"tusker/blockstore"
	"tusker/coord"
	"tusker/integration/internal/harness"
)

// An interruptedUpload is a one-block file whose writer has got as far as split.
type interruptedUpload struct {
	name   string
	data   []byte
	split  int
	writer *blockstore.Writer
}

// interruptUploads starts a writer for each moment at which a pipeline can lose a node.
func interruptUploads(t *testing.T, client *blockstore.Client, dir string) (uploads []interruptedUpload) {
	for _, moment := range []struct {
		name        string
		split, size int
		then        func(*blockstore.Writer) error
	}{
		{"before-the-first-byte", 0, 1000, nil},
		{"before-the-first-ack", 1 << 20, 2 << 20, nil},
		{"with-a-full-window", 6 << 20, 7 << 20, nil},
		{"after-a-flush", 700, 300_000, (*blockstore.Writer).Flush},
		{"before-the-last-packet", 700, 700, (*blockstore.Writer).Sync},
		{"before-an-append", 700, 2000, (*blockstore.Writer).Close},
	} {
		u := interruptedUpload{name: dir + "/" + moment.name, split: moment.split}
		u.data = harness.Bytes(u.name, moment.size)
		var err error
		u.writer, err = client.Create(t.Context(), u.name, blockstore.CreateOptions{BlockSize: 8 << 20})
		harness.Must(t, err)
		harness.Must(t, errorOf(u.writer.Write(u.data[:u.split])))
		if moment.then != nil {
			harness.Must(t, moment.then(u.writer))
		}
		if moment.name == "before-an-append" {
			u.writer, err = client.Append(t.Context(), u.name)
			harness.Must(t, err)
		}
		uploads = append(uploads, u)
	}
	return uploads
}

// finish closes the file, and requires whole replicas on that many running nodes at once.
func (u interruptedUpload) finish(t *testing.T, c *replicaCluster, replicas int) {
	t.Helper()
	harness.Must(t, errorOf(u.writer.Write(u.data[u.split:])))
	harness.Must(t, u.writer.Close())
	fewest, wanted := u.writer.Replicas()
	requireEqual(t, u.name+": the writer's count of replicas", []int{fewest, wanted}, []int{replicas, 3})
	id, whole := c.blocksOf(u.name)[0].ID, 0
	for _, p := range c.onDisk()[id] {
		if stored, err := os.ReadFile(c.replicaFiles(p)[id]); err == nil && holdsEveryChunk(stored, u.data) {
			whole++
		}
	}
	if whole < replicas {
		t.Fatalf("%s closed with %d whole replicas on disk, want %d", u.name, whole, replicas)
	}
	harness.RequireFile(t, c.client, u.name, u.data)
}

// holdsEveryChunk looks for data in a replica's file, where checksums lie in between.
func holdsEveryChunk(stored, data []byte) (found bool) {
	for chunk := range slices.Chunk(data, 512) {
		if _, stored, found = bytes.Cut(stored, chunk); !found {
			break
		}
	}
	return found
}

// awaitEveryNodeWritable waits until the namenode uses a node that has just been started.
func awaitEveryNodeWritable(t *testing.T, c *replicaCluster) {
	t.Helper()
	harness.Eventually(t, "every node to take replicas", func() error {
		w, err := c.client.Create(t.Context(), "/probe", blockstore.CreateOptions{Overwrite: true, Replication: len(c.Nodes)})
		harness.Must(t, err)
		harness.Must(t, errors.Join(errorOf(w.Write([]byte{0})), w.Close()))
		if fewest, wanted := w.Replicas(); fewest < wanted {
			return fmt.Errorf("%d do", fewest)
		}
		return nil
	})
}

func TestB3UploadsSurviveTheDeathOfAnyPipelineNode(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 3, Racks: 2})
	// A pipeline runs from the writer's node through its rack to the other rack.
	first, middle, last := c.Nodes[0], c.Nodes[2], c.Nodes[1]
	client := c.FSWith(blockstore.Options{Node: first.Node})
	for _, spare := range []bool{false, true} {
		for place, victim := range []*harness.Process{first, middle, last} {
			awaitEveryNodeWritable(t, c)
			uploads := interruptUploads(t, client, fmt.Sprintf("/spare-%v/victim-%d", spare, place))
			replicas := 2
			if spare {
				// It comes only now, so that it is in no pipeline yet.
				c.AddNode(last.Rack)
				awaitEveryNodeWritable(t, c)
				replicas = 3
			}
			victim.Kill()
			for _, u := range uploads {
				u.finish(t, c, replicas)
			}
			if spare {
				c.Nodes[3].Stop()
				c.Nodes = c.Nodes[:3]
			}
			victim.Restart()
		}
	}
}

func TestB3UploadFailsRatherThanCloseShort(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 2, Settings: map[string]string{"dfs.namenode.replication.min": "2"}})
	awaitEveryNodeWritable(t, c)
	uploads := interruptUploads(t, c.client, "/short")
	c.Nodes[0].Kill()
	for _, u := range uploads {
		_, _ = u.writer.Write(u.data[u.split:]) // Close repeats its error.
		if err := u.writer.Close(); err == nil || !strings.Contains(err.Error(), "dfs.namenode.replication.min") {
			t.Errorf("%s closed with %v", u.name, err)
		}
	}
}

func TestSilentDatanodeIsGivenUpButIdleWriterIsNot(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Second
	c := startReplicaCluster(t, harness.Options{Nodes: 3, Racks: 2, Settings: map[string]string{"dfs.client.socket-timeout": timeout.String()}})
	awaitEveryNodeWritable(t, c)
	first, middle := c.Nodes[0], c.Nodes[2]
	c.write(middle, "/stored", 3, 1)
	data := harness.Bytes("silent", 2000)
	start := func(name string, replication int) *blockstore.Writer {
		w, err := c.FSWith(blockstore.Options{Node: first.Node, Settings: c.Settings()}).Create(t.Context(), name, blockstore.CreateOptions{Replication: replication})
		harness.Must(t, err)
		harness.Must(t, errors.Join(errorOf(w.Write(data[:700])), w.Flush()))
		return w
	}
	idle, busy := start("/idle", 1), start("/busy", 3)
	late, err := c.FSWith(blockstore.Options{Node: first.Node, Settings: c.Settings()}).Create(t.Context(), "/late", blockstore.CreateOptions{})
	harness.Must(t, err)
	idleSince := time.Now()

	middle.Pause()
	// A reader, a writer in mid-block and one that starts a block all run into it.
	nearMiddle := c.FSWith(blockstore.Options{Node: middle.Node, Settings: c.Settings()})
	var group errgroup.Group
	group.Go(func() error { return errorOf(nearMiddle.ReadFile(t.Context(), "/stored")) })
	group.Go(func() error { return errors.Join(errorOf(busy.Write(data[700:])), busy.Close()) })
	group.Go(func() error { return errors.Join(errorOf(late.Write(data)), late.Close()) })
	harness.Must(t, group.Wait())
	middle.Resume()
	for name, w := range map[string]*blockstore.Writer{"/busy": busy, "/late": late} {
		fewest, _ := w.Replicas()
		requireEqual(t, name+": replicas after blaming only the silent node", fewest, 2)
		harness.RequireFile(t, c.client, name, data)
	}

	// With one replica, the write could not go on had the datanode hung up.
	time.Sleep(time.Until(idleSince.Add(timeout + time.Second)))
	harness.Must(t, errors.Join(errorOf(idle.Write(data[700:])), idle.Close()))
	harness.RequireFile(t, c.client, "/idle", data)
}

func TestB4ReadsGoNearestFirstAndAroundFailures(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 4, Racks: 2})
	awaitEveryNodeWritable(t, c)
	home, neighbour := c.Nodes[0], c.Nodes[2]

	// A rotten replica shows where a reader went, since only its report gets it
	// mended. Two replicas are on two racks, so the neighbour then holds none.
	for replication, reader := range map[int]*harness.Process{3: home, 2: neighbour} {
		const blocks = 8
		name := fmt.Sprint("/read-from-", reader.Name)
		c.write(home, name, replication, blocks)
		var rotten []int64
		for block := range blocks {
			rotten = append(rotten, c.rotReplica(home, name, block))
		}
		harness.RequireFile(t, c.FSWith(blockstore.Options{Node: reader.Node}), name, c.stored[name])
		for block, id := range rotten {
			harness.Eventually(t, "the replica that was read to be mended", func() error {
				if stored, err := os.ReadFile(c.replicaFiles(home)[id]); err == nil && !bytes.Contains(stored, c.stored[name][block*replicaBlock:][:64]) {
					return fmt.Errorf("block %d of %s is still rotten", block, name)
				}
				return nil
			})
		}
	}

	c.write(home, "/only-copy", 1, 2)
	c.rotReplica(home, "/only-copy", 1)
	r, err := c.client.Open(t.Context(), "/only-copy")
	harness.Must(t, err)
	got, err := io.ReadAll(r)
	if !errors.Is(err, blockstore.ErrUnreadable) || !strings.Contains(err.Error(), "/only-copy") {
		t.Errorf("reading a rotten last replica: %v", err)
	}
	harness.RequireBytes(t, "what came before the rot", got, c.stored["/only-copy"][:replicaBlock])

	// This block is more than sockets buffer, so the rack dies in the middle of it.
	client := c.FSOverTCP(home.Node)
	data := harness.Bytes("large", 24<<20)
	harness.Must(t, client.WriteFile(t.Context(), "/large", data, blockstore.CreateOptions{BlockSize: 32 << 20}))
	r, err = client.Open(t.Context(), "/large")
	harness.Must(t, err)
	defer r.Close()
	head := make([]byte, 1000)
	harness.Must(t, errorOf(io.ReadFull(r, head)))
	home.Kill()
	neighbour.Kill()
	rest, err := io.ReadAll(r)
	harness.Must(t, err)
	harness.RequireBytes(t, "a block read across a rack's death", slices.Concat(head, rest), data)
}

func TestClientLeavesAPausedNamenodeForOneItNeverKnew(t *testing.T) {
	t.Parallel()
	// No timeout may come to the client's rescue.
	c := startReplicaCluster(t, harness.Options{Settings: map[string]string{"tusker.client.failover.timeout": "1h"}})
	harness.Must(t, c.client.Mkdir(t.Context(), "/before", 0o755))
	c.Active(coord.NameNode).Pause()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	renamed := make(chan error, 1)
	go func() { renamed <- c.client.Rename(ctx, "/before", "/after") }()
	c.AddMaster()
	harness.Must(t, <-renamed)
	harness.Must(t, errorOf(c.client.Stat(ctx, "/after")))
}
