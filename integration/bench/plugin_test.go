//go:build bench

package bench

import (
	"fmt"
	"hash/crc32"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/coord"
	"tusker/integration/internal/harness"
)

// pluginPath adds to the rows write and read: the example plugin, through which
// every byte passes by gRPC, beside disk, which offers its files.
func (b *bench) pluginPath(t *testing.T) {
	program := filepath.Join(t.TempDir(), "folder")
	if output, err := exec.Command("go", "build", "-C", "../../plugins/examples/folder", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("building the example plugin: %v\n%s", err, output)
	}
	files := startAlone(t).tusker
	plain := startPrepared(t, datanodes, func(p *harness.Process) {
		if slices.Contains(p.Roles, coord.DataNode) {
			p.Args = []string{"--volume", program + ":" + filepath.Join(p.Dir, "objects")}
		}
	}).tusker
	p, size, all := pattern(harness.Bytes("pattern", patternBytes)), b.scaled(transferBytes), tally{}
	want := crc32.New(castagnoli)
	harness.Must(t, p.writeTo(want, size))
	b.repeat(func() {
		b.writeAndRead(t, all, "by files", files.byGo(), p, size, 1, want.Sum32())
		b.writeAndRead(t, all, "by gRPC", plain.byGo(), p, size, 1, want.Sum32())
	})
	for _, row := range []string{"write", "read"} {
		b.report(t, contest{
			row: row, work: fmt.Sprintf("%s, replication 1, Go client, through a plain gRPC plugin; the peer is `disk`", humanize.IBytes(uint64(size))),
			ours: all.of(row+" by gRPC", "Tusker", "Go"), peer: all.of(row+" by files", "Tusker", "Go"),
		}.line())
	}
}
