package feed

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"sort"
	"strconv"

	"tusker/compute/internal/store"
	"tusker/compute/source"
)

// A part is worth a task of its own with so many records, or with so many bytes.
const (
	minPartRecords = 256
	minPartBytes   = 256 << 10
)

// span is a part's records in one segment.
type span struct {
	Segment segment `json:"segment"`
	Start   int64   `json:"start"` // The byte at which the frame with the record From starts.
	First   int64   `json:"first"` // That frame's first record.
	From    int64   `json:"from"`
	To      int64   `json:"to"`
}

// parsePosition returns the number of the next record.
func parsePosition(position []byte) (int64, error) {
	if position == nil {
		return 0, nil
	}
	next, err := strconv.ParseUint(string(position), 10, 63)
	if err != nil {
		return 0, fmt.Errorf("the stored position is damaged: %w", err)
	}
	return int64(next), nil
}

// frameOf returns the index of the frame that holds a record, or len(l.frames).
func (l *writeAheadLog) frameOf(record int64) int {
	return sort.Search(len(l.frames), func(i int) bool { return l.frames[i].after > record })
}

func (l *writeAheadLog) plan(r source.Request) (Batch, error) {
	from, err := parsePosition(r.From)
	if err != nil {
		return Batch{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return Batch{}, l.err
	}
	if from < l.start || from > l.end {
		return Batch{}, fmt.Errorf("the position is record %d, but the log in %s runs from %d to %d", from, l.dir, l.start, l.end)
	}
	to, bytes, limit := from, int64(0), from+min(r.Limit, l.end-from)
	for _, f := range l.frames[l.frameOf(from):] {
		if to == limit || bytes >= l.bounds.batch {
			break
		}
		to, bytes = min(f.after, limit), bytes+f.end-f.start
		l.planned = max(l.planned, f.weight)
	}
	l.makeRoom()

	batch := Batch{To: strconv.AppendInt(nil, to, 10), Lag: l.end - to}
	count := to - from
	parts := min(int64(r.Parallelism), count, max(1, count/minPartRecords, bytes/minPartBytes))
	for i := range parts {
		part, err := json.Marshal(l.spans(from+count*i/parts, from+count*(i+1)/parts))
		if err != nil {
			return Batch{}, err
		}
		batch.Parts = append(batch.Parts, part)
	}
	return batch, nil
}

func (l *writeAheadLog) spans(from, to int64) (spans []span) {
	for _, f := range l.frames[l.frameOf(from) : l.frameOf(to-1)+1] {
		if len(spans) == 0 || spans[len(spans)-1].Segment != f.segment {
			spans = append(spans, span{Segment: f.segment, Start: f.start, First: f.first, From: max(from, f.first)})
		}
		spans[len(spans)-1].To = min(to, f.after)
	}
	return spans
}

func readLog(ctx context.Context, files store.Store, dir string, part []byte, emit func(source.Record)) error {
	var spans []span
	if err := json.Unmarshal(part, &spans); err != nil {
		return fmt.Errorf("the stored range is damaged: %w", err)
	}
	for _, s := range spans {
		name := path.Join(dir, s.Segment.name())
		if err := s.read(ctx, files, name, emit); err != nil {
			return fmt.Errorf("records %d to %d of the log's segment %s: %w", s.From, s.To, name, err)
		}
	}
	return nil
}

func (s span) read(ctx context.Context, files store.Store, name string, emit func(source.Record)) error {
	file, err := files.Open(ctx, name)
	if err != nil {
		return err
	}
	defer file.Close()
	// The driver that planned the span has checked the segment's header.
	if _, err := file.Seek(s.Start, io.SeekStart); err != nil {
		return err
	}
	in, left := bufio.NewReaderSize(file, readBufferBytes), file.Size()-s.Start
	for next := s.First; next < s.To; {
		data, count, err := readFrame(in, left, next)
		if err != nil {
			return err
		}
		left -= int64(frameHeader + len(data))
		records := recordReader{data: data}
		for after := min(next+count, s.To); next < after; next++ {
			record, err := records.next(next >= s.From)
			if err != nil {
				return err
			}
			if record.Offset = next; next >= s.From {
				emit(record)
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
