// Package format reads and writes files of typed records: text, CSV, JSON
// lines, Parquet, and files taken whole.
//
// However a file is cut into pieces, each record is read from exactly one. An
// error about a record names its file and its position there.
package format

import (
	"io"

	"tusker/compute/internal/store"
	"tusker/compute/internal/textinput"
)

// Format is one way to keep records of type T in files. It holds no state, and
// may be used for any number of files.
type Format[T any] struct {
	// Err says why T does not suit the format, by field name. Nothing else is usable then.
	Err error
	// Suffix ends the names of the files that are written, such as ".csv".
	Suffix string
	// Whole means that a file cannot be cut: its piece must cover all of it.
	Whole bool
	// Lines means that a small piece costs little, and has its share of the records.
	Lines bool
	// Read emits the records of a piece, which are the caller's to keep. It
	// calls progress for each buffer that it reads. emit may panic.
	Read func(file store.File, piece textinput.Piece, progress func(), emit func(T)) error
	// Write starts a file, and is nil if the format is only for reading. The
	// file is complete once finish has returned; out is left open. add does not
	// keep its record, and writes to out in large buffers.
	Write func(out io.Writer) (add func(T) error, finish func() error)
}
