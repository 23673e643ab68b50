//go:build bench

package bench

import (
	"fmt"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/coord/settings"
	"tusker/integration/internal/harness"
)

const (
	tenfold          = 10
	maxTenfoldFactor = 1.5
)

// tenfold measures the row tenfold: three rows at ten times their size, once, against their usual size.
func (b *bench) tenfold(t *testing.T) {
	r, all := startAlone(t), tally{}
	c := r.tusker.byGo()
	// compare calls prepare for each size, and then what that returns for each run.
	compare := func(row string, describe func(size int64) string, size int64, prepare func(name string, size int64) (run func())) (large *series) {
		b.repeat(prepare(row, size))
		prepare(row+" tenfold", tenfold*size)()
		usual, large := all.of(row, c.name, c.language), all.of(row+" tenfold", c.name, c.language)
		factor := median(large.seconds) / tenfold / median(usual.seconds)
		b.report(t, line{
			row: "tenfold", work: fmt.Sprintf("`%s`, %s; the peer is a tenth of that", row, describe(tenfold*size)),
			tusker: describeSeconds(large.seconds), peer: describeSeconds(usual.seconds), ratio: fmt.Sprintf("%.2f× the time for each unit", factor),
			target: fmt.Sprintf("at most %g×", maxTenfoldFactor), verdict: verdict(factor <= maxTenfoldFactor),
			memory: humanize.IBytes(uint64(median(large.peakBytes))) + " / " + humanize.IBytes(uint64(median(usual.peakBytes))),
		})
		return large
	}

	for _, row := range []batchRow{wordCountRow, sortRow} {
		large := compare(row.name, row.describe, b.scaled(row.fullSize), func(name string, size int64) func() {
			harness.Must(t, r.tusker.fs.RemoveAll(t.Context(), rddInput))
			check := row.prepare(t, r, size)
			return func() {
				b.measure(t, all, name, c, func() { r.runExample(t, row.name) })
				check(r.tusker)
				r.tusker.discard(t, rddOutput)
			}
		})
		r.discardInput(t)
		grant := uint64(settings.ExecutorMemory.Get(nil))
		b.report(t, line{
			row: "tenfold", work: fmt.Sprintf("`%s`: memory of the largest container", row.name),
			tusker: humanize.IBytes(large.largestChild), target: humanize.IBytes(grant), verdict: verdict(large.largestChild <= grant),
		})
	}

	writer := smallFileWriter{bench: b, pattern: sharedPattern(t, r)}
	compare("small-files", func(files int64) string { return humanize.Comma(files) + " files" }, b.scaled(smallFiles), func(name string, files int64) func() {
		return func() { writer.run(t, all, name, c, files) }
	})
}
