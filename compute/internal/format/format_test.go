package format

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"tusker/compute/internal/textinput"
)

// memoryFile counts its random reads, and fails those that start before failBelow.
type memoryFile struct {
	*bytes.Reader
	reads     int
	failBelow int64
}

var errBroken = errors.New("the connection broke")

func (*memoryFile) Close() error { return nil }

func (f *memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.reads++; offset < f.failBelow {
		return 0, errBroken
	}
	return f.Reader.ReadAt(p, offset)
}

func open(data []byte) *memoryFile { return &memoryFile{Reader: bytes.NewReader(data)} }

func whole(name string, data []byte) textinput.Piece {
	return textinput.Piece{File: name, Length: int64(len(data)), FileSize: int64(len(data))}
}

// decode reads a file in pieces that start at 0 and at each of the cuts.
func decode[T any](f Format[T], name string, data []byte, cuts ...int) (records []T, err error) {
	if f.Err != nil {
		return nil, f.Err
	}
	bounds := append([]int{0}, append(cuts, len(data))...)
	for i, start := range bounds[:len(bounds)-1] {
		piece := textinput.Piece{File: name, Offset: int64(start), Length: int64(bounds[i+1] - start), FileSize: int64(len(data))}
		if err := f.Read(open(data), piece, func() {}, func(record T) { records = append(records, record) }); err != nil {
			return records, err
		}
	}
	return records, nil
}

func encode[T any](f Format[T], records ...T) ([]byte, error) {
	if f.Err != nil {
		return nil, f.Err
	}
	var out bytes.Buffer
	add, finish := f.Write(&out)
	for _, record := range records {
		if err := add(record); err != nil {
			return nil, err
		}
	}
	err := finish()
	return out.Bytes(), err
}

func mustEncode[T any](t rapid.TB, f Format[T], records ...T) []byte {
	t.Helper()
	data, err := encode(f, records...)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func requireRecords[T any](t rapid.TB, f Format[T], name string, data []byte, want []T, cuts ...int) {
	t.Helper()
	got, err := decode(f, name, data, cuts...)
	if err != nil {
		t.Fatalf("cut at %v: %v", cuts, err)
	}
	if len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
		if diff := cmp.Diff(want, got, cmpopts.EquateNaNs(), cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
			t.Fatalf("cut at %v (-want +got):\n%s", cuts, diff)
		}
	}
}

// requireEveryCut reads a file whole, cut in two at each byte, and byte by byte.
func requireEveryCut[T any](t *testing.T, f Format[T], data string, want []T) {
	t.Helper()
	var all []int
	for cut := 1; cut < len(data) && !f.Whole; cut++ {
		requireRecords(t, f, "/in", []byte(data), want, cut)
		all = append(all, cut)
	}
	requireRecords(t, f, "/in", []byte(data), want)
	requireRecords(t, f, "/in", []byte(data), want, all...)
}

func requireError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil || len(err.Error()) > 1000 {
		t.Fatalf("want a short error with %q, got %.2000v", parts, err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("want %q in the error: %v", part, err)
		}
	}
}

func readError[T any](f Format[T], data string, cuts ...int) error {
	_, err := decode(f, "/in", []byte(data), cuts...)
	return err
}

func writeError[T any](f Format[T], record T) error {
	_, err := encode(f, record)
	return err
}

// checkRoundTrips writes drawn records, perhaps compressed, and reads them in drawn pieces.
func checkRoundTrips[T any](t *testing.T, plain Format[T], record *rapid.Generator[T]) {
	rapid.Check(t, func(t *rapid.T) {
		f, records := plain, rapid.SliceOfN(record, 0, 20).Draw(t, "records")
		compressed := f.Suffix != parquetSuffix && rapid.IntRange(0, 9).Draw(t, "compressed") == 9
		if compressed {
			f = Compressed(f, rapid.SampledFrom([]string{"gzip", "ZSTD", "deflate"}).Draw(t, "codec"))
		}
		data := mustEncode(t, f, records...)
		var cuts []int
		if !f.Whole && !compressed && len(data) > 1 {
			cuts = rapid.SliceOfN(rapid.IntRange(1, len(data)-1), 0, 6).Draw(t, "cuts")
			slices.Sort(cuts)
		}
		requireRecords(t, plain, "/part"+f.Suffix, data, records, slices.Compact(cuts)...)
	})
}

// requireSameWhenCut is the property that fuzzing checks: no cut changes the outcome.
func requireSameWhenCut[T any](t *testing.T, f Format[T], data []byte, cut uint) {
	want, err := decode(f, "/in", data)
	if len(data) < 2 {
		return
	}
	at := 1 + int(cut%uint(len(data)-1))
	if err == nil {
		requireRecords(t, f, "/in", data, want, at)
	} else if readError(f, string(data), at) == nil {
		t.Fatalf("a cut at %d hides the error: %v", at, err)
	}
}

func TestText(t *testing.T) {
	requireEveryCut(t, Text(), "\ufeffa\r\n\nb\xff\rc", []string{"a", "", "b\xff", "c"})
	checkRoundTrips(t, Text(), rapid.StringMatching(`[a-cé ,"]{0,9}`))
	requireError(t, writeError(Text(), "a\nb"), `"a\nb"`, "line break")
	requireError(t, writeError(Text(), "a\r"), "line break")
}

func TestTextAllocatesNothingPerLine(t *testing.T) {
	const lines = 10_000
	data := bytes.Repeat([]byte("some words\n"), lines)
	allocations := testing.AllocsPerRun(1, func() {
		add, finish := Text().Write(io.Discard)
		var failed error
		err := Text().Read(open(data), whole("/in", data), func() {}, func(line string) { failed = add(line) })
		if err := errors.Join(err, failed, finish()); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > lines/100 {
		t.Errorf("copying %d lines took %v allocations", lines, allocations)
	}
}

func TestFiles(t *testing.T) {
	for _, data := range [][]byte{{}, bytes.Repeat([]byte("\x1f\x8b\r\n\x00"), fileChunkBytes/2)} {
		requireRecords(t, Files(), "/a.gz", data, []File{{"/a.gz", data}})
	}
	err := Files().Read(open(nil), textinput.Piece{File: "/big", FileSize: maxFileBytes + 1}, nil, nil)
	requireError(t, err, "/big", "64 MiB")
}

func TestCompressedRefuses(t *testing.T) {
	requireError(t, Compressed(Text(), "rar").Err, `"rar"`, "gzip")
	requireError(t, Compressed(Parquet[pair](), "gzip").Err, "Parquet")
	requireError(t, Compressed(Files(), "gzip").Err, "only for reading")
	requireError(t, Compressed(Compressed(Text(), "zstd"), "gzip").Err, "already")
	requireError(t, Compressed(CSV[int](CSVOptions{}), "gzip").Err, "struct")
}

type pair struct {
	Name string
	N    int
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errBroken }

func TestEveryFormat(t *testing.T) {
	for _, f := range []Format[pair]{CSV[pair](CSVOptions{}), JSONLines[pair](), Parquet[pair](), Compressed(CSV[pair](CSVOptions{}), "gzip")} {
		t.Run(f.Suffix, func(t *testing.T) {
			name, data := "/in"+f.Suffix, mustEncode(t, f, pair{"a", 1}, pair{"b", 2})
			requireRecords(t, f, name, nil, nil)

			add, finish := f.Write(fullDisk{})
			if err := errors.Join(add(pair{}), finish()); !errors.Is(err, errBroken) {
				t.Errorf("writing to a full disk gave %v", err)
			}

			requireError(t, f.Read(open(data[:len(data)-1]), whole(name, data), func() {}, func(pair) {}), name)

			progressed := false
			defer func() {
				if cause := recover(); cause != "mine" || !progressed {
					t.Errorf("the panic of emit came out as %v; progress reported: %v", cause, progressed)
				}
			}()
			t.Error(f.Read(open(data), whole(name, data), func() { progressed = true }, func(pair) { panic("mine") }))
		})
	}
}

func TestUnsuitableTypes(t *testing.T) {
	type hidden struct {
		A      int
		secret int
	}
	type nested struct{ In []hidden }
	type tree struct{ Kids []*tree }
	type twins struct{ ID, Id int }
	requireError(t, CSV[hidden](CSVOptions{}).Err, "hidden.secret", "not exported")
	requireError(t, CSV[nested](CSVOptions{}).Err, "nested.In")
	requireError(t, CSV[twins](CSVOptions{}).Err, "twins.ID", "twins.Id")
	requireError(t, CSV[struct{}](CSVOptions{}).Err, "no field")
	requireError(t, CSV[pair](CSVOptions{Comma: '"'}).Err, "Comma")
	requireError(t, JSONLines[nested]().Err, "nested.In.secret", "not exported")
	requireError(t, JSONLines[struct{ F func() }]().Err, "record.F")
	requireError(t, JSONLines[struct{ M map[float64]int }]().Err, "record.M", "keys")
	requireError(t, Parquet[nested]().Err, "nested.In.secret", "not exported")
	requireError(t, Parquet[tree]().Err, "tree.Kids", "itself")
	requireError(t, Parquet[struct{ X any }]().Err, "record.X")
	requireError(t, Parquet[struct{ X **int }]().Err, "record.X")
	requireError(t, Parquet[string]().Err, "struct")
	requireError(t, Parquet[struct {
		N int `parquet:"n,date"`
	}]().Err, "record.N", `"date"`)
	if err := JSONLines[tree]().Err; err != nil {
		t.Error(err)
	}
	type skipped struct {
		pair
		cache hidden `csv:"-" json:"-" parquet:"-"`
	}
	for _, f := range []Format[skipped]{CSV[skipped](CSVOptions{}), JSONLines[skipped](), Parquet[skipped]()} {
		requireRecords(t, f, "/in", mustEncode(t, f, skipped{pair{"a", 1}, hidden{secret: 1}}), []skipped{{pair: pair{"a", 1}}})
	}
}
