package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"tusker/blockstore/internal/transfer"
	"tusker/coord"
	"tusker/plugins/storage"
)

// Reader reads a replica as it was when opened. It is for one goroutine.
type Reader struct {
	Info
	Checksum transfer.Checksum

	file file
	// handle is nil if the bytes have to come through the plugin.
	handle handle
	// lastCRC stands in for the stored one, which a writer may overwrite.
	lastCRC uint32
}

// Piece is a run of chunks, valid during the call that it is passed to.
type Piece struct {
	Offset int64
	Sums   []byte
	// Data need not be read. Copied to a socket from a local file, it goes by
	// sendfile. If its N is still positive at EOF, the file is too short.
	Data *io.LimitedReader
}

// Open returns a reader of a replica whose stamp is at least the one given.
// A corrupt replica is served too: it may be the last, and its readers verify.
func (s *Store) Open(ctx context.Context, id int64, stamp uint64) (*Reader, error) {
	e := s.lock(id)
	defer s.unlock(e)
	if err := s.checkReadable(e, stamp); err != nil {
		return nil, err
	}
	return s.openReader(ctx, e)
}

// openReader also records what its failure reveals about the replica.
func (s *Store) openReader(ctx context.Context, e *entry) (*Reader, error) {
	r := &Reader{Info: e.info, file: e.file, lastCRC: e.lastCRC}
	var err error
	if r.handle, err = s.openForReading(ctx, e); err == nil {
		if err = r.readHeader(ctx); err == nil {
			return r, nil
		}
		r.Close()
	}
	return nil, s.condemn(ctx, e, err)
}

// condemn marks a replica Gone or Corrupt if err proves it so, and returns err.
func (s *Store) condemn(ctx context.Context, e *entry, err error) error {
	err = fmt.Errorf("%s on %s: %w", e.file.name(), e.file.volume.name, err)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrNotFound):
		if failure := e.file.volume.probe(ctx); failure != nil {
			// The whole volume is away, and if it returns in time it is not listed again.
			return fmt.Errorf("%v, and its volume does not answer: %w", err, failure) //nolint:errorlint // It must not pass for a replica that is gone.
		}
		s.log.Error("a replica has vanished", coord.Failure.Of("replicas"), "error", err)
		s.forget(e)
	case IsDamage(err) && e.info.State != Corrupt:
		s.log.Error("corrupt replica", coord.Failure.Of("replicas"), "error", err)
		e.stopWriter()
		s.publish(e, Corrupt, e.info.Length)
	}
	return err
}

// IsDamage tells faults of a replica from those of its plugin or this process.
func IsDamage(err error) bool {
	return errors.Is(err, ErrCorrupt) || errors.Is(err, syscall.EIO)
}

func (s *Store) openForReading(ctx context.Context, e *entry) (handle, error) {
	f := e.file
	switch {
	case f.kind != object:
		return s.fs.Open(f.stagingPath(), os.O_RDONLY)
	case f.volume.local == nil:
		return nil, nil
	case e.path == "":
		path, err := f.volume.local.Locate(ctx, f.name())
		if err != nil {
			return nil, err
		}
		e.path = path
	}
	return s.fs.Open(e.path, os.O_RDONLY)
}

func (r *Reader) readHeader(ctx context.Context) error {
	var raw [headerBytes]byte
	err := r.withRange(ctx, 0, headerBytes, func(source io.Reader) error { return readFull(source, raw[:]) })
	if err != nil {
		return err
	}
	h, err := decodeHeader(raw, r.ID)
	if err != nil {
		return err
	}
	r.Checksum = h.checksum
	if r.file.kind == object {
		if h.syncing.length != r.Length {
			return fmt.Errorf("%w: its header gives a length of %d", ErrCorrupt, h.syncing.length)
		}
		r.lastCRC = h.syncing.crc
	}
	return nil
}

// withRange lends use a reader of the file's bytes from start to at least end.
func (r *Reader) withRange(ctx context.Context, start, end int64, use func(io.Reader) error) error {
	if r.handle != nil {
		if _, err := r.handle.Seek(start, io.SeekStart); err != nil {
			return err
		}
		return use(r.handle)
	}
	stream, err := r.file.volume.backend.Get(ctx, r.file.name(), start, end-start)
	if err != nil {
		return err
	}
	return errors.Join(use(stream), stream.Close())
}

// Walk visits the chunks that hold the bytes from offset up to end, which must
// lie within the replica. It verifies nothing.
func (r *Reader) Walk(ctx context.Context, offset, end int64, visit func(Piece) error) error {
	l := layoutOf(r.Checksum)
	offset, end = r.Checksum.ChunkStart(offset), min(r.Checksum.ChunkStart(end+l.chunk-1), r.Length)
	if offset >= end {
		return nil
	}
	buffer := make([]byte, min(l.sums, r.Checksum.SumsLen(end-offset)))
	return r.withRange(ctx, l.sumAt(offset), l.size(end), func(source io.Reader) error {
		data := &io.LimitedReader{R: source}
		for offset < end {
			n := min(l.room(offset), end-offset)
			sums := buffer[:r.Checksum.SumsLen(n)]
			if err := skip(source, data.N); err != nil {
				return err
			}
			if err := readFull(source, sums); err != nil {
				return err
			}
			if err := skip(source, l.dataAt(offset)-l.sumAt(offset)-int64(len(sums))); err != nil {
				return err
			}
			if offset+n == r.Length {
				binary.BigEndian.PutUint32(sums[len(sums)-transfer.SumBytes:], r.lastCRC)
			}
			data.N = n
			if err := visit(Piece{Offset: offset, Sums: sums, Data: data}); err != nil {
				return err
			}
			offset += n
		}
		return nil
	})
}

// walkVerified is Walk for a visitor that needs the data, and needs it right.
func (r *Reader) walkVerified(ctx context.Context, offset, end int64, visit func(data []byte) error) error {
	var data []byte
	return r.Walk(ctx, offset, end, func(p Piece) error {
		if int64(cap(data)) < p.Data.N {
			data = make([]byte, p.Data.N)
		}
		data = data[:p.Data.N]
		if err := readFull(p.Data, data); err != nil {
			return err
		}
		if r.Checksum.Verify(p.Sums, data) != nil {
			return fmt.Errorf("%w: a checksum fails within %d bytes of offset %d", ErrCorrupt, len(data), p.Offset)
		}
		return visit(data)
	})
}

// LastCRC returns the CRC that the last chunk would have if the replica ended
// at length.
func (r *Reader) LastCRC(ctx context.Context, length int64) (crc uint32, err error) {
	switch length {
	case 0:
		return 0, nil
	case r.Length:
		return r.lastCRC, nil
	}
	start := r.Checksum.ChunkStart(length - 1)
	err = r.walkVerified(ctx, start, length, func(chunk []byte) error {
		crc = r.Checksum.Update(0, chunk[:length-start])
		return nil
	})
	return crc, err
}

// Close releases the replica.
func (r *Reader) Close() {
	if r.handle != nil {
		_ = r.handle.Close() // Nothing was written, so nothing can be lost.
	}
}

// Verify reads a replica through and checks it against its checksums. One that
// fails becomes Corrupt or Gone, and a corrupt object that now passes is
// Finalized again. pace is told of each run of bytes read, and may block.
func (s *Store) Verify(ctx context.Context, id int64, pace func(n int) error) error {
	r, err := s.Open(ctx, id, 0)
	if err != nil {
		return err
	}
	defer r.Close()
	err = r.walkVerified(ctx, 0, r.Length, func(data []byte) error { return pace(len(data)) })

	e := s.lock(id)
	defer s.unlock(e)
	switch {
	case e.file != r.file || e.info.Length < r.Length:
		// The replica was replaced or cut meanwhile, so the verdict is void.
		return nil
	case err != nil:
		return s.condemn(ctx, e, err)
	case e.info.State == Corrupt && e.file.kind == object:
		s.publish(e, Finalized, e.info.Length)
	}
	return nil
}

func readFull(r io.Reader, b []byte) error {
	_, err := io.ReadFull(r, b)
	return endedEarly(err)
}

func skip(r io.Reader, n int64) (err error) {
	if n == 0 {
		return nil
	}
	if seeker, ok := r.(io.Seeker); ok {
		_, err = seeker.Seek(n, io.SeekCurrent)
	} else {
		_, err = io.CopyN(io.Discard, r, n)
	}
	return endedEarly(err)
}

func endedEarly(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it is cut short", ErrCorrupt)
	}
	return err
}
