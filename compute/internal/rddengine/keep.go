package rddengine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"unsafe"

	"github.com/zeebo/xxh3"

	"tusker/compute/internal/codec"
	"tusker/compute/internal/shuffle"
)

const (
	chunkBytes = 64 << 10
	// entryBytes is charged for each partition, so that empty ones are bounded too.
	entryBytes = 256
)

// keeper stores a partition while it passes. Memory holds records decoded from
// their own encoding, so they share nothing with the buffers that they were cut
// from, and their size is known.
type keeper[T any] struct {
	*Task
	at      part
	codec   *codec.Codec[T]
	digest  uint64
	pending []byte // framed records
	count   int    // in pending

	inMemory bool // so far
	reserved int
	chunks   [][]T
	files    []shuffle.Appender
}

func cachePrefix(master, node int) string { return fmt.Sprintf("master%d-cache%d-", master, node) }

func cacheDir(scratch string, node int) string { return path.Join(scratch, fmt.Sprint("cache-", node)) }

// keepPartition also turns s into the plan for reading the partition again.
func keepPartition[T any](t *Task, s *step, emit func(T)) {
	e := t.executor
	k := &keeper[T]{Task: t, at: s.Part, codec: CodecIn[T](t), inMemory: s.Keep&InMemory != 0}
	defer func() { e.memory.free += k.reserved }()
	if k.inMemory {
		e.memory.remove(s.Part)
		k.codec.Pack()
		k.charge(entryBytes)
	}
	result, name := kept{Part: s.Part}, fmt.Sprint(s.Part.Partition, "-", t.hosted.Name)
	var closers []io.Closer
	if s.Keep&OnDisk != 0 {
		result.Disk = cachePrefix(e.master, s.Part.Node) + name
		file, err := os.Create(filepath.Join(e.shuffleDir, result.Disk))
		t.Check(err)
		defer file.Close()
		k.files, closers = append(k.files, shuffle.NewAppender(file, t.Step)), append(closers, file)
	}
	if s.Keep&OnTwoNodes != 0 {
		dir := cacheDir(e.scratch, s.Part.Node)
		result.File = path.Join(dir, name)
		t.Check(t.Store.Mkdir(t.Context, dir))
		file, err := t.Store.Create(t.Context, result.File, 2)
		t.Check(err)
		defer file.Abort()
		k.files, closers = append(k.files, shuffle.NewAppender(file, t.Step)), append(closers, file)
	}

	produce(t, s.Part, s, func(record T) {
		k.add(record)
		emit(record)
	})
	k.flush()
	for i, file := range k.files {
		t.Check(errors.Join(file.Finish(), closers[i].Close()))
	}
	result.Digest, result.InMemory = k.digest, k.inMemory
	t.report.Kept = append(t.report.Kept, result)

	switch {
	case k.inMemory:
		e.memory.put(&entry{key: s.Part, value: k.chunks, size: k.reserved, digest: k.digest})
		k.reserved, s.From = 0, InMemory
	case s.From != 0:
	case result.Disk != "":
		s.From, s.Address, s.File = OnDisk, e.address, result.Disk
	case result.File != "":
		s.From, s.File = OnTwoNodes, result.File
	}
	if s.From != 0 {
		s.Keep = 0
	}
}

func (k *keeper[T]) add(record T) {
	encoded := k.codec.Encode(record)
	for _, file := range k.files {
		k.Check(file.Add(nil, encoded))
	}
	k.pending = append(binary.AppendUvarint(k.pending, uint64(len(encoded))), encoded...)
	if k.count++; len(k.pending) >= chunkBytes || k.count*int(unsafe.Sizeof(record)) >= 4*chunkBytes {
		k.flush()
	}
}

func (k *keeper[T]) flush() {
	k.digest = xxh3.HashSeed(k.pending, k.digest)
	if k.inMemory && k.count > 0 {
		chunk, encoded := make([]T, 0, k.count), k.pending
		size := k.count * int(unsafe.Sizeof(chunk[0]))
		if k.codec.Shares() {
			encoded = append([]byte(nil), k.pending...)
			size += cap(encoded)
		}
		for framed := range Framed(encoded) {
			record, err := k.codec.Decode(framed)
			k.Check(err)
			chunk, size = append(chunk, record), size+k.codec.Allocated()
		}
		k.chunks = append(k.chunks, chunk)
		k.charge(size)
	}
	k.pending, k.count = k.pending[:0], 0
}

// charge gives up on memory if there is no room.
func (k *keeper[T]) charge(size int) {
	memory := &k.executor.memory
	if memory.reserve(k.at, size) {
		k.reserved += size
		return
	}
	memory.free += k.reserved
	k.inMemory, k.reserved, k.chunks = false, 0, nil
}
