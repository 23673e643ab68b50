package shuffle

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"
)

// entry stands for a buffered record while sorting, so that records need not
// move and are seldom read.
type entry struct {
	prefix    uint64
	offset    uint32 // of the record; also its order of arrival
	partition uint32
}

const (
	entryMemory = 16
	// prefixBytes of a key fit in a prefix.
	prefixBytes = 7
	// Up to this many entries, insertion beats another radix pass.
	insertionLimit = 32
	// Keys that agree for this long are compared, which bounds the recursion.
	maxRadixDepth = 20 * prefixBytes
)

// keyPrefix packs a key's first seven bytes and its length, capped at eight.
// Prefixes order as their keys do, and equal prefixes mean equal keys unless
// the keys go on.
func keyPrefix(key []byte) uint64 {
	if len(key) > prefixBytes {
		return binary.BigEndian.Uint64(key)&^0xff | 8
	}
	prefix := uint64(len(key))
	for i, b := range key {
		prefix |= uint64(b) << (56 - 8*i)
	}
	return prefix
}

func keyGoesOn(prefix uint64) bool { return byte(prefix) > prefixBytes }

// arena is encoded records, one after another.
type arena []byte

func (a arena) key(e entry) []byte {
	key, _, _ := parseRecord(a[e.offset:])
	return key
}

// sort orders entries by key, stably, most significant bits first. Their keys
// agree in the first depth bytes, and their prefixes start there.
func (a arena) sort(entries, spare []entry, depth int) {
	if len(entries) <= insertionLimit {
		a.sortFew(entries, spare, depth)
		return
	}
	var differing uint64
	for _, e := range entries {
		differing |= e.prefix ^ entries[0].prefix
	}
	if differing == 0 {
		a.sortDeeper(entries, spare, depth+prefixBytes)
		return
	}
	shift := uint(max(bits.Len64(differing)-8, 0))
	var ends [256]uint32
	for _, e := range entries {
		ends[byte(e.prefix>>shift)]++
	}
	countsToStarts(ends[:])
	for _, e := range entries {
		bucket := byte(e.prefix >> shift)
		spare[ends[bucket]] = e
		ends[bucket]++
	}
	copy(entries, spare)
	var start uint32
	for _, end := range &ends {
		if end-start > 1 {
			a.sort(entries[start:end], spare[start:end], depth)
		}
		start = end
	}
}

// sortDeeper orders entries whose prefixes are all equal.
func (a arena) sortDeeper(entries, spare []entry, depth int) {
	switch {
	case !keyGoesOn(entries[0].prefix):
	case depth > maxRadixDepth:
		slices.SortFunc(entries, func(x, y entry) int {
			return cmp.Or(bytes.Compare(a.key(x), a.key(y)), cmp.Compare(x.offset, y.offset))
		})
	default:
		// Each pass over the keys misses the cache for every one, so a long common start gets one pass, not many.
		if shared := a.loadPrefixes(entries, depth); shared >= prefixBytes {
			depth += shared
			a.loadPrefixes(entries, depth)
		}
		a.sort(entries, spare, depth)
	}
}

// loadPrefixes makes the prefixes start at depth, and returns for how many bytes from there all keys agree.
func (a arena) loadPrefixes(entries []entry, depth int) (shared int) {
	ask := func(e entry) {
		prefetch(unsafe.Pointer(&a[e.offset]), uintptr(depth+2*prefixBytes))
	}
	for _, e := range entries[:min(prefetchDistance, len(entries))] {
		ask(e)
	}
	common := a.key(entries[0])[depth:]
	for i, e := range entries {
		if i+prefetchDistance < len(entries) {
			ask(entries[i+prefetchDistance])
		}
		rest := a.key(e)[depth:]
		entries[i].prefix = keyPrefix(rest)
		if !bytes.HasPrefix(rest, common) {
			common = commonPrefix(rest, common)
		}
	}
	return len(common)
}

func commonPrefix(a, b []byte) []byte {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// sortFew is sort for entries that are too few to repay a radix pass.
func (a arena) sortFew(entries, spare []entry, depth int) {
	for i := 1; i < len(entries); i++ {
		e, j := entries[i], i
		for ; j > 0 && entries[j-1].prefix > e.prefix; j-- {
			entries[j] = entries[j-1]
		}
		entries[j] = e
	}
	for start, end := 0, 1; end <= len(entries); end++ {
		if end == len(entries) || entries[end].prefix != entries[start].prefix {
			if end-start > 1 {
				a.sortDeeper(entries[start:end], spare[start:end], depth+prefixBytes)
			}
			start = end
		}
	}
}

func countsToStarts(counts []uint32) {
	var sum uint32
	for i, n := range counts {
		counts[i] = sum
		sum += n
	}
}
