package textinput

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tusker/blockstore"
	"tusker/compute/internal/compression"
)

// parallelLookups of block locations hide the namenode's round trips.
const parallelLookups = 16

// Find returns the blocks of the files that inputs name. An input is a file, a
// folder or a glob. Names that start with "_" or "." are skipped, unless an
// input spells them out.
func Find(ctx context.Context, files *blockstore.Client, inputs []string, recursive bool) ([]Block, error) {
	f := finder{files: files, recursive: recursive}
	for _, input := range inputs {
		matches, err := f.match(ctx, input)
		if err != nil {
			return nil, err
		}
		for _, match := range matches {
			if err := f.add(ctx, match); err != nil {
				return nil, err
			}
		}
	}
	return f.locate(ctx)
}

type finder struct {
	files     *blockstore.Client
	recursive bool
	found     []*blockstore.FileInfo
}

func hidden(info *blockstore.FileInfo) bool { return hiddenName(info.Name()) }

// hiddenMatch also looks at the folders that the pattern does not spell out, since
// a running job keeps its unfinished files in a hidden one beside its output.
func hiddenMatch(pattern, match string) bool {
	spelled := strings.FieldsFunc(pattern, func(r rune) bool { return strings.ContainsRune("/{,}", r) })
	return hiddenName(match) || slices.ContainsFunc(strings.Split(match, "/"), func(name string) bool {
		return name != "" && hiddenName(name) && !slices.Contains(spelled, name)
	})
}

func (f *finder) match(ctx context.Context, input string) ([]*blockstore.FileInfo, error) {
	if input == "" {
		return nil, errors.New("an input path is empty")
	}
	info, err := f.files.Stat(ctx, input)
	if err == nil {
		return []*blockstore.FileInfo{info}, nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("input: %w", err)
	}
	matches, err := f.files.Glob(ctx, input)
	if err != nil {
		return nil, fmt.Errorf("input: %w", err)
	}
	matches = slices.DeleteFunc(matches, func(m *blockstore.FileInfo) bool { return hiddenMatch(f.files.Abs(input), m.Path()) })
	if len(matches) == 0 {
		return nil, fmt.Errorf("input %s: %w in the cluster; store it with `tusker fs put`", f.files.Abs(input), fs.ErrNotExist)
	}
	return matches, nil
}

func (f *finder) add(ctx context.Context, info *blockstore.FileInfo) error {
	if !info.IsDir() {
		f.found = append(f.found, info)
		return nil
	}
	children, err := f.files.ReadDir(ctx, info.Path())
	if err != nil {
		return fmt.Errorf("input: %w", err)
	}
	for _, child := range slices.DeleteFunc(children, hidden) {
		if child.IsDir() && !f.recursive {
			return fmt.Errorf("input %s holds the folder %s; set mapreduce.input.fileinputformat.input.dir.recursive=true to read it", info.Path(), child.Name())
		}
		if err := f.add(ctx, child); err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) locate(ctx context.Context) ([]Block, error) {
	byFile := make([][]Block, len(f.found))
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(parallelLookups)
	for i, info := range f.found {
		lookups.Go(func() (err error) {
			byFile[i], err = f.blocksOf(ctx, info)
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, fmt.Errorf("input: %w", err)
	}
	return slices.Concat(byFile...), nil
}

func (f *finder) blocksOf(ctx context.Context, info *blockstore.FileInfo) ([]Block, error) {
	name := info.Path()
	if err := compression.CheckReadable(name); err != nil {
		return nil, err
	}
	stored, err := f.files.Blocks(ctx, name)
	if err != nil {
		return nil, err
	}
	var blocks []Block
	for _, s := range stored {
		last := stored[len(stored)-1]
		block := Block{Piece: Piece{File: name, Offset: s.Offset, Length: s.Length, FileSize: last.Offset + last.Length}}
		if info.Policy() != blockstore.Replicated {
			// A group is several blocks' worth, and no node holds enough of it to be worth waiting for.
			blocks = append(blocks, cut([]Block{block}, info.BlockSize())...)
			continue
		}
		for _, replica := range s.Replicas {
			block.Nodes = append(block.Nodes, replica.Node)
		}
		if block.Length > 0 {
			blocks = append(blocks, block)
		}
	}
	switch {
	case blocks == nil:
		blocks = []Block{{Piece: Piece{File: name}}}
	case compression.Of(name) != nil:
		blocks[0].Length, blocks = blocks[0].FileSize, blocks[:1]
	}
	return blocks, nil
}

// ReadPiece opens a piece's file and passes it to ReadLines.
func ReadPiece(ctx context.Context, files *blockstore.Client, piece Piece, progress func(), visit func(Line) error) error {
	file, err := files.Open(ctx, piece.File)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(piece.Offset, io.SeekStart); err != nil {
		return err
	}
	return ReadLines(file, piece, progress, visit)
}
