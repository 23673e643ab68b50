package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"tusker/coord/crashpoint"
)

// Expect is what a client knows of the replica that it wants to go on with.
type Expect struct {
	MinStamp             uint64
	MinLength, MaxLength int64
}

// Reopen gives a replica, finalized or not, a new writer and durably restamps
// it. It serves both appends and the recovery of a pipeline.
func (s *Store) Reopen(ctx context.Context, r Request, want Expect) (*Writer, error) {
	e := s.lock(r.ID)
	defer s.unlock(e)
	if err := s.checkReadable(e, want.MinStamp); err != nil {
		return nil, err
	}
	switch have := e.info; {
	case have.State == Corrupt:
		return nil, have.conflict("it was to be written to")
	case r.Stamp < max(have.Stamp, e.recovery):
		return nil, have.conflict("stamp %d is older than that, or than a recovery", r.Stamp)
	case have.Length < want.MinLength || have.Length > want.MaxLength:
		return nil, have.conflict("%d to %d bytes were expected", want.MinLength, want.MaxLength)
	}
	if e.info.State == Finalized {
		e.acked.Store(e.info.Length) // Readers go by it once the replica is staged, also if a later step fails.
	}
	w, err := s.resume(ctx, e, r, r.Stamp, e.info.Length)
	if err != nil {
		s.announce(r.ID)
		return nil, err
	}
	w.Acked(want.MinLength)
	return w, nil
}

// BeginRecovery stops a replica's writer, bars writers and recoveries older than
// stamp, and describes the replica. It is Gone only if that is certain.
func (s *Store) BeginRecovery(id int64, stamp uint64) (Info, error) {
	e := s.lock(id)
	defer s.unlock(e)
	if e.info.State == Gone {
		if err := s.absent(id); !errors.Is(err, ErrNotFound) {
			return Info{}, err
		}
	}
	if stamp < max(e.info.Stamp, e.recovery) {
		return Info{}, e.info.conflict("recovery %d has been overtaken", stamp)
	}
	e.stopWriter()
	e.recovery = stamp
	return e.info, nil
}

// FinishRecovery cuts a replica to length and finalizes it under the stamp of
// the latest BeginRecovery. It may be repeated.
func (s *Store) FinishRecovery(ctx context.Context, id int64, stamp uint64, length int64) error {
	e := s.lock(id)
	defer s.unlock(e)
	switch have := e.info; {
	case have.State == Gone:
		return s.absent(id)
	case have == Info{id, stamp, length, Finalized}:
		return nil
	case have.State == Corrupt || stamp != e.recovery || stamp <= have.Stamp || length < 0 || length > have.Length:
		return have.conflict("recovery %d wants %d bytes, and the latest is %d", stamp, length, e.recovery)
	}
	e.acked.Store(length)
	defer s.announce(id)
	// The new stamp comes only with finalizing, so it never names a wrong length.
	w, err := s.resume(ctx, e, Request{ID: id, Stamp: stamp}, e.info.Stamp, length)
	if err != nil {
		return err
	}
	defer e.stopWriter()
	return w.finalize(ctx, e)
}

// resume stages a replica under stamp, cuts it to length and attaches a writer.
func (s *Store) resume(ctx context.Context, e *entry, r Request, stamp uint64, length int64) (*Writer, error) {
	e.stopWriter()
	old, err := s.openReader(ctx, e)
	if err != nil {
		return nil, err
	}
	defer old.Close()
	crc, err := old.LastCRC(ctx, length)
	if err != nil {
		return nil, s.condemn(ctx, e, err)
	}
	if err := s.stage(context.WithoutCancel(ctx), e, old, stamp); err != nil {
		return nil, err
	}
	crashpoint.ReplicaRestaged.Reach()
	h, err := s.fs.Open(e.file.stagingPath(), os.O_RDWR)
	if err != nil {
		return nil, err
	}
	end := mark{length, crc}
	w := &Writer{store: s, entry: e, request: r, handle: h, nameSynced: true,
		header: header{id: r.ID, checksum: old.Checksum, synced: end, syncing: end}}
	if old.State == Finalized && length == old.Length {
		// An object is synced and already holds this mark, as syncing.
		err = w.writeHeader()
	} else {
		err = w.cut(end)
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	e.writer, e.lastCRC = w, crc
	s.update(e, Writing, length)
	return w, nil
}

// cut makes the file end at a mark. The bytes before the mark reach the disk
// first, then the mark, and only then may the stored CRC change.
func (w *Writer) cut(end mark) error {
	if err := w.handle.Sync(); err != nil {
		return err
	}
	if err := w.writeHeader(); err != nil {
		return err
	}
	if err := w.handle.Sync(); err != nil {
		return err
	}
	// Whatever fails from here on, the bytes past the mark cannot be counted on.
	w.entry.lastCRC = end.crc
	w.store.update(w.entry, w.entry.info.State, end.length)
	l := layoutOf(w.header.checksum)
	if err := w.handle.Truncate(l.size(end.length)); err != nil {
		return err
	}
	if end.length > 0 {
		if _, err := w.handle.WriteAt(binary.BigEndian.AppendUint32(nil, end.crc), l.sumAt(end.length-1)); err != nil {
			return err
		}
	}
	// Otherwise the old tail could resurface behind whatever is written next.
	return w.handle.Sync()
}

// stage durably moves a replica to a new name in the staging folder. The entry
// follows the file even if the move then fails to become durable.
func (s *Store) stage(ctx context.Context, e *entry, old *Reader, stamp uint64) error {
	from, v := e.file, e.file.volume
	to := s.newFile(v, staged, from.id, stamp)
	follow := func(state State) {
		e.supersede(to)
		e.lastCRC = old.lastCRC
		s.update(e, state, old.Length)
	}
	switch {
	case from.kind != object:
		if err := s.fs.Rename(from.stagingPath(), to.stagingPath()); err != nil {
			return err
		}
		follow(old.State)
		return s.fs.SyncDir(v.staging)
	case v.local == nil:
		if err := s.download(ctx, old, to); err != nil {
			return err
		}
		follow(Writing)
		return s.fs.SyncDir(v.staging)
	default:
		err := v.local.Release(ctx, from.name(), to.name())
		if err == nil || s.exists(to) {
			follow(Writing)
		}
		return err
	}
}

func (s *Store) exists(f file) bool {
	h, err := s.fs.Open(f.stagingPath(), os.O_RDONLY)
	return err == nil && h.Close() == nil
}

// download copies an object to a staged file, which appears whole or not at all.
func (s *Store) download(ctx context.Context, from *Reader, to file) error {
	partial := to
	partial.kind = scratch
	h, err := s.fs.Open(partial.stagingPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	defer partial.discard()
	size := layoutOf(from.Checksum).size(from.Length)
	err = from.withRange(ctx, 0, size, func(source io.Reader) error {
		_, err := io.CopyN(io.NewOffsetWriter(h, 0), source, size)
		return err
	})
	if err := errors.Join(err, h.Sync(), h.Close()); err != nil {
		return err
	}
	return s.fs.Rename(partial.stagingPath(), to.stagingPath())
}
