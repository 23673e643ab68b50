//go:build bench

package bench

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/integration/internal/harness"
	"tusker/integration/internal/peers"
)

// besideDuckDB adds to a row what one process takes for the same answer, with no cluster around it. It has no target.
func (b *bench) besideDuckDB(t *testing.T, row string, j job, ours *series) {
	if os.Getenv("ALONE") == "1" {
		return
	}
	size, all := b.scaled(j.fullBytes), tally{}
	defer func() {
		b.report(t, contest{row: row, work: humanize.IBytes(uint64(size)) + "; the peer is DuckDB on local files", ours: ours, peer: all.of(row, "DuckDB", "Python")}.line())
	}()
	python, err := peers.InstallDuckDB(t.Context())
	if err != nil {
		t.Logf("DuckDB is missing: %v", err)
		return
	}
	duckDB, output := python.StartDuckDBBench(t), filepath.Join(t.TempDir(), "output")
	input, err := os.Create(filepath.Join(t.TempDir(), "input"))
	harness.Must(t, err)
	want, err := j.generate(input, size)
	harness.Must(t, errors.Join(err, input.Close()))
	b.repeat(func() {
		syscall.Sync()
		b.measure(t, all, row, contender{&side{name: "DuckDB"}, "Python", duckDB.PID()}, func() {
			duckDB.Call(t, nil, row, input.Name(), output)
			syscall.Sync() // Tusker's output is synced too.
		})
		file, err := os.Open(output)
		harness.Must(t, err)
		got := orderedDigest{sortedBy: j.sortedBy}
		harness.Must(t, errors.Join(got.read(file), file.Close(), os.Remove(output)))
		if got.digest != want {
			t.Fatalf("DuckDB's %s gave %+v, want %+v", j.work, got.digest, want)
		}
	})
}
