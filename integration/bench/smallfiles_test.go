//go:build bench

package bench

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/blockstore"
)

const (
	smallFiles       = 10_000
	smallFileBytes   = 4 << 10
	smallFileThreads = 16
)

// A smallFileWriter times batches of files, in which file i holds the pattern from offset i.
// They stay until the rig ends: HDFS would spread their deletion over the following runs.
type smallFileWriter struct {
	*bench
	pattern pattern
	batches int
}

func (w *smallFileWriter) run(t *testing.T, all tally, work string, c contender, files int64) {
	content := func(i int64) []byte { return w.pattern[i%(patternBytes-smallFileBytes):][:smallFileBytes] }
	w.batches++
	dir := fmt.Sprint("/bench/small-", w.batches)
	w.measure(t, all, work, c, func() {
		if c.language == "Java" {
			c.java.Call(t, nil, "Transfer.writeMany", dir, files, smallFileBytes, datanodes, smallFileThreads)
			return
		}
		inParallel(t, smallFileThreads, files, func(ctx context.Context, i int64) error {
			return c.fs.WriteFile(ctx, spreadPath(dir, i), content(i), blockstore.CreateOptions{Replication: datanodes})
		})
	})
	inParallel(t, smallFileThreads, files, func(ctx context.Context, i int64) error {
		got, err := c.fs.ReadFile(ctx, spreadPath(dir, i))
		if err == nil && !bytes.Equal(got, content(i)) {
			return fmt.Errorf("%s has wrong bytes in %s", c.name, spreadPath(dir, i))
		}
		return err
	})
}

// smallFiles measures the row small-files.
func (b *bench) smallFiles(t *testing.T, r *rig) {
	writer := smallFileWriter{bench: b, pattern: sharedPattern(t, r)}
	round := func(all tally, files int64) {
		for _, c := range r.dataContenders() {
			writer.run(t, all, "small-files", c, files)
		}
	}
	files := b.scaled(smallFiles)
	round(tally{}, files/4)

	all := tally{}
	var diskSeconds []float64
	b.repeat(func() {
		// A tenth of the replicas tells the rate, and leaves little to clear away.
		diskSeconds = append(diskSeconds, 10*rawDiskSeconds(t, writer.pattern, datanodes*smallFileThreads, datanodes*files/10, smallFileBytes))
		round(all, files)
	})
	b.report(t, line{row: "small-files", work: fmt.Sprintf("the bare disk needs %.1f s to sync as many files as there are replicas", median(diskSeconds))})
	for _, language := range []string{"Java", "Go"} {
		b.report(t, contest{
			row: "small-files", work: fmt.Sprintf("%s files of 4 KiB, %s client", humanize.Comma(files), language), target: 3, diskSeconds: median(diskSeconds),
			ours: all.of("small-files", "Tusker", language), peer: all.of("small-files", "Hadoop", "Java"),
		}.line())
	}
}
