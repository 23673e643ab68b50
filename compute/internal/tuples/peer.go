package tuples

import (
	"bytes"
	"sync"
	"sync/atomic"

	"tusker/compute/internal/acker"
)

// maxControlBytes of acks and failures may wait for a peer. Further ones are dropped, and their trees time out.
const maxControlBytes = 32 << 20

// peer is another slot, through all its workers and connections. What is queued
// for it outlasts a connection, and what was sent on a broken one is given up.
type peer struct {
	worker *Worker
	slot   int
	lanes  map[int]*lane // by task; fixed once the worker is made
	up     atomic.Bool
	moved  chan struct{} // holds a token when the address has changed

	mu        sync.Mutex
	placement uint64
	address   string
	session   *session
	sessions  int
	acks      []head
	control   []byte // whole frames
	batches   []*batch
}

// lane leads to one of a peer's tasks.
type lane struct {
	gate gate
	sent int // of gate.used, what has gone out in the present session; guarded by peer.mu
}

func newPeer(w *Worker, slot int) *peer {
	w.linksDown.Add(1)
	return &peer{worker: w, slot: slot, lanes: map[int]*lane{}, moved: make(chan struct{}, 1)}
}

// queue has the writer look at what add has queued.
func (p *peer) queue(add func()) {
	p.mu.Lock()
	add()
	s := p.session
	p.mu.Unlock()
	if s != nil {
		s.wakeWriter()
	}
}

func (p *peer) sendBatch(b *batch) { p.queue(func() { p.batches = append(p.batches, b) }) }

func (p *peer) sendAcks(acks []head) {
	p.queue(func() {
		if len(p.acks)*headBytes < maxControlBytes {
			p.acks = append(p.acks, acks...)
		}
	})
}

func (p *peer) sendFailure(root acker.Root, o Outcome) {
	p.queue(func() {
		if len(p.control) < maxControlBytes {
			p.control = appendFrame(p.control, frameFailure, func(body []byte) []byte {
				return append(append(little.AppendUint64(body, uint64(root)), byte(o.Result)), o.Cause...)
			})
		}
	})
}

// sendLoss says nothing without a connection, because that has failed the peer's trees already.
func (p *peer) sendLoss(slot int) {
	p.queue(func() {
		if p.session != nil {
			p.control = appendFrame(p.control, frameLoss, func(body []byte) []byte { return appendNumbers(body, slot) })
		}
	})
}

// pulse sends this worker's backlogs if they have changed, and whatever credit it owes.
func (p *peer) pulse(backlogs []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.session
	if s == nil {
		return
	}
	if !bytes.Equal(s.told, backlogs) {
		s.told = backlogs
		p.control = appendFrame(p.control, frameBacklogs, func(body []byte) []byte { return append(body, backlogs...) })
	}
	if s.creditDue = s.creditDue || len(s.owed) > 0; s.creditDue || len(p.control) > 0 {
		s.wakeWriter()
	}
}

// stranded returns news of the tuples that wait for a connection. Their spouts may have no broken link to pause for.
func (p *peer) stranded() (news []head) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.session != nil {
		return nil
	}
	for _, b := range p.batches {
		for _, h := range b.heads {
			if h.root != 0 {
				news = append(news, head{root: h.root})
			}
		}
	}
	return news
}

func (p *peer) hasBacklog(spout int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.session != nil && spout < len(p.session.heard) && p.session.heard[spout] != 0
}

func (p *peer) drained() bool {
	for _, l := range p.lanes {
		if !l.gate.empty() {
			return false
		}
	}
	return true
}

// attach makes s the peer's connection, unless it comes from an earlier placement than is known.
func (p *peer) attach(s *session) bool {
	p.mu.Lock()
	for p.session != nil && s.placement >= p.placement {
		earlier := p.session
		p.mu.Unlock()
		earlier.end(errReplaced)
		<-earlier.detached
		p.mu.Lock()
	}
	if s.placement < p.placement {
		p.mu.Unlock()
		return false
	}
	p.session, p.placement, p.sessions = s, s.placement, p.sessions+1
	again := p.sessions > 1
	p.mu.Unlock()
	if again {
		p.worker.lose(p.slot) // The peer may have gone on sending acks into the broken connection.
	}
	p.up.Store(true)
	p.worker.linksDown.Add(-1)
	p.worker.wakeAll()
	return true
}

// detach follows the end of a session's reader and writer.
func (p *peer) detach(s *session) {
	w := p.worker
	w.linksDown.Add(1)
	p.up.Store(false)
	if w.ctx.Err() == nil {
		w.lose(p.slot)
		for _, other := range w.peers {
			if other != nil && other != p {
				other.sendLoss(p.slot)
			}
		}
	}
	p.mu.Lock()
	for _, l := range p.lanes {
		l.gate.release(l.sent)
		l.sent = 0
	}
	p.session = nil
	p.mu.Unlock()
	close(s.detached)
}
