//go:build bench

package bench

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"tusker/blockstore"
	"tusker/integration/internal/harness"
)

const (
	transferBytes = 2 << 30
	warmUpBytes   = 512 << 20
	// patternBytes is prime, so no two blocks or packets of a file are alike.
	patternBytes    = 8388617
	readBufferBytes = 1 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A pattern is seeded random bytes, which files repeat so that making data costs nothing.
type pattern []byte

func (p pattern) writeTo(w io.Writer, size int64) error {
	for left := size; left > 0; left -= int64(len(p)) {
		if _, err := w.Write(p[:min(left, int64(len(p)))]); err != nil {
			return err
		}
	}
	return nil
}

// sharedPattern makes the pattern and hands it to the Java clients too.
func sharedPattern(t *testing.T, r *rig) pattern {
	p := pattern(harness.Bytes("pattern", patternBytes))
	if r.peer != nil {
		file := filepath.Join(t.TempDir(), "pattern")
		harness.Must(t, os.WriteFile(file, p, 0o644))
		for _, s := range r.sides() {
			s.java.Call(t, nil, "Transfer.loadPattern", file)
		}
	}
	return p
}

// transfer measures the rows write and read: one stream writes a file, and reads it back.
func (b *bench) transfer(t *testing.T, r *rig) {
	p := sharedPattern(t, r)
	round := func(all tally, size int64, replication int) {
		want := crc32.New(castagnoli)
		harness.Must(t, p.writeTo(want, size))
		for _, c := range r.dataContenders() {
			b.writeAndRead(t, all, fmt.Sprint(replication), c, p, size, replication, want.Sum32())
		}
	}
	round(tally{}, b.scaled(warmUpBytes), datanodes)

	size := b.scaled(transferBytes)
	for _, replication := range []int{1, 3} {
		all := tally{}
		var diskRates []float64
		b.repeat(func() {
			diskRates = append(diskRates, rawDiskRate(t, p, size/2))
			round(all, size, replication)
		})
		work := fmt.Sprintf("%s, replication %d", humanize.IBytes(uint64(size)), replication)
		report := func(row, language string, target, diskSeconds float64) {
			name := fmt.Sprint(row, " ", replication)
			b.report(t, contest{
				row: row, work: fmt.Sprintf("%s, %s client", work, language), target: target, diskSeconds: diskSeconds,
				ours: all.of(name, "Tusker", language), peer: all.of(name, "Hadoop", "Java"),
			}.line())
		}
		diskSeconds := float64(size) * float64(replication) / median(diskRates)
		report("write", "Java", 1.2, diskSeconds)
		report("write", "Go", 1.5, diskSeconds)
		b.report(t, line{row: "write", work: fmt.Sprintf("the bare disk syncs %.0f MB/s, so it needs %.2f s for %s", median(diskRates)/1e6, diskSeconds, work)})
		report("read", "Java", 1.2, 0)
		report("read", "Go", 2, 0)
		report("read", goOverTCP, 0, 0)
	}
}

// writeAndRead times one file each way, and checks it in between.
func (b *bench) writeAndRead(t *testing.T, all tally, label string, c contender, p pattern, size int64, replication int, crc uint32) {
	const path = "/bench/large"
	b.measure(t, all, "write "+label, c, func() { c.write(t, path, p, size, replication) })
	c.checkReplicas(t, path, replication)
	if got := c.crc(t, path); got != crc {
		t.Fatalf("%s returned bytes with CRC %08x to the %s client, want %08x", c.name, got, c.language, crc)
	}
	b.measureReads(t, all, "read "+label, c, path, size, 1)
	c.discard(t, path)
}

// measureReads times reading a file so many times. The Go client does that with and without borrowing replicas' files.
func (b *bench) measureReads(t *testing.T, all tally, work string, c contender, path string, size int64, times int) {
	readers := []contender{c}
	if c.language == "Go" {
		readers = append(readers, c.overTCP())
	}
	for _, c := range readers {
		b.measure(t, all, work, c, func() {
			for range times {
				if got := c.read(t, path); got != size {
					t.Fatalf("%s returned %d bytes to the %s client, want %d", c.name, got, c.language, size)
				}
			}
		})
	}
}

// rawDiskRate returns how many bytes a second the disk makes durable. Several
// writers keep it busy: one alone would leave it idle while filling the page cache.
func rawDiskRate(t *testing.T, p pattern, size int64) float64 {
	const writers, files = 3, 8
	return float64(size) / rawDiskSeconds(t, p, writers, files, size/files)
}

// rawDiskSeconds returns how long so many writers take to write and sync so many files.
func rawDiskSeconds(t *testing.T, p pattern, writers int, files, fileBytes int64) float64 {
	dir := t.TempDir()
	var group errgroup.Group
	group.SetLimit(writers)
	start := time.Now()
	for range files {
		group.Go(func() error {
			file, err := os.CreateTemp(dir, "")
			if err != nil {
				return err
			}
			return errors.Join(p.writeTo(file, fileBytes), file.Sync(), file.Close())
		})
	}
	harness.Must(t, group.Wait())
	seconds := time.Since(start).Seconds()
	harness.Must(t, os.RemoveAll(dir))
	return seconds
}

func (c contender) write(t *testing.T, path string, p pattern, size int64, replication int) {
	if c.language == "Java" {
		c.java.Call(t, nil, "Transfer.write", c.javaRoot+path, size, replication)
		return
	}
	w, err := c.fs.Create(t.Context(), path, blockstore.CreateOptions{Replication: replication})
	harness.Must(t, err)
	harness.Must(t, errors.Join(p.writeTo(w, size), w.Close()))
}

// read reads a file and returns its length. Both clients verify HDFS's checksums.
func (c contender) read(t *testing.T, path string) (length int64) {
	if c.language == "Java" {
		c.java.Call(t, &length, "Transfer.read", c.javaRoot+path)
		return length
	}
	return c.copyOut(t, path, io.Discard)
}

func (c contender) crc(t *testing.T, path string) (sum uint32) {
	if c.language == "Java" {
		c.java.Call(t, &sum, "Transfer.crc", c.javaRoot+path)
		return sum
	}
	hash := crc32.New(castagnoli)
	c.copyOut(t, path, hash)
	return hash.Sum32()
}

// copyOut reads into a buffer of the caller's, as the Java client must; the
// wrappers hide the shortcuts WriteTo and ReadFrom.
func (s *side) copyOut(t *testing.T, path string, to io.Writer) int64 {
	file, err := s.fs.Open(t.Context(), path)
	harness.Must(t, err)
	defer file.Close()
	n, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{file}, make([]byte, readBufferBytes))
	harness.Must(t, err)
	return n
}

// checkReplicas makes sure that a write was not quick for having stored fewer copies.
func (s *side) checkReplicas(t *testing.T, path string, replication int) {
	summary, err := s.fs.Summary(t.Context(), path)
	harness.Must(t, err)
	stored, err := s.storedBytes()
	harness.Must(t, err)
	if want := summary.Length * int64(replication); stored < want {
		t.Fatalf("%s has %d bytes on disk, but %d replicas of %s take %d", s.name, stored, replication, path, want)
	}
}
