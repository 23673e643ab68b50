package textinput

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tusker/compute/internal/compression"
)

const (
	// openCost is what a piece weighs besides its bytes: about as much as could
	// be read in the time that it takes to open a file.
	openCost = 32 << 10
	// A split lists at most this many nodes.
	maxSplitNodes = 3
)

// Piece is a range of a file. That of a compressed file is all of it, or else
// its first Length bytes once decompressed.
type Piece struct {
	File           string
	Offset, Length int64
	FileSize       int64 // when the job was submitted; what is appended later is ignored
}

func (p Piece) end() int64 { return p.Offset + p.Length }

// Split is the input of one task.
type Split struct {
	Pieces []Piece
	Nodes  []string // that hold most of it
}

// String names the split in the way that Hadoop does.
func (s Split) String() string {
	first := s.Pieces[0]
	name := fmt.Sprintf("%s:%d+%d", first.File, first.Offset, first.Length)
	if len(s.Pieces) > 1 {
		name += fmt.Sprintf(" and %d more", len(s.Pieces)-1)
	}
	return name
}

// Block is a piece whose bytes are all on the same nodes, or else the whole of a
// compressed or empty file.
type Block struct {
	Piece
	Nodes []string
}

// Weight measures the work of reading blocks, in bytes.
func Weight(blocks []Block) (weight int64) {
	for _, b := range blocks {
		weight += b.Length + openCost
	}
	return weight
}

// Bytes adds up the blocks' lengths.
func Bytes(blocks []Block) (total int64) {
	for _, b := range blocks {
		total += b.Length
	}
	return total
}

// bin collects the parts of one split, by their indexes.
type bin struct {
	parts  []int
	weight int64
}

// Pack makes splits of about size bytes at most. It cuts larger blocks, and
// joins smaller ones that share a node. Splits are in the order of their first
// bytes.
func Pack(blocks []Block, size int64) []Split {
	parts := cut(blocks, size)
	capacity := withSlack(size) + openCost
	var bins []*bin
	open, load := map[string]*bin{}, map[string]int64{}
	for i, part := range parts {
		weight, nodes := Weight(parts[i:i+1]), part.Nodes
		if len(nodes) == 0 {
			nodes = []string{""}
		}
		// Join a bin on one of the part's nodes, or else start one on the least used.
		var node string
		if at := slices.IndexFunc(nodes, func(n string) bool { return open[n] != nil && open[n].weight+weight <= capacity }); at >= 0 {
			node = nodes[at]
		} else {
			node = slices.MinFunc(nodes, func(a, b string) int { return cmp.Compare(load[a], load[b]) })
			open[node] = &bin{}
			bins = append(bins, open[node])
		}
		open[node].parts = append(open[node].parts, i)
		open[node].weight += weight
		load[node] += weight
	}
	var splits []Split
	for _, b := range joinSmall(bins, capacity) {
		splits = append(splits, b.split(parts))
	}
	return splits
}

// PackInOrder is Pack for a reader to whom the order of records matters: it
// joins only neighbours.
func PackInOrder(blocks []Block, size int64) []Split { return joinNeighbours(cut(blocks, size), size) }

// PackWhole is PackInOrder with one piece for each file, even an empty one.
func PackWhole(blocks []Block, size int64) []Split {
	var files []Block
	for _, b := range blocks {
		if b.Offset == 0 {
			b.Length = b.FileSize
			files = append(files, b)
		}
	}
	return joinNeighbours(files, size)
}

func joinNeighbours(parts []Block, size int64) (splits []Split) {
	var open bin
	for i := range parts {
		weight := Weight(parts[i : i+1])
		if open.parts != nil && open.weight+weight > withSlack(size)+openCost {
			splits, open = append(splits, open.split(parts)), bin{}
		}
		open.parts, open.weight = append(open.parts, i), open.weight+weight
	}
	if open.parts != nil {
		splits = append(splits, open.split(parts))
	}
	return splits
}

// withSlack allows a tenth more, as Hadoop does, rather than leave a sliver.
func withSlack(size int64) int64 { return size + size/10 }

func cut(blocks []Block, size int64) []Block {
	var parts []Block
	for _, rest := range blocks {
		if rest.Length == 0 {
			continue
		}
		for rest.Length > withSlack(size) && compression.Of(rest.File) == nil {
			part := rest
			part.Length = size
			parts = append(parts, part)
			rest.Offset, rest.Length = rest.Offset+size, rest.Length-size
		}
		parts = append(parts, rest)
	}
	return parts
}

// joinSmall gives up locality for bins that are not worth a task of their own.
func joinSmall(bins []*bin, capacity int64) []*bin {
	var kept []*bin
	var small *bin
	for _, b := range bins {
		switch {
		case b.weight > capacity/4:
			kept = append(kept, b)
		case small != nil && small.weight+b.weight <= capacity:
			small.parts, small.weight = append(small.parts, b.parts...), small.weight+b.weight
		default:
			small, kept = b, append(kept, b)
		}
	}
	return kept
}

func (b *bin) split(parts []Block) Split {
	var s Split
	held := map[string]int64{}
	slices.Sort(b.parts)
	for _, i := range b.parts {
		part := parts[i]
		for _, node := range part.Nodes {
			held[node] += part.Length
		}
		if last := len(s.Pieces) - 1; last >= 0 && s.Pieces[last].File == part.File && s.Pieces[last].end() == part.Offset {
			s.Pieces[last].Length += part.Length
		} else {
			s.Pieces = append(s.Pieces, part.Piece)
		}
	}
	nodes := slices.SortedFunc(maps.Keys(held), func(a, b string) int { return cmp.Or(cmp.Compare(held[b], held[a]), cmp.Compare(a, b)) })
	for _, node := range nodes[:min(len(nodes), maxSplitNodes)] {
		if held[node] > held[nodes[0]]/2 {
			s.Nodes = append(s.Nodes, node)
		}
	}
	return s
}
