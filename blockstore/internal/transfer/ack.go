package transfer

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"tusker/blockstore/internal/hadooppb"
)

const (
	// maxAckBytes leaves room for a cause and the widest pipeline, of 512 datanodes.
	maxAckBytes   = 4096
	maxCauseBytes = 1024
)

// The fields of Hadoop's PipelineAckProto that Tusker uses. It must never send
// "flag", which Hadoop's client would prefer to the replies.
const (
	fieldAckSeqno protowire.Number = 1
	fieldAckReply protowire.Number = 2
	// fieldAckCause is Tusker's own; other clients skip it as unknown.
	fieldAckCause protowire.Number = 1000
)

// Ack answers one packet of a write.
type Ack struct {
	Seqno int64
	// Replies has a status for each datanode, from the sender downstream.
	Replies []hadooppb.Status
	// Cause explains the first failure, if the datanode is Tusker's.
	Cause string
}

// FirstFailure returns the position of the first datanode that failed, or -1.
func (a *Ack) FirstFailure() int {
	return slices.IndexFunc(a.Replies, func(s hadooppb.Status) bool { return s != hadooppb.Status_SUCCESS })
}

// AppendAck appends an ack as it is sent.
func AppendAck(b []byte, a Ack) []byte {
	seqno := protowire.EncodeZigZag(a.Seqno)
	size := protowire.SizeTag(fieldAckSeqno) + protowire.SizeVarint(seqno)
	for _, reply := range a.Replies {
		size += protowire.SizeTag(fieldAckReply) + protowire.SizeVarint(uint64(reply))
	}
	cause := a.Cause[:min(len(a.Cause), maxCauseBytes)]
	if cause != "" {
		size += protowire.SizeTag(fieldAckCause) + protowire.SizeBytes(len(cause))
	}
	b = protowire.AppendVarint(b, uint64(size))
	b = protowire.AppendVarint(protowire.AppendTag(b, fieldAckSeqno, protowire.VarintType), seqno)
	for _, reply := range a.Replies {
		b = protowire.AppendVarint(protowire.AppendTag(b, fieldAckReply, protowire.VarintType), uint64(reply))
	}
	if cause != "" {
		b = protowire.AppendString(protowire.AppendTag(b, fieldAckCause, protowire.BytesType), cause)
	}
	return b
}

// ReadAck reads the next ack into a, reusing a.Replies. The buffer of r must
// have at least the default size.
func ReadAck(r *bufio.Reader, a *Ack) error {
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return err
	}
	if size > maxAckBytes {
		return fmt.Errorf("%w: ack of %d bytes passes the limit of %d", ErrMalformed, size, maxAckBytes)
	}
	b, err := r.Peek(int(size))
	if err != nil {
		return unexpectedEOF(err)
	}
	*a = Ack{Replies: a.Replies[:0]}
	for len(b) > 0 {
		var f field
		if f, b, err = nextField(b); err != nil {
			return err
		}
		switch {
		case f.number == fieldAckSeqno:
			a.Seqno = protowire.DecodeZigZag(f.value)
		case f.number == fieldAckCause:
			a.Cause = string(f.bytes[:min(len(f.bytes), maxCauseBytes)])
		case f.number == fieldAckReply && f.bytes == nil:
			a.Replies = append(a.Replies, hadooppb.Status(f.value))
		case f.number == fieldAckReply:
			// Packed replies: every status fits in one byte.
			for _, reply := range f.bytes {
				a.Replies = append(a.Replies, hadooppb.Status(reply))
			}
		}
	}
	if len(a.Replies) == 0 {
		return fmt.Errorf("%w: ack without a status", ErrMalformed)
	}
	_, err = r.Discard(int(size))
	return err
}
