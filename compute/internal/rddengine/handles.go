package rddengine

import (
	"errors"
	"fmt"
	"reflect"

	"tusker/compute/internal/codec"
)

// Ref is a node as one builder sees it. The zero value refers to nothing.
type Ref struct {
	node    *Node
	builder *Builder
}

// RDD is a Ref to a node whose records have type T. Checkpoints store the names of its fields.
type RDD[T any] struct {
	of  Of[T] //nolint:unused // It is there for its type.
	ref Ref
}

// Of keeps handles of different types from being converted to each other.
type Of[T any] [0]*T

func (Of[T]) phantom() {}

// Typed gives a Ref the type that the caller knows it to have.
func Typed[T any](ref Ref) RDD[T] { return RDD[T]{ref: ref} }

// Ref drops the type.
func (r RDD[T]) Ref() Ref { return r.ref }

var errZero = errors.New("the RDD is a zero value, which no builder has made")

// Node returns the node, or nil for the zero value.
func (r Ref) Node() *Node { return r.node }

// Builder returns the builder in which an operator may use r.
func (r Ref) Builder(operator string) *Builder {
	switch {
	case r.node == nil:
		Refuse(operator, errZero)
	case r.builder == nil || r.builder.sealed:
		Refuse(operator, errOutside)
	}
	return r.builder
}

// Driver returns the driver that may run an action on r.
func (r Ref) Driver() (*Driver, error) {
	switch {
	case r.node == nil:
		return nil, errZero
	case r.node.driver == nil || r.builder != nil && !r.builder.sealed:
		return nil, errors.New("only the driver runs actions, outside any builder")
	}
	return r.node.driver, nil
}

// Compute pushes the records of one partition to emit.
type Compute[T any] func(t *Task, partition int, emit func(T))

// New adds an RDD to the graph.
func New[T any](b *Builder, n Node, compute Compute[T], parents ...Ref) RDD[T] {
	var r RDD[T]
	n.compute = compute
	n.count = func(t *Task, p int) (count int64) {
		r.Each(t, p, func(T) { count++ })
		return count
	}
	n.encoded = func(t *Task, p int, emit func([]byte)) {
		c := CodecIn[T](t)
		r.Each(t, p, func(record T) { emit(c.Encode(record)) })
	}
	r.ref = b.Add(n, parents...)
	return r
}

// Codec returns a codec for records, or says which field cannot be encoded.
func Codec[T any]() (*codec.Codec[T], error) { return codec.With[T](records) }

// CodecIn is Codec for a task.
func CodecIn[T any](t *Task) *codec.Codec[T] {
	c, err := Codec[T]()
	t.Check(err)
	return c
}

// Require refuses the graph unless T can be encoded.
func Require[T any](operator string) {
	if _, err := Codec[T](); err != nil {
		Refuse(operator, err)
	}
}

var (
	refType     = reflect.TypeFor[Ref]()
	blobType    = reflect.TypeFor[BlobRef]()
	counterType = reflect.TypeFor[CounterRef]()
)

func records(t reflect.Type) (*codec.Proxy, error) {
	if t == refType || t == blobType || t == counterType {
		return nil, errors.New("RDDs, broadcasts and accumulators can be passed only as a builder's arguments")
	}
	if t.Kind() == reflect.Struct {
		if grouped, ok := reflect.Zero(t).Interface().(interface{ proxy() *codec.Proxy }); ok {
			return grouped.proxy(), nil
		}
	}
	return nil, nil
}

func proxy[V, W any](out func(V) W, in func(W) V) *codec.Proxy {
	return &codec.Proxy{
		Wire: reflect.TypeFor[W](),
		Out:  func(value, wire any) { *wire.(*W) = out(*value.(*V)) },
		In:   func(value, wire any) { *value.(*V) = in(*wire.(*W)) },
	}
}

// outline is what a builder may know of an RDD that it is given.
type outline struct {
	ID, Partitions int
	Layout         Layout
}

// arguments lets handles travel to a builder.
func (b *Builder) arguments(t reflect.Type) (*codec.Proxy, error) {
	switch {
	case t == refType:
		return proxy(b.sendRef, b.receiveRef), nil
	case t == blobType:
		return proxy(b.sendBlob, b.receiveBlob), nil
	case t == counterType:
		return proxy(b.sendCounter, b.receiveCounter), nil
	case t.Kind() == reflect.Array && t.Implements(reflect.TypeFor[interface{ phantom() }]()):
		return &codec.Proxy{Wire: reflect.TypeFor[struct{}](), Out: func(_, _ any) {}, In: func(_, _ any) {}}, nil
	}
	return records(t)
}

func (d *Driver) requireOwn(kind string, owner *Driver) {
	if owner != d {
		panic(refusal{fmt.Errorf("the %s belongs to another application", kind)})
	}
}

func (b *Builder) sendRef(r Ref) outline {
	if r.node == nil {
		return outline{}
	}
	b.driver.requireOwn("RDD", r.node.driver)
	if b.given == nil {
		b.given = map[int]*Node{}
	}
	b.given[r.node.ID] = r.node
	return outline{r.node.ID, r.node.Partitions, r.node.Layout}
}

func (b *Builder) receiveRef(o outline) Ref {
	switch {
	case o.ID == 0:
		return Ref{}
	case b.driver != nil:
		return Ref{b.given[o.ID], b}
	}
	return Ref{&Node{ID: o.ID, Partitions: o.Partitions, Layout: o.Layout}, b}
}
