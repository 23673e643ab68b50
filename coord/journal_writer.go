package coord

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"tusker/coord/wakeup"
)

const (
	// MaxRecordBytes is the size of the largest record.
	MaxRecordBytes = 512 << 10
	// A batch takes no more records once it has passed fullBatchBytes, which keeps it within a commit's 1 MiB.
	fullBatchBytes = 512 << 10
	// From crowdSize writers on, a commit is put off for up to crowdPatience. See awaitCrowd.
	crowdSize     = 8
	crowdPatience = time.Millisecond
)

// JournalWriter appends to a journal during one term. Records that arrive while a commit is under
// way share the next one. It is safe for concurrent use.
//
// Nothing here limits the records that wait, so callers must: each waits for its record before it
// appends another.
type JournalWriter struct {
	journal *Journal
	term    *Term
	wake    chan struct{}

	last, committed atomic.Uint64

	mu sync.Mutex
	// queue holds the uncommitted batches, oldest first. Only the newest takes records.
	queue []*queuedBatch
	// awaited is the record whose arrival ends awaitCrowd.
	awaited uint64
}

type queuedBatch struct {
	*batch
	sent      bool
	committed chan struct{}
}

func startWriter(j *Journal, t *Term, head uint64) *JournalWriter {
	w := &JournalWriter{journal: j, term: t, wake: make(chan struct{}, 1)}
	w.last.Store(head)
	w.committed.Store(head)
	go func() {
		// Records after a failed one were applied on top of it, so the term cannot go on.
		defer t.end()
		if err := w.commitBatches(); !errors.Is(err, ErrDeposed) {
			slog.Error("resigning, because the journal cannot be written", "member", t.member.ID, "error", err)
		}
	}()
	return w
}

// Append queues a copy of record and returns its number. It never blocks, so that it can be called
// under the lock that orders the records. A record over MaxRecordBytes is the caller's bug.
func (w *JournalWriter) Append(record []byte) uint64 {
	if len(record) > MaxRecordBytes {
		panic(fmt.Sprintf("journal record of %d bytes", len(record)))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if n := len(w.queue); n == 0 || w.queue[n-1].sent || len(w.queue[n-1].encoded) >= fullBatchBytes {
		w.queue = append(w.queue, &queuedBatch{batch: newBatch(w.last.Load() + 1), committed: make(chan struct{})})
		wakeup.Send(w.wake)
	}
	w.queue[len(w.queue)-1].add(record)
	seq := w.last.Add(1)
	if seq == w.awaited {
		wakeup.Send(w.wake)
	}
	return seq
}

// Last returns the number of the last record that was appended.
func (w *JournalWriter) Last() uint64 { return w.last.Load() }

// Wait returns nil once the record numbered seq, and so every earlier one, is committed.
// It returns ErrDeposed if the term ends first.
func (w *JournalWriter) Wait(ctx context.Context, seq uint64) error {
	if seq <= w.committed.Load() {
		return nil
	}
	committed := w.signalFor(seq)
	if committed == nil {
		return nil
	}
	select {
	case <-committed:
		return nil
	case <-w.term.ctx.Done():
		return ErrDeposed
	case <-ctx.Done():
		return w.term.whyEnded(ctx)
	}
}

// signalFor returns nil if the record has been committed meanwhile.
func (w *JournalWriter) signalFor(seq uint64) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if seq <= w.committed.Load() {
		return nil
	}
	for _, queued := range w.queue {
		if seq <= queued.last {
			return queued.committed
		}
	}
	panic(fmt.Sprintf("waiting for journal record %d, which was never appended", seq))
}

func (w *JournalWriter) commitBatches() error {
	for {
		next := w.oldest()
		if next == nil {
			select {
			case <-w.wake:
				continue
			case <-w.term.ctx.Done():
				return ErrDeposed
			}
		}
		if err := w.term.Commit(w.term.ctx, Put(w.journal.batchKey(next.last), next.seal())); err != nil {
			return err
		}
		w.mu.Lock()
		released := next.last - w.committed.Swap(next.last)
		w.awaited = w.last.Load() + released
		w.queue[0], w.queue = nil, w.queue[1:]
		w.mu.Unlock()
		close(next.committed)
		if w.awaited-next.last >= crowdSize {
			w.awaitCrowd()
		}
	}
}

// awaitCrowd gives the writers that a commit has released a moment to come back. Otherwise busy
// writers settle into two groups that take turns, and each waits through the other's commit too.
func (w *JournalWriter) awaitCrowd() {
	patience := time.NewTimer(crowdPatience)
	defer patience.Stop()
	for w.last.Load() < w.awaited {
		select {
		case <-w.wake:
		case <-patience.C:
			return
		}
	}
}

// oldest closes the oldest queued batch to further records and returns it.
func (w *JournalWriter) oldest() *queuedBatch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		return nil
	}
	w.queue[0].sent = true
	return w.queue[0]
}
