package shuffle

import (
	"fmt"
	"io"
)

// Appender writes an output of one partition whose records keep the order in
// which they came. A Fetcher reads it like any other, if it is the only input.
type Appender struct{ w *segmentWriter }

// NewAppender returns an Appender that writes to out.
func NewAppender(out io.Writer, progress func()) Appender {
	return Appender{newSegmentWriter(out, progress)}
}

// Add copies a record. Its error may be that of an earlier one.
func (a Appender) Add(key, value []byte) error {
	a.w.add(key, value)
	return a.w.err
}

// Finish completes the output.
func (a Appender) Finish() error {
	extents := []extent{a.w.endSegment()}
	if err := a.w.flush(); err != nil {
		return err
	}
	_, err := a.w.out.Write(appendIndex(nil, extents))
	return err
}

// ReadAppended returns the records that an Appender wrote, from the file called name.
func ReadAppended(name string, file io.ReaderAt, size int64, budget Budget) (*Groups, error) {
	segment, err := readExtent(file, size, 0)
	from := namedSource{fileSource{file, segment}, name}
	if err != nil {
		return nil, from.blame(err)
	}
	records, err := newMerger([]source{from}, budget)
	return &Groups{records: records}, err
}

type namedSource struct {
	fileSource
	name string
}

func (s namedSource) blame(err error) error { return fmt.Errorf("read %s: %w", s.name, err) }
