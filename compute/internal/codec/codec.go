// Package codec turns Go values into bytes that sort as the values do, so that
// the shuffle can order and group records without decoding them.
//
// Numbers order by value, strings bytewise, false before true, times by
// instant, nil before other pointers, and structs, arrays and slices element by
// element. Equal values have equal bytes in every process, maps included;
// floating-point numbers are equal when their bits are. Unexported fields are
// kept. An empty slice or map decodes as nil, and a time keeps only its zone's
// offset.
//
// Checkpoints store the encoding, so it must not change. It does not describe
// itself: bytes suit any type with the same Shape.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// ErrMalformed is returned for bytes that no Encode produced.
var ErrMalformed = errors.New("malformed encoded value")

// Proxy makes a type travel as another. Its functions are given pointers.
type Proxy struct {
	Wire    reflect.Type
	Out, In func(value, wire any)
}

// Proxies returns a type's Proxy or nil, or else refuses the type.
type Proxies func(reflect.Type) (*Proxy, error)

// Codec encodes one type. It examines the type once; only slices, maps and
// pointers cost reflection or allocation after that. It is not safe for
// concurrent use.
type Codec[T any] struct {
	// raw means that T is a string or a byte slice, and so its own encoding.
	raw bool
	coder
	value  T // on the heap already, so that arguments need not escape
	buffer []byte
	reader reader
}

// For returns T's codec, or says which part of T cannot be encoded.
func For[T any]() (*Codec[T], error) { return With[T](nil) }

// With is For with proxies for T or its parts. If there are any, an empty map
// decodes as one that can be added to.
func With[T any](proxies Proxies) (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	c, err := scope{proxies: proxies}.compile(t)
	if err != nil {
		return nil, fmt.Errorf("type %v cannot be sent between tasks: %w", t, err)
	}
	return &Codec[T]{raw: t.Kind() == reflect.String || isBytes(t), coder: c}, nil
}

// Appender returns a function that appends the encoding of the value of type t at a pointer.
func Appender(t reflect.Type) (func(dst []byte, value unsafe.Pointer) []byte, error) {
	c, err := scope{}.compile(t)
	return c.encode, err
}

// Delimit makes sure that no encoding is a prefix of another, so that values
// keep their order when more bytes follow them. Call it before any Encode.
func (c *Codec[T]) Delimit() { c.raw = false }

// Pack makes Decode cut short slices of numbers from shared allocations, one
// after the other, which is the fastest order to read them in. It suits values
// that are dropped together.
func (c *Codec[T]) Pack() { c.reader.slab = &slab{} }

// Flat reports whether T holds no pointers, strings included.
func (c *Codec[T]) Flat() bool { return c.flat }

// Shares reports whether a decoded value may share memory with its encoding.
func (c *Codec[T]) Shares() bool { return c.shares }

// Mutable reports whether copies of a value may share memory that can be changed.
func (c *Codec[T]) Mutable() bool {
	return strings.Contains(c.shape, "[]") || strings.Contains(c.shape, "*") || strings.Contains(c.shape, "map{")
}

// Shape spells out T's structure and the names of its fields.
func (c *Codec[T]) Shape() string { return c.shape }

// Allocated returns about how many bytes the last Decode took from the heap.
func (c *Codec[T]) Allocated() int { return c.reader.allocated }

// Encode returns bytes that are valid until the next call and must not be changed.
func (c *Codec[T]) Encode(v T) []byte {
	if c.raw {
		s := *(*string)(unsafe.Pointer(&v)) // A slice starts as a string does.
		return unsafe.Slice(unsafe.StringData(s), len(s))
	}
	return c.encodeValue(v)
}

func (c *Codec[T]) encodeValue(v T) []byte {
	c.value = v
	c.buffer = c.encode(c.buffer[:0], unsafe.Pointer(&c.value))
	return c.buffer
}

// Decode returns a value that may share memory with b, which must therefore
// never change again.
func (c *Codec[T]) Decode(b []byte) (T, error) {
	if c.raw {
		b = b[:len(b):len(b)]
		return *(*T)(unsafe.Pointer(&b)), nil
	}
	c.reader = reader{rest: b, slab: c.reader.slab}
	c.decode(&c.reader, unsafe.Pointer(&c.value))
	if c.reader.failed || len(c.reader.rest) > 0 {
		return c.value, ErrMalformed
	}
	return c.value, nil
}

func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// coder converts the value at a pointer. No encoding is a prefix of another, so
// they can be joined, and decode overwrites the whole value.
type coder struct {
	encode func(dst []byte, p unsafe.Pointer) []byte
	decode func(r *reader, p unsafe.Pointer)
	flat   bool
	shares bool
	shape  string
}

// reader yields zeros once it has failed.
type reader struct {
	rest      []byte
	failed    bool
	allocated int
	slab      *slab // nil unless slices are packed
}

func (r *reader) fail() { r.rest, r.failed = nil, true }

func (r *reader) byte() byte {
	if len(r.rest) == 0 {
		r.fail()
		return 0
	}
	b := r.rest[0]
	r.rest = r.rest[1:]
	return b
}

// bigEndian shifts n bytes into v.
func (r *reader) bigEndian(v uint64, n int) uint64 {
	if n > 8 || n > len(r.rest) {
		r.fail()
		return 0
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	if cap(b) >= 8 {
		return v<<(8*uint(n)) | binary.BigEndian.Uint64(b[:8])>>(64-8*uint(n))
	}
	for _, next := range b {
		v = v<<8 | uint64(next)
	}
	return v
}
