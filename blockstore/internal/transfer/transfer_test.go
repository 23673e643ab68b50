package transfer

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"tusker/blockstore/internal/hadooppb"
)

func reader(b []byte) *bufio.Reader { return bufio.NewReader(bytes.NewReader(b)) }

func packetFrame(h Header, data []byte) []byte {
	sums := DefaultChecksum.AppendSums(nil, data)
	h.SumsLen, h.DataLen = len(sums), len(data)
	return append(append(AppendHeader(nil, h), sums...), data...)
}

func TestPacketHasHadoopsLayout(t *testing.T) {
	got := hex.EncodeToString(packetFrame(Header{Offset: 512, Seqno: 2, Sync: true}, []byte("123456789")))
	const want = "00000011" + "001b" + "090002000000000000" + "110200000000000000" + "1800" + "2509000000" + "2801" +
		"e3069283" + "313233343536373839"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestPacketsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		frame := packetFrame(Header{
			Offset: rapid.Int64Range(0, math.MaxInt64).Draw(t, "offset"),
			Seqno:  rapid.Int64().Draw(t, "seqno"),
			Last:   rapid.Bool().Draw(t, "last"),
			Sync:   rapid.Bool().Draw(t, "sync"),
		}, bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "data"), rapid.IntRange(1, 999).Draw(t, "repeats")))
		var packets PacketReader
		p, err := packets.Read(reader(frame))
		if err != nil || !bytes.Equal(p.Frame, frame) || !bytes.Equal(packetFrame(p.Header, p.Data), frame) {
			t.Fatalf("read %+v, %v", p.Header, err)
		}
		cut := rapid.IntRange(1, len(frame)-1).Draw(t, "cut")
		if _, err := packets.Read(reader(frame[:cut])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("cut to %d bytes: %v", cut, err)
		}
	})
}

func TestImpossiblePacketsAreRefusedUnread(t *testing.T) {
	for name, frame := range map[string][]byte{
		"oversized":          AppendHeader(nil, Header{DataLen: MaxPacketBytes + 1}),
		"negative offset":    AppendHeader(nil, Header{Offset: -1}),
		"negative data":      AppendHeader(nil, Header{SumsLen: 8, DataLen: -1}),
		"data past its end":  AppendHeader(nil, Header{SumsLen: -4, DataLen: 8}),
		"oversized header":   {0, 0, 0, 4, 0xff, 0xff},
		"unparseable header": {0, 0, 0, 4, 0, 1, 0x09},
	} {
		var packets PacketReader
		if _, err := packets.Read(reader(frame)); !errors.Is(err, ErrMalformed) || packets.buffer != nil {
			t.Errorf("%s: error %v, %d bytes allocated", name, err, len(packets.buffer))
		}
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	data := make([]byte, 64<<10)
	ack := Ack{Seqno: 7, Replies: make([]hadooppb.Status, 3)}
	wire := AppendAck(packetFrame(Header{}, data), ack)
	source := bytes.NewReader(nil)
	r := bufio.NewReader(source)
	var packets PacketReader
	allocations := testing.AllocsPerRun(10, func() {
		source.Reset(wire)
		p, err := packets.Read(r)
		if err != nil || DefaultChecksum.Verify(p.Sums, p.Data) != nil || ReadAck(r, &ack) != nil {
			t.Fatal("cannot read what was written")
		}
		AppendAck(data[:0], ack)
	})
	if allocations != 0 {
		t.Errorf("%v allocations per packet", allocations)
	}
}

func TestAcksMatchHadoopsEncoding(t *testing.T) {
	const unknownSeqno = -2 // Hadoop's, for a failure that is tied to no packet.
	want := Ack{Seqno: unknownSeqno, Replies: []hadooppb.Status{hadooppb.Status_SUCCESS, hadooppb.Status_ERROR}}
	plain := []byte{6, 0x08, 3, 0x10, 0, 0x10, 1}
	if got := AppendAck(nil, want); !bytes.Equal(got, plain) {
		t.Errorf("encoded as % x", got)
	}
	packedWithTimeAndFlags := []byte{12, 0x08, 3, 0x12, 2, 0, 1, 0x18, 9, 0x22, 2, 0, 1}
	for _, wire := range [][]byte{plain, packedWithTimeAndFlags} {
		var got Ack
		if err := ReadAck(reader(wire), &got); err != nil || !cmp.Equal(got, want) || got.FirstFailure() != 1 {
			t.Errorf("% x decoded as %+v, %v", wire, got, err)
		}
	}
}

func TestOpsRoundTripAndKeepTheirLimits(t *testing.T) {
	var wire bytes.Buffer
	if err := WriteOp(&wire, OpReadBlock, DefaultChecksum.Proto()); err != nil {
		t.Fatal(err)
	}
	r := reader(wire.Bytes())
	var got hadooppb.Checksum
	if op, err := ReadOp(r); op != OpReadBlock || err != nil || ReadMessage(r, &got) != nil || !proto.Equal(&got, DefaultChecksum.Proto()) {
		t.Errorf("read op %d with %v, %v", op, &got, err)
	}
	if _, err := ReadOp(r); !errors.Is(err, io.EOF) {
		t.Errorf("after the last op: %v", err)
	}
	if _, err := ReadOp(reader([]byte("GET /"))); !errors.Is(err, ErrMalformed) {
		t.Errorf("another protocol: %v", err)
	}
	if err := ReadMessage(reader(binary.AppendUvarint(nil, maxMessageBytes+1)), &got); !errors.Is(err, ErrMalformed) {
		t.Errorf("oversized message: %v", err)
	}
}

func drawChecksum(t *rapid.T) Checksum {
	types := []hadooppb.ChecksumType{hadooppb.ChecksumType_CHECKSUM_CRC32, hadooppb.ChecksumType_CHECKSUM_CRC32C}
	return Checksum{Type: rapid.SampledFrom(types).Draw(t, "type"), ChunkSize: rapid.IntRange(1, 600).Draw(t, "chunk")}
}

func TestVerifyNoticesAnyFlippedBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, data := drawChecksum(t), rapid.SliceOfN(rapid.Byte(), 1, 2000).Draw(t, "data")
		sums := c.AppendSums(nil, data)
		if err := c.Verify(sums, data); err != nil {
			t.Fatal(err)
		}
		data[rapid.IntRange(0, len(data)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		if err := c.Verify(sums, data); !errors.Is(err, ErrChecksum) {
			t.Fatalf("after a flip: %v", err)
		}
	})
}

func TestComposedCRCIsThatOfTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawChecksum(t)
		composer := c.NewComposer()
		var whole []byte
		for _, part := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 600)).Draw(t, "parts") {
			composer.Add(c.Update(0, part), int64(len(part)))
			whole = append(whole, part...)
		}
		if got, want := composer.Sum(), c.Update(0, whole); got != want {
			t.Fatalf("composed %08x, want %08x", got, want)
		}
	})
}

func FuzzPacket(f *testing.F) {
	f.Add(packetFrame(Header{Offset: 512, Seqno: 1, Sync: true}, []byte("data")))
	f.Add(packetFrame(Header{Seqno: HeartbeatSeqno}, nil))
	var packets PacketReader
	f.Fuzz(func(t *testing.T, wire []byte) {
		p, err := packets.Read(reader(wire))
		if err != nil {
			return
		}
		again, err := ReadHeader(reader(p.Frame))
		if err != nil || again != p.Header || len(p.Sums) != p.SumsLen || len(p.Data) != p.DataLen {
			t.Fatalf("%+v was forwarded as %+v, %v", p.Header, again, err)
		}
	})
}

func FuzzAck(f *testing.F) {
	f.Add(AppendAck(nil, Ack{Seqno: 3, Replies: make([]hadooppb.Status, 3), Cause: "disk full"}))
	f.Fuzz(func(t *testing.T, wire []byte) {
		var ack, again Ack
		if ReadAck(reader(wire), &ack) != nil || len(AppendAck(nil, ack)) > maxAckBytes {
			return
		}
		if err := ReadAck(reader(AppendAck(nil, ack)), &again); err != nil || !cmp.Equal(ack, again) {
			t.Fatalf("%+v was forwarded as %+v, %v", ack, again, err)
		}
	})
}

func FuzzOp(f *testing.F) {
	f.Add([]byte{0, version, byte(OpWriteBlock), 2, 0x20, 6})
	f.Fuzz(func(t *testing.T, wire []byte) {
		r := reader(wire)
		_, err := ReadOp(r)
		if err == nil {
			err = ReadMessage(r, &hadooppb.OpWriteBlock{})
		}
		if err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("unclassified error: %v", err)
		}
	})
}
