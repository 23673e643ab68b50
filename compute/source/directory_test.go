package source_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"tusker/compute/source"
	"tusker/compute/source/internal/sourcetest"
)

var (
	must       = sourcetest.Must
	wantError  = sourcetest.WantError
	wantValues = sourcetest.WantValues
)

// tree has the cluster's file ids and open files.
type tree struct{ fstest.MapFS }

type inode struct {
	id   uint64
	open bool
}

type infoWithID struct{ fs.FileInfo }

func (i infoWithID) ID() uint64 {
	if node, ok := i.Sys().(*inode); ok {
		return node.id
	}
	return 0
}

func (tree) Abs(name string) string               { return "/home/" + name }
func (f tree) IsClosed(name string) (bool, error) { return !f.MapFS[name].Sys.(*inode).open, nil }

func (f tree) Stat(name string) (fs.FileInfo, error) {
	info, err := f.MapFS.Stat(name)
	return infoWithID{info}, err
}

func (f tree) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := f.MapFS.ReadDir(name)
	for i, entry := range entries {
		entries[i] = fs.FileInfoToDirEntry(infoWithID{entry.(fs.FileInfo)})
	}
	return entries, err
}

const watched = "home/in/"

var lastID uint64

func (f tree) put(name, text string, age int64) *fstest.MapFile {
	lastID++
	f.MapFS[watched+name] = &fstest.MapFile{Data: []byte(text), ModTime: time.Unix(1000-age, 0), Sys: &inode{id: lastID}}
	return f.MapFS[watched+name]
}

func (f tree) rename(from, to string) {
	f.MapFS[watched+to] = f.MapFS[watched+from]
	delete(f.MapFS, watched+from)
}

func watch() (tree, *sourcetest.Stream) {
	files := tree{fstest.MapFS{"home/in": {Mode: fs.ModeDir}}}
	return files, &sourcetest.Stream{Source: source.Directory{Path: "in"}, Files: files}
}

func gzipped(t testing.TB, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(text))
	must(t, err)
	must(t, w.Close())
	return packed.String()
}

func TestDirectoryReadsEachFileOnce(t *testing.T) {
	files, stream := watch()
	wantValues(t, stream.Next(t))
	empty := stream.Last.To

	files.put("z", "\xef\xbb\xbfone\r\ntwo", 1)
	files.put("day/m.gz", gzipped(t, "three\n"), 0)
	for _, name := range []string{".a", "_SUCCESS", "_temporary/a", "a.tmp", "a._COPYING_"} {
		files.put(name, "hidden\n", 500)
	}
	records := stream.Next(t)
	wantValues(t, records, "one", "two", "three")
	if want := (source.Record{Value: "two", Origin: "/home/in/z", Offset: 8, Time: time.Unix(999, 0).UTC()}); records[1] != want {
		t.Errorf("got %+v, want %+v", records[1], want)
	}

	files.rename("a.tmp", "a")
	files.rename("z", "z.1")
	open := files.put("z", "half a li", 0)
	open.Sys.(*inode).open = true
	wantValues(t, stream.Next(t), "hidden")

	open.Data, open.Sys.(*inode).open = []byte("half a line\n"), false
	files.put("a", "replaced\n", 500)
	wantValues(t, stream.Next(t), "replaced", "half a line")

	open.Data = append(open.Data, "appended\n"...)
	packed := files.MapFS[watched+"day/m.gz"]
	packed.Data = append(packed.Data, gzipped(t, "four\n")...)
	wantValues(t, stream.Next(t), "four", "appended")
	wantValues(t, stream.Next(t))

	clear(files.MapFS)
	wantError(t, stream.Plan(t.Context()), "/home/in: file does not exist; make it")
	files.put(".keep", "", 0)
	if stream.Next(t); !bytes.Equal(stream.Last.To, empty) {
		t.Errorf("the position of an empty folder is %s", stream.Last.To)
	}
}

func TestDirectoryCutsFilesAcrossBatchesAndParts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, test := range []struct{ lines, limit, parts int }{{300, 1, 1}, {300, 7, 1}, {100_000, 0, 3}, {100_000, 35_000, 3}} {
		files, stream := watch()
		var want []string
		for age, name := range []string{"a", "b", "c"} {
			var text strings.Builder
			for i := range test.lines >> age {
				want = append(want, fmt.Sprint(name, i, strings.Repeat("x", random.IntN(40))))
				text.WriteString(want[len(want)-1] + []string{"\n", "\r\n"}[random.IntN(2)])
			}
			files.put(name, text.String(), int64(-age))
		}
		stream.Limit = int64(test.limit)
		got := stream.Next(t)
		if len(stream.Last.Parts) < test.parts || (stream.Last.Lag > 0) != (test.limit > 0) {
			t.Errorf("%+v: %d parts and a lag of %d", test, len(stream.Last.Parts), stream.Last.Lag)
		}
		for stream.Last.Lag > 0 {
			got = append(got, stream.Next(t)...)
		}
		slices.SortStableFunc(got, func(a, b source.Record) int { return strings.Compare(a.Origin, b.Origin) })
		wantValues(t, got, want...)
	}
}

func TestDirectoryReadsWhatWasPlannedOrFails(t *testing.T) {
	files, stream := watch()
	file := files.put("a", "one\ntwo\n", 0)
	planned := stream.Next(t)

	file.Data = append(file.Data, "later\n"...)
	files.rename("a", "b")
	files.put("a", "an impostor\n", 0)
	if got, err := stream.Read(t.Context()); err != nil || !slices.Equal(got, planned) {
		t.Errorf("after a rename: %v, %v", got, err)
	}
	file.Data = file.Data[:4]
	_, err := stream.Read(t.Context())
	wantError(t, err, "/home/in/a shrank from 8 to 4")
	wantError(t, stream.Plan(t.Context()), "/home/in/b shrank from 8 to 4")
	delete(files.MapFS, watched+"b")
	_, err = stream.Read(t.Context())
	wantError(t, err, "/home/in/a was removed or replaced")
	warnings := sourcetest.Warnings(t)
	stream.Source = source.Directory{Path: "in", SkipLost: true}
	if got, err := stream.Read(t.Context()); err != nil || len(got) > 0 || !strings.Contains(<-warnings, "/home/in/a") {
		t.Errorf("with SkipLost: %v, %v", got, err)
	}
}

func TestLocalDirectoryTakesAChangedFileForANewOne(t *testing.T) {
	root := t.TempDir()
	stream := sourcetest.Stream{Source: source.Directory{Path: "/"}, Files: os.DirFS(root)}
	for i, text := range []string{"one", "two"} {
		must(t, os.WriteFile(root+"/a", []byte(text), 0o644))
		must(t, os.Chtimes(root+"/a", time.Time{}, time.Unix(int64(10-i), 0)))
		wantValues(t, stream.Next(t), text)
		wantValues(t, stream.Next(t))
	}
}

func version1(t testing.TB) (files tree, position, part []byte) {
	files, _ = watch()
	files.put("a", "one\ntwo\nthree\n", 0).Sys = &inode{id: 7}
	position, err := os.ReadFile("testdata/directory-position-v1.json")
	must(t, err)
	part, err = os.ReadFile("testdata/directory-part-v1.json")
	must(t, err)
	return files, position, part
}

func TestDirectoryVersion1(t *testing.T) {
	files, position, part := version1(t)
	stream := sourcetest.Stream{Source: source.Directory{Path: "in"}, Files: files, Last: source.Batch{To: position, Parts: [][]byte{part}}}
	records, err := stream.Read(t.Context())
	must(t, err)
	wantValues(t, append(records, stream.Next(t)...), "two", "three")
	stream.Last.To = []byte(`{"version":2,"items":{}}`)
	wantError(t, stream.Plan(t.Context()), "has version 2")
}

func FuzzDirectoryPosition(f *testing.F) {
	files, position, part := version1(f)
	f.Add(position, part)
	f.Fuzz(func(t *testing.T, position, part []byte) {
		stream := sourcetest.Stream{Source: source.Directory{Path: "in"}, Files: files, Last: source.Batch{To: position, Parts: [][]byte{part}}}
		_, _ = stream.Read(t.Context()) // It may fail, but not panic.
		if stream.Plan(t.Context()) == nil {
			_, err := stream.Source.Plan(t.Context(), files, source.Request{From: stream.Last.To, Limit: 1, Parallelism: 1})
			if err != nil && !strings.Contains(err.Error(), "shrank") {
				t.Fatalf("%s, which came of %s: %v", stream.Last.To, position, err)
			}
		}
	})
}
