package codec

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"reflect"
	"time"
	"unsafe"
)

var scalars = map[reflect.Kind]coder{
	reflect.Bool: scalar(appendBool, func(r *reader) bool { return r.byte() != 0 }),

	reflect.Int: signed[int](), reflect.Int8: signed[int8](), reflect.Int16: signed[int16](),
	reflect.Int32: signed[int32](), reflect.Int64: signed[int64](),

	reflect.Uint: unsigned[uint](), reflect.Uint8: unsigned[uint8](), reflect.Uint16: unsigned[uint16](),
	reflect.Uint32: unsigned[uint32](), reflect.Uint64: unsigned[uint64](),

	reflect.Float32: float[uint32](), reflect.Float64: float[uint64](),
}

var (
	stringCoder = withPointers(scalar(
		func(dst []byte, s string) []byte { return appendEscaped(dst, bytesOf(s)) },
		func(r *reader) string { b := readEscaped(r); return unsafe.String(unsafe.SliceData(b), len(b)) }))
	bytesCoder = withPointers(scalar(appendEscaped, readEscaped))
	timeCoder  = withPointers(scalar(appendTime, readTime))
)

func scalar[T any](encode func([]byte, T) []byte, decode func(*reader) T) coder {
	return coder{
		encode: func(dst []byte, p unsafe.Pointer) []byte { return encode(dst, *(*T)(p)) },
		decode: func(r *reader, p unsafe.Pointer) { *(*T)(p) = decode(r) },
		flat:   true,
	}
}

func withPointers(c coder) coder {
	c.flat, c.shares = false, true
	return c
}

func appendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func appendBigEndian(dst []byte, v uint64, n int) []byte {
	return binary.BigEndian.AppendUint64(dst, v<<(64-8*uint(n)))[:len(dst)+n]
}

func significantBytes(v uint64) int { return (bits.Len64(v) + 7) / 8 }

// An integer is a byte that orders by sign and length, then its significant bytes.
const nonNegative = 0x80

func appendInt(dst []byte, v int64) []byte {
	if v < 0 {
		n := significantBytes(^uint64(v))
		return appendBigEndian(append(dst, nonNegative-1-byte(n)), uint64(v), n)
	}
	return appendUint(dst, uint64(v))
}

func appendUint(dst []byte, v uint64) []byte {
	n := significantBytes(v)
	return appendBigEndian(append(dst, nonNegative+byte(n)), v, n)
}

func readInt(r *reader) int64 {
	head := int(r.byte())
	if head < nonNegative {
		return int64(r.bigEndian(^uint64(0), nonNegative-1-head))
	}
	return int64(r.bigEndian(0, head-nonNegative))
}

func signed[T int | int8 | int16 | int32 | int64]() coder {
	return coder{
		encode: func(dst []byte, p unsafe.Pointer) []byte { return appendInt(dst, int64(*(*T)(p))) },
		decode: func(r *reader, p unsafe.Pointer) { *(*T)(p) = T(readInt(r)) },
		flat:   true,
	}
}

func unsigned[T uint | uint8 | uint16 | uint32 | uint64]() coder {
	return scalar(func(dst []byte, v T) []byte { return appendUint(dst, uint64(v)) }, func(r *reader) T { return T(readInt(r)) })
}

// float orders a number's bits by flipping its sign, and the rest if it is negative.
func float[Bits uint32 | uint64]() coder {
	size := int(unsafe.Sizeof(Bits(0)))
	sign := Bits(1) << (8*size - 1)
	return scalar(
		func(dst []byte, v Bits) []byte {
			if v&sign != 0 {
				return appendBigEndian(dst, uint64(^v), size)
			}
			return appendBigEndian(dst, uint64(v|sign), size)
		},
		func(r *reader) Bits {
			v := Bits(r.bigEndian(0, size))
			if v&sign != 0 {
				return v &^ sign
			}
			return ^v
		})
}

// Inside another value, a string ends with 00 00, and its own zeros become 00 ff.
const escapedZero = 0xff

func appendEscaped(dst, b []byte) []byte {
	for {
		zero := bytes.IndexByte(b, 0)
		if zero < 0 {
			return append(append(dst, b...), 0, 0)
		}
		dst, b = append(append(dst, b[:zero]...), 0, escapedZero), b[zero+1:]
	}
}

func readEscaped(r *reader) []byte {
	var unescaped []byte
	for {
		zero := bytes.IndexByte(r.rest, 0)
		if zero < 0 {
			r.fail()
			return nil
		}
		part := r.rest[:zero:zero]
		r.rest = r.rest[zero+1:]
		switch {
		case r.byte() == escapedZero:
			unescaped = append(append(unescaped, part...), 0)
		case unescaped == nil && len(part) > 0:
			return part
		default:
			r.allocated += len(unescaped) + len(part)
			return append(unescaped, part...)
		}
	}
}

func appendTime(dst []byte, t time.Time) []byte {
	_, offset := t.Zone()
	return appendInt(appendInt(appendInt(dst, t.Unix()), int64(t.Nanosecond())), int64(offset))
}

func readTime(r *reader) time.Time {
	t := time.Unix(readInt(r), readInt(r))
	if offset := readInt(r); offset != 0 {
		return t.In(time.FixedZone("", int(offset)))
	}
	return t.UTC()
}
