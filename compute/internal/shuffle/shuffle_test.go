package shuffle

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type record struct{ key, value string }

// node is a served folder with one application.
type node struct {
	root, dir, address string
	stop               func()
	outputs            int
}

func startNode(t *testing.T) *node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	n := &node{root: t.TempDir(), address: listener.Addr().String()}
	n.dir = filepath.Join(n.root, "app")
	check(t, os.Mkdir(n.dir, 0o755))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := (Server{Root: n.root, Log: slog.New(slog.DiscardHandler)}).Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	}()
	n.stop = func() { cancel(); <-stopped }
	t.Cleanup(n.stop)
	return n
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n *node) budget(bytes, fanIn int) Budget {
	return Budget{Bytes: bytes, FanIn: fanIn, Dir: n.root, Progress: func() {}}
}

func (n *node) produce(t rapid.TB, records []record, partitions int, combine Combiner, budget Budget) (Input, Output) {
	sorter := NewSorter(make([]byte, budget.Bytes), partitions, combine, budget)
	partition := ByHash(partitions)
	for _, r := range records {
		sorter.Add(partition([]byte(r.key)), []byte(r.key), []byte(r.value))
	}
	n.outputs++
	input := Input{Address: n.address, Name: fmt.Sprint("out", n.outputs)}
	output, err := sorter.Finish(filepath.Join(n.dir, input.Name))
	check(t, err)
	check(t, sorter.Close())
	return input, output
}

var testFetcher = NewFetcher(nil, "app", time.Minute)

func consume(f *Fetcher, inputs []Input, partition int, budget Budget) (records []record, err error) {
	p, err := f.Open(context.Background(), inputs, partition, budget)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	for key, ok := p.NextKey(); ok; key, ok = p.NextKey() {
		for value, ok := p.NextValue(); ok; value, ok = p.NextValue() {
			records = append(records, record{string(key), string(value)})
		}
	}
	return records, p.Err()
}

func concatenate(in *Groups, emit func(key, value []byte)) error {
	for key, ok := in.NextKey(); ok; key, ok = in.NextKey() {
		var joined []byte
		for value, ok := in.NextValue(); ok; value, ok = in.NextValue() {
			joined = append(joined, value...)
		}
		emit(key, joined)
	}
	return nil
}

func joinValues(sorted []record) (joined []record) {
	for _, r := range sorted {
		if last := len(joined) - 1; last >= 0 && joined[last].key == r.key {
			joined[last].value += r.value
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

// randomKey makes keys that collide, that are prefixes of each other, and that
// agree for longer than a prefix, than the radix sort goes, or than a batch takes.
func randomKey(random *rand.Rand) string {
	key := strings.Repeat("k", []int{0, 0, 5, 12, 40, maxRadixDepth + 9, maxBatchedKey - 2}[random.IntN(7)])
	for range random.IntN(6) {
		key += string([]byte{"\x00a\xff"[random.IntN(3)]})
	}
	return key
}

func TestShuffleIsAStableSort(t *testing.T) {
	n := startNode(t)
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		partitions := rapid.IntRange(1, 3).Draw(t, "partitions")
		budget := n.budget(rapid.SampledFrom([]int{4 << 10, 16 << 10, 1 << 20}).Draw(t, "budget"), rapid.IntRange(2, 5).Draw(t, "fan-in"))
		combine := rapid.SampledFrom([]Combiner{nil, concatenate}).Draw(t, "combiner")
		var all []record
		var inputs []Input
		for range rapid.IntRange(0, 7).Draw(t, "producers") {
			records := make([]record, random.IntN(400))
			for i := range records {
				records[i] = record{randomKey(random), fmt.Sprint(len(all)+i, ",")}
				if random.IntN(500) == 0 { // larger than a block, a piece and some budgets
					records[i].value = strings.Repeat("v", 70<<10)
				}
			}
			input, _ := n.produce(t, records, partitions, combine, budget)
			if random.IntN(2) == 0 {
				input.Path = filepath.Join(n.dir, input.Name)
			}
			all, inputs = append(all, records...), append(inputs, input)
		}
		slices.SortStableFunc(all, func(a, b record) int { return cmp.Compare(a.key, b.key) })
		for p := range partitions {
			want := slices.DeleteFunc(slices.Clone(all), func(r record) bool { return ByHash(partitions)([]byte(r.key)) != p })
			got, err := consume(testFetcher, inputs, p, budget)
			check(t, err)
			if combine != nil {
				got, want = joinValues(got), joinValues(want)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("partition %d: got %d records that differ from the %d wanted", p, len(got), len(want))
			}
		}
	})
}

func numbered(n int) []record {
	records := make([]record, n)
	for i := range records {
		records[i] = record{fmt.Sprint("key", i*7919%n), fmt.Sprint(i)}
	}
	return records
}

func TestDigestDependsOnRecordsAlone(t *testing.T) {
	n, records := startNode(t), numbered(20_000)
	_, inMemory := n.produce(t, records, 3, nil, n.budget(8<<20, 8))
	_, spilled := n.produce(t, records, 3, nil, n.budget(64<<10, 2))
	if inMemory.Spills != 0 || spilled.Spills < 10 || inMemory.Digest != spilled.Digest {
		t.Errorf("the same records gave %+v and %+v", inMemory, spilled)
	}
	records[5].value = "other"
	if _, changed := n.produce(t, records, 3, nil, n.budget(8<<20, 8)); changed.Digest == inMemory.Digest {
		t.Error("a changed value kept the digest")
	}
}

func TestUnreadValuesAreSkipped(t *testing.T) {
	n := startNode(t)
	input, _ := n.produce(t, []record{{"a", "1"}, {"a", "2"}, {"b", "3"}, {"b", "4"}, {"c", "5"}}, 1, nil, n.budget(1<<20, 2))
	p, err := testFetcher.Open(t.Context(), []Input{input}, 0, n.budget(1<<20, 2))
	check(t, err)
	var seen []byte
	for key, ok := p.NextKey(); ok; key, ok = p.NextKey() {
		if seen = append(seen, key...); string(key) == "b" {
			key[0] = 'c' // The caller owns it.
			value, _ := p.NextValue()
			seen = append(seen, value...)
		}
	}
	if string(seen) != "ab3c" {
		t.Errorf("saw %s", seen)
	}
}

func TestOversizedRecordIsRefused(t *testing.T) {
	n := startNode(t)
	buffer, err := NewBuffer(128 << 20)
	check(t, err)
	sorter := NewSorter(buffer, 1, nil, n.budget(1<<20, 2))
	defer sorter.Close()
	sorter.Add(0, []byte("k"), make([]byte, MaxRecordBytes))
	path := filepath.Join(n.dir, "out")
	if _, err := sorter.Finish(path); err == nil || !strings.Contains(err.Error(), "limit of 65 MiB") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("a partial output was left")
	}
}

func TestTableFoldsEachKeyInOrder(t *testing.T) {
	// A span of arrivals, which only neighbours in the right order join into.
	type span struct{ first, last int }
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		join := func(a, b span) span {
			if a.last+1 != b.first {
				t.Fatalf("folded %v with %v", a, b)
			}
			return span{a.first, b.last}
		}
		budget := rapid.SampledFrom([]int{17 << 10, 64 << 10, 4 << 20}).Draw(t, "budget")
		got, want := map[string]span{}, map[string]span{}
		table := NewTable(bytes.Repeat([]byte{0xee}, budget), join, func(key []byte, s span) {
			if budget == 4<<20 && s.first != 1 {
				t.Fatalf("%q was handed on twice though everything fits", key)
			}
			got[string(key)] = join(got[string(key)], s)
		})
		for range random.IntN(5000) {
			key := randomKey(random)
			if random.IntN(1000) == 0 {
				key = strings.Repeat("too long to keep", 300)
			}
			want[key] = span{0, want[key].last + 1}
			table.Add([]byte(key), span{want[key].last, want[key].last})
		}
		table.Flush()
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestPackedKeysComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(rapid.Byte(), maxPackedKey, maxPackedKey).Draw(t, "bytes")
		for n := range maxPackedKey + 1 {
			packed, _ := pack(all[:n])
			if got := packed.unpack(new([maxPackedKey]byte)); !bytes.Equal(got, all[:n]) {
				t.Fatalf("%x came back as %x", all[:n], got)
			}
		}
	})
}

func TestRangesKeepKeysInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		sample := make([][]byte, random.IntN(40))
		for i := range sample {
			sample[i] = []byte(randomKey(random))
		}
		bounds := Bounds(sample, 1+random.IntN(12))
		for range 100 {
			key := []byte(randomKey(random))
			want := sort.Search(len(bounds), func(i int) bool { return bytes.Compare(bounds[i], key) > 0 })
			if got := ByRange(bounds)(key); got != want {
				t.Fatalf("%q went to partition %d, not %d, of %q", key, got, want, bounds)
			}
		}
	})
}
