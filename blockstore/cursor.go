package blockstore

import (
	"context"
	"errors"
	"io"
	"time"

	"tusker/blockstore/internal/erasure"
	"tusker/blockstore/internal/hadooppb"
)

// A cursor reads a file forwards, from one block to the next and around
// replicas that fail.
type cursor struct {
	file     *layout
	offset   int64  // Of the next byte to hand out.
	end      int64  // Nothing is fetched from here on.
	ready    []byte // Verified bytes at offset.
	download *download
	buffers  *packetBuffers

	// For a coded file: the current group, and where the cursor last jumped to.
	group     *groupDownload
	assembler *assembler
	landed    int64
}

// read fills the start of p, with at most one packet.
func (c *cursor) read(ctx context.Context, p []byte) (int, error) {
	n, err := c.fetch(ctx, p)
	if err == nil && n == 0 {
		n = copy(p, c.ready)
		c.consume(n)
	}
	return n, err
}

func (c *cursor) consume(n int) {
	c.ready = c.ready[n:]
	c.offset += int64(n)
}

// fetch gets bytes if none are ready. It consumes and counts those that it
// could put straight into dst, and makes any others ready.
func (c *cursor) fetch(ctx context.Context, dst []byte) (int, error) {
	if len(c.ready) > 0 {
		return 0, nil
	}
	if c.offset >= c.end {
		return 0, io.EOF
	}
	direct, err := false, errConverted
	for errors.Is(err, errConverted) {
		if latest := c.file.latest(); latest != c.file {
			c.hangUp()
			c.file = latest
		}
		if c.file.code.Coded() {
			direct, err = c.fetchShards(ctx, dst)
		} else {
			direct, err = c.fetchReplica(ctx, dst)
		}
	}
	if err != nil || !direct {
		return 0, err
	}
	n := len(c.ready)
	c.consume(n)
	return n, nil
}

// fetchShards makes bytes of a coded file ready, at the start of dst if direct is true.
func (c *cursor) fetchShards(ctx context.Context, dst []byte) (direct bool, err error) {
	b := c.file.blockAt(c.offset)
	if c.group == nil || c.group.block != b {
		c.hangUp()
		c.group = newGroupDownload(c.file, b)
		c.assembler = &assembler{code: c.file.code, length: b.length, source: c.group}
	}
	// A reader shows that it will go far by taking everything, by a large buffer, or by having come far.
	far := dst == nil || len(dst) > erasure.CellBytes || c.offset-c.landed >= erasure.CellBytes
	c.ready, direct, err = c.assembler.fetch(ctx, dst, c.offset-b.offset, min(c.end-b.offset, b.length), far)
	if c.group.round = 0; err != nil {
		c.hangUp()
	}
	return direct, err
}

// fetchReplica is fetchShards for a replicated file.
func (c *cursor) fetchReplica(ctx context.Context, dst []byte) (direct bool, err error) {
	if c.buffers == nil {
		c.buffers = packetBufferPool.Get().(*packetBuffers)
	}
	receive := func() (err error) {
		c.ready, direct, err = c.download.next(dst, c.buffers)
		if err != nil || c.download.complete() {
			c.hangUp()
		}
		return err
	}

	b := c.file.blockAt(c.offset)
	var s search
	if d := c.download; d != nil {
		if err := receive(); err != nil {
			c.file.client.noteFailure(ctx, b.located.Load(), &s, d.node, err)
		}
	}
	if len(c.ready) == 0 {
		err = c.file.withReplica(ctx, b, &s, func(located *hadooppb.LocatedBlock, node *hadooppb.DatanodeInfo, timeout time.Duration) (err error) {
			c.download, err = c.file.client.startDownload(ctx, located, node, timeout, c.offset-b.offset, min(c.end-b.offset, b.length))
			if err != nil {
				return err
			}
			return receive()
		})
	}
	return direct, err
}

// seek moves the cursor, keeping its download if the place is already here.
func (c *cursor) seek(offset int64) {
	if ahead := offset - c.offset; ahead >= 0 && ahead <= int64(len(c.ready)) {
		c.consume(int(ahead))
		return
	}
	c.hangUp()
	c.offset, c.landed, c.ready = offset, offset, nil
}

func (c *cursor) hangUp() {
	if c.download != nil {
		c.download.close()
		c.download = nil
	}
	if c.group != nil {
		c.group.close()
		c.assembler.release()
		c.group, c.assembler = nil, nil
	}
}

func (c *cursor) close() {
	c.hangUp()
	if c.buffers != nil {
		packetBufferPool.Put(c.buffers)
	}
	c.ready, c.buffers = nil, nil
}
