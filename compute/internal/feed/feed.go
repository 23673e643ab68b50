// Package feed makes every source look replayable. A source.Replayable is passed
// through, and a source.Receiver runs in the driver, behind a write-ahead log.
//
// The log is a folder of segments, named by their order and by the number of their
// first record. Only the last can be open. A record is planned, and its receiver told,
// only after it is synced. A successor, once it has fenced the folder by renaming a parent,
// seals that segment before it reads it. From then on the predecessor can
// neither sync nor start a segment, so it acknowledges nothing that the successor
// does not see. An unfinished frame at a segment's end was never acknowledged, and is
// ignored. Any other damage is an error.
package feed

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"tusker/compute/internal/store"
	"tusker/compute/source"
)

// labelVersion covers the label on positions and parts, and what follows it in the log's.
const labelVersion = 1

// Batch is the input between two positions.
type Batch = source.Batch

// Feed is the driver's end of a source. Its methods may run concurrently.
type Feed struct {
	files  store.Store
	kind   string
	replay source.Replayable // Nil for a receiver.

	log      *writeAheadLog
	stop     context.CancelFunc
	received chan struct{} // Closed when the receiver has returned.
}

// Open is for the driver. dir is an existing folder in the stream's checkpoint, and from
// the last committed position, or nil at the very first start. A receiver runs until
// Close, or until ctx ends.
func Open(ctx context.Context, files store.Store, dir string, s source.Source, from []byte) (*Feed, error) {
	return open(ctx, files, dir, s, from, defaultBounds)
}

func open(ctx context.Context, files store.Store, dir string, s source.Source, from []byte, b bounds) (*Feed, error) {
	if err := Check(s); err != nil {
		return nil, err
	}
	f := &Feed{files: files, kind: s.Kind()}
	from, err := unlabel(f.kind, from)
	if err != nil {
		return nil, err
	}
	if replay, ok := s.(source.Replayable); ok {
		f.replay = replay
		return f, nil
	}
	next, err := parsePosition(from)
	if err == nil {
		f.log, err = openLog(ctx, files, dir, next, b)
	}
	if err != nil {
		return nil, blame(f.kind, err)
	}
	ctx, f.stop = context.WithCancel(ctx)
	f.received = make(chan struct{})
	go func() {
		defer close(f.received)
		// A receiver that returns nil has no more to give, which is no failure.
		if err := s.(source.Receiver).Receive(ctx, f.log.append); err != nil && ctx.Err() == nil {
			f.log.fail(err)
		}
	}()
	go func() {
		// A receiver that can store nothing must make way for its successor's.
		select {
		case <-f.log.failed:
			f.stop()
		case <-f.received:
		}
	}()
	return f, nil
}

// Check refuses what is no source.
func Check(s source.Source) error {
	switch s.(type) {
	case source.Replayable, source.Receiver:
		if kind := s.Kind(); kind == "" || strings.Contains(kind, "\n") {
			return fmt.Errorf("the Kind of the source %T is %q; it must be one line of text", s, kind)
		}
		return nil
	}
	return fmt.Errorf("the source %T is neither a source.Replayable nor a source.Receiver", s)
}

// Plan returns the input after from that is there now: at most about limit records, cut for
// about parallelism tasks. A limit of zero leaves only the source's own bound in bytes.
// To may differ from from without any Parts, and always does if from is nil. Plan
// also returns a receiver's fatal error.
func (f *Feed) Plan(ctx context.Context, from []byte, limit int64, parallelism int) (batch Batch, err error) {
	if from, err = unlabel(f.kind, from); err != nil {
		return Batch{}, err
	}
	if limit <= 0 {
		limit = math.MaxInt64
	}
	request := source.Request{From: from, Limit: limit, Parallelism: max(parallelism, 1)}
	if f.replay != nil {
		batch, err = f.replay.Plan(ctx, filesFor(ctx, f.files), request)
	} else {
		batch, err = f.log.plan(request)
	}
	if err == nil && len(batch.To) == 0 {
		err = errors.New("its Plan returned no position in To")
	}
	if err != nil {
		return Batch{}, blame(f.kind, err)
	}
	labelled := Batch{To: label(f.kind, batch.To), Lag: batch.Lag}
	for _, part := range batch.Parts {
		labelled.Parts = append(labelled.Parts, label(f.kind, part))
	}
	return labelled, nil
}

// Await is for one goroutine that reads a receiver. It returns when records may have been stored since
// its last return, or the receiver has ended. An error is the receiver's, the log's or that of ctx.
func (f *Feed) Await(ctx context.Context) (ended bool, err error) {
	select {
	case <-f.log.grown:
	case <-f.received:
		ended = true
	case <-f.log.failed:
	case <-ctx.Done():
	}
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	return ended, cmp.Or(ctx.Err(), blame(f.kind, f.log.err))
}

// Failed is closed once a receiver or its log has failed, and Await then says why.
func (f *Feed) Failed() <-chan struct{} {
	if f.replay != nil {
		return nil
	}
	return f.log.failed
}

// Commit says that everything up to position is done with for good.
func (f *Feed) Commit(ctx context.Context, position []byte) error {
	position, err := unlabel(f.kind, position)
	switch {
	case err != nil || position == nil:
		return err
	case f.replay != nil:
		return blame(f.kind, f.replay.Commit(ctx, filesFor(ctx, f.files), position))
	}
	next, err := parsePosition(position)
	if err == nil {
		err = f.log.trim(ctx, next)
	}
	return blame(f.kind, err)
}

// Close stops a receiver. What it stored stays in the log for the next Open.
func (f *Feed) Close() error {
	if f.replay != nil {
		return nil
	}
	f.stop()
	<-f.received
	return blame(f.kind, f.log.close())
}

// Read is for executors. emit may panic.
func Read(ctx context.Context, files store.Store, dir string, s source.Source, part []byte, emit func(source.Record)) error {
	err := Check(s)
	if err == nil {
		part, err = unlabel(s.Kind(), part)
	}
	if err != nil {
		return err
	}
	if replay, ok := s.(source.Replayable); ok {
		return blame(s.Kind(), replay.Read(ctx, filesFor(ctx, files), part, emit))
	}
	return blame(s.Kind(), readLog(ctx, files, dir, part, emit))
}

func blame(kind string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s source: %w", kind, err)
}

func label(kind string, data []byte) []byte {
	return append(fmt.Appendf(nil, "%d %s\n", labelVersion, kind), data...)
}

func unlabel(kind string, labelled []byte) ([]byte, error) {
	if len(labelled) == 0 {
		return nil, nil
	}
	line, data, found := bytes.Cut(labelled, []byte("\n"))
	number, owner, _ := strings.Cut(string(line), " ")
	switch version, err := strconv.Atoi(number); {
	case err != nil || !found || version < 1:
		return nil, errors.New("the source's stored position is damaged")
	case version > labelVersion:
		return nil, fmt.Errorf("the source's stored position has version %d, but this program knows only %d; build it with a newer Tusker", version, labelVersion)
	case owner != kind:
		return nil, fmt.Errorf("the stored position is that of a source of kind %q, not %q; use that source again, or a new checkpoint", owner, kind)
	}
	return data, nil
}

// sourceFS adds to the file system what source.Directory asks of it.
type sourceFS struct {
	fs.FS
	ctx   context.Context
	files store.Store
}

func filesFor(ctx context.Context, files store.Store) fs.FS {
	return sourceFS{files.FS(ctx), ctx, files}
}

func (s sourceFS) Stat(name string) (fs.FileInfo, error)      { return fs.Stat(s.FS, name) }
func (s sourceFS) ReadDir(name string) ([]fs.DirEntry, error) { return fs.ReadDir(s.FS, name) }
func (s sourceFS) Abs(name string) string                     { return s.files.Abs(name) }

func (s sourceFS) IsClosed(name string) (bool, error) {
	if cluster, ok := s.files.(interface {
		IsClosed(context.Context, string) (bool, error)
	}); ok {
		return cluster.IsClosed(s.ctx, "/"+name)
	}
	return true, nil
}
