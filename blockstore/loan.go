package blockstore

import (
	"encoding/binary"
	"net"
	"slices"
	"sync"

	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/shortcircuit"
	"tusker/blockstore/internal/transfer"
	"tusker/coord/settings"
)

// loanFrom is the length from which a range repays the system calls that borrowing its file takes.
const loanFrom = 128 << 10

// A loan is a replica's file, which a datanode on this machine has handed over in place of its bytes.
type loan struct {
	file  *shortcircuit.File
	terms *hadooppb.LentReplica
}

// ownAddresses only decides whether a loan is worth asking for, so failing to learn them costs only speed.
var ownAddresses = sync.OnceValue(func() []net.Addr {
	addresses, _ := net.InterfaceAddrs()
	return addresses
})

// mailboxFor returns where node may post a replica's file, or nil if it is to send the bytes.
func (c *Client) mailboxFor(node *hadooppb.DatanodeInfo, length int64) *shortcircuit.Mailbox {
	if length < loanFrom || c.cluster.Credentials() != nil || !settings.ShortCircuit.Get(c.settings) {
		return nil
	}
	ip := net.ParseIP(node.GetId().GetIpAddr())
	isOwn := func(address net.Addr) bool {
		network, ok := address.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	}
	if !ip.IsLoopback() && !slices.ContainsFunc(ownAddresses(), isOwn) {
		return nil
	}
	mailbox, _ := shortcircuit.NewMailbox()
	return mailbox
}

// takeLoan returns nil unless the file has come, and its terms are such that read is safe.
func takeLoan(mailbox *shortcircuit.Mailbox, terms *hadooppb.LentReplica, checksum transfer.Checksum, end int64) *loan {
	segment := int64(terms.GetSegmentDataBytes())
	if segment == 0 || segment > transfer.MaxChunkBytes || segment != checksum.ChunkStart(segment) || int64(terms.GetLength()) < end {
		return nil
	}
	file, err := mailbox.Take(shortcircuit.Identity{Device: terms.GetDevice(), Inode: terms.GetInode()})
	if err != nil {
		return nil
	}
	return &loan{file, terms}
}

// packetAt returns how many bytes the datanode would have sent in a packet at offset, for a range up to end.
func (l *loan) packetAt(checksum transfer.Checksum, offset, end int64) int {
	segment := int64(l.terms.GetSegmentDataBytes())
	end = min(checksum.ChunkStart(end+int64(checksum.ChunkSize)-1), int64(l.terms.GetLength()))
	return int(min(segment-offset%segment, end-offset))
}

// read fills the sums and data of the packet at offset.
func (l *loan) read(checksum transfer.Checksum, offset int64, sums, data []byte) error {
	segmentData := int64(l.terms.GetSegmentDataBytes())
	segmentSums := checksum.SumsLen(segmentData)
	segment := int64(l.terms.GetHeaderBytes()) + offset/segmentData*(segmentSums+segmentData)
	if err := l.file.ReadCached(sums, segment+checksum.SumsLen(offset%segmentData)); err != nil {
		return err
	}
	if offset+int64(len(data)) == int64(l.terms.GetLength()) {
		binary.BigEndian.PutUint32(sums[len(sums)-transfer.SumBytes:], l.terms.GetLastCrc())
	}
	return l.file.ReadCached(data, segment+segmentSums+offset%segmentData)
}
