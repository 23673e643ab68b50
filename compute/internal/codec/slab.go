package codec

import "unsafe"

const (
	maxSlabBytes = 64 << 10
	// maxPackedBytes bounds what is wasted at the end of a slab.
	maxPackedBytes = maxSlabBytes / 32
	wordBytes      = 8
)

// A slab is memory for values without pointers. It is made of words, so that it suits any alignment.
type slab struct {
	free []uint64
	// words is its whole size. Each is twice the last, so that a few values take little.
	words int
}

// pack returns a copy of b in the reader's slab.
func (r *reader) pack(b []byte) unsafe.Pointer {
	s, words := r.slab, (len(b)+wordBytes-1)/wordBytes
	if len(s.free) < words {
		s.words = min(2*max(s.words, words), maxSlabBytes/wordBytes)
		s.free = make([]uint64, s.words)
		r.allocated += s.words * wordBytes
	}
	p := unsafe.Pointer(unsafe.SliceData(s.free))
	s.free = s.free[words:]
	copy(unsafe.Slice((*byte)(p), len(b)), b)
	return p
}
