package format

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"tusker/compute/internal/compression"
	"tusker/compute/internal/store"
	"tusker/compute/internal/textinput"
)

const maxRecordBytes = textinput.MaxLineBytes

// errPastHeader stops the reading of a file's start for a piece that is further on.
var errPastHeader = errors.New("past the header")

// csvReader gathers lines until their quotes are closed, and has encoding/csv
// split each such record. So lines end as they do in text files, cut or not.
type csvReader[T any] struct {
	*csvLayout[T]
	emit func(T)

	at, start position     // of the latest line, and of its record
	quoted    bool         // whether a quote is open
	pending   bytes.Buffer // what parser reads next
	parser    *csv.Reader

	columns []int // by field; nil until the header has been read
	width   int   // how many cells a record has
	record  T
}

func (l *csvLayout[T]) read(file store.File, piece textinput.Piece, progress func(), emit func(T)) error {
	if piece.FileSize == 0 {
		return nil
	}
	r := &csvReader[T]{csvLayout: l, emit: emit}
	r.parser = csv.NewReader(&r.pending)
	r.parser.Comma, r.parser.FieldsPerRecord, r.parser.ReuseRecord = l.Comma, -1, true
	if l.NoHeader {
		for r.width = 0; r.width < len(l.fields); r.width++ {
			r.columns = append(r.columns, r.width)
		}
	}
	text, raw, err := openText(file, piece)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", piece.File, err)
	case raw && piece.Length < piece.FileSize:
		return r.readCut(text, file, piece, progress)
	case piece.Offset > 0: // It cannot be cut after all, and the first piece takes it whole.
		return nil
	}
	if err := textinput.ReadStream(text, piece.File, progress, r.addLine); err != nil || !r.quoted {
		return err
	}
	return r.endRecord()
}

// openText decompresses a file, and decodes it if it is marked as UTF-16. raw means that it did neither.
func openText(file io.Reader, piece textinput.Piece) (text io.Reader, raw bool, err error) {
	text = newSizedReader(file, piece.FileSize)
	method := compression.Of(piece.File)
	if method != nil {
		text = method.NewReader(text)
	}
	buffered := bufio.NewReader(text)
	mark, err := buffered.Peek(2)
	if err != nil && err != io.EOF {
		return nil, false, err
	}
	if string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff" {
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(buffered), false, nil
	}
	return buffered, method == nil, nil
}

// readCut reads the header from start, and then the piece.
func (r *csvReader[T]) readCut(start io.Reader, file store.File, piece textinput.Piece, progress func()) error {
	header := int64(-1)
	if piece.Offset > 0 && !r.NoHeader {
		err := textinput.ReadStream(start, piece.File, progress, func(line textinput.Line) error {
			header = line.Offset
			if err := r.addLine(line); err != nil || r.columns == nil {
				return err
			}
			return errPastHeader
		})
		if !errors.Is(err, errPastHeader) {
			return err
		}
		r.at = position{}
	}
	return readLines(file, piece, progress, func(line textinput.Line) error {
		if line.Offset <= header {
			return nil
		}
		return r.addLine(line)
	})
}

func (r *csvReader[T]) addLine(line textinput.Line) error {
	r.at.advance(line)
	if !r.quoted {
		if line.Text == "" || r.Comma != ' ' && strings.TrimLeft(line.Text, " ") == "" {
			return nil
		}
		r.start = r.at
	}
	if r.pending.Len()+len(line.Text) > maxRecordBytes {
		return fmt.Errorf("%s starts a record that is longer than the limit of %d MiB; look there for a quote that is not closed", r.start, maxRecordBytes>>20)
	}
	r.pending.WriteString(line.Text)
	r.pending.WriteByte('\n')
	r.quoted = r.quoted != (strings.Count(line.Text, `"`)%2 == 1)
	if r.quoted && !r.OneLine {
		return nil
	}
	return r.endRecord()
}

func (r *csvReader[T]) endRecord() error {
	text := r.pending.Bytes()
	cells, err := r.parser.Read()
	switch {
	case err != nil:
		return r.explain(err, len(cells), text)
	case r.columns == nil:
		return r.readHeader(cells)
	case len(cells) < r.width:
		return fmt.Errorf("%s has %d of the %d columns: %s%s", r.start, len(cells), r.width, listColumns(cells), r.separatorHint(cells))
	case !r.NoHeader && slices.ContainsFunc(cells[r.width:], func(text string) bool { return text != "" }):
		return fmt.Errorf("%s has %d columns, but the header has %d; put quotes around a value that holds %q: %s", r.start, len(cells), r.width, r.Comma, listColumns(cells))
	}
	value := reflect.ValueOf(&r.record).Elem()
	value.SetZero()
	for i, f := range r.fields {
		text := cells[r.columns[i]]
		if err := r.cells[i].parse(text, value.FieldByIndex(f.index)); err != nil {
			if strings.TrimSpace(text) == "" {
				return fmt.Errorf("%s: the column %q is empty; to allow that, make the field %s a pointer", r.start, f.column, f.name)
			}
			return fmt.Errorf("%s: the column %q holds %s: %s", r.start, f.column, quote(text), reason(err))
		}
	}
	r.emit(r.record)
	return nil
}

// explain words the parser's error, which came after so many good cells of text.
func (r *csvReader[T]) explain(err error, good int, text []byte) error {
	start := strings.TrimSuffix(string(text[:min(len(text), 2*maxQuotedBytes)]), "\n")
	problem := "has a quote that is not closed, or text after its closing quote"
	switch {
	case errors.Is(err, csv.ErrBareQuote):
		problem = "has a quote, so it must be in quotes itself, with that one doubled"
	case r.quoted && r.OneLine:
		problem = "has a quote that is not closed on its line; if fields hold line breaks, leave out OneLine"
	}
	hint := ""
	if !strings.ContainsRune(start, r.Comma) {
		hint = r.separatorHint([]string{start})
	}
	return fmt.Errorf("%s: column %d %s: %s%s", r.start, good+1, problem, quote(start), hint)
}

func (r *csvReader[T]) readHeader(names []string) error {
	r.width = len(names)
	for _, f := range r.fields {
		at, err := f.findIn(names)
		if err != nil {
			return fmt.Errorf("%s, the header: %w%s", r.start, err, r.separatorHint(names))
		}
		r.columns = append(r.columns, at)
	}
	return nil
}

// separatorHint ends a message about cells that were split in the wrong places, if they seem so.
func (r *csvReader[T]) separatorHint(cells []string) string {
	for _, other := range ",;\t|" {
		if other != r.Comma && slices.ContainsFunc(cells, func(text string) bool { return strings.ContainsRune(text, other) }) {
			return fmt.Sprintf("; if %q separates the columns, set Comma to it", other)
		}
	}
	return ""
}
