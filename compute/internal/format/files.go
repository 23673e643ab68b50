package format

import (
	"fmt"
	"io"

	"tusker/compute/internal/store"
	"tusker/compute/internal/textinput"
)

const (
	maxFileBytes   = 64 << 20
	fileChunkBytes = 1 << 20
)

// File is a whole file.
type File struct {
	Path string
	Data []byte
}

// Files reads each file as one record, byte for byte, and refuses one above 64 MiB.
func Files() Format[File] { return Format[File]{Whole: true, Read: readFile} }

func readFile(file store.File, piece textinput.Piece, progress func(), emit func(File)) error {
	if piece.FileSize > maxFileBytes {
		return fmt.Errorf("%s has %d bytes, above the limit of %d MiB for a file that is read as one record; leave it out, or read it in another format",
			piece.File, piece.FileSize, maxFileBytes>>20)
	}
	data, source := make([]byte, piece.FileSize), newSizedReader(file, piece.FileSize)
	for at := 0; at < len(data); at += fileChunkBytes {
		if _, err := io.ReadFull(source, data[at:min(at+fileChunkBytes, len(data))]); err != nil {
			return fmt.Errorf("%s: %w", piece.File, err)
		}
		progress()
	}
	emit(File{piece.File, data})
	return nil
}
