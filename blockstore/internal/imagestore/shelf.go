package imagestore

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"tusker/blockstore/internal/nodepb"
	"tusker/coord/durable"
)

// partSize is the unit in which images are written and sent.
const partSize = 1 << 20

var errDamaged = errors.New("the image does not match its checksum")

// shelf is a folder of images, each named for its sequence number and checksum.
// It is both a datanode's store and a namenode's cache.
type shelf struct {
	dir string
	// adding lets one name serve for every unfinished file, so none can pile up.
	adding sync.Mutex
}

func fileName(name *nodepb.ImageName) string {
	return fmt.Sprintf("%020d-%x.image", name.GetSeq(), name.GetSha256())
}

func (s *shelf) path(name *nodepb.ImageName) string { return filepath.Join(s.dir, fileName(name)) }

// add durably stores what write produces. If sum is given, the bytes must match it.
func (s *shelf) add(sum []byte, write func(io.Writer) (seq uint64, err error)) (*nodepb.ImageName, error) {
	s.adding.Lock()
	defer s.adding.Unlock()
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(s.dir, "partial"))
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	buffered := bufio.NewWriterSize(io.MultiWriter(file, hash), partSize)
	seq, err := write(buffered)
	if err == nil {
		err = errors.Join(buffered.Flush(), file.Sync())
	}
	name := &nodepb.ImageName{Seq: seq, Sha256: hash.Sum(nil)}
	if err == nil && sum != nil && !bytes.Equal(sum, name.Sha256) {
		err = errDamaged
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(file.Name()))
	}
	if err := os.Rename(file.Name(), s.path(name)); err != nil {
		return nil, err
	}
	return name, errors.Join(durable.SyncDir(s.dir), durable.SyncDir(filepath.Dir(s.dir)))
}

// receive stores an image that arrives in parts, until next returns io.EOF.
func (s *shelf) receive(name *nodepb.ImageName, next func() (*nodepb.ImagePart, error)) error {
	_, err := s.add(name.Sha256, func(w io.Writer) (uint64, error) {
		for {
			part, err := next()
			if errors.Is(err, io.EOF) {
				return name.Seq, nil
			}
			if err == nil {
				_, err = w.Write(part.Data)
			}
			if err != nil {
				return 0, err
			}
		}
	})
	return err
}

// send passes an image to emit in parts. The receiver verifies it.
func (s *shelf) send(name *nodepb.ImageName, emit func(*nodepb.ImagePart) error) error {
	return s.read(name, func(r io.Reader) error {
		for {
			data, err := io.ReadAll(io.LimitReader(r, partSize))
			if err != nil || len(data) == 0 {
				return err
			}
			if err := emit(&nodepb.ImagePart{Data: data}); err != nil {
				return err
			}
		}
	})
}

func (s *shelf) read(name *nodepb.ImageName, use func(io.Reader) error) error {
	file, err := os.Open(s.path(name))
	if err != nil {
		return err
	}
	return errors.Join(use(bufio.NewReaderSize(file, partSize)), file.Close())
}

func (s *shelf) verify(name *nodepb.ImageName) error {
	return s.read(name, func(r io.Reader) error {
		hash := sha256.New()
		if _, err := io.Copy(hash, r); err != nil {
			return err
		}
		if !bytes.Equal(hash.Sum(nil), name.Sha256) {
			return errDamaged
		}
		return nil
	})
}

// prune deletes the images that are not kept and are older than one that is.
func (s *shelf) prune(keep []*nodepb.ImageName) error {
	files, err := os.ReadDir(s.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		var seq uint64
		if _, parseErr := fmt.Sscanf(file.Name(), "%d-", &seq); parseErr != nil {
			continue
		}
		kept := slices.ContainsFunc(keep, func(k *nodepb.ImageName) bool { return fileName(k) == file.Name() })
		outdated := slices.ContainsFunc(keep, func(k *nodepb.ImageName) bool { return k.GetSeq() > seq })
		if outdated && !kept {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, file.Name())))
		}
	}
	return err
}
