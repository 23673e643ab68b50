package shuffle

import (
	"math/bits"
	"unsafe"

	"github.com/zeebo/xxh3"
)

const (
	initialSlots = 1 << 10
	// lookupBatch gives the first slots of a batch time to arrive in the cache.
	lookupBatch = 64
	minSlots    = 4 * lookupBatch
)

// Table folds the values of equal keys before they reach a Sorter. It hands
// its contents on whenever it is full, so a key may be handed on many times.
// V must hold no pointers. A Table is not safe for concurrent use.
//
// It is built around the cost of cache misses. Short keys live in their slots,
// so a look-up touches one place; and Add only asks for that place, which is
// looked at a batch later.
type Table[V any] struct {
	fold    func(V, V) V
	sink    func(key []byte, value V)
	pending [lookupBatch]slot[V]
	hashes  [lookupBatch]uint64 // of pending
	queued  int
	long    longBatch[V]

	slots []slot[V] // open addressing with linear probing; a power of two
	used  int
	// The slots alternate between two areas as they grow, ending in the larger.
	large, small []slot[V]
	longKeys     arena // records with empty values
}

// slot is free if its key is zero.
type slot[V any] struct {
	key   slotKey
	value V
}

// NewTable returns a Table that lives in buffer, or nil if V is too large for
// that. The key passed to sink is valid only during the call.
func NewTable[V any](buffer []byte, fold func(V, V) V, sink func(key []byte, value V)) *Table[V] {
	room := viewAs[slot[V]](buffer[:len(buffer)/4*3])
	if len(room)/3*2 < minSlots {
		return nil
	}
	most := 1 << (bits.Len(uint(len(room)/3*2)) - 1)
	keysStart := most / 2 * 3 * int(unsafe.Sizeof(room[0]))
	t := &Table[V]{fold: fold, sink: sink, large: room[:most], small: room[most : most/2*3], longKeys: buffer[keysStart:keysStart:len(buffer)]}
	t.resize(min(initialSlots, most))
	return t
}

// Add folds value into the key's earlier values.
func (t *Table[V]) Add(key []byte, value V) {
	if len(key) > maxPackedKey {
		t.addLong(key, value)
		return
	}
	packed, hash := pack(key)
	t.pending[t.queued], t.hashes[t.queued] = slot[V]{packed, value}, hash
	t.askForSlot(hash)
	if t.queued++; t.queued == lookupBatch {
		t.addPending()
	}
}

func (t *Table[V]) askForSlot(hash uint64) {
	home := &t.slots[hash&uint64(len(t.slots)-1)]
	prefetch(unsafe.Pointer(home), unsafe.Sizeof(*home)+unsafe.Sizeof(home.key)) // up to the next slot's key
}

func (t *Table[V]) addPending() {
	t.reserve(t.queued)
	slots, mask := t.slots, uint64(len(t.slots)-1)
	for i := range t.pending[:t.queued] {
		p := &t.pending[i]
		for at := t.hashes[i] & mask; ; at = (at + 1) & mask {
			s := &slots[at]
			if s.key == p.key {
				s.value = t.fold(s.value, p.value)
				break
			}
			if s.key.high == 0 {
				*s = *p
				t.used++
				break
			}
		}
	}
	t.queued = 0
}

// Find is for a caller that folds by itself, and never calls Add. It returns a
// key's value, which must be set if the key was not known, or nil if the key is
// too long for the table.
func (t *Table[V]) Find(key []byte) (value *V, known bool) {
	if len(key) > maxPackedKey {
		return t.findLong(key, xxh3.Hash(key))
	}
	t.reserve(1)
	packed, hash := pack(key)
	for at, mask := hash, uint64(len(t.slots)-1); ; at++ {
		s := &t.slots[at&mask]
		if s.key == packed {
			return &s.value, true
		}
		if s.key.high == 0 {
			s.key = packed
			t.used++
			return &s.value, false
		}
	}
}

// reserve makes room for n more keys. The table stays under half full while it
// may grow, and under three quarters after that.
func (t *Table[V]) reserve(n int) {
	if t.used+n > len(t.slots)/2 && len(t.slots) < len(t.large) {
		t.resize(2 * len(t.slots))
	}
	if t.used+n > len(t.slots)/4*3 {
		t.drain()
	}
}

func (t *Table[V]) resize(size int) {
	area := t.large
	if doublingsLeft := bits.TrailingZeros(uint(len(t.large) / size)); doublingsLeft%2 == 1 {
		area = t.small
	}
	slots, mask := area[:size], uint64(size-1)
	clear(slots)
	for i := range t.slots {
		s := &t.slots[i]
		if s.key.high == 0 {
			continue
		}
		at := s.key.hash()
		for slots[at&mask].key.high != 0 {
			at++
		}
		slots[at&mask] = *s
	}
	t.slots = slots
}

func (t *Table[V]) drain() {
	var buffer [maxPackedKey]byte
	for i := range t.slots {
		t.askForLongKey(t.slots[(i+2*prefetchDistance)&(len(t.slots)-1)].key)
		switch s := &t.slots[i]; {
		case byte(s.key.high) == longTag:
			t.sink(t.longKey(s.key), s.value)
		case s.key.high != 0:
			t.sink(s.key.unpack(&buffer), s.value)
		}
	}
	clear(t.slots)
	t.used, t.longKeys = 0, t.longKeys[:0]
}

// Flush hands everything on.
func (t *Table[V]) Flush() {
	t.addPending()
	t.addPendingLong()
	t.drain()
}
