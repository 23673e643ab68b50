package format

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"tusker/compute/internal/store"
	"tusker/compute/internal/textinput"
)

const (
	writeBufferBytes = 256 << 10
	// maxQuotedBytes is how much of a value a message shows.
	maxQuotedBytes = 80
	byteOrderMark  = "\ufeff"
)

// Text has a record on each line. It refuses to write one that would be read as two.
func Text() Format[string] {
	return Format[string]{Lines: true, Read: readText, Write: writeText}
}

func readText(file store.File, piece textinput.Piece, progress func(), emit func(string)) error {
	return readLines(file, piece, progress, func(line textinput.Line) error {
		emit(line.Text)
		return nil
	})
}

func writeText(out io.Writer) (add func(string) error, finish func() error) {
	w := bufio.NewWriterSize(out, writeBufferBytes)
	return func(line string) error {
		if hasLineBreak(line) {
			return fmt.Errorf("the record %s holds a line break, so it is not one line of text; split it, or save it in another format", quote(line))
		}
		if _, err := w.WriteString(line); err != nil {
			return err
		}
		return w.WriteByte('\n')
	}, w.Flush
}

// hasLineBreak is several times faster than strings.ContainsAny.
func hasLineBreak(s string) bool {
	return strings.IndexByte(s, '\n') >= 0 || strings.IndexByte(s, '\r') >= 0
}

func readLines(file store.File, piece textinput.Piece, progress func(), visit func(textinput.Line) error) error {
	if _, err := file.Seek(piece.Offset, io.SeekStart); err != nil {
		return fmt.Errorf("%s: %w", piece.File, err)
	}
	return textinput.ReadLines(file, piece, progress, visit)
}

var errShrunk = errors.New("it is shorter than when the job was submitted")

// sizedReader reads a file that must still have so many bytes.
type sizedReader struct{ io.LimitedReader }

func newSizedReader(file io.Reader, size int64) *sizedReader {
	return &sizedReader{io.LimitedReader{R: file, N: size}}
}

func (r *sizedReader) Read(p []byte) (int, error) {
	n, err := r.LimitedReader.Read(p)
	if err == io.EOF && r.N > 0 { //nolint:errorlint // A wrapped EOF is a broken connection.
		err = errShrunk
	}
	return n, err
}

// position is where a record starts. Only a file's first piece knows its line.
type position struct {
	file         string
	line, offset int64
}

// advance moves to the next line of a piece.
func (p *position) advance(line textinput.Line) {
	p.file, p.offset = line.File, line.Offset
	if p.line > 0 || line.Offset == 0 {
		p.line++
	}
}

func (p position) String() string {
	if p.line == 0 {
		return fmt.Sprintf("%s: the line at byte %d", p.file, p.offset)
	}
	return fmt.Sprintf("%s: line %d", p.file, p.line)
}

// clip shortens text for a message.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for range utf8.UTFMax - 1 {
		if !utf8.RuneStart(text[limit]) {
			limit--
		}
	}
	return text[:limit] + "…"
}

func quote(value string) string { return fmt.Sprintf("%q", clip(value, maxQuotedBytes)) }

// reason is the text of an error from a decoder, which may repeat a value of any length.
func reason(err error) string { return clip(err.Error(), 3*maxQuotedBytes) }
