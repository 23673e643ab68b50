package feed

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"tusker/compute/internal/store"
	"tusker/compute/source"
	"tusker/coord/wakeup"
)

const (
	// maxAppendBytes is the limit that source.Store states. It keeps a frame's length in its field.
	maxAppendBytes = 256 << 20
	// frameCost is what a frame adds to the backlog besides its bytes. It bounds the index.
	frameCost = 1 << 10
	// closePatience is how long Close waits for a file system that does not answer.
	closePatience = 10 * time.Second
)

// bounds are in bytes. Each can be passed by one frame or append.
type bounds struct {
	group   int   // Appends wait while this much waits for a sync.
	backlog int64 // And while this much is synced and not yet planned.
	segment int64
	batch   int64
}

var defaultBounds = bounds{group: 4 << 20, backlog: 1 << 30, segment: 32 << 20, batch: 128 << 20}

var errClosed = errors.New("the log is closed")

// frame is the index's entry for a synced frame.
type frame struct {
	segment      segment
	start, end   int64 // Bytes in the segment.
	first, after int64 // Numbers of records.
	weight       int64 // Of the frames up to and including this one, since the log was opened.
}

// group is the appends that will share a sync.
type group struct {
	frame  []byte
	count  int64
	synced chan struct{}
}

type writeAheadLog struct {
	files  store.Store
	dir    string
	bounds bounds

	work    chan struct{} // Wakes the writer.
	grown   chan struct{} // Wakes whoever awaits records.
	failed  chan struct{} // Closed once err is set.
	written chan error    // The writer's last word.
	abort   context.CancelFunc

	mu       sync.Mutex
	err      error
	room     chan struct{} // Closed and replaced when a waiting append may fit.
	filling  *group
	segments []segment
	frames   []frame // Those that hold a record from start on.
	start    int64   // The first record that can be planned.
	end      int64   // The record after the last that is synced.
	weight   int64   // Of all frames so far.
	planned  int64   // The weight of those that have been planned.

	// These belong to the writer.
	file    store.Writer
	current segment
	size    int64
}

// openLog takes the log over. It needs all records from start on.
func openLog(ctx context.Context, files store.Store, dir string, start int64, b bounds) (*writeAheadLog, error) {
	l := &writeAheadLog{
		files: files, dir: dir, bounds: b, start: start,
		work: make(chan struct{}, 1), grown: make(chan struct{}, 1),
		failed: make(chan struct{}), written: make(chan error, 1), room: make(chan struct{}),
	}
	if err := l.recover(ctx); err != nil {
		return nil, err
	}
	// The segment outlives ctx, so that Close can finish it.
	writing, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, abort)()
	if err := l.startSegment(writing); err != nil {
		abort()
		return nil, err
	}
	l.abort = abort
	go func() { l.written <- l.write(writing) }()
	return l, nil
}

// append is a source.Store.
func (l *writeAheadLog) append(ctx context.Context, records []source.Record) error {
	size := 0
	for _, r := range records {
		size += len(r.Key) + len(r.Value)
	}
	if size > maxAppendBytes {
		return fmt.Errorf("%d bytes were stored in one call, but the limit is %d MiB", size, maxAppendBytes>>20)
	}
	if len(records) == 0 {
		return nil
	}
	l.mu.Lock()
	for l.err != nil || l.weight-l.planned >= l.bounds.backlog || l.filling != nil && len(l.filling.frame) >= l.bounds.group {
		room := l.room
		l.mu.Unlock()
		if err := l.await(ctx, room); err != nil {
			return err
		}
		l.mu.Lock()
	}
	if l.filling == nil {
		l.filling = &group{frame: make([]byte, frameHeader, frameHeader+size+8*len(records)), synced: make(chan struct{})}
	}
	g := l.filling
	g.frame, g.count = appendRecords(g.frame, records, time.Now()), g.count+int64(len(records))
	l.mu.Unlock()
	wakeup.Send(l.work)
	return l.await(ctx, g.synced)
}

func (l *writeAheadLog) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-l.failed:
		return l.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// makeRoom needs the lock.
func (l *writeAheadLog) makeRoom() {
	close(l.room)
	l.room = make(chan struct{})
}

// fail ends the log for good. After a failed write only a successor, which
// seals the segment, can know what it holds.
func (l *writeAheadLog) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = err
		close(l.failed)
	}
}

func (l *writeAheadLog) close() error {
	l.fail(errClosed)
	defer l.abort()
	defer time.AfterFunc(closePatience, l.abort).Stop()
	err := <-l.written
	l.written <- nil // For a second call.
	return err
}

// write returns the error of closing the last segment. Others go to fail.
func (l *writeAheadLog) write(ctx context.Context) error {
	defer func() { l.file.Abort() }()
	for {
		select {
		case <-l.failed:
			return l.file.Close()
		case <-l.work:
		}
		l.mu.Lock()
		g := l.filling
		l.filling = nil
		l.makeRoom()
		l.mu.Unlock()
		if g == nil {
			continue
		}
		if err := l.sync(ctx, g); err != nil {
			l.fail(fmt.Errorf("write the log: %w", err))
			return nil
		}
	}
}

func (l *writeAheadLog) sync(ctx context.Context, g *group) error {
	finishFrame(g.frame, l.end, g.count)
	if _, err := l.file.Write(g.frame); err != nil {
		return err
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	l.mu.Lock()
	l.index(l.current, l.size, int64(len(g.frame)), g.count)
	l.mu.Unlock()
	close(g.synced)
	wakeup.Send(l.grown)

	if l.size += int64(len(g.frame)); l.size < l.bounds.segment {
		return nil
	}
	if err := l.file.Close(); err != nil {
		return err
	}
	return l.startSegment(ctx)
}

// index adds the frame that follows the log's end.
func (l *writeAheadLog) index(s segment, offset, size, count int64) {
	if l.end += count; l.end > l.start {
		l.weight += size + frameCost
		l.frames = append(l.frames, frame{s, offset, offset + size, l.end - count, l.end, l.weight})
	}
}

func (l *writeAheadLog) startSegment(ctx context.Context) error {
	next := segment{l.current.Order + 1, l.end}
	file, err := l.files.Create(ctx, path.Join(l.dir, next.name()), 0)
	if err != nil {
		return err
	}
	if _, err := file.Write(append([]byte(segmentMagic), segmentVersion)); err != nil {
		file.Abort()
		return err
	}
	l.file, l.current, l.size = file, next, int64(segmentHeader)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, next)
	return nil
}

// trim removes the segments that hold only records before start. The last
// one always stays, since its name says where the log ends.
func (l *writeAheadLog) trim(ctx context.Context, start int64) error {
	l.mu.Lock()
	if end := l.end; start > end {
		l.mu.Unlock()
		return fmt.Errorf("record %d was committed, but the log ends at %d", start, end)
	}
	l.start = max(l.start, start)
	l.frames = l.frames[l.frameOf(l.start):]
	segments := slices.Clone(l.segments)
	l.mu.Unlock()

	for ; len(segments) > 1 && segments[1].First <= start; segments = segments[1:] {
		if err := l.files.RemoveAll(ctx, path.Join(l.dir, segments[0].name())); err != nil {
			return err
		}
		l.mu.Lock()
		l.segments = slices.DeleteFunc(l.segments, func(s segment) bool { return s == segments[0] })
		l.mu.Unlock()
	}
	return nil
}
