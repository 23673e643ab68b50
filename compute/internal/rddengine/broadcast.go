package rddengine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"tusker/compute/internal/store"
)

// maxBlobBytes limits a broadcast, and a builder's arguments.
const maxBlobBytes = 256 << 20

type blobID struct{ ID int }

// blob is an encoded value in the scratch folder.
type blob struct {
	blobID
	driver   *Driver // or else
	executor *executor

	load  sync.Once
	value any
	err   error
}

// BlobRef is a broadcast's handle.
type BlobRef struct{ blob *blob }

func (d *Driver) newBlob(ctx context.Context, data []byte) (*blob, error) {
	if len(data) > maxBlobBytes {
		return nil, fmt.Errorf("%d MiB pass the limit of %d; store the data in a file, and read that as an RDD", len(data)>>20, maxBlobBytes>>20)
	}
	b := &blob{blobID: blobID{d.newID()}, driver: d}
	runtime.AddCleanup(b, d.garbage.add, litter{id: b.ID, path: b.path(d.scratch)})
	return b, store.WriteFile(ctx, d.store, b.path(d.scratch), data)
}

// Broadcast stores a value for executors to fetch.
func Broadcast[T any](ctx context.Context, d *Driver, value T) (BlobRef, error) {
	c, err := Codec[T]()
	if err != nil {
		return BlobRef{}, err
	}
	data := slices.Clone(c.Encode(value))
	b, err := d.newBlob(ctx, data)
	if err != nil {
		return BlobRef{}, err
	}
	b.value, err = c.Decode(data) // The driver sees what executors see.
	return BlobRef{b}, err
}

// Value returns what was broadcast.
func Value[T any](r BlobRef) T {
	b := r.blob
	if b == nil {
		panic("rdd: the broadcast is a zero value; make it with NewBroadcast, and pass it to the builder as an argument")
	}
	if b.executor != nil {
		b.load.Do(func() { b.value, b.err = fetch[T](b.executor, b.blobID) })
		if b.err != nil {
			b.executor.task.Fail(fmt.Errorf("fetch a broadcast: %w", b.err))
		}
	}
	return b.value.(T)
}

// fetch keeps the value among the cached partitions, for later invocations.
func fetch[T any](e *executor, id blobID) (any, error) {
	e.fetching.Lock()
	defer e.fetching.Unlock()
	key := part{id.ID, broadcastPartition}
	if held := e.memory.get(key); held != nil {
		return held.value, nil
	}
	c, err := Codec[T]()
	data, readErr := store.ReadFile(e.task.Context, e.store, id.path(e.scratch))
	if err := errors.Join(err, readErr); err != nil {
		return nil, err
	}
	value, err := c.Decode(data)
	if size := len(data) + c.Allocated(); err == nil && e.memory.reserve(key, size) {
		e.memory.put(&entry{key: key, value: value, size: size})
	}
	return value, err
}

func (b *Builder) sendBlob(r BlobRef) blobID {
	if r.blob == nil {
		return blobID{}
	}
	b.driver.requireOwn("broadcast", r.blob.driver)
	b.invocation.blobs = append(b.invocation.blobs, r.blob)
	return r.blob.blobID
}

func (b *Builder) receiveBlob(id blobID) BlobRef {
	switch {
	case id.ID == 0:
		return BlobRef{}
	case b.driver == nil:
		return BlobRef{&blob{blobID: id, executor: b.executor}}
	}
	return BlobRef{b.invocation.blobs[slices.IndexFunc(b.invocation.blobs, func(own *blob) bool { return own.blobID == id })]}
}
