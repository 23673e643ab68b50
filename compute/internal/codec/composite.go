package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// A slice or map has a marker before each element and another at its end. A
// pointer is written as a slice of at most one element, without the end.
const (
	end     = 0
	element = 1
)

// scope is what a type lies within.
type scope struct {
	proxies   Proxies
	enclosing []reflect.Type
}

func (s scope) compile(t reflect.Type) (coder, error) {
	if slices.Contains(s.enclosing, t) {
		return coder{}, fmt.Errorf("%v contains itself", t)
	}
	s.enclosing = append(s.enclosing, t)
	if s.proxies != nil {
		if proxy, err := s.proxies(t); err != nil {
			return coder{}, err
		} else if proxy != nil {
			return s.proxyCoder(t, proxy)
		}
	}
	if c, ok := scalars[t.Kind()]; ok {
		return c.shaped(t.Kind().String()), nil
	}
	switch kind := t.Kind(); {
	case kind == reflect.String:
		return stringCoder.shaped("string"), nil
	case isBytes(t):
		return bytesCoder.shaped("[]byte"), nil
	case t.ConvertibleTo(reflect.TypeFor[time.Time]()):
		return timeCoder.shaped("time"), nil
	case kind == reflect.Struct:
		return s.structCoder(t)
	case kind == reflect.Map:
		return s.mapCoder(t)
	case kind != reflect.Array && kind != reflect.Slice && kind != reflect.Pointer:
		return coder{}, fmt.Errorf("%v is of kind %v; use numbers, strings, times, and structs, arrays, slices, maps or pointers of those", t, kind)
	}
	elem, err := s.compile(t.Elem())
	switch t.Kind() {
	case reflect.Array:
		return arrayCoder(t, elem).shaped(fmt.Sprint("[", t.Len(), "]", elem.shape)), err
	case reflect.Slice:
		return sliceCoder(t, elem).shaped("[]" + elem.shape), err
	}
	return pointerCoder(t, elem).shaped("*" + elem.shape), err
}

func (c coder) shaped(shape string) coder {
	c.shape = shape
	return c
}

func (s scope) proxyCoder(t reflect.Type, proxy *Proxy) (coder, error) {
	inner, err := s.compile(proxy.Wire)
	wire := reflect.New(proxy.Wire)
	return coder{
		encode: func(dst []byte, p unsafe.Pointer) []byte {
			proxy.Out(reflect.NewAt(t, p).Interface(), wire.Interface())
			return inner.encode(dst, wire.UnsafePointer())
		},
		decode: func(r *reader, p unsafe.Pointer) {
			if inner.decode(r, wire.UnsafePointer()); !r.failed {
				proxy.In(reflect.NewAt(t, p).Interface(), wire.Interface())
			}
		},
		shares: inner.shares,
		shape:  inner.shape,
	}, err
}

func (s scope) structCoder(t reflect.Type) (coder, error) {
	type field struct {
		coder
		offset uintptr
	}
	var fields []field
	var shapes []string
	flat, shares := true, false
	for f := range t.Fields() {
		// Such a pointer may matter by its identity, as those in netip.Addr do.
		if !f.IsExported() && f.Type.Kind() == reflect.Pointer {
			return coder{}, fmt.Errorf("%v has the unexported pointer %s; convert it to plain data", t, f.Name)
		}
		c, err := s.compile(f.Type)
		if err != nil {
			return coder{}, fmt.Errorf("field %s: %w", f.Name, err)
		}
		fields, flat = append(fields, field{c, f.Offset}), flat && c.flat
		shapes, shares = append(shapes, f.Name+" "+c.shape), shares || c.shares
	}
	return coder{
		encode: func(dst []byte, p unsafe.Pointer) []byte {
			for _, f := range fields {
				dst = f.encode(dst, unsafe.Add(p, f.offset))
			}
			return dst
		},
		decode: func(r *reader, p unsafe.Pointer) {
			for _, f := range fields {
				f.decode(r, unsafe.Add(p, f.offset))
			}
		},
		flat:   flat,
		shares: shares,
		shape:  "{" + strings.Join(shapes, "; ") + "}",
	}, nil
}

func arrayCoder(t reflect.Type, elem coder) coder {
	n, size := uintptr(t.Len()), t.Elem().Size()
	return coder{
		encode: func(dst []byte, p unsafe.Pointer) []byte {
			for i := range n {
				dst = elem.encode(dst, unsafe.Add(p, i*size))
			}
			return dst
		},
		decode: func(r *reader, p unsafe.Pointer) {
			for i := range n {
				elem.decode(r, unsafe.Add(p, i*size))
			}
		},
		flat:   elem.flat,
		shares: elem.shares,
	}
}

func at(t reflect.Type, p unsafe.Pointer) reflect.Value { return reflect.NewAt(t, p).Elem() }
func address(v reflect.Value) unsafe.Pointer            { return v.Addr().UnsafePointer() }

// sliceHeader is how Go lays out a slice.
type sliceHeader struct {
	data             unsafe.Pointer
	length, capacity int
}

// sliceCoder decodes into a slice of its own, to allocate the result only once.
func sliceCoder(t reflect.Type, elem coder) coder {
	size, scratch := int(t.Elem().Size()), reflect.New(t).Elem()
	decoded := (*sliceHeader)(address(scratch))
	return coder{
		encode: func(dst []byte, p unsafe.Pointer) []byte {
			slice := (*sliceHeader)(p)
			for i := range slice.length {
				dst = elem.encode(append(dst, element), unsafe.Add(slice.data, i*size))
			}
			return append(dst, end)
		},
		decode: func(r *reader, p unsafe.Pointer) {
			for decoded.length = 0; r.byte() == element; decoded.length++ {
				if decoded.length == decoded.capacity {
					scratch.Grow(1)
				}
				elem.decode(r, unsafe.Add(decoded.data, decoded.length*size))
			}
			slice := (*sliceHeader)(p)
			*slice = sliceHeader{}
			if n := decoded.length * size; r.slab != nil && elem.flat && n > 0 && n <= maxPackedBytes {
				*slice = sliceHeader{r.pack(unsafe.Slice((*byte)(decoded.data), n)), decoded.length, decoded.length}
			} else if decoded.length > 0 {
				at(t, p).Grow(decoded.length)
				r.allocated += slice.capacity * size
				slice.length, slice.capacity = decoded.length, decoded.length
				reflect.Copy(at(t, p), scratch)
			}
		},
		shares: elem.shares,
	}
}

func pointerCoder(t reflect.Type, elem coder) coder {
	return coder{
		encode: func(dst []byte, p unsafe.Pointer) []byte {
			if target := *(*unsafe.Pointer)(p); target != nil {
				return elem.encode(append(dst, element), target)
			}
			return append(dst, end)
		},
		decode: func(r *reader, p unsafe.Pointer) {
			var target unsafe.Pointer
			if r.byte() == element {
				target = reflect.New(t.Elem()).UnsafePointer()
				r.allocated += int(t.Elem().Size())
				elem.decode(r, target)
			}
			*(*unsafe.Pointer)(p) = target
		},
		shares: elem.shares,
	}
}

// mapGroup is how many entries a map has room for at least.
const mapGroup = 8

// mapCoder sorts the entries, because Go's order would change a task's digest.
func (s scope) mapCoder(t reflect.Type) (coder, error) {
	entryType := reflect.StructOf([]reflect.StructField{{Name: "Key", Type: t.Key()}, {Name: "Value", Type: t.Elem()}})
	entryCoder, err := s.structCoder(entryType)
	return coder{
		encode: func(dst []byte, p unsafe.Pointer) []byte {
			var encoded [][]byte
			entry := reflect.New(entryType).Elem()
			for entries := at(t, p).MapRange(); entries.Next(); {
				entry.Field(0).SetIterKey(entries)
				entry.Field(1).SetIterValue(entries)
				encoded = append(encoded, entryCoder.encode(nil, address(entry)))
			}
			slices.SortFunc(encoded, bytes.Compare)
			for _, e := range encoded {
				dst = append(append(dst, element), e...)
			}
			return append(dst, end)
		},
		decode: func(r *reader, p unsafe.Pointer) {
			m, entry := at(t, p), reflect.New(entryType).Elem()
			m.SetZero()
			if r.allocated += mapGroup * int(entryType.Size()); s.proxies != nil {
				m.Set(reflect.MakeMap(t))
			}
			for r.byte() == element {
				if m.IsNil() {
					m.Set(reflect.MakeMap(t))
				}
				r.allocated += 2 * int(entryType.Size())
				entryCoder.decode(r, address(entry))
				m.SetMapIndex(entry.Field(0), entry.Field(1))
			}
		},
		shares: entryCoder.shares,
		shape:  "map" + entryCoder.shape,
	}, err
}
