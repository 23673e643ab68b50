package textinput

import "tusker/compute/internal/compression"

// Sample returns about n pieces of up to size bytes, spread evenly over the input.
func Sample(blocks []Block, n int, size int64) []Piece {
	step := max(Bytes(blocks)/int64(n), size)
	var pieces []Piece
	var next int64 // relative to the current block
	for _, b := range blocks {
		for ; next < b.Length; next += step {
			piece := b.Piece
			// Back off from the block's end, so that a small file is read whole.
			piece.Length = min(size, b.Length)
			piece.Offset += min(next, b.Length-piece.Length)
			// A compressed file can only be sampled at its start.
			if compression.Of(b.File) != nil {
				if piece.Offset = 0; next >= step {
					continue
				}
			}
			pieces = append(pieces, piece)
		}
		next -= b.Length
	}
	return pieces
}
