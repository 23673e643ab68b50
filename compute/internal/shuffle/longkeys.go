package shuffle

import (
	"bytes"
	"encoding/binary"
	"unsafe"

	"github.com/zeebo/xxh3"
)

// maxBatchedKey keeps a batch's copies of its keys within the first cache.
const maxBatchedKey = 256

// A longBatch holds additions whose keys do not fit in a slot. Each look-up misses
// the cache twice, for the slot and for its key, and a batch overlaps both.
type longBatch[V any] struct {
	pending [lookupBatch]struct {
		hash     uint64
		keyBytes int
		value    V
	}
	queued int
	keys   []byte
}

func (t *Table[V]) addLong(key []byte, value V) {
	hash, b := xxh3.Hash(key), &t.long
	if len(key) > maxBatchedKey {
		t.foldLong(key, hash, value)
		return
	}
	p := &b.pending[b.queued]
	p.hash, p.keyBytes, p.value, b.keys = hash, len(key), value, append(b.keys, key...)
	t.askForSlot(hash)
	if b.queued++; b.queued == lookupBatch {
		t.addPendingLong()
	}
}

func (t *Table[V]) addPendingLong() {
	b, mask := &t.long, uint64(len(t.slots)-1)
	for i := range b.queued {
		at := b.pending[i].hash
		for t.slots[at&mask].key.high != 0 && t.slots[at&mask].key.low != b.pending[i].hash {
			at++
		}
		t.askForLongKey(t.slots[at&mask].key)
	}
	keys := b.keys
	for i := range b.queued {
		p := &b.pending[i]
		t.foldLong(keys[:p.keyBytes], p.hash, p.value)
		keys = keys[p.keyBytes:]
	}
	b.queued, b.keys = 0, b.keys[:0]
}

func (t *Table[V]) foldLong(key []byte, hash uint64, value V) {
	switch held, known := t.findLong(key, hash); {
	case held == nil:
		t.sink(key, value)
	case known:
		*held = t.fold(*held, value)
	default:
		*held = value
	}
}

func (t *Table[V]) findLong(key []byte, hash uint64) (value *V, known bool) {
	size := len(key) + 2*binary.MaxVarintLen32
	if size > cap(t.longKeys) {
		return nil, false
	}
	if size > cap(t.longKeys)-len(t.longKeys) {
		t.drain()
	}
	t.reserve(1)
	for at, mask := hash, uint64(len(t.slots)-1); ; at++ {
		s := &t.slots[at&mask]
		if s.key.low == hash && byte(s.key.high) == longTag && bytes.Equal(key, t.longKey(s.key)) {
			return &s.value, true
		}
		if s.key.high == 0 {
			s.key = slotKey{hash, uint64(len(t.longKeys))<<8 | longTag}
			t.longKeys = appendRecord(t.longKeys, key, nil)
			t.used++
			return &s.value, false
		}
	}
}

func (t *Table[V]) longKey(k slotKey) []byte {
	key, _, _ := parseRecord(t.longKeys[k.high>>8:])
	return key
}

func (t *Table[V]) askForLongKey(k slotKey) {
	if byte(k.high) == longTag {
		prefetch(unsafe.Pointer(&t.longKeys[k.high>>8]), cacheLineBytes)
	}
}
