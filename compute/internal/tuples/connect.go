package tuples

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"tusker/compute/internal/stormpb"
	"tusker/coord/bulk"
	"tusker/coord/trust"
	"tusker/coord/wakeup"
)

const (
	// redialPause is short because it adds to the time that a restart takes.
	redialPause = 25 * time.Millisecond
	dialTimeout = 3 * time.Second
	// complaintInterval keeps an outage from filling the log.
	complaintInterval = 30 * time.Second
)

// hello opens a connection, from both ends. It keeps out a worker of another
// topology that has taken a port, and one that has been replaced.
type hello struct {
	Topology              string
	Generation, Placement uint64
	From, To              int
}

// SetSlots tells the worker where the others are.
func (w *Worker) SetSlots(slots []*stormpb.Slot) {
	for _, p := range w.peers {
		if p != nil && p.slot < len(slots) {
			p.move(slots[p.slot])
		}
	}
}

func (p *peer) move(to *stormpb.Slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if to.Placement < p.placement {
		return // Its hello has come before etcd's news.
	}
	if p.session != nil && p.session.placement < to.Placement {
		p.session.end(errReplaced)
	}
	if p.placement = to.Placement; p.address != to.Address {
		p.address = to.Address
		wakeup.Send(p.moved)
	}
}

// connect dials the lower slots, and accepts the higher ones.
func (w *Worker) connect() {
	for _, p := range w.peers[:w.Slot] {
		w.goroutines.Go(p.keepDialing)
	}
	if w.Listener != nil {
		w.goroutines.Go(w.accept)
	}
}

func (p *peer) keepDialing() {
	w := p.worker
	complaints := rate.Sometimes{Interval: complaintInterval}
	for w.ctx.Err() == nil {
		p.mu.Lock()
		address := p.address
		p.mu.Unlock()
		if address != "" {
			if err := p.dial(address); err != nil && w.ctx.Err() == nil {
				complaints.Do(func() { w.Log.Info("cannot reach a worker yet", "worker", p.slot, "cause", err) })
			}
		}
		select {
		case <-p.moved:
		case <-time.After(redialPause):
		case <-w.ctx.Done():
		}
	}
}

func (p *peer) dial(address string) error {
	w := p.worker
	conn, err := w.Credentials.Dial(w.ctx, &net.Dialer{Timeout: dialTimeout}, address)
	if err != nil {
		return err
	}
	if secured, ok := conn.(*tls.Conn); ok {
		bulk.Tune(secured.NetConn())
	} else {
		bulk.Tune(conn)
	}
	if err := w.checkFellow(conn); err != nil {
		return err
	}
	return w.shakeHands(conn, p)
}

// checkFellow closes a connection unless its other end has this topology's credentials.
func (w *Worker) checkFellow(conn net.Conn) error {
	if other, _ := trust.Peer(conn); w.Credentials != nil && other != w.Credentials.Identity() {
		return errors.Join(fmt.Errorf("%s has the credentials of %v, not those of this topology", conn.RemoteAddr(), other), conn.Close())
	}
	return nil
}

// fellowListener judges connections before a wrapper hides their type.
type fellowListener struct {
	net.Listener
	worker *Worker
}

func (l fellowListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return conn, l.worker.checkFellow(conn)
}

func (w *Worker) accept() {
	listener := netutil.LimitListener(fellowListener{w.Credentials.Gate(bulk.Listener(w.Listener), nil), w}, 2*stormpb.MaxWorkers)
	complaints := &rate.Sometimes{Interval: complaintInterval}
	complain := func(err error) {
		if err != nil && w.ctx.Err() == nil {
			complaints.Do(func() { w.Log.Warn("refused a connection", "cause", err) })
		}
	}
	for w.ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			complain(err)
			time.Sleep(redialPause)
			continue
		}
		w.goroutines.Go(func() { complain(w.shakeHands(conn, nil)) })
	}
}

// shakeHands goes on to serve the connection. dialed is nil for one that was accepted.
func (w *Worker) shakeHands(conn net.Conn, dialed *peer) error {
	defer conn.Close()
	defer context.AfterFunc(w.ctx, func() { _ = conn.Close() })() // That only serves to end a read.
	if dialed != nil {
		if err := w.greet(conn, dialed.slot); err != nil {
			return err
		}
	}
	in := bufio.NewReaderSize(&patientReader{Conn: conn}, readBufferBytes)
	kind, body, err := readFrame(in, maxHelloBytes)
	if err != nil {
		return err
	}
	var h hello
	if kind != frameHello || json.Unmarshal(body, &h) != nil {
		return errMalformed
	}
	expected := dialed != nil && h.From == dialed.slot || dialed == nil && h.From > w.Slot && h.From < w.Slots
	if !expected || h.Topology != w.ID || h.Generation != w.Generation || h.To != w.Slot {
		return fmt.Errorf("%s is not a worker of this topology", conn.RemoteAddr())
	}
	p := w.peers[h.From]
	p.mu.Lock()
	replaced := h.Placement < p.placement
	p.mu.Unlock()
	if replaced {
		return errors.New("it is a worker that has been replaced")
	}
	if dialed == nil {
		if err := w.greet(conn, p.slot); err != nil {
			return err
		}
	}
	p.serve(conn, in, h.Placement)
	return nil
}

func (w *Worker) greet(conn net.Conn, to int) error {
	body, err := json.Marshal(hello{w.ID, w.Generation, w.Placement, w.Slot, to})
	if err == nil {
		_, err = conn.Write(appendFrame(nil, frameHello, func(frame []byte) []byte { return append(frame, body...) }))
	}
	return err
}
