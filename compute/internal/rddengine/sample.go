package rddengine

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
)

const (
	samplesPerRange = 200
	maxSamples      = 200_000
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

// report gives the stride, then the keys. They do not count as a result's size.
func (s *Sampler) report(t *Task) {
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
