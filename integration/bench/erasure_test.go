//go:build bench

package bench

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/coord"
	"tusker/integration/internal/harness"
)

const (
	codedNodes = 9
	shardsGone = 3
	// groupBytes is one full group of RS-6-3, so that three nodes hold three data shards of all of it.
	groupBytes = 6 * 128 << 20
	// groupReads make a read long enough to time.
	groupReads = 3
)

// erasure measures the row erasure: one stream writes an RS-6-3 file, and reads it back with and without three data shards.
func (b *bench) erasure(t *testing.T) {
	const dir, path = "/coded", "/coded/large"
	r := startRigOf(t, codedNodes, nil)
	if r.peer != nil {
		// Two JVMs can compile Hadoop's coder to speeds that differ sixfold, so both sides get the same one.
		r.tusker.java, r.tusker.javaRoot = r.peer.java, "hdfs://"+r.cluster.Members(coord.NameNode)[0].RPC
	}
	p, size := sharedPattern(t, r), min(b.scaled(groupBytes), groupBytes)
	want := crc32.New(castagnoli)
	harness.Must(t, p.writeTo(want, size))
	for _, s := range r.sides() {
		harness.Must(t, s.fs.Mkdir(t.Context(), dir, 0o777))
		harness.Eventually(t, "nine nodes on "+s.name, func() error { return s.fs.SetPolicy(t.Context(), dir, "RS-6-3") })
	}
	read := func(all tally, work string, c contender) {
		// This also warms the client up.
		if got := c.crc(t, path); got != want.Sum32() {
			t.Fatalf("%s returned bytes with CRC %08x to the %s client, want %08x", c.name, got, c.language, want.Sum32())
		}
		b.measureReads(t, all, work, c, path, size, groupReads)
	}
	round := func(all tally) {
		for _, c := range r.dataContenders() {
			b.measure(t, all, "coded write", c, func() { c.write(t, path, p, size, 1) })
			if stored, err := c.storedBytes(); err != nil || stored < size*3/2 {
				t.Fatalf("%s has %d bytes on disk (%v), but nine shards take %d", c.name, stored, err, size*3/2)
			}
			read(all, "coded read", c)
			c.discard(t, path)
		}
	}
	round(tally{})
	all := tally{}
	var diskRates []float64
	b.repeat(func() {
		diskRates = append(diskRates, rawDiskRate(t, p, size))
		round(all)
	})

	// The six nodes that are left each have a shard, so neither side rebuilds.
	for _, s := range r.sides() {
		s.byGo().write(t, path, p, size, 1)
		r.killDataShards(t, s, path)
	}
	b.repeat(func() {
		for _, c := range r.dataContenders() {
			read(all, "degraded read", c)
		}
	})

	for _, measured := range []struct {
		name, work  string
		diskSeconds float64
	}{
		{"coded write", "write %s", 1.5 * float64(size) / median(diskRates)},
		{"coded read", fmt.Sprintf("read %%s %d times", groupReads), 0},
		{"degraded read", fmt.Sprintf("read %%s %d times, three data shards gone", groupReads), 0},
	} {
		for _, language := range []string{"Java", "Go", goOverTCP} {
			if language == goOverTCP && measured.diskSeconds > 0 {
				continue
			}
			b.report(t, contest{
				row: "erasure", work: fmt.Sprintf(measured.work+", %s client", humanize.IBytes(uint64(size)), language),
				target: map[string]float64{"Java": 2, "Go": 2}[language], diskSeconds: measured.diskSeconds,
				ours: all.of(measured.name, "Tusker", language), peer: all.of(measured.name, "Hadoop", "Java"),
			}.line())
		}
	}
	if r.peer != nil {
		var native bool
		r.peer.java.Call(t, &native, "Transfer.hasISAL")
		b.report(t, line{row: "erasure", work: map[bool]string{true: "Hadoop codes with ISA-L", false: "Hadoop has no ISA-L here, and codes in Java"}[native]})
	}
}

// killDataShards kills the nodes that hold a file's first three shards.
func (r *rig) killDataShards(t *testing.T, s *side, path string) {
	var victims []string
	harness.Eventually(t, "the shards to be reported", func() error {
		blocks, err := s.fs.Blocks(t.Context(), path)
		harness.Must(t, err)
		victims = nil
		for _, replica := range blocks[0].Replicas {
			if replica.Shard < shardsGone {
				victims = append(victims, replica.Node)
			}
		}
		if len(blocks) != 1 || len(blocks[0].Replicas) != codedNodes {
			return fmt.Errorf("%s has %+v; is SCALE too small for nine shards?", s.name, blocks)
		}
		return nil
	})
	for _, node := range victims {
		if s == r.tusker {
			process := r.cluster.NodeByID(node)
			s.daemons = slices.DeleteFunc(s.daemons, func(pid int) bool { return pid == process.PID() })
			process.Kill()
			continue
		}
		for i, pid := range r.hdfs.PIDs[1:] {
			version, err := os.ReadFile(filepath.Join(r.hdfs.Dir, fmt.Sprint("datanode", i), "current", "VERSION"))
			harness.Must(t, err)
			if strings.Contains(string(version), node) {
				harness.Must(t, syscall.Kill(pid, syscall.SIGKILL))
			}
		}
	}
}
