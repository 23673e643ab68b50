package rdd_test

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tusker/compute/rdd"
)

type sale struct {
	Item  string
	Price float64
}

func TestEveryFormatMakesTheRoundTrip(t *testing.T) {
	sales := []sale{{"tea, green", 1.5}, {"a \"b\"\nc", -2}, {"x", 0}}
	for suffix, format := range map[string]rdd.Format[sale]{
		".csv": rdd.CSV[sale](rdd.CSVOptions{}), ".parquet": rdd.Parquet[sale](), ".gz": rdd.Compressed(rdd.JSONLines[sale](), "gzip"),
	} {
		local(t, t.TempDir(), nil, func(s session) {
			s.equal(run(s, build(s, func(b *rdd.Builder) rdd.Action[int64] {
				return rdd.Save(rdd.Parallelize(b, sales, rdd.Partitions(4)), format, "/data/out")
			})), 3)
			if names := s.list("data/out"); len(names) != 5 || names[0] != "_SUCCESS" || !strings.HasPrefix(names[4], "part-00003") || !strings.HasSuffix(names[4], suffix) {
				t.Errorf("wrote %v", names)
			}
			s.equal(s.list("data"), "[out]")
			s.equal(collect(s, build(s, func(b *rdd.Builder) rdd.RDD[sale] { return rdd.Read(b, format, "/data/out") })), sales)
		})
	}
}

func TestLinesKeepTheirOrderAtEverySplitSize(t *testing.T) {
	for size := 1; size <= 24; size++ {
		local(t, t.TempDir(), map[string]string{"spark.files.maxPartitionBytes": fmt.Sprint(size)}, func(s session) {
			s.put("in/a.txt", "\xef\xbb\xbfone\r\n\r\na longer line\r\nend")
			s.put("in/b.txt", "")
			s.put("in/c.txt", "two\n")
			s.put("in/c.log", "not matched\n")
			s.put("in/_hidden.txt", "hidden\n")
			lines := collect(s, build(s, func(b *rdd.Builder) rdd.RDD[string] { return rdd.TextFile(b, "/in/*.txt") }))
			s.equal(strings.Join(lines, "|"), "one||a longer line|end|two")
		})
	}
}

func TestWholeFilesAndEmptyInput(t *testing.T) {
	local(t, t.TempDir(), map[string]string{"spark.files.maxPartitionBytes": "1"}, func(s session) {
		s.put("in/a", "\x00\r\n")
		s.put("in/deep/empty", "")
		s.equal(collect(s, build(s, func(b *rdd.Builder) rdd.RDD[rdd.File] { return rdd.Read(b, rdd.Files(), "/in") })), "[{/in/a [0 13 10]} {/in/deep/empty []}]")
		s.equal(collect(s, build(s, func(b *rdd.Builder) rdd.RDD[string] { return rdd.Sort(rdd.TextFile(b, "/in/deep")) })), "[]")
	})
}

func TestAFailedSavePublishesNothing(t *testing.T) {
	local(t, t.TempDir(), nil, func(s session) {
		s.put("data/in.csv", "item,price\ntea,1\ncake,cheap\n")
		copyTo := func(out string) error {
			_, err := build(s, func(b *rdd.Builder) rdd.Action[int64] {
				return rdd.Save(rdd.Read(b, rdd.CSV[sale](rdd.CSVOptions{}), "/data/in.csv"), rdd.JSONLines[sale](), out)
			}).Run(s.ctx)
			return err
		}
		s.refused(copyTo("/data/out"), "/data/in.csv", "line 3", "cheap")
		s.equal(errors.Is(copyTo("/data/in.csv"), fs.ErrExist), true)
		s.refused(copyTo(""), "path is empty")
		s.equal(s.list("data"), "[in.csv]")
	})
}

func TestSortSamplesOnlyStretchesOfLargeText(t *testing.T) {
	const lines = 100_000
	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, "%099d\n", i)
	}
	local(t, t.TempDir(), nil, func(s session) {
		s.put("in", text.String())
		for keepOneIn, want := range map[int]struct{ fewest, most int }{1: {lines, lines * 12 / 10}, 5000: {2 * lines, 3 * lines}} {
			args, calls := shared{Letters: rdd.NewAccumulator[int64](s.app)}, 0
			sizes, err := tryBuild(s, args, func(b *rdd.Builder, a shared) rdd.RDD[int] {
				kept := rdd.Filter(rdd.TextFile(b, "/in", rdd.Partitions(1)), func(line string) bool {
					calls++
					a.Letters.Add(1)
					n, _ := strconv.Atoi(line)
					return n%keepOneIn == 0
				})
				return rdd.MapPartitions(rdd.Sort(kept, rdd.Partitions(4)), func(_ int, records iter.Seq[string], emit func(int)) error {
					emit(len(slices.Collect(records)))
					return nil
				})
			})
			s.must(err)
			if got := collect(s, sizes); slices.Min(got) < lines/keepOneIn/5 || calls < want.fewest || calls > want.most || args.Letters.Value() != lines {
				t.Errorf("the partitions hold %v, after %d calls of which %d counted", got, calls, args.Letters.Value())
			}
		}
	})
}
