package sourcespout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"tusker/compute/internal/feed"
	"tusker/compute/internal/tuples"
	"tusker/compute/source"
)

const (
	// batchRecords spreads the cost of a plan, and keeps Kafka's partitions roughly abreast.
	batchRecords   = 1 << 16
	commitInterval = 500 * time.Millisecond
	closePatience  = 5 * time.Second

	// A replayable source that has nothing new is asked again after a pause that doubles between these.
	firstPoll, lastPoll = 2 * time.Millisecond, 200 * time.Millisecond
	// If its answers are slow, as for a large folder, the pause is so many times as long, up to slowPoll.
	pollRatio, slowPoll = 4, 2 * time.Second
)

// session lasts from one claim of the folder until that is lost, or a receiver fails.
type session struct {
	*spout
	ctx        context.Context
	stop       context.CancelCauseFunc
	folder     *folder
	feed       *feed.Feed
	replayable bool
	ledger     ledger
	emitted    mark
	fixed      bool // The folder has a position.

	// stored belongs to the goroutine that commits, until that closes stopped.
	stored  mark
	stopped chan struct{}
}

func openSession(ctx context.Context, spout *spout, f *folder) (*session, error) {
	at, err := f.load(ctx, spout.source.Kind())
	if err != nil {
		return nil, err
	}
	s := &session{spout: spout, folder: f, emitted: at, fixed: at.valid(), stored: at, stopped: make(chan struct{})}
	_, s.replayable = s.source.(source.Replayable)
	s.ctx, s.stop = context.WithCancelCause(ctx)
	if s.feed, err = feed.Open(s.ctx, f.files, f.log(), s.source, at.Position); err != nil {
		s.stop(err)
		return nil, err
	}
	if !s.replayable {
		// Each opening starts a segment, which a receiver that keeps failing would pile up.
		if err := s.feed.Commit(s.ctx, at.Position); err != nil {
			s.task.Report(err)
		}
	}
	s.ledger.complete = at
	go s.keepCommitting()
	return s, nil
}

// try meets the errors of a source that is wrong, without emitting.
func (s *session) try() error {
	var err error
	if s.emitted.Batch == nil {
		_, err = s.plan()
	} else {
		_, err = s.feed.Plan(s.ctx, s.emitted.Batch.To, 1, 1)
	}
	if err != nil || s.replayable {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, receiverTrial)
	defer cancel()
	if _, err := s.feed.Await(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// read returns nil when a receiver has given all that it has, or a local run has caught up.
func (s *session) read() error {
	ended, poll := false, firstPoll
	for {
		if s.emitted.Batch != nil {
			if err := s.awaitActive(); err != nil {
				return err
			}
			if err := s.emitBatch(); err != nil {
				return err
			}
			poll = firstPoll
		}
		asked := time.Now()
		lag, err := s.plan()
		switch {
		case err != nil:
			return err
		case s.emitted.Batch != nil:
		case ended, s.replayable && lag == 0 && s.task.Environment().Local:
			return nil
		case s.replayable:
			select {
			case <-time.After(max(poll, min(pollRatio*time.Since(asked), slowPoll))):
				poll = min(2*poll, lastPoll)
			case <-s.ctx.Done():
				return s.ctx.Err()
			}
		default:
			if ended, err = s.feed.Await(s.ctx); err != nil {
				return err
			}
		}
	}
}

// plan moves s.emitted to the start of the next batch, or to a later position if there is none.
func (s *session) plan() (lag int64, err error) {
	defer s.reportSilence()()
	from := s.emitted.Position
	planned, err := s.feed.Plan(s.ctx, from, batchRecords, 1)
	if err != nil {
		return 0, err
	}
	next := mark{Position: planned.To}
	if len(planned.Parts) > 0 {
		next = mark{Position: from, Batch: &batch{planned.To, planned.Parts}}
	}
	if s.emitted = next; next.Batch == nil && !bytes.Equal(from, next.Position) {
		if err = s.fixStart(); err == nil {
			s.ledger.pass(next)
		}
	}
	return planned.Lag, err
}

// fixStart stores the very first plan, which says where "latest" is. Nothing else is being stored yet.
func (s *session) fixStart() error {
	if s.fixed {
		return nil
	}
	err := s.folder.explain(s.folder.save(s.ctx, s.source.Kind(), s.emitted))
	if s.fixed = err == nil; err != nil {
		s.stop(err)
	}
	return err
}

// awaitActive keeps a submission that fails from leaving a batch for the next one, whose source may have been corrected.
func (s *session) awaitActive() error {
	for !s.task.Active() {
		select {
		case <-s.task.Changed():
		case <-s.feed.Failed():
			_, err := s.feed.Await(s.ctx)
			return err
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	return s.fixStart()
}

// emitBatch passes over what has been emitted before, unless that has changed, as a compacted topic may.
func (s *session) emitBatch() error {
	before, at := s.emitted, mark{Position: s.emitted.Position, Batch: s.emitted.Batch}
	same := before.Done == 0
	// A record that waits to be emitted must not hold back those before it, which a kill would then repeat.
	emission := tuples.Emission{Enter: func() func() { return s.ledger.add(at) }}
	for _, part := range at.Batch.Parts {
		err := feed.Read(s.ctx, s.folder.files, s.folder.log(), s.source, part, func(r source.Record) {
			at.Done, at.Origin, at.Offset = at.Done+1, r.Origin, r.Offset
			switch {
			case at.Done == before.Done:
				same = at.Origin == before.Origin && at.Offset == before.Offset
			case same && s.ctx.Err() == nil:
				s.emit(s.task, r, emission)
				s.emitted = at
			}
		})
		// The task's context ends just before the session's, and from then on emit drops records.
		if err = errors.Join(err, cmp.Or(s.ctx.Err(), s.task.Context().Err())); err != nil {
			return err
		}
	}
	if !same {
		s.emitted = mark{Position: at.Position, Batch: at.Batch}
		return s.emitBatch()
	}
	s.emitted = mark{Position: at.Batch.To}
	s.ledger.pass(s.emitted)
	return nil
}

func (s *session) keepCommitting() {
	defer close(s.stopped)
	ticker := time.NewTicker(commitInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-s.ctx.Done():
			return
		}
		if err := s.commit(s.ctx); errors.Is(err, errTakenOver) {
			s.stop(err)
		} else if err != nil && s.ctx.Err() == nil {
			s.task.Report(err)
		}
	}
}

func (s *session) commit(ctx context.Context) error {
	at := s.ledger.settle()
	moved := !bytes.Equal(at.Position, s.stored.Position)
	if !moved && at.Batch == s.stored.Batch && at.Done == s.stored.Done {
		return nil
	}
	if err := s.folder.save(ctx, s.source.Kind(), at); err != nil {
		return s.folder.explain(fmt.Errorf("store the position: %w", err))
	}
	if s.stored = at; moved {
		return s.feed.Commit(ctx, at.Position)
	}
	return nil
}

func (s *session) close() error {
	s.stop(nil)
	<-s.stopped
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), closePatience)
	defer cancel()
	err := s.commit(ctx)
	if errors.Is(err, errTakenOver) {
		_ = s.feed.Close() // The successor has sealed the log.
		return nil
	}
	return errors.Join(err, s.feed.Close())
}
