package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"tusker/blockstore"
	"tusker/coord"
	"tusker/integration/internal/harness"
)

// generateFixture fills a new cluster, stops it and packs its folders.
func generateFixture(t *testing.T, archive string) {
	if _, err := os.Stat(archive); err == nil {
		t.Fatalf("%s stands for clusters that exist, and is never replaced: a new format needs a new level", archive)
	} else if !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	c := startFixtureCluster(t, "")
	c.awaitCleanFsck()
	// The same things are stored twice, so that both the image and the journal have each kind.
	want := fixture{Entries: c.storeTree("/in-image")}
	c.saveImage()
	want.Entries = append(want.Entries, c.storeTree("/in-journal")...)
	c.countWords(0, fixtureLine)
	job := c.Tusker("example", "mr-wordcount", "/stream/in", "/counts")
	want.Application = regexp.MustCompile(`application_\d+_\d+`).FindString(job.OK(t) + job.Stderr)
	if want.Application == "" {
		t.Fatalf("no application is named: %v", job)
	}
	c.dropShippedPrograms()
	c.awaitCleanFsck()
	c.requireJournalAfterImage("/in-journal")

	for _, p := range slices.Backward(c.Processes()) {
		p.Stop()
		// A daemon would come back on the ports that it remembers.
		identity, err := coord.ReadIdentity(p.Dir)
		harness.Must(t, err)
		identity.Ports, identity.Endpoints, identity.Given = nil, nil, nil
		harness.Must(t, identity.Write(p.Dir))
	}
	manifest, err := json.MarshalIndent(want, "", "  ")
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(filepath.Join(c.Dir, fixtureManifest), manifest, 0o644))
	names := []string{fixtureManifest}
	for _, p := range c.Processes() {
		names = append(names, p.Name)
	}
	harness.Must(t, packFixture(archive, c.Dir, names))
}

// storeTree returns what it asked for, and not what the cluster says, so that a fault is not recorded as right.
func (c fixtureCluster) storeTree(root string) []fixtureEntry {
	const coded = blockstore.Policy("RS-3-2")
	ctx, plain := c.t.Context(), blockstore.Replicated
	entries := []fixtureEntry{
		{Path: root, Mode: fs.ModeDir | fs.ModeSticky | 0o775, Policy: plain, NameQuota: 100, SpaceQuota: 1 << 40},
		{Path: root + "/empty", Mode: 0o600, Policy: plain, Replication: 1, BlockSize: 1024},
		{Path: root + "/blocks", Mode: 0o640, Policy: plain, Replication: 3, BlockSize: 1024, Size: 2500},
		{Path: root + "/appended", Mode: 0o664, Policy: plain, Replication: 2, BlockSize: 1024, Size: 1400},
		{Path: root + "/coded", Mode: fs.ModeDir | 0o750, Policy: coded, NameQuota: blockstore.NoQuota, SpaceQuota: blockstore.NoQuota},
		{Path: root + "/coded/tiny", Mode: 0o644, Policy: coded, BlockSize: cellBytes, Size: 700},
	}
	if root == "/in-image" { // Only a file of three cells has every shard.
		entries = append(entries, fixtureEntry{Path: root + "/coded/wide", Mode: 0o444, Policy: coded, BlockSize: cellBytes, Size: 2*cellBytes + 700})
	}
	for i := range entries {
		e := &entries[i]
		if e.Mode.IsDir() {
			harness.Must(c.t, c.client.Mkdir(ctx, e.Path, 0o755))
			if e.Policy == coded {
				harness.Must(c.t, c.client.SetPolicy(ctx, e.Path, coded))
			} else {
				harness.Must(c.t, errors.Join(c.client.SetNameQuota(ctx, e.Path, e.NameQuota), c.client.SetSpaceQuota(ctx, e.Path, e.SpaceQuota)))
			}
		} else {
			c.storeFile(e)
		}
		e.Owner, e.Group, e.XAttrs = fmt.Sprint("owner", i), fmt.Sprint("group", i), map[string][]byte{"user.note": harness.Bytes(e.Path, 8)}
		harness.Must(c.t, errors.Join(c.client.Chown(ctx, e.Path, e.Owner, e.Group), c.client.Chmod(ctx, e.Path, e.Mode&^fs.ModeDir),
			c.client.SetXAttr(ctx, e.Path, "user.note", e.XAttrs["user.note"])))
	}
	return entries
}

func (c fixtureCluster) storeFile(e *fixtureEntry) {
	// The noise repeats so that it compresses, with a period that makes each cell differ.
	const period = 251
	data := bytes.Repeat(harness.Bytes(e.Path, period), int(e.Size)/period+1)[:e.Size]
	first := len(data)
	if filepath.Base(e.Path) == "appended" {
		first /= 2
	}
	harness.Must(c.t, c.client.WriteFile(c.t.Context(), e.Path, data[:first], blockstore.CreateOptions{Replication: e.Replication, BlockSize: e.BlockSize}))
	if first < len(data) {
		c.appendTo(e.Path, data[first:])
	}
	modified := time.Date(2020, time.February, 3, 4, 5, 6, 0, time.UTC)
	harness.Must(c.t, c.client.Chtimes(c.t.Context(), e.Path, modified, modified))
	e.SHA256, e.Modified = fixtureDigest(data), modified.UnixMilli()
}

// saveImage returns once what is stored so far can come only from an image, and no more images will be saved.
func (c fixtureCluster) saveImage() {
	master := c.Masters[0]
	master.Args = []string{"-D", "dfs.namenode.checkpoint.txns=5"}
	master.Restart()
	harness.Eventually(c.t, "the journal to be trimmed", func() error {
		harness.Must(c.t, errors.Join(c.client.Mkdir(c.t.Context(), "/filler", 0o755), c.client.Remove(c.t.Context(), "/filler")))
		ctx, cancel := context.WithCancel(c.t.Context())
		defer cancel()
		if err := c.Coord.Journal("namespace").Follow(ctx, 0, func(uint64, []byte) error { cancel(); return nil }); !errors.Is(err, coord.ErrTrimmed) {
			return errors.Join(err, errors.New("it has its first record"))
		}
		return nil
	})
	master.Args = nil
	master.Restart()
	c.awaitCleanFsck()
}

func (c fixtureCluster) requireJournalAfterImage(name string) {
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	defer cancel()
	value, _, err := c.Coord.Get(ctx, "namenode/images")
	harness.Must(c.t, err)
	var catalog struct{ Images []struct{ Seq uint64 } }
	harness.Must(c.t, json.Unmarshal(value, &catalog))
	found := false
	harness.Must(c.t, c.Coord.Journal("namespace").Follow(ctx, catalog.Images[0].Seq, func(_ uint64, record []byte) error {
		if bytes.Contains(record, []byte(filepath.Base(name))) {
			found = true
			cancel()
		}
		return nil
	}))
	if !found {
		c.t.Fatalf("no record after the newest image names %s", name)
	}
}

// dropShippedPrograms removes the copies of the binary, which are a thousand times the size of the rest.
func (c fixtureCluster) dropShippedPrograms() {
	harness.Must(c.t, c.client.RemoveAll(c.t.Context(), c.client.Home()+"/.tusker/files"))
	harness.Eventually(c.t, "the programs' replicas to be deleted", func() error {
		for _, path := range c.nodeFiles("blk_*") {
			if info, err := os.Stat(path); err != nil || info.Size() > 2*cellBytes {
				return errors.Join(err, fmt.Errorf("%s is there", path))
			}
		}
		return nil
	})
}
