package feed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"path"
)

const readBufferBytes = 64 << 10

// recover seals the predecessor's segment, and checks and indexes all from l.start on.
func (l *writeAheadLog) recover(ctx context.Context) error {
	names, err := l.files.List(ctx, l.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if s, ok := parseSegment(name); ok {
			l.segments = append(l.segments, s)
		}
	}
	needed := l.segments
	for len(needed) > 1 && needed[1].First <= l.start {
		needed = needed[1:]
	}
	if len(needed) > 0 {
		l.current, l.end = needed[len(needed)-1], min(needed[0].First, l.start)
		if err := l.files.Seal(ctx, path.Join(l.dir, l.current.name())); err != nil {
			return fmt.Errorf("take the log from the previous driver: %w", err)
		}
	}
	for _, s := range needed {
		if s.First != l.end {
			return l.lost(s.First)
		}
		if err := l.scan(ctx, s); err != nil {
			return fmt.Errorf("the log's segment %s: %w", path.Join(l.dir, s.name()), err)
		}
	}
	if l.end < l.start {
		return l.lost(l.start)
	}
	return nil
}

func (l *writeAheadLog) lost(next int64) error {
	return fmt.Errorf("the log in %s breaks off at record %d instead of %d: a segment was removed or cut short; restore it, or start the stream with a new checkpoint", l.dir, l.end, next)
}

func (l *writeAheadLog) scan(ctx context.Context, s segment) error {
	file, err := l.files.Open(ctx, path.Join(l.dir, s.name()))
	if err != nil {
		return err
	}
	defer file.Close()
	offset, in := int64(0), bufio.NewReaderSize(file, readBufferBytes)
	if err = checkSegmentHeader(file, file.Size()); err == nil {
		offset = int64(segmentHeader)
		_, err = in.Discard(segmentHeader)
	}
	for err == nil {
		var records []byte
		var count int64
		if records, count, err = readFrame(in, file.Size()-offset, l.end); err == nil {
			size := int64(frameHeader + len(records))
			l.index(s, offset, size, count)
			offset += size
		}
	}
	if errors.Is(err, errTorn) {
		return nil // If that lost a synced record, the next segment's name shows it.
	}
	return fmt.Errorf("at byte %d: %w", offset, err)
}
