package tuples

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"tusker/compute/internal/acker"
	"tusker/coord/wakeup"
)

const (
	// A connection that is silent for silenceLimit counts as broken.
	pingInterval = time.Second
	silenceLimit = 10 * time.Second
	// writeBytes of tuples are written at once, so that no ack waits behind more.
	writeBytes      = 256 << 10
	readBufferBytes = 256 << 10
)

var errReplaced = errors.New("the worker has restarted or moved")

// session is one connection to a peer.
type session struct {
	peer      *peer
	placement uint64
	conn      net.Conn
	in        *bufio.Reader
	ctx       context.Context
	end       context.CancelCauseFunc
	writable  chan struct{}
	detached  chan struct{}
	acks      []head // the reader's

	// These are guarded by peer.mu.
	owed        map[int]int // credit, by task
	creditDue   bool
	told, heard []byte // backlogs
}

// serve carries tuples until the connection breaks or the worker stops.
func (p *peer) serve(conn net.Conn, in *bufio.Reader, placement uint64) {
	w := p.worker
	s := &session{peer: p, placement: placement, conn: conn, in: in, owed: map[int]int{}, writable: make(chan struct{}, 1), detached: make(chan struct{})}
	s.ctx, s.end = context.WithCancelCause(w.ctx)
	defer s.end(nil)
	context.AfterFunc(s.ctx, func() { _ = conn.Close() }) // That only serves to end reads and writes.
	if !p.attach(s) {
		return
	}
	var writer sync.WaitGroup
	writer.Go(func() { s.end(s.write()) })
	s.end(s.read())
	writer.Wait()
	if w.ctx.Err() == nil {
		w.Log.Warn("lost a worker; tuples that may have reached it are replayed", "worker", p.slot, "cause", context.Cause(s.ctx))
	}
	p.detach(s)
}

func (s *session) wakeWriter() {
	wakeup.Send(s.writable)
}

// credit lets the peer send more to a task. Small amounts wait for company, or for the pulse.
func (s *session) credit(task, cost int) {
	s.peer.mu.Lock()
	defer s.peer.mu.Unlock()
	if s.owed[task] += cost; s.owed[task] >= window/4 {
		s.creditDue = true
		s.wakeWriter()
	}
}

func (s *session) write() error {
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	var out []byte
	var acks []head
	var batches []*batch
	for {
		out, acks, batches = s.takeQueued(out[:0], acks[:0], batches[:0])
		for part := range slices.Chunk(acks, writeBytes/headBytes) {
			out = appendFrame(out, frameAcks, func(body []byte) []byte { return appendHeads(body, part) })
		}
		for _, b := range batches {
			out = appendBatch(out, b)
			b.recycle()
		}
		if len(out) == 0 {
			select {
			case <-s.writable:
				continue
			case <-s.ctx.Done():
				return nil
			case <-ping.C:
				out = appendFrame(out, framePing, slices.Clip)
			}
		}
		// A peer that reads nothing sends no pings either, so the reader's deadline bounds this.
		if _, err := s.conn.Write(out); err != nil {
			return err
		}
		if cap(out) > 4*writeBytes {
			out = nil
		}
	}
}

// takeQueued appends frames that are ready to out, and returns the acks and batches that come next.
func (s *session) takeQueued(out []byte, spare []head, batches []*batch) (_ []byte, acks []head, _ []*batch) {
	p := s.peer
	p.mu.Lock()
	defer p.mu.Unlock()
	out, p.control = append(out, p.control...), nil
	acks, p.acks = p.acks, spare
	if s.creditDue {
		for task, cost := range s.owed {
			out = appendFrame(out, frameCredit, func(body []byte) []byte { return appendNumbers(body, task, cost) })
		}
		clear(s.owed)
		s.creditDue = false
	}
	for size := 0; size < writeBytes && len(batches) < len(p.batches); {
		b := p.batches[len(batches)]
		batches, size = append(batches, b), size+len(b.heads)*headBytes+len(b.payloads)
		p.lanes[b.target].sent += b.cost()
	}
	p.batches = slices.Delete(p.batches, 0, len(batches))
	return out, acks, batches
}

// patientReader renews the deadline as bytes arrive, so that a large frame may take its time.
type patientReader struct {
	net.Conn
	renewed time.Time
}

func (r *patientReader) Read(into []byte) (int, error) {
	if time.Since(r.renewed) > pingInterval {
		r.renewed = time.Now()
		if err := r.SetReadDeadline(r.renewed.Add(silenceLimit)); err != nil {
			return 0, err
		}
	}
	return r.Conn.Read(into)
}

func (s *session) read() error {
	for {
		kind, body, err := readFrame(s.in, maxFrameBytes)
		if err == nil {
			err = s.receive(kind, body)
		}
		if err != nil {
			return err
		}
	}
}

// receive never waits for a task.
func (s *session) receive(kind byte, body []byte) (err error) {
	p, w := s.peer, s.peer.worker
	switch {
	case kind == frameTuples:
		b, err := w.decodeBatch(body)
		if err != nil {
			return err
		}
		b.from = s
		w.byID[b.target].deliver(b)
	case kind == frameAcks:
		if s.acks, err = w.decodeHeads(s.acks[:0], body); err != nil || slices.ContainsFunc(s.acks, func(a head) bool { return !w.holds(a.root.Owner()) }) {
			return errMalformed
		}
		w.ack(s.acks)
	case kind == frameFailure && len(body) > 8 && (Result(body[8]) == Failed || Result(body[8]) == Lost):
		root := acker.Root(little.Uint64(body))
		if !w.holds(root.Owner()) {
			return errMalformed
		}
		w.fail(root, Outcome{Result(body[8]), string(body[9:])})
	case kind == frameCredit && len(body) == 8:
		p.mu.Lock()
		defer p.mu.Unlock()
		l, cost := p.lanes[number(body, 0)], number(body, 1)
		if l == nil || cost > l.sent {
			return errMalformed
		}
		l.sent -= cost
		l.gate.release(cost)
	case kind == frameLoss && len(body) == 4 && number(body, 0) < w.Slots:
		w.lose(number(body, 0))
	case kind == frameBacklogs && len(body) == len(w.graph.components):
		p.mu.Lock()
		defer p.mu.Unlock()
		s.heard = bytes.Clone(body)
	case kind != framePing:
		return fmt.Errorf("%w: it has kind %d and %d bytes", errMalformed, kind, len(body))
	}
	return nil
}
