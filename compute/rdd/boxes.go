package rdd

import (
	"unsafe"

	"tusker/compute/internal/codec"
	"tusker/compute/internal/rddengine"
	"tusker/compute/internal/shuffle"
)

// allocationBytes is charged for what an encoding does not show.
const allocationBytes = 32

// boxes folds sums that cannot live in a table, which is outside the heap: the
// table holds their indexes. A sum is taken to grow by what is added to it. When
// that makes them too large they are measured, and handed on if it is true.
type boxes[V, A any] struct {
	fold[V, A]
	table      *shuffle.Table[int32] // nil if there is no room for one
	sink       func([]byte, A)
	own        func(V) V
	values     *codec.Codec[V] // nil if they cannot be encoded
	codec      *codec.Codec[A]
	sums       []A
	size, room int
}

func newBoxes[V, A any](t *task, buffer []byte, f fold[V, A], sink func([]byte, A)) *boxes[V, A] {
	b := &boxes[V, A]{fold: f, sink: sink, own: cloner[V](t, true), codec: rddengine.CodecIn[A](t), room: 4 * t.GroupBytes()}
	b.values, _ = rddengine.Codec[V]() // They never leave the task, so they need not have one.
	b.table = shuffle.NewTable(buffer, nil, func(key []byte, i int32) { sink(key, b.sums[i]) })
	return b
}

func (b *boxes[V, A]) add(key []byte, value V) {
	var index *int32
	var known bool
	if b.table != nil {
		index, known = b.table.Find(key)
	}
	switch value = b.own(value); {
	case index == nil:
		b.sink(key, b.first(value))
	case known:
		b.sums[*index] = b.fold.add(b.sums[*index], value)
		if b.size += int(unsafe.Sizeof(value)) + allocationBytes; b.values != nil && !b.values.Flat() {
			b.size += len(b.values.Encode(value))
		}
	default:
		*index, b.sums = int32(len(b.sums)), append(b.sums, b.first(value))
		b.size += b.measure(b.sums[*index])
	}
	if b.size > b.room {
		b.size = 0
		for _, sum := range b.sums {
			b.size += b.measure(sum)
		}
		if b.size > b.room/2 {
			b.flush()
		}
	}
}

// measure doubles the encoding, in which numbers are short.
func (b *boxes[V, A]) measure(sum A) int {
	return int(unsafe.Sizeof(sum)) + 2*len(b.codec.Encode(sum)) + allocationBytes
}

func (b *boxes[V, A]) flush() {
	if b.table != nil {
		b.table.Flush()
	}
	clear(b.sums)
	b.sums, b.size = b.sums[:0], 0
}
