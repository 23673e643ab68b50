package rdd_test

import (
	"errors"
	"fmt"
	"io/fs"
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
