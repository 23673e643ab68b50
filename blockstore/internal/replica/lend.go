package replica

import (
	"os"

	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/shortcircuit"
)

// Lend posts a finalized replica's local file to a reader on this machine, and returns how to read it.
// It returns nil if the bytes have to be sent instead.
func (r *Reader) Lend(to shortcircuit.Address) *hadooppb.LentReplica {
	file, local := r.handle.(*os.File)
	if !local || r.State != Finalized {
		return nil
	}
	identity, err := shortcircuit.Lend(file, to)
	if err != nil {
		return nil
	}
	return &hadooppb.LentReplica{
		Device: &identity.Device, Inode: &identity.Inode,
		HeaderBytes: new(uint32(headerBytes)), SegmentDataBytes: new(uint32(layoutOf(r.Checksum).data)),
		Length: new(uint64(r.Length)), LastCrc: new(r.lastCRC),
	}
}
