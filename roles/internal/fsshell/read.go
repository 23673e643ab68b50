package fsshell

import (
	"cmp"
	"io"
	"time"

	"tusker/blockstore"
	"tusker/coord/wakeup"
)

// glimpse is how much head and tail print.
const glimpse = 1024

func cat(s *shell, args []string) error {
	return s.each(args, func(it item) error {
		err := s.pour(s.out, it)
		return cmp.Or(s.flush(), err)
	})
}

func head(s *shell, args []string) error {
	return s.each(args, func(it item) error {
		return s.reading(it, func(file *blockstore.Reader) error {
			_, err := io.Copy(s.out, io.NewSectionReader(file, 0, glimpse))
			return err
		})
	})
}

func tail(s *shell, args []string) error {
	pause, err := s.flags.number("s", 1000, time.Hour.Milliseconds())
	if err != nil {
		return err
	}
	return s.each(args, func(it item) error {
		offset := int64(-1)
		printNew := func(file *blockstore.Reader) error {
			// A file that has shrunk is followed from its new end.
			if offset < 0 || offset > file.Size() {
				offset = max(file.Size()-glimpse, 0)
			}
			if _, err := file.Seek(offset, io.SeekStart); err != nil {
				return err
			}
			n, err := io.Copy(s.out, file)
			offset += n
			return cmp.Or(s.flush(), err)
		}
		for {
			if err := s.reading(it, printNew); err != nil || !s.flags.has("f") || wakeup.After(s.ctx, time.Duration(pause)*time.Millisecond) != nil {
				return err
			}
		}
	})
}

func (s *shell) reading(it item, read func(*blockstore.Reader) error) error {
	if err := refuseFolder(it); err != nil {
		return err
	}
	file, err := it.client().Open(s.ctx, it.path)
	if err != nil {
		return err
	}
	return cmp.Or(read(file), file.Close())
}

func checksum(s *shell, args []string) error {
	kind := blockstore.MD5OfCRCs
	if s.flags.has("crc") {
		kind = blockstore.CompositeCRC
	}
	return s.each(args, func(it item) error {
		if err := refuseFolder(it); err != nil {
			return err
		}
		sum, err := it.client().Checksum(s.ctx, it.path, kind)
		if err != nil {
			return err
		}
		s.printf("%s\t%s\t%x", it.shown, sum.Algorithm, sum.Bytes)
		if s.flags.has("v") {
			s.printf("\tBlockSize=%d", it.status().BlockSize())
		}
		s.printf("\n")
		return nil
	})
}
