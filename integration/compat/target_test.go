//go:build compat

package compat

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing"

	"tusker/blockstore"
	"tusker/coord"
	"tusker/integration/internal/harness"
	"tusker/integration/internal/peers"
)

const blockSize = 1 << 20

// A target is a running file system that a suite can be aimed at.
type target struct {
	conf string // folder of the *-site.xml files for its clients
	web  string // host:port of WebHDFS
	fs   *blockstore.Client
}

// startTarget starts Tusker, or real HDFS if TARGET says so.
func startTarget(t *testing.T) target {
	if os.Getenv("TARGET") == "hdfs" {
		return startHDFS(t, 3)
	}
	_, tusker := startTusker(t, 3)
	return tusker
}

// startTusker starts two namenodes, so that clients are configured for failover as they are in use.
func startTusker(t *testing.T, datanodes int) (*harness.Cluster, target) {
	return startRoles(t, datanodes, true)
}

// startRoles is startTusker, and can run jobs unless storageOnly.
func startRoles(t *testing.T, datanodes int, storageOnly bool) (*harness.Cluster, target) {
	c := harness.Start(t, harness.Options{
		Masters: 2, Nodes: datanodes, StorageOnly: storageOnly,
		Settings: map[string]string{"dfs.blocksize": strconv.Itoa(blockSize)},
	})
	web := c.Active(coord.NameNode).Member(coord.NameNode).HTTP
	tusker := target{conf: c.HadoopConf(), web: web, fs: c.FS()}
	tusker.awaitNodes(t, datanodes)
	return c, tusker
}

// awaitNodes waits until a new block can go to so many nodes, which is a moment after they are listed.
func (on target) awaitNodes(t *testing.T, count int) {
	t.Helper()
	const probe = "/probe"
	harness.Eventually(t, fmt.Sprint(count, " nodes to take replicas"), func() error {
		w, err := on.fs.Create(t.Context(), probe, blockstore.CreateOptions{Overwrite: true, Replication: count})
		harness.Must(t, err)
		_, err = w.Write([]byte{0})
		if err := errors.Join(err, w.Close()); err != nil {
			return err
		}
		if fewest, _ := w.Replicas(); fewest < count {
			return fmt.Errorf("%d do", fewest)
		}
		return nil
	})
	harness.Must(t, on.fs.Remove(t.Context(), probe))
}

func startHDFS(t *testing.T, datanodes int) target {
	hdfs := peers.RequireHadoop(t).StartHDFS(t, datanodes, peers.Properties{
		"dfs.blocksize": strconv.Itoa(blockSize),
		// The client would sleep 400 ms whenever it is quicker than a block report.
		"dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "5",
		"dfs.client.block.write.locateFollowingBlock.retries":          "15",
	})
	client, err := blockstore.NewClientAt([]string{hdfs.RPC}, blockstore.Options{})
	harness.Must(t, err)
	t.Cleanup(func() { client.Close() })
	return target{conf: hdfs.Conf, web: hdfs.HTTP, fs: client}
}

// multiBlockContent returns seeded bytes that end in the middle of a block and of a checksum chunk.
func multiBlockContent() []byte { return harness.Bytes("content", 3*blockSize+70_001) }
