package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"tusker/compute/internal/compression"
	"tusker/compute/internal/textinput"
	"tusker/compute/source/internal/stored"
)

const (
	// A batch holds at most this much of files, as they are stored, and so many of them.
	maxBatchBytes = 256 << 20
	maxBatchFiles = 1000
	// assumedLineBytes turns a limit on records into one on bytes without reading any.
	assumedLineBytes = 100
	// minPartBytes is worth a task of its own.
	minPartBytes = 1 << 20
	maxWalks     = 3
)

var errRemoved = errors.New("was removed or replaced before its batch was done; move it back, or set SkipLost to go on without it")

// Directory reads the lines of the files in a folder of the cluster's file system,
// at any depth: those that are there at the first start, and then every new one,
// whatever its name and time.
//
// A file is read once its writer has closed it. It is not read again when it is
// renamed within the folder, and only its new bytes are if it is appended to. Names
// that start with "." or "_", or end in ".tmp" or "._COPYING_", are passed over. A
// file whose suffix is that of a Hadoop codec is decompressed.
//
// A local folder does not tell which files are open, and a file that changes there
// counts as a new one. So in local mode, move finished files in.
type Directory struct {
	// Path is the folder, which must exist. If it is relative, it starts at the user's home.
	Path string
	// SkipLost logs a file that was removed before its batch was done, and goes on
	// without it. Otherwise that stops the stream.
	SkipLost bool
}

// clusterFS is what the cluster's file system offers beyond fs.FS.
type clusterFS interface {
	Abs(name string) string
	IsClosed(name string) (bool, error)
}

// progress is a position's entry for one file. Bytes that were appended are read
// as if they were a file of their own, from Base to Size.
type progress struct {
	ID   uint64 `json:"id"`
	Size int64  `json:"size"`
	Base int64  `json:"base,omitempty"`
	Left int64  `json:"left,omitempty"` // Bytes before Size that are yet to be planned.
}

func (p progress) Valid() bool {
	return p.Base >= 0 && p.Base <= p.Size && p.Left >= 0 && p.Left <= p.Size-p.Base
}

// stretch is a part's entry for one file.
type stretch struct {
	File     string `json:"file"`
	ID       uint64 `json:"id"`
	Modified int64  `json:"modified"` // In milliseconds of Unix time.
	Size     int64  `json:"size"`
	Base     int64  `json:"base"`
	Offset   int64  `json:"offset"` // From Base.
	Length   int64  `json:"length"`
}

func (s stretch) Valid() bool {
	return strings.HasPrefix(s.File, "/") && s.Base >= 0 && s.Base < s.Size && s.Size < math.MaxInt64/4 &&
		s.Offset >= 0 && s.Length > 0 && s.Length <= s.Size-s.Base-s.Offset
}

type listedFile struct {
	name string // In the fs.FS.
	id   uint64
	fs.FileInfo
}

// Kind returns "directory".
func (Directory) Kind() string { return "directory" }

// Commit does nothing: the files stay.
func (Directory) Commit(context.Context, fs.FS, []byte) error { return nil }

// Plan takes the oldest files first. Its position has an entry for each file that
// is still in the folder, and its lag counts files.
func (d Directory) Plan(_ context.Context, files fs.FS, r Request) (Batch, error) {
	known := map[uint64]progress{}
	if r.From != nil {
		entries, err := stored.Decode[progress](r.From)
		if err != nil {
			return Batch{}, err
		}
		for _, p := range entries {
			known[p.ID] = p
		}
	}
	listing, err := d.listExpecting(files, slices.Collect(maps.Keys(known))...)
	if err != nil {
		return Batch{}, err
	}

	var batch Batch
	var position []progress
	var stretches []stretch
	room := min(r.Limit, maxBatchBytes/assumedLineBytes) * assumedLineBytes
	for _, file := range listing {
		p, full := known[file.id], room <= 0 || len(stretches) == maxBatchFiles
		if p.Left == 0 && p.Size != file.Size() && !full {
			if p, err = takeNewBytes(files, file, p); err != nil {
				return Batch{}, err
			}
		}
		if p.Left > 0 && !full {
			length := p.Left
			if compression.Of(file.name) == nil {
				length = min(length, room)
			}
			stretches = append(stretches, stretch{"/" + file.name, p.ID, file.ModTime().UnixMilli(), p.Size, p.Base, p.Size - p.Base - p.Left, length})
			p.Left, room = p.Left-length, room-length
		}
		if p.Left > 0 || full && p.Size != file.Size() {
			batch.Lag++
		}
		if p.Left == 0 {
			p.Base = 0
		}
		if p.Size > 0 {
			position = append(position, p)
		}
	}
	slices.SortFunc(position, func(a, b progress) int { return cmp.Compare(a.ID, b.ID) })
	batch.Parts, batch.To = pack(stretches, r.Parallelism), stored.Encode(position)
	return batch, nil
}

// takeNewBytes extends p to the file's listed size, if the file was closed at that size.
func takeNewBytes(files fs.FS, file listedFile, p progress) (progress, error) {
	var err error
	closed := true
	if cluster, ok := files.(clusterFS); ok {
		closed, err = cluster.IsClosed(file.name)
	}
	var now fs.FileInfo
	if err == nil && closed {
		now, err = fs.Stat(files, file.name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return p, nil
	case err != nil || !closed || identify(file.name, now) != file.id || now.Size() != file.Size():
		return p, err
	case file.Size() < p.Size:
		return p, fmt.Errorf("/%s shrank from %d to %d bytes after it was read; move it out of the watched folder", file.name, p.Size, file.Size())
	}
	return progress{ID: file.id, Size: file.Size(), Base: p.Size, Left: file.Size() - p.Size}, compression.CheckReadable("/" + file.name)
}

func pack(stretches []stretch, parallelism int) (parts [][]byte) {
	var blocks []textinput.Block
	byFile := map[string]stretch{}
	for _, s := range stretches {
		byFile[s.File] = s
		blocks = append(blocks, textinput.Block{Piece: s.piece()})
	}
	for _, split := range textinput.Pack(blocks, max(textinput.Weight(blocks)/int64(parallelism), minPartBytes)) {
		var part []stretch
		for _, piece := range split.Pieces {
			s := byFile[piece.File]
			s.Offset, s.Length = piece.Offset, piece.Length
			part = append(part, s)
		}
		parts = append(parts, stored.Encode(part))
	}
	return parts
}

func (s stretch) piece() textinput.Piece {
	return textinput.Piece{File: s.File, Offset: s.Offset, Length: s.Length, FileSize: s.Size - s.Base}
}

// listExpecting returns the visible files, oldest first. A file that is renamed
// during a walk can be missed, so one that is expected is looked for again.
func (d Directory) listExpecting(files fs.FS, ids ...uint64) (listing []listedFile, err error) {
	listed := map[uint64]bool{}
	for range maxWalks {
		more, err := d.list(files, listed)
		if err != nil {
			return nil, err
		}
		if listing = append(listing, more...); !slices.ContainsFunc(ids, func(id uint64) bool { return !listed[id] }) {
			break
		}
	}
	slices.SortStableFunc(listing, func(a, b listedFile) int { return a.ModTime().Compare(b.ModTime()) })
	return listing, nil
}

// list returns the files that are not yet listed, and marks them.
func (d Directory) list(files fs.FS, listed map[uint64]bool) (listing []listedFile, err error) {
	if d.Path == "" {
		return nil, errors.New("the source's Path is empty; name the folder to watch")
	}
	root := path.Join("/", d.Path)
	if cluster, ok := files.(clusterFS); ok {
		root = cluster.Abs(d.Path)
	}
	top := path.Join(".", root)
	err = fs.WalkDir(files, top, func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		switch {
		case err != nil:
		case name != top && unfinished(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || unfinished(entry.Name()):
			return nil
		case entry.Type()&fs.ModeSymlink != 0:
			info, err = fs.Stat(files, name)
		default:
			info, err = entry.Info()
		}
		if name != top && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		// A file that is renamed during the walk can be met twice.
		if id := identify(name, info); info.Mode().IsRegular() && !listed[id] {
			listing, listed[id] = append(listing, listedFile{name, id, info}), true
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the watched folder %s: %w; make it with `tusker fs mkdir`", root, fs.ErrNotExist)
	}
	return listing, err
}

// unfinished knows the names under which Hadoop's shell, its jobs and Flume write.
func unfinished(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") || strings.HasSuffix(name, ".tmp") || strings.HasSuffix(name, "._COPYING_")
}

func identify(name string, info fs.FileInfo) uint64 {
	if file, ok := info.(interface{ ID() uint64 }); ok {
		return file.ID()
	}
	// A local inode number would not do: it is reused as soon as its file is gone.
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%d/%s", info.ModTime().UnixNano(), name)
	return hash.Sum64()
}

// Read emits a record for each line. Its Origin is the name that the file had when it was planned.
func (d Directory) Read(ctx context.Context, files fs.FS, part []byte, emit func(Record)) error {
	stretches, err := stored.Decode[stretch](part)
	for _, s := range stretches {
		if err == nil {
			err = d.readStretch(ctx, files, s, emit)
		}
	}
	return err
}

func (d Directory) readStretch(ctx context.Context, files fs.FS, s stretch, emit func(Record)) error {
	file, err := openExactly(files, s.File[1:], s)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = d.openRenamed(files, s)
	}
	if errors.Is(err, errRemoved) && d.SkipLost {
		slog.WarnContext(ctx, "a source skips a file that is gone", "file", s.File)
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	seeker, ok := file.(io.Seeker)
	if !ok {
		return fmt.Errorf("seek in %s: %w", s.File, errors.ErrUnsupported)
	}
	if _, err := seeker.Seek(s.Base+s.Offset, io.SeekStart); err != nil {
		return err
	}
	modified := time.UnixMilli(s.Modified).UTC()
	var ended error
	return textinput.ReadLines(file, s.piece(), func() { ended = ctx.Err() }, func(line textinput.Line) error {
		if ended == nil {
			emit(Record{Value: line.Text, Origin: s.File, Offset: s.Base + line.Offset, Time: modified})
		}
		return ended
	})
}

// openExactly fails with fs.ErrNotExist if another file than that of s has the name.
func openExactly(files fs.FS, name string, s stretch) (fs.File, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	// The name is looked at after the opening, so that a file replaced in between is noticed.
	info, err := fs.Stat(files, name)
	switch {
	case err != nil:
	case identify(name, info) != s.ID:
		err = fs.ErrNotExist
	case info.Size() < s.Size:
		err = fmt.Errorf("%s shrank from %d to %d bytes before its batch was done", s.File, s.Size, info.Size())
	default:
		return file, nil
	}
	return nil, errors.Join(err, file.Close())
}

func (d Directory) openRenamed(files fs.FS, s stretch) (fs.File, error) {
	listing, err := d.listExpecting(files, s.ID)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(listing, func(f listedFile) bool { return f.id == s.ID }); i >= 0 {
		return openExactly(files, listing[i].name, s)
	}
	return nil, fmt.Errorf("%s %w", s.File, errRemoved)
}
