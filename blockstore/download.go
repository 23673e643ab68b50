package blockstore

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/shortcircuit"
	"tusker/blockstore/internal/transfer"
)

// A download is one range of a block, from one datanode.
type download struct {
	ctx     context.Context
	client  *Client
	located *hadooppb.LocatedBlock
	node    *hadooppb.DatanodeInfo
	timeout time.Duration

	// The bytes come from one of these two.
	conn *dataConn
	loan *loan

	checksum transfer.Checksum
	// Offsets in the block. Datanodes send whole chunks, so packets may begin
	// before start and run past end.
	start, end, nextPacket int64
}

// packetBuffers hold what cannot be received straight into a caller's slice.
type packetBuffers struct{ sums, data []byte }

var packetBufferPool = sync.Pool{New: func() any { return new(packetBuffers) }}

func (c *Client) startDownload(ctx context.Context, located *hadooppb.LocatedBlock, node *hadooppb.DatanodeInfo, timeout time.Duration, start, end int64) (*download, error) {
	d := &download{ctx: ctx, client: c, located: located, node: node, timeout: timeout, start: start, end: end}
	mailbox := c.mailboxFor(node, end-start)
	if mailbox != nil {
		defer mailbox.Close()
	}
	if err := d.request(mailbox); err != nil {
		return nil, err
	}
	return d, nil
}

// request asks for the range. Given a mailbox, the datanode may lend its file instead.
func (d *download) request(mailbox *shortcircuit.Mailbox) error {
	request := &hadooppb.OpReadBlock{
		Header: d.client.operationHeader(d.located.B, d.located.BlockToken),
		Offset: new(uint64(d.start)),
		Len:    new(uint64(d.end - d.start)),
	}
	if mailbox != nil {
		request.TuskerMailbox = mailbox.Address[:]
	}
	conn, response, err := d.client.datanodes.start(d.ctx, d.node, d.timeout, transfer.OpReadBlock, request)
	if err != nil {
		return err
	}
	info := response.GetReadOpChecksumInfo()
	d.nextPacket = int64(info.GetChunkOffset())
	d.checksum, err = transfer.ChecksumFromProto(info.GetChecksum())
	if err == nil && d.nextPacket != d.checksum.ChunkStart(d.start) {
		err = fmt.Errorf("%w: asked for offset %d, and was offered %d", transfer.ErrMalformed, d.start, d.nextPacket)
	}
	if err != nil {
		conn.close()
		return err
	}
	if mailbox == nil || info.GetTuskerLent() == nil {
		d.conn = conn
		return nil
	}
	d.client.datanodes.keep(conn)
	if d.loan = takeLoan(mailbox, info.GetTuskerLent(), d.checksum, d.end); d.loan == nil {
		return d.request(nil)
	}
	return nil
}

// complete reports whether next has returned the last of the range.
func (d *download) complete() bool { return d.nextPacket >= d.end }

// next returns the verified bytes of the next packet. They are at the start of
// dst if direct is true, and otherwise in buffers.
func (d *download) next(dst []byte, buffers *packetBuffers) (data []byte, direct bool, err error) {
	if d.complete() {
		return nil, false, io.ErrUnexpectedEOF
	}
	if d.loan != nil {
		if d.ctx.Err() != nil {
			return nil, false, context.Cause(d.ctx)
		}
		if data, direct, err = d.readLoan(dst, buffers); err != nil {
			// The datanode sends the rest. So it alone waits for a disk, and only what it sends is reported corrupt.
			d.close()
			d.start = max(d.start, d.nextPacket)
			if err := d.request(nil); err != nil {
				return nil, false, err
			}
		}
	}
	if d.conn != nil {
		if data, direct, err = d.receive(dst, buffers); err != nil {
			return nil, false, err
		}
	}
	offset := d.nextPacket
	if d.nextPacket += int64(len(data)); d.complete() {
		d.finish()
	}
	return data[max(d.start-offset, 0):min(d.end-offset, int64(len(data)))], direct, nil
}

func (d *download) readLoan(dst []byte, buffers *packetBuffers) (data []byte, direct bool, err error) {
	length := d.loan.packetAt(d.checksum, d.nextPacket, d.end)
	data, direct = d.room(dst, buffers, int(d.checksum.SumsLen(int64(length))), length)
	if err := d.loan.read(d.checksum, d.nextPacket, buffers.sums, data); err != nil {
		return nil, false, err
	}
	return data, direct, d.checksum.Verify(buffers.sums, data)
}

func (d *download) receive(dst []byte, buffers *packetBuffers) (data []byte, direct bool, err error) {
	h, err := transfer.ReadHeader(d.conn.in)
	if err != nil {
		return nil, false, err
	}
	if h.Offset != d.nextPacket || h.Offset+int64(h.DataLen) <= d.start || h.DataLen == 0 {
		return nil, false, fmt.Errorf("%w: got %d bytes at offset %d while waiting for offset %d", transfer.ErrMalformed, h.DataLen, h.Offset, d.nextPacket)
	}
	data, direct = d.room(dst, buffers, h.SumsLen, h.DataLen)
	if _, err := io.ReadFull(d.conn.in, buffers.sums); err != nil {
		return nil, false, err
	}
	if _, err := io.ReadFull(d.conn.in, data); err != nil {
		return nil, false, err
	}
	return data, direct, d.checksum.Verify(buffers.sums, data)
}

// room sizes buffers.sums for the next packet, and returns the place for its data.
func (d *download) room(dst []byte, buffers *packetBuffers, sumsLen, dataLen int) (data []byte, direct bool) {
	buffers.sums = slices.Grow(buffers.sums[:0], sumsLen)[:sumsLen]
	if d.nextPacket >= d.start && dataLen <= len(dst) {
		return dst[:dataLen], true
	}
	buffers.data = slices.Grow(buffers.data[:0], dataLen)
	return buffers.data[:dataLen], false
}

// finish takes the empty packet that ends a range, and frees the connection
// for another. The data is all here, so failing to do so is no error.
func (d *download) finish() {
	defer d.close()
	if d.conn == nil {
		return
	}
	h, err := transfer.ReadHeader(d.conn.in)
	if err == nil && h.Last && h.SumsLen+h.DataLen == 0 &&
		transfer.WriteMessage(d.conn, &hadooppb.ClientReadStatus{Status: hadooppb.Status_CHECKSUM_OK.Enum()}) == nil {
		d.client.datanodes.keep(d.conn)
		d.conn = nil
	}
}

func (d *download) close() {
	if d.conn != nil {
		d.conn.close()
	}
	if d.loan != nil {
		d.loan.file.Close()
	}
	d.conn, d.loan = nil, nil
}
