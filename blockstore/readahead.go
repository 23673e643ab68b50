package blockstore

import (
	"context"

	"tusker/blockstore/internal/erasure"
)

// readAheadFrom is the length from which a shard's range is worth a goroutine and a copy.
const readAheadFrom = 4 * erasure.CellBytes

// A readAhead receives and verifies a download's next cell while the last is in use. Whoever drains a
// full socket also does the kernel's work of refilling it, so one goroutine for all shards is held to one core.
type readAhead struct {
	runs chan run // Unbuffered: taking one frees the buffer of the one before.
	stop context.CancelFunc
}

// A run is about a cell of verified bytes, and what follows them.
type run struct {
	data []byte
	last bool
	err  error // Only without data.
}

// startReadAhead takes over d, whose context is ctx and is ended by stop. It uses both buffers until it is closed.
func startReadAhead(ctx context.Context, stop context.CancelFunc, d *download, buffers *[2]*[erasure.CellBytes]byte) *readAhead {
	a := &readAhead{runs: make(chan run), stop: stop}
	for i, buffer := range buffers {
		if buffer == nil {
			buffers[i] = cells.Get().(*[erasure.CellBytes]byte)
		}
	}
	go func() {
		defer close(a.runs)
		defer d.close()
		scratch := packetBufferPool.Get().(*packetBuffers)
		defer packetBufferPool.Put(scratch)
		var rest []byte // Of a packet that did not fit.
		for turn := 0; ; turn++ {
			cell, filled := buffers[turn%len(buffers)][:], 0
			var err error
			for err == nil && filled < len(cell) && (len(rest) > 0 || !d.complete()) {
				direct := false
				if len(rest) == 0 {
					rest, direct, err = d.next(cell[filled:], scratch)
				}
				n := len(rest)
				if !direct {
					n = copy(cell[filled:], rest)
				}
				rest, filled = rest[n:], filled+n
			}
			last := err == nil && len(rest) == 0 && d.complete()
			if filled > 0 && !a.send(ctx, run{data: cell[:filled], last: last}) || last {
				return
			}
			if err != nil {
				a.send(ctx, run{err: err})
				return
			}
		}
	}()
	return a
}

func (a *readAhead) send(ctx context.Context, r run) bool {
	select {
	case a.runs <- r:
		return true
	case <-ctx.Done():
		return false
	}
}

func (a *readAhead) next() run {
	if r, ok := <-a.runs; ok {
		return r
	}
	return run{err: context.Canceled}
}

// close returns once the buffers are no longer written to.
func (a *readAhead) close() {
	a.stop()
	for range a.runs {
	}
}
