package datanode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"tusker/blockstore/internal/blocktoken"
	"tusker/blockstore/internal/transfer"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
)

const (
	// keepAlive is how long a connection may rest between operations. Clients
	// count on Hadoop's four seconds.
	keepAlive = 4 * time.Second
	// lingerTime is how long a failed connection's input is still read. Closing
	// with input unread resets it, which could destroy the report of the failure.
	lingerTime = 5 * time.Second
	// acceptPause gives file descriptors time to come free.
	acceptPause = 100 * time.Millisecond
)

// serveData accepts connections until ctx ends, then waits for them to close.
func (n *node) serveData(ctx context.Context, listener net.Listener) error {
	var connections sync.WaitGroup
	defer n.idle.closeAll()
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() }) // Accept reports that it is closed.

	// A listener that limits by wrapping its connections would hide sendfile.
	slots := semaphore.NewWeighted(int64(settings.MaxTransfers.Get(n.settings)))
	for slots.Acquire(ctx, 1) == nil {
		accepted, err := listener.Accept()
		switch {
		case err == nil:
			connections.Go(func() {
				defer slots.Release(1)
				n.serveConn(ctx, newConn(accepted))
			})
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			slots.Release(1)
			n.log.Warn("cannot accept a connection", "error", err)
			_ = wakeup.After(ctx, acceptPause) // The loop sees ctx end.
		}
	}
	return nil
}

// serveConn serves one operation after another, up to the first that fails.
func (n *node) serveConn(ctx context.Context, c *conn) {
	defer c.close()
	defer context.AfterFunc(ctx, c.close)()
	for patience := n.timeout; ; patience = keepAlive {
		c.readWithin(patience)
		if _, err := c.in.Peek(1); err != nil {
			return
		}
		err := n.serveOp(ctx, c)
		if err == nil {
			continue
		}
		if ctx.Err() == nil && !hungUp(err) && !errors.Is(err, blocktoken.ErrExpired) {
			n.failedTransfers.Add(1)
			n.log.Warn("data transfer failed", "peer", c.socket.RemoteAddr(), "error", err)
		}
		c.closeWrite()
		c.readWithin(lingerTime)
		_, _ = io.Copy(io.Discard, c.socket) // It ends in EOF or a timeout; either will do.
		return
	}
}

// hungUp reports whether a peer merely left, as readers do whenever they seek.
func hungUp(err error) bool {
	_, downstream := errors.AsType[*linkError](err)
	return !downstream && (errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET))
}

func (n *node) serveOp(ctx context.Context, c *conn) error {
	c.readWithin(n.timeout)
	op, err := transfer.ReadOp(c.in)
	if err != nil {
		return err
	}
	switch op {
	case transfer.OpWriteBlock:
		return dispatch(ctx, c, n.writeBlock)
	case transfer.OpReadBlock:
		return dispatch(ctx, c, n.readBlock)
	case transfer.OpBlockChecksum:
		return dispatch(ctx, c, n.blockChecksum)
	case transfer.OpGroupChecksum:
		return dispatch(ctx, c, n.groupChecksum)
	case transfer.OpTransferBlock:
		return dispatch(ctx, c, n.transferBlock)
	default:
		return c.answer(fmt.Errorf("data transfer op %d: %w", op, errors.ErrUnsupported), n.timeout)
	}
}

// dispatch reads an operation's request and passes it to its handler.
func dispatch[T any, Request interface {
	*T
	proto.Message
}](ctx context.Context, c *conn, handle func(context.Context, *conn, Request) error) error {
	request := Request(new(T))
	if err := transfer.ReadMessage(c.in, request); err != nil {
		return err
	}
	return handle(ctx, c, request)
}
