package textinput

import "io"

// ReadStream is ReadLines for all of a text whose size is unknown, and that the
// caller has decompressed or decoded. name is only for messages.
func ReadStream(text io.Reader, name string, progress func(), visit func(Line) error) error {
	piece := Piece{File: name, Length: unknownSize, FileSize: unknownSize}
	r := lineReader{file: text, piece: piece, chunkBytes: chunkBytes, maxLine: MaxLineBytes, progress: progress}
	return r.read(visit)
}
