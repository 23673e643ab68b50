package format

import (
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/parquet-go/parquet-go"
	metadata "github.com/parquet-go/parquet-go/format"

	"tusker/compute/internal/store"
	"tusker/compute/internal/textinput"
)

// cursorValues is how many values of a column are decoded at a time.
const cursorValues = 256

type parquetReader[T any] struct{ columns int }

func (r parquetReader[T]) read(file store.File, piece textinput.Piece, progress func(), emit func(T)) (err error) {
	if piece.FileSize == 0 {
		return nil
	}
	source := &parquetSource{file: file, progress: progress}
	defer func() {
		if source.inCaller {
			return
		}
		if cause := recover(); cause != nil { // The library trusts some of the numbers in a file.
			err = damaged(fmt.Errorf("%v", cause))
		}
		if source.err != nil {
			err = source.err
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", piece.File, err)
		}
	}()
	// Each column has a buffer, and each filling of one is a request to a datanode.
	bufferBytes := min(max(16<<20/r.columns, 32<<10), 1<<20)
	f, err := parquet.OpenFile(source, piece.FileSize, parquet.ReadBufferSize(bufferBytes), parquet.OptimisticRead(true),
		parquet.SkipMagicBytes(true), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return damaged(err)
	}
	var (
		a        assembler
		record   T
		firstRow int64
	)
	value := reflect.ValueOf(&record).Elem()
	assemble, err := a.group(value.Type(), typeName(value.Type()), f.Root())
	if err != nil {
		return err
	}
	for i, group := range f.RowGroups() {
		if middle := middleOf(&f.Metadata().RowGroups[i], piece.FileSize); piece.Offset <= middle && middle < piece.Offset+piece.Length {
			a.open(group)
			for row := range group.NumRows() {
				value.SetZero()
				if err := assemble(value); err != nil {
					return fmt.Errorf("row %d: %w", firstRow+row+1, err)
				}
				source.inCaller = true
				emit(record)
				source.inCaller = false
			}
			if err := a.close(); err != nil {
				return err
			}
		}
		firstRow += group.NumRows()
	}
	return nil
}

// middleOf returns the byte that decides which piece owns a row group. It is in the file, whatever the footer says.
func middleOf(group *metadata.RowGroup, fileSize int64) int64 {
	first, last := &group.Columns[0].MetaData, &group.Columns[len(group.Columns)-1].MetaData
	return min(max((first.DataPageOffset+last.DataPageOffset+last.TotalCompressedSize)/2, 0), fileSize-1)
}

func damaged(err error) error {
	return fmt.Errorf("it is damaged, or not in Parquet format: %s", reason(err))
}

// parquetSource tells what goes wrong outside the library from what is wrong with a file.
type parquetSource struct {
	file     store.File
	progress func()
	err      error // of a read
	inCaller bool  // so a panic is not ours to stop
}

func (s *parquetSource) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, errors.New("it points before its own start")
	}
	s.inCaller = true
	n, err := s.file.ReadAt(p, offset)
	s.progress()
	s.inCaller = false
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a broken connection.
		s.err = err
	}
	return n, err
}

// cursor goes through the values of one leaf column in a row group.
type cursor struct {
	column *parquet.Column
	pages  parquet.Pages
	page   parquet.Page
	values parquet.ValueReader // of page, until its end
	buffer [cursorValues]parquet.Value
	ready  []parquet.Value // which point into page
}

// more reports whether there is another value, and makes it ready.
func (c *cursor) more() (bool, error) {
	for len(c.ready) == 0 {
		if c.values == nil {
			parquet.Release(c.page)
			var err error
			if c.page, err = c.pages.ReadPage(); err == io.EOF { //nolint:errorlint // A wrapped EOF is a page that was cut short.
				return false, nil
			} else if err != nil {
				return false, damaged(err)
			}
			c.values = c.page.Values()
		}
		n, err := c.values.ReadValues(c.buffer[:])
		if err != nil && err != io.EOF { //nolint:errorlint // As above.
			return false, damaged(err)
		}
		if c.ready = c.buffer[:n]; n == 0 || err != nil {
			c.values = nil
		}
	}
	return true, nil
}

// peek returns a value that must be there, and is valid until the cursor is next used.
func (c *cursor) peek() (*parquet.Value, error) {
	if len(c.ready) == 0 {
		if more, err := c.more(); err != nil {
			return nil, err
		} else if !more {
			return nil, damaged(fmt.Errorf("the column %s ends early", columnName(c.column)))
		}
	}
	return &c.ready[0], nil
}

func (c *cursor) next() (*parquet.Value, error) {
	value, err := c.peek()
	if err == nil {
		c.ready = c.ready[1:]
	}
	return value, err
}
