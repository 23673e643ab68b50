package source_test

import (
	"io/fs"
	"testing"
	"testing/fstest"

	"tusker/compute/source"
)

type renamingFS struct {
	fstest.MapFS
	before func(string)
}
type oneInode struct{ fs.FileInfo }

func (oneInode) ID() uint64 { return 7 }

func (f renamingFS) Stat(n string) (fs.FileInfo, error) {
	i, err := f.MapFS.Stat(n)
	return oneInode{i}, err
}
func (f renamingFS) ReadDir(n string) ([]fs.DirEntry, error) {
	f.before(n)
	es, err := f.MapFS.ReadDir(n)
	for i, e := range es {
		info, _ := e.Info()
		es[i] = fs.FileInfoToDirEntry(oneInode{info})
	}
	return es, err
}

func TestDirectoryReadsAFileOnceThoughItIsRenamedDuringAWalk(t *testing.T) {
	m := fstest.MapFS{"in/done": {Mode: fs.ModeDir}, "in/new": {Mode: fs.ModeDir}, "in/new/x": {Data: []byte("a\n")}}
	var from []byte
	planned := 0
	for round := range 3 {
		b, err := source.Directory{Path: "/in"}.Plan(t.Context(), renamingFS{m, func(n string) {
			if round == 1 && n == "in/new" && m["in/new/x"] != nil {
				m["in/done/x"] = m["in/new/x"]
				delete(m, "in/new/x")
			}
		}}, source.Request{From: from, Limit: 100, Parallelism: 1})
		if err != nil {
			t.Fatal(err)
		}
		from, planned = b.To, planned+len(b.Parts)
	}
	if planned != 1 {
		t.Errorf("planned %d times", planned)
	}
}
