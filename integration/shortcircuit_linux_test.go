package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"tusker/blockstore"
	"tusker/integration/internal/harness"
)

func TestReadsOfALentReplica(t *testing.T) {
	t.Parallel()
	c := startReplicaCluster(t, harness.Options{Nodes: 1})
	node, data := c.Nodes[0], harness.Bytes("lent", 3<<20+77)
	// interrupted stores a file, and calls disturb with its replica once a little has been read.
	interrupted := func(name string, disturb func(replica *os.File)) ([]byte, error) {
		harness.Must(t, c.client.WriteFile(t.Context(), name, data, blockstore.CreateOptions{Replication: 1, BlockSize: 64 << 20}))
		replica, err := os.OpenFile(c.replicaFiles(node)[c.blocksOf(name)[0].ID], os.O_RDWR, 0)
		harness.Must(t, err)
		defer replica.Close()
		if _, err := unix.Preadv2(int(replica.Fd()), [][]byte{{0}}, 0, unix.RWF_NOWAIT); errors.Is(err, unix.EOPNOTSUPP) {
			t.Skip("the temporary folder's file system cannot read without waiting")
		}
		r, err := c.client.Open(t.Context(), name)
		harness.Must(t, err)
		defer r.Close()
		head := make([]byte, 1000)
		harness.Must(t, errorOf(io.ReadFull(r, head)))
		disturb(replica)
		rest, err := io.ReadAll(r)
		return slices.Concat(head, rest), err
	}
	requireWhole := func(name string, disturb func(*os.File)) {
		got, err := interrupted(name, disturb)
		harness.Must(t, err)
		harness.RequireBytes(t, name, got, data)
	}

	requireWhole("/evicted", func(replica *os.File) { harness.Must(t, unix.Fadvise(int(replica.Fd()), 0, 0, unix.FADV_DONTNEED)) })
	requireWhole("/appended", func(*os.File) {
		w, err := c.client.Append(t.Context(), "/appended")
		harness.Must(t, err)
		harness.Must(t, errors.Join(errorOf(w.Write(data[:1000])), w.Close()))
	})

	got, err := interrupted("/rotten", func(replica *os.File) { harness.Must(t, errorOf(replica.WriteAt(make([]byte, 64), 2<<20))) })
	if !errors.Is(err, blockstore.ErrUnreadable) || len(got) < 1<<20 {
		t.Errorf("a rotten replica gave %d bytes and %v", len(got), err)
	}
	harness.RequireBytes(t, "what came before the rot", got, data[:len(got)])
	c.awaitCondition("/rotten", blockstore.Corrupt, 1)

	got, err = interrupted("/cut", func(replica *os.File) { harness.Must(t, replica.Truncate(2<<20)) })
	if !errors.Is(err, blockstore.ErrUnreadable) || len(got) < 1<<20 {
		t.Errorf("a replica that was cut short gave %d bytes and %v", len(got), err)
	}
	harness.RequireBytes(t, "what came before the cut", got, data[:len(got)])

	r, err := c.client.Open(t.Context(), "/evicted")
	harness.Must(t, err)
	defer r.Close()
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		start := random.IntN(len(data))
		want := data[start:min(start+random.IntN(1<<20), len(data))]
		got := make([]byte, len(want))
		harness.Must(t, errorOf(r.ReadAt(got, int64(start))))
		harness.RequireBytes(t, fmt.Sprintf("%d bytes at %d", len(want), start), got, want)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancelled, err := c.client.Open(ctx, "/appended")
	harness.Must(t, err)
	defer cancelled.Close()
	harness.Must(t, errorOf(cancelled.Read(make([]byte, 1))))
	cancel()
	if _, err := io.ReadAll(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled reader gave %v", err)
	}

	// No socket buffers this much, so only a lent file outlives its datanode.
	data = harness.Bytes("large", 48<<20)
	requireWhole("/outlived", func(*os.File) { node.Kill() })
}
