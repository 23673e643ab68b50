package blockstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"tusker/blockstore/internal/erasure"
	"tusker/blockstore/internal/hadooppb"
	"tusker/coord/settings"
)

// A groupDownload is the [shardSource] that reads from datanodes.
type groupDownload struct {
	file   *layout
	block  *block
	shards []shardDownload
	round  int // Of the search since bytes were last handed out.
	// desperate is set once the datanodes that did not fail lately were too few.
	desperate bool
}

type shardDownload struct {
	located  *hadooppb.LocatedBlock
	search   search
	download *download
	at       int64  // Of the next byte to hand out.
	ready    []byte // Verified bytes from there on.
	buffers  *packetBuffers

	// A long range's download belongs to ahead.
	ahead *readAhead
	cells [2]*[erasure.CellBytes]byte
}

func newGroupDownload(file *layout, b *block) *groupDownload {
	g := &groupDownload{file: file, block: b, shards: make([]shardDownload, file.code.Width())}
	g.relocate()
	return g
}

func (g *groupDownload) relocate() {
	group := g.block.located.Load()
	for i := range g.shards {
		located := shardOf(group, i)
		located.B.NumBytes = new(uint64(g.file.code.ShardLength(g.block.length, i)))
		g.shards[i].located = located
	}
}

// candidate returns the datanode to ask for a shard, if any.
func (g *groupDownload) candidate(s *shardDownload) *hadooppb.DatanodeInfo {
	for _, node := range s.located.Locs {
		if !s.search.ruledOut(node) && (g.desperate || !g.file.client.datanodes.isSuspect(node)) {
			return node
		}
	}
	return nil
}

func (g *groupDownload) usable(shard int) bool {
	s := &g.shards[shard]
	return s.download != nil || g.candidate(s) != nil
}

func (s *shardDownload) serves(at int64) bool {
	return s.at == at && (s.download != nil || len(s.ready) > 0)
}

func (g *groupDownload) open(ctx context.Context, spans []span) {
	var opening sync.WaitGroup
	for _, wanted := range spans {
		if wanted.from < wanted.to && !g.shards[wanted.shard].serves(wanted.from) && g.usable(wanted.shard) {
			opening.Go(func() { g.start(ctx, wanted) })
		}
	}
	opening.Wait()
}

// start touches only its own shard, so that several may run at once.
func (g *groupDownload) start(ctx context.Context, wanted span) {
	s, c := &g.shards[wanted.shard], g.file.client
	s.hangUp()
	s.at, s.ready = wanted.from, nil
	node := g.candidate(s)
	if node == nil {
		return
	}
	timeout := settings.SocketTimeout.Get(c.settings)
	if !g.desperate {
		timeout = min(timeout, firstPatience)
	}
	var err error
	downloading, stop := ctx, context.CancelFunc(nil)
	if wanted.to-wanted.from >= readAheadFrom {
		downloading, stop = context.WithCancel(ctx)
	}
	if s.download, err = c.startDownload(downloading, s.located, node, timeout, wanted.from, wanted.to); err != nil {
		c.noteFailure(ctx, s.located, &s.search, node, err)
	}
	if stop != nil && err == nil {
		s.ahead = startReadAhead(downloading, stop, s.download, &s.cells)
	} else if stop != nil {
		stop()
	}
}

func (g *groupDownload) next(ctx context.Context, wanted span, dst []byte, limit int) (data []byte, direct bool) {
	s := &g.shards[wanted.shard]
	if !s.serves(wanted.from) {
		if g.start(ctx, wanted); s.download == nil {
			return nil, false
		}
	}
	if d := s.download; len(s.ready) == 0 {
		var err error
		if direct, err = s.receive(dst[:min(limit, len(dst))]); err != nil {
			g.file.client.noteFailure(ctx, s.located, &s.search, d.node, err)
			return nil, false
		}
	}
	n := min(limit, len(s.ready))
	data, s.ready = s.ready[:n], s.ready[n:]
	s.at += int64(n)
	return data, direct
}

func (g *groupDownload) retry(ctx context.Context) error {
	all := search{round: g.round}
	lost := 0
	for i := range g.shards {
		s := &g.shards[i]
		all.failed, all.corrupt = slices.Concat(all.failed, s.search.failed), slices.Concat(all.corrupt, s.search.corrupt)
		if s.located.B.GetNumBytes() > 0 && !g.usable(i) {
			all.cause = cmp.Or(s.search.cause, all.cause)
			lost++
		}
	}
	if all.exhausted() {
		return errorOf(ErrUnreadable, "%d shards of block %d, at offset %d, cannot be read, and %v survives the loss of %d (see `tusker fs fsck`): %w",
			lost, int64(g.block.located.Load().B.GetBlockId()), g.block.offset, g.file.code, g.file.code.Parity(),
			cmp.Or(all.cause, errors.New("no live datanode holds them")))
	}
	if err := g.file.nextRound(ctx, g.block, &all); err != nil {
		return err
	}
	g.round, g.desperate = all.round, true
	for i := range g.shards {
		g.shards[i].search.failed = nil
	}
	g.relocate()
	return nil
}

// receive makes bytes ready, and hangs up after the last or a failure.
func (s *shardDownload) receive(dst []byte) (direct bool, err error) {
	var last bool
	if s.ahead != nil {
		r := s.ahead.next()
		s.ready, last, err = r.data, r.last, r.err
	} else {
		if s.buffers == nil {
			s.buffers = packetBufferPool.Get().(*packetBuffers)
		}
		s.ready, direct, err = s.download.next(dst, s.buffers)
		last = s.download.complete()
	}
	if err != nil || last {
		s.hangUp()
	}
	return direct, err
}

func (s *shardDownload) hangUp() {
	if s.ahead != nil {
		s.ahead.close()
	} else if s.download != nil {
		s.download.close()
	}
	s.ahead, s.download = nil, nil
}

func (g *groupDownload) close() {
	for i := range g.shards {
		s := &g.shards[i]
		s.hangUp()
		if s.buffers != nil {
			packetBufferPool.Put(s.buffers)
		}
		for _, cell := range s.cells {
			if cell != nil {
				cells.Put(cell)
			}
		}
		s.ready, s.buffers, s.cells = nil, nil, [2]*[erasure.CellBytes]byte{}
	}
}
