package codec

import (
	"bytes"
	"reflect"
	"runtime"
	"testing"

	"pgregory.net/rapid"
)

type row struct {
	Odd    []int16
	Nested [][]float64
	Names  []string
	Empty  []struct{}
}

func TestPackedValuesAreTheSameAndDoNotOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain, packing := mustCodec[row](t), mustCodec[row](t)
		packing.Pack()
		var want, got []row
		for _, r := range rapid.SliceOf(rapid.Make[row]()).Draw(t, "rows") {
			r.Odd = append(r.Odd, make([]int16, rapid.IntRange(0, maxPackedBytes).Draw(t, "padding"))...)
			encoded := bytes.Clone(plain.Encode(r))
			a, errA := plain.Decode(encoded)
			b, errB := packing.Decode(encoded)
			if errA != nil || errB != nil {
				t.Fatal(errA, errB)
			}
			want, got = append(want, a), append(got, b)
		}
		for _, r := range got {
			_ = append(r.Odd, -1, -1, -1, -1, -1)
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// The cache's limit depends on this count.
func TestPackedValuesAreCountedAsTheHeapCountsThem(t *testing.T) {
	c := mustCodec[[]float64](t)
	c.Pack()
	encoded := bytes.Clone(c.Encode(make([]float64, 10)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	counted := 0
	for range 100_000 {
		if _, err := c.Decode(encoded); err != nil {
			t.Fatal(err)
		}
		counted += c.Allocated()
	}
	runtime.ReadMemStats(&after)
	taken, allocations := int(after.TotalAlloc-before.TotalAlloc), after.Mallocs-before.Mallocs
	if counted < taken*95/100 || counted > taken || allocations > 1000 {
		t.Errorf("counted %d bytes, but took %d in %d allocations", counted, taken, allocations)
	}
}
