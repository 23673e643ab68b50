package shuffle

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
)

// BenchmarkCombine passes a task's records through a Table and a Sorter, as an RDD's ReduceByKey does.
func BenchmarkCombine(b *testing.B) {
	const records, partitions = 2_000_000, 8
	buffer, err := NewBuffer(256 << 20)
	if err != nil {
		b.Fatal(err)
	}
	keepFirst := func(in *Groups, emit func(key, value []byte)) error {
		for key, ok := in.NextKey(); ok; key, ok = in.NextKey() {
			value, _ := in.NextValue()
			emit(key, value)
		}
		return nil
	}
	for _, shape := range []struct{ keyBytes, distinct int }{{8, 1e5}, {8, 1e6}, {15, 1e12}, {24, 1e5}, {80, 1e6}} {
		random, keys := rand.New(rand.NewPCG(1, 1)), make([]byte, 0, records*shape.keyBytes)
		for range records {
			keys = fmt.Appendf(keys, "%0*d", shape.keyBytes, random.IntN(shape.distinct))
		}
		b.Run(fmt.Sprintf("%d keys of %d bytes", shape.distinct, shape.keyBytes), func(b *testing.B) {
			for b.Loop() {
				sorter := NewSorter(buffer[len(buffer)/2:], partitions, keepFirst, Budget{Bytes: 32 << 20, FanIn: 100, Dir: b.TempDir(), Progress: func() {}})
				byHash, value := ByHash(partitions), []byte(nil)
				table := NewTable(buffer[:len(buffer)/2], func(a, b uint64) uint64 { return a + b }, func(key []byte, sum uint64) {
					value = binary.AppendUvarint(value[:0], sum)
					sorter.Add(byHash(key), key, value)
				})
				for rest := keys; len(rest) > 0; rest = rest[shape.keyBytes:] {
					table.Add(rest[:shape.keyBytes], 1)
				}
				table.Flush()
				check(b, sorter.Drain())
				check(b, sorter.Close())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/records, "ns/record")
		})
	}
}
