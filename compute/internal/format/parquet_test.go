package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"
)

type deep struct {
	Small  int8
	Large  uint64
	Medium *uint32
	Real   float32
	Flag   *bool
	Data   []byte
	Grid   [][]*int16
	Pair   *pair
	Index  map[string][]pair
	ByPair map[pair]*float64
}

// smallGroups is Parquet with row groups of so many bytes.
func smallGroups[T any](groupBytes int) Format[T] {
	f := Parquet[T]()
	f.Write = func(out io.Writer) (func(T) error, func() error) { return writeParquet[T](out, groupBytes) }
	return f
}

func TestParquetRoundTrips(t *testing.T) {
	checkRoundTrips(t, smallGroups[deep](1000), rapid.OneOf(rapid.Make[deep](), rapid.Just(deep{Grid: [][]*int16{nil, {}, {nil}}})))
}

func TestParquetTimes(t *testing.T) {
	type times struct {
		At   time.Time
		Days []time.Time `parquet:",date"`
	}
	late := time.Date(1969, 7, 20, 23, 30, 0, 123456789, time.FixedZone("", -5*3600))
	data := mustEncode(t, Parquet[times](), times{late, []time.Time{late}}, times{})
	want := []times{{time.Date(1969, 7, 21, 4, 30, 0, 123456000, time.UTC), []time.Time{time.Date(1969, 7, 20, 0, 0, 0, 0, time.UTC)}}, {}}
	requireRecords(t, Parquet[times](), "/in", data, want)
	requireError(t, writeError(Parquet[times](), times{At: late.AddDate(1e6, 0, 0)}), "times.At", "range")
}

// testdata/spark.parquet is Spark 4's, with default settings, for the query in testdata/spark.sql.
func TestParquetFromSpark(t *testing.T) {
	type row struct {
		ID       int
		Text     *string
		At, Wall time.Time
		Day      time.Time
		Price    float64
		Exact    string
		List     []*int32
		Map      map[string][]string
		Pair     *pair
	}
	data, err := os.ReadFile("testdata/spark.parquet")
	if err != nil {
		t.Fatal(err)
	}
	at, old := time.Date(2024, 2, 29, 1, 2, 3, 456789000, time.UTC), time.Date(1500, 1, 1, 0, 0, 0, 0, time.UTC)
	requireRecords(t, Parquet[row](), "/in", data, []row{
		{1, new("é"), at, at, at.Truncate(24 * time.Hour), 12.34, "-12345678901234567890.123", []*int32{new(int32(1)), nil}, map[string][]string{"k": {"v"}, "none": nil}, &pair{"a", 2}},
		{2, nil, old, old, old, -0.01, "0.000", []*int32{}, nil, nil},
	})
}

func TestParquetListsOfOtherWriters(t *testing.T) {
	type row struct {
		Numbers []int64
		Pairs   []pair
	}
	rows := []row{{[]int64{1, 2}, []pair{{"a", 1}, {"b", 2}}}, {[]int64{}, []pair{}}}
	var data bytes.Buffer
	if err := parquet.Write(&data, rows); err != nil { // It repeats the fields themselves.
		t.Fatal(err)
	}
	requireRecords(t, Parquet[row](), "/in", data.Bytes(), rows)
}

func TestParquetRefusesWhatDoesNotFit(t *testing.T) {
	type row struct {
		N    *int
		List []string
		Pair pair
		At   time.Time
	}
	data := string(mustEncode(t, smallGroups[row](1), row{N: new(1)}, row{N: new(-300)}, row{}))
	requireError(t, readError(Parquet[struct{ M int }](), data), "/in", `no column "M"`, `"N", "List", "Pair"`)
	requireError(t, readError(Parquet[struct{ Pair struct{ Age int } }](), data), "record.Pair.Age", `"Name", "N"`)
	requireError(t, readError(Parquet[struct{ N string }](), data), `"N" holds INT(64,true)`, "string", "record.N")
	requireError(t, readError(Parquet[struct{ N []int }](), data), "record.N")
	requireError(t, readError(Parquet[struct{ At int64 }](), data), "TIMESTAMP", "record.At")
	requireError(t, readError(Parquet[struct{ List string }](), data), "a list", "record.List")
	requireError(t, readError(Parquet[struct{ Pair []string }](), data), "a struct", "record.Pair")
	requireError(t, readError(Parquet[struct{ N int }](), data), "/in: row 3", `"N" is null`, "*int")
	requireError(t, readError(Parquet[struct{ N *int8 }](), data), "row 2", "-300", "int8")
	requireError(t, readError(Parquet[struct{ N *uint64 }](), data), "row 2", "-300")
	requireError(t, readError(Parquet[row](), "name,n\na,1\n"), "/in", "not in Parquet format")
}

func TestParquetLargeFile(t *testing.T) {
	type row struct {
		Key  string
		Data []byte
		List []int
	}
	var out bytes.Buffer
	var want []row
	random, reused := rand.NewChaCha8([32]byte{}), make([]byte, 300)
	add, finish := Parquet[row]().Write(&out)
	for i := range 70_000 {
		_, err := random.Read(reused)
		record := row{fmt.Sprint("key ", i), reused, []int{i, -i}}
		if err := errors.Join(err, add(record)); err != nil {
			t.Fatal(err)
		}
		record.Data = bytes.Clone(reused)
		want = append(want, record)
	}
	if out.Len() < rowGroupBytes/2 {
		t.Errorf("only %d bytes were written before the end", out.Len())
	}
	if err := finish(); err != nil {
		t.Fatal(err)
	}
	data := out.Bytes()
	requireRecords(t, Parquet[row](), "/in", data, want, len(data)/2)

	file := open(data)
	if err := Parquet[row]().Read(file, whole("/in", data), func() {}, func(row) {}); err != nil || file.reads > len(data)>>20+16 {
		t.Errorf("%d bytes took %d reads: %v", len(data), file.reads, err)
	}
	file.failBelow = int64(len(data) / 2)
	if err := Parquet[row]().Read(file, whole("/in", data), func() {}, func(row) {}); !errors.Is(err, errBroken) {
		t.Errorf("a failed read gave %v", err)
	}
}

func damageSample(t rapid.TB) ([]deep, []byte) {
	records := []deep{{Large: math.MaxUint64, Data: []byte("data"), Grid: [][]*int16{{nil, new(int16(1))}}, Index: map[string][]pair{"k": {{"a", 1}}}}, {}}
	return records, mustEncode(t, Parquet[deep](), records...)
}

// Pages have checksums, but their headers and the footer do not. Damage there may go unseen, but must not panic or lose rows.
func TestParquetWithEachByteDamaged(t *testing.T) {
	want, data := damageSample(t)
	for i := range data {
		data[i] ^= 1 << (i % 8)
		if got, err := decode(Parquet[deep](), "/in", data); err != nil {
			requireError(t, err, "/in")
		} else if len(got) != len(want) {
			t.Errorf("damage at byte %d gave %d records", i, len(got))
		}
		data[i] ^= 1 << (i % 8)
	}
}

func FuzzParquet(f *testing.F) {
	_, data := damageSample(f)
	f.Add(data, uint(100))
	f.Fuzz(func(t *testing.T, data []byte, cut uint) { requireSameWhenCut(t, Parquet[deep](), data, cut) })
}
