//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/integration/internal/harness"
	"tusker/integration/internal/peers"
)

// diskBoundShare is the part of the disk's raw rate from which work counts as bound by it.
const diskBoundShare = 0.85

// A line is one line of the table, as text.
type line struct {
	row, work, tusker, peer, ratio, target, verdict, cpu, memory string
}

// A contest is one piece of work, done by Tusker and by its peer.
type contest struct {
	row, work  string
	ours, peer *series // nil if missing
	target     float64 // how many times faster Tusker should be, or 0
	// diskSeconds is how long the bare disk needs for the bytes that the work syncs, if that matters.
	diskSeconds float64
}

func (c contest) line() line {
	l := line{row: c.row, work: c.work, tusker: "missing", peer: "missing", verdict: "peer missing"}
	if c.target > 0 {
		l.target = fmt.Sprintf("%g×", c.target)
	}
	var cpu, memory []string
	describe := func(s *series, wall *string) {
		if s != nil {
			*wall = describeSeconds(s.seconds)
			cpu = append(cpu, fmt.Sprintf("%.1f", median(s.cpuSeconds)))
			memory = append(memory, humanize.IBytes(uint64(median(s.peakBytes))))
		}
	}
	describe(c.ours, &l.tusker)
	describe(c.peer, &l.peer)
	l.cpu, l.memory = strings.Join(cpu, " / "), strings.Join(memory, " / ")
	if c.ours == nil || c.peer == nil {
		return l
	}

	ratio := median(c.peer.seconds) / median(c.ours.seconds)
	l.ratio, l.verdict = fmt.Sprintf("%.2f×", ratio), verdict(ratio >= c.target)
	if c.target == 0 {
		l.verdict = ""
	}
	if share := c.diskSeconds / median(c.ours.seconds); ratio < c.target && share >= diskBoundShare {
		cpuRatio := median(c.peer.cpuSeconds) / median(c.ours.cpuSeconds)
		l.verdict = fmt.Sprintf("%s at %.0f%% of the disk's rate: %.2f× in CPU", verdict(cpuRatio >= c.target), 100*share, cpuRatio)
	}
	return l
}

// lineIn is line with each side's times in another unit.
func (c contest) lineIn(unit func(seconds float64) string) line {
	l := c.line()
	describe := func(s *series, cell *string) {
		if s == nil {
			return
		}
		if *cell = unit(median(s.seconds)); len(s.seconds) > 1 {
			*cell += fmt.Sprintf(" (best %s, worst %s)", unit(slices.Min(s.seconds)), unit(slices.Max(s.seconds)))
		}
	}
	describe(c.ours, &l.tusker)
	describe(c.peer, &l.peer)
	return l
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

// describeSeconds gives the median, and the range if there were several runs.
func describeSeconds(seconds []float64) string {
	digits := 2
	if median(seconds) < 0.2 {
		digits = 3
	}
	text := fmt.Sprintf("%.*f s", digits, median(seconds))
	if len(seconds) == 1 {
		return text
	}
	return fmt.Sprintf("%s (%.*f–%.*f)", text, digits, slices.Min(seconds), digits, slices.Max(seconds))
}

// report adds a line, if its row was asked for, and saves the table so far.
func (b *bench) report(t *testing.T, l line) {
	if b.wants(l.row) {
		b.lines = append(b.lines, l)
		harness.Must(t, os.WriteFile(filepath.Join(b.dir, "results.md"), []byte(b.table()), 0o644))
	}
}

func (b *bench) table() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Hadoop %s, %s on %s/%s, %d cores; RUNS=%d, SCALE=%g\n\n",
		peers.HadoopVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.runs, b.scale)
	text.WriteString("| Row | Work | Tusker | Peer | Ratio | Target | Result | CPU seconds, Tusker / peer | Peak memory, Tusker / peer |\n")
	text.WriteString("|---|---|---|---|---|---|---|---|---|\n")
	byRow := func(x, y line) int { return slices.Index(rowNames, x.row) - slices.Index(rowNames, y.row) }
	for _, l := range slices.SortedStableFunc(slices.Values(b.lines), byRow) {
		cells := []string{"`" + l.row + "`", l.work, l.tusker, l.peer, l.ratio, l.target, l.verdict, l.cpu, l.memory}
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	return text.String()
}
