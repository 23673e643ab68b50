package integration

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tusker/blockstore"
	"tusker/coord"
	"tusker/coord/release"
	"tusker/coord/settings"
	"tusker/integration/internal/harness"
)

var updateFixture = flag.Bool("update-fixture", false, "add the archive of this format level to testdata")

const (
	fixtureUser     = "keeper"
	fixtureManifest = "manifest.json"
	// The stream had counted this line when it was stopped.
	fixtureLine = "to be or not to be\n"
)

// fixture is what an archive must hold. It is kept inside, so that a later generator may store other things.
type fixture struct {
	Entries     []fixtureEntry
	Application string // one that succeeded
}

type fixtureEntry struct {
	Path, Owner, Group    string
	Mode                  fs.FileMode
	Policy                blockstore.Policy
	XAttrs                map[string][]byte
	NameQuota, SpaceQuota int64  `json:",omitempty"` // of a folder
	SHA256                string `json:",omitempty"` // of a file, as are the rest
	Size, BlockSize       int64  `json:",omitempty"`
	Modified              int64  `json:",omitempty"` // in milliseconds of Unix time
	Replication           int    `json:",omitempty"` // unless it is coded
}

func fixtureDigest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func TestStoredClustersOpen(t *testing.T) {
	t.Parallel()
	current := filepath.Join("testdata", fmt.Sprintf("cluster-level-%d.tar.zst", release.Level()))
	if *updateFixture && !t.Run("generate", func(t *testing.T) { generateFixture(t, current) }) {
		return
	}
	archives, err := filepath.Glob(filepath.Join("testdata", "*.tar.zst"))
	harness.Must(t, err)
	if !slices.Contains(archives, current) {
		t.Errorf("%s is missing: add it with -update-fixture", current)
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			t.Parallel()
			c, want := openFixture(t, archive)
			c.awaitCleanFsck()
			for _, entry := range want.Entries {
				requireSame(t, entry.Path, c.describe(entry.Path), entry)
			}
			if status := c.Tusker("app", "status", want.Application).OK(t); !strings.Contains(status, "succeeded") {
				t.Errorf("the application's status is:\n%s", status)
			}
			c.requireStreamResumes()
			c.requireNewWrites(want.Entries)
			c.requireCodedReadsWithoutANode(want.Entries)
		})
	}
}

type fixtureCluster struct{ *replicaCluster }

// startFixtureCluster starts the five datanodes that RS-3-2 needs, on the folders in from unless that is empty.
func startFixtureCluster(t *testing.T, from string) fixtureCluster {
	c := harness.Start(t, harness.Options{
		Nodes: 5,
		Settings: map[string]string{
			"dfs.replication": "2",
			// A read must not get at the files of a node that has been stopped.
			settings.ShortCircuit.Key(): "false",
			// The account that runs the test may not be the one that made the archive.
			"hadoop.user.group.static.mapping.overrides": fixtureUser + "=supergroup",
		},
		Prepare: func(p *harness.Process) {
			if strings.HasPrefix(p.Name, "node-") && p.Name != "node-1" {
				p.Roles = []coord.Role{coord.DataNode}
			}
			if from != "" {
				harness.Must(t, os.CopyFS(p.Dir, os.DirFS(filepath.Join(from, p.Name))))
			}
		},
	})
	c.Setenv("HADOOP_USER_NAME", fixtureUser)
	client := c.FSWith(blockstore.Options{User: fixtureUser, Settings: c.Settings()})
	return fixtureCluster{&replicaCluster{Cluster: c, t: t, client: client, stored: map[string][]byte{}}}
}

func openFixture(t *testing.T, archive string) (_ fixtureCluster, want fixture) {
	dir := t.TempDir()
	harness.Must(t, unpackFixture(archive, dir))
	manifest, err := os.ReadFile(filepath.Join(dir, fixtureManifest))
	harness.Must(t, err)
	harness.Must(t, json.Unmarshal(manifest, &want))
	return startFixtureCluster(t, dir), want
}

func (c fixtureCluster) awaitCleanFsck() {
	c.t.Helper()
	harness.Eventually(c.t, "a clean fsck", func() error {
		health, _, err := c.fsck("/")
		if err == nil && (health.LiveNodes != len(c.Nodes) || health.Conditions[blockstore.Healthy] != health.Blocks) {
			err = fmt.Errorf("fsck says %+v", health)
		}
		return err
	})
}

// describe returns what the cluster says of a file or folder.
func (c fixtureCluster) describe(name string) fixtureEntry {
	c.t.Helper()
	ctx := c.t.Context()
	info, err := c.client.Stat(ctx, name)
	harness.Must(c.t, err)
	e := fixtureEntry{Path: name, Owner: info.Owner(), Group: info.Group(), Mode: info.Mode(), Policy: info.Policy()}
	e.XAttrs, err = c.client.XAttrs(ctx, name)
	harness.Must(c.t, err)
	if info.IsDir() {
		summary, err := c.client.Summary(ctx, name)
		harness.Must(c.t, err)
		e.NameQuota, e.SpaceQuota = summary.NameQuota, summary.SpaceQuota
		return e
	}
	data, err := c.client.ReadFile(ctx, name)
	harness.Must(c.t, err)
	e.SHA256, e.Size, e.BlockSize, e.Modified = fixtureDigest(data), info.Size(), info.BlockSize(), info.ModTime().UnixMilli()
	if e.Policy == blockstore.Replicated {
		e.Replication = info.Replication()
	}
	return e
}

// countWords gives the stream one more file, and runs it until it has committed that batch.
func (c fixtureCluster) countWords(batch int, text string) {
	c.t.Helper()
	harness.Must(c.t, c.client.WriteFile(c.t.Context(), fmt.Sprint("/stream/in/", batch), []byte(text), blockstore.CreateOptions{}))
	driver := c.Background(nil, harness.Binary(c.t), "example", "stream-wordcount", "/stream/in", "/stream/out", "/stream/checkpoint")
	driver.AwaitOutput(" is committed; lag 0")
	driver.Signal(os.Interrupt)
	driver.Wait()
}

// Lost state would make the second batch's totals lower, and a lost position higher.
func (c fixtureCluster) requireStreamResumes() {
	c.t.Helper()
	c.countWords(1, "to be or to see\n")
	jobs, got := jobCluster{Cluster: c.Cluster, files: c.client}, map[string][]string{}
	for _, batch := range jobs.names(c.t, "/stream/out") {
		got[batch] = sortedLines(jobs.savedText(c.t, "/stream/out/"+batch))
	}
	requireSame(c.t, "the stream's totals", got, map[string][]string{
		"batch-0000000000": {"be\t2\n", "not\t1\n", "or\t1\n", "to\t2\n"},
		"batch-0000000001": {"be\t3\n", "or\t2\n", "see\t1\n", "to\t4\n"},
	})
}

// requireNewWrites adds a file to each old folder, and bytes to each old file that is replicated.
func (c fixtureCluster) requireNewWrites(entries []fixtureEntry) {
	c.t.Helper()
	for _, e := range entries {
		if e.Mode.IsDir() {
			name := e.Path + "/new"
			c.stored[name] = harness.Store(c.t, c.client, name, 1000)
		} else if e.Policy == blockstore.Replicated {
			old, err := c.client.ReadFile(c.t.Context(), e.Path)
			harness.Must(c.t, err)
			requireSame(c.t, e.Path, fixtureDigest(old), e.SHA256)
			c.appendTo(e.Path, []byte("more"))
			c.stored[e.Path] = append(old, "more"...)
		}
	}
	c.requireIntact()
	c.awaitCleanFsck()
}

func (c fixtureCluster) requireCodedReadsWithoutANode(entries []fixtureEntry) {
	c.t.Helper()
	for _, e := range entries {
		if e.Mode.IsDir() || e.Policy == blockstore.Replicated {
			continue
		}
		// Every coded file has bytes in its first shard, so they must then come from the stored parity.
		shards := c.blocksOf(e.Path)[0].Replicas
		first := slices.IndexFunc(shards, func(r blockstore.ReplicaHealth) bool { return r.Shard != nil && *r.Shard == 0 })
		if first < 0 {
			c.t.Fatalf("%s has no first shard: %+v", e.Path, shards)
		}
		holder := c.NodeByID(shards[first].Node)
		holder.Kill()
		data, err := c.client.ReadFile(c.t.Context(), e.Path)
		harness.Must(c.t, err)
		requireSame(c.t, e.Path+" without "+holder.Name, fixtureDigest(data), e.SHA256)
		holder.Restart()
		c.awaitCleanFsck()
	}
}
