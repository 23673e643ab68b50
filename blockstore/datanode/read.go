package datanode

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"tusker/blockstore/internal/blocktoken"
	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/replica"
	"tusker/blockstore/internal/shortcircuit"
	"tusker/blockstore/internal/transfer"
	"tusker/coord/settings"
)

// openRange opens a replica that holds length bytes from offset on.
func (n *node) openRange(ctx context.Context, block *hadooppb.ExtendedBlock, offset, length uint64) (*replica.Reader, error) {
	r, err := n.store.Open(ctx, blockID(block), block.GetGenerationStamp())
	if err != nil {
		return nil, err
	}
	if have := uint64(r.Length); offset > have || length > have-offset {
		r.Close()
		return nil, fmt.Errorf("block %d has %d bytes here, so not %d from offset %d", r.ID, have, length, offset)
	}
	return r, nil
}

// readBlock serves op 81. The client verifies the checksums, end to end.
func (n *node) readBlock(ctx context.Context, c *conn, request *hadooppb.OpReadBlock) error {
	if _, err := n.admit(c, request.GetHeader().GetBaseHeader(), blocktoken.Read); err != nil {
		return c.answer(err, n.timeout)
	}
	r, err := n.openRange(ctx, request.GetHeader().GetBaseHeader().GetBlock(), request.GetOffset(), request.GetLen())
	if err != nil {
		return c.answer(err, n.timeout)
	}
	if mailbox := request.GetTuskerMailbox(); n.credentials == nil && len(mailbox) == len(shortcircuit.Address{}) {
		if lent := r.Lend(shortcircuit.Address(mailbox)); lent != nil {
			r.Close()
			n.bytesLent.Add(int64(request.GetLen()))
			c.writeWithin(n.timeout)
			return transfer.WriteMessage(c.socket, readResponse(r, int64(request.GetOffset()), lent))
		}
	}
	err = n.sendRange(ctx, c, r, int64(request.GetOffset()), int64(request.GetOffset()+request.GetLen()))
	r.Close()
	if err != nil {
		return n.suspectOn(r.ID, err)
	}

	var verdict hadooppb.ClientReadStatus
	c.readWithin(n.timeout)
	if err := transfer.ReadMessage(c.in, &verdict); err != nil {
		return err
	}
	if verdict.GetStatus() == hadooppb.Status_ERROR_CHECKSUM {
		return n.suspectOn(r.ID, fmt.Errorf("reader of block %d: %w", r.ID, transfer.ErrChecksum))
	}
	return nil
}

func readResponse(r *replica.Reader, offset int64, lent *hadooppb.LentReplica) *hadooppb.BlockOpResponse {
	return &hadooppb.BlockOpResponse{
		Status: hadooppb.Status_SUCCESS.Enum(),
		ReadOpChecksumInfo: &hadooppb.ReadOpChecksumInfo{
			Checksum: r.Checksum.Proto(), ChunkOffset: new(uint64(r.Checksum.ChunkStart(offset))), TuskerLent: lent,
		},
	}
}

func (n *node) sendRange(ctx context.Context, c *conn, r *replica.Reader, offset, end int64) error {
	patience := settings.ReaderTimeout.Get(n.settings)
	next := transfer.Header{Offset: r.Checksum.ChunkStart(offset), Last: true}
	c.writeWithin(patience)
	if err := transfer.WriteMessage(c.out, readResponse(r, offset, nil)); err != nil {
		return err
	}
	err := r.Walk(ctx, offset, end, func(p replica.Piece) error {
		seqno := next.Seqno
		next.Seqno, next.Offset = seqno+1, p.Offset+p.Data.N
		n.bytesRead.Add(p.Data.N)
		c.writeWithin(patience)
		return c.writePiece(seqno, p)
	})
	if err != nil {
		return err
	}
	return errors.Join(c.writeEmptyPacket(next), c.out.Flush())
}

// blockChecksum serves op 85, from the stored CRCs.
func (n *node) blockChecksum(ctx context.Context, c *conn, request *hadooppb.OpBlockChecksum) error {
	if _, err := n.admit(c, request.GetHeader(), blocktoken.Read); err != nil {
		return c.answer(err, n.timeout)
	}
	block, options := request.GetHeader().GetBlock(), request.GetBlockChecksumOptions()
	r, err := n.openRange(ctx, block, 0, block.GetNumBytes())
	if err != nil {
		return c.answer(err, n.timeout)
	}
	defer r.Close()
	d, err := newDigester(r.Checksum, options.GetBlockChecksumType(), options.GetStripeLength())
	if err != nil {
		return c.answer(err, n.timeout)
	}
	if err := d.addReplica(ctx, r, int64(block.GetNumBytes())); err != nil {
		return c.answer(n.suspectOn(r.ID, err), n.timeout)
	}
	sum := d.response(r.Length)
	sum.BlockChecksumOptions = options
	c.writeWithin(n.timeout)
	return transfer.WriteMessage(c.socket, &hadooppb.BlockOpResponse{Status: hadooppb.Status_SUCCESS.Enum(), ChecksumResponse: sum})
}

// addReplica adds the CRCs of a replica's first length bytes.
func (d *digester) addReplica(ctx context.Context, r *replica.Reader, length int64) error {
	whole := r.Checksum.ChunkStart(length)
	err := r.Walk(ctx, 0, whole, func(p replica.Piece) error {
		d.add(p.Sums, p.Data.N)
		return nil
	})
	if err != nil || length == whole {
		return err
	}
	crc, err := r.LastCRC(ctx, length)
	d.add(binary.BigEndian.AppendUint32(nil, crc), length-whole)
	return err
}
