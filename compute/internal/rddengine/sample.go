package rddengine

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"tusker/compute/internal/compression"
	"tusker/compute/internal/textinput"
)

const (
	samplesPerRange = 200
	maxSamples      = 200_000
	// A large partition of text is sampled at so many places.
	stretches, stretchBytes = 64, 16 << 10
	// A key's start bounds a range as well as the key would.
	maxBoundBytes = 256
)

// Sampler keeps an even sample of a partition's keys without knowing how many
// there are: whenever it is full, it drops every other one and doubles its stride.
type Sampler struct {
	room, stride int
	skip         int
	keys         [][]byte
	jitter       rand.PCG // keeps the sample out of step with periodic input
}

// Wants reports whether the next record's key is to be passed to Add.
func (s *Sampler) Wants() bool {
	s.skip--
	return s.skip < 0
}

// Add copies a key.
func (s *Sampler) Add(key []byte) {
	if s.keys = append(s.keys, slices.Clone(key[:min(len(key), maxBoundBytes)])); len(s.keys) == 2*s.room {
		for i := range s.room {
			s.keys[i] = s.keys[2*i+int(s.jitter.Uint64()>>63)]
		}
		s.keys, s.stride = s.keys[:s.room], 2*s.stride
	}
	s.skip = int(s.jitter.Uint64() % uint64(2*s.stride-1))
}

// Thin returns pieces of lines as they are, unless the task is a sample that may
// do with stretches of them.
func (t *Task) Thin(pieces []textinput.Piece) []textinput.Piece {
	if !t.mayThin {
		return pieces
	}
	var blocks []textinput.Block
	for _, piece := range pieces {
		if compression.Of(piece.File) != nil {
			return pieces
		}
		blocks = append(blocks, textinput.Block{Piece: piece})
	}
	factor := textinput.Bytes(blocks) / (stretches * stretchBytes)
	if factor < 2 {
		return pieces
	}
	t.thinned = int(factor)
	return textinput.Sample(blocks, stretches, stretchBytes)
}

// sample returns the weight of a key, then the keys. They do not count as a result's size.
func (t *Task) sample(n *Node, partition int) {
	room := int(t.goal.Limit)
	s := &Sampler{room: room, stride: 1}
	if n.Sample(t, partition, s); t.thinned > 0 {
		t.report.Tallies = nil
		if s.stride *= t.thinned; len(s.keys) < min(room, stretches) { // Most records are filtered out.
			s, t.mayThin = &Sampler{room: room, stride: 1}, false
			n.Sample(t, partition, s)
		}
	}
	t.ReturnCount(int64(s.stride))
	for _, key := range s.keys {
		t.result = appendFramed(t.result, key)
	}
}

func sampleSize(n *Node) int64 {
	return int64(min(samplesPerRange*n.Partitions, maxSamples)/n.Parents[0].Partitions + 1)
}

// chooseBounds cuts the sampled keys into ranges of equal weight.
func chooseBounds(samples []Result, ranges int) [][]byte {
	type weighted struct {
		key    []byte
		weight float64
	}
	var keys []weighted
	var total, passed float64
	for _, sample := range samples {
		stride, n := binary.Uvarint(sample.Data)
		for key := range Framed(sample.Data[n:]) {
			keys, total = append(keys, weighted{key, float64(stride)}), total+float64(stride)
		}
	}
	slices.SortFunc(keys, func(a, b weighted) int { return bytes.Compare(a.key, b.key) })
	var bounds [][]byte
	for _, k := range keys {
		if len(bounds) < ranges-1 && passed >= total*float64(len(bounds)+1)/float64(ranges) &&
			(bounds == nil || !bytes.Equal(k.key, bounds[len(bounds)-1])) {
			bounds = append(bounds, slices.Clone(k.key))
		}
		passed += k.weight
	}
	return bounds
}
