package main

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"tusker/compute/rdd"
	"tusker/integration/internal/points"
)

type (
	numbers = rdd.RDD[int64]
	keyed   = rdd.Pair[int64, int64]
)

// step makes an RDD of numbers. Each of its partitions, once it has given all its
// records, notes "PARTITION PID NODE" under NAME.runs, and reaches the points
// NAME and NAME-PARTITION.
type step struct {
	Operator, Name, Argument string
	Parent                   numbers
	Records                  rdd.Accumulator[int64] // counts those of every step
}

// partitions is how many a source or a shuffle makes.
const partitions = 6

var define = rdd.Define("step", func(b *rdd.Builder, s step) numbers {
	return rdd.MapPartitions(s.build(b), func(p int, records iter.Seq[int64], emit func(int64)) error {
		var count int64
		for n := range records {
			count++
			emit(n)
		}
		s.Records.Add(count)
		if err := points.Note(s.Name+".runs", fmt.Sprint(p, " ", os.Getpid(), " ", os.Getenv("TUSKER_NODE"))); err != nil {
			return err
		}
		if err := points.Reach(s.Name); err != nil {
			return err
		}
		return points.Reach(fmt.Sprint(s.Name, "-", p))
	})
})

func (s step) build(b *rdd.Builder) numbers {
	switch s.Operator {
	case "ids": // from 0, as many as the argument says
		return generate(b, partitions, func(p int64, emit func(int64)) error {
			count, err := strconv.ParseInt(s.Argument, 10, 64)
			for id := p * count / partitions; id < (p+1)*count/partitions; id++ {
				emit(id)
			}
			return err
		})
	case "nonce": // one number, which differs whenever it is computed
		return generate(b, 1, func(_ int64, emit func(int64)) error {
			emit(rand.Int64())
			return nil
		})
	case "shipped": // for each partition, the number in a file beside the executor
		return generate(b, partitions, func(_ int64, emit func(int64)) error {
			text, err := os.ReadFile(s.Argument)
			if err != nil {
				return err
			}
			n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
			emit(n)
			return err
		})
	case "csv": // the column "id"
		type row struct {
			ID int64 `csv:"id"`
		}
		return rdd.Map(rdd.Read(b, rdd.CSV[row](rdd.CSVOptions{}), s.Argument), func(r row) int64 { return r.ID })
	case "increment":
		return rdd.Map(s.Parent, func(n int64) int64 { return n + 1 })
	case "invert":
		return rdd.Map(s.Parent, invert)
	case "twice":
		return rdd.Union(s.Parent, s.Parent)
	case "round-robin":
		return rdd.Repartition(s.Parent, partitions)
	case "random":
		pairs := rdd.Map(s.Parent, func(n int64) keyed { return rdd.KV(rand.Int64N(1000), n) })
		return rdd.Map(rdd.PartitionBy(pairs, partitions, nil), func(pair keyed) int64 { return pair.Value })
	case "triple": // by operators that need one shuffle between them
		placed := rdd.PartitionBy(rdd.Map(s.Parent, func(n int64) keyed { return rdd.KV(n, n) }), partitions, nil)
		doubled := rdd.ReduceByKey(rdd.MapValues(placed, func(n int64) int64 { return 2 * n }), add)
		return rdd.Map(rdd.Join(placed, doubled), func(pair rdd.Pair[int64, rdd.Joined[int64, int64]]) int64 {
			return pair.Value.Left + pair.Value.Right
		})
	}
	panic("unknown operator " + s.Operator)
}

func generate(b *rdd.Builder, n int, fill func(partition int64, emit func(int64)) error) numbers {
	return rdd.MapPartitions(rdd.Parallelize[int64](b, nil, rdd.Partitions(n)), func(p int, _ iter.Seq[int64], emit func(int64)) error {
		return fill(int64(p), emit)
	})
}

// invert panics on 0.
func invert(n int64) int64 { return 1 / n }

func add(a, b int64) int64 { return a + b }

var sum = rdd.Define("sum", func(_ *rdd.Builder, r numbers) rdd.Action[int64] { return rdd.Reduce(r, add) })

type output struct {
	Numbers numbers
	Path    string
}

var save = rdd.Define("save", func(_ *rdd.Builder, o output) rdd.Action[int64] {
	return rdd.Save(rdd.Map(o.Numbers, func(n int64) string { return strconv.FormatInt(n, 10) }), rdd.Text(), o.Path)
})
