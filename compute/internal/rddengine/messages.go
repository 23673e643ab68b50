package rddengine

import (
	"encoding/binary"
	"iter"
	"slices"

	"tusker/compute/internal/codec"
)

// The driver and its executors are one binary, so their messages have no version.

// Kind says what a task does with its node's partition.
type Kind uint8

// The kinds.
const (
	Count   Kind = iota // its result is a uvarint
	Collect             // the records, up to Limit of them if that is set
	Act                 // the node is an action
	keep                // writes the records to a file in Dir
	sample              // Limit keys for the node's shuffle
	shuffleOut
)

// Level says where a persisted partition is kept.
type Level uint8

// The places.
const (
	InMemory Level = 1 << iota
	OnDisk
	OnTwoNodes // in the file system
)

type goal struct {
	Kind   Kind
	Part   part
	Limit  int64
	Dir    string
	Bounds [][]byte
}

// assignment describes a task.
type assignment struct {
	Goal     goal
	Calls    []call
	Steps    []step
	Shuffles []shuffleInputs // in the order of the task's inputs
	// Whole means that the task cannot be run on a part of its source.
	Whole bool

	// What the driver no longer needs.
	DropEntries []int    // nodes and broadcasts in this executor's memory
	DropFiles   []string // prefixes of names in this node's shuffle folder
}

type shuffleInputs struct{ Node, Count int }

// step is the plan for a partition that is not simply computed.
type step struct {
	Part  part
	Input []byte // of a source
	// From is the one place to read it from, or else zero. Keep is where to put it.
	From, Keep Level
	Digest     uint64
	Address    string // of the node whose disk has it
	File       string
	Checkpoint bool // File is all that there is
	Shared     bool // the task reads it more than once
}

// report is what a task tells besides its result.
type report struct {
	Evicted []part
	Kept    []kept
	Tallies []tally
	// Missed is why a task declined.
	Missed      step
	Unreachable bool
	Exceeded    int64 // the limit on its result
}

type kept struct {
	Part       part
	Digest     uint64
	InMemory   bool
	Disk, File string
}

func marshal[T any](message T) ([]byte, error) {
	c, err := codec.For[T]()
	if err != nil {
		return nil, err
	}
	return c.Encode(message), nil
}

func unmarshal[T any](data []byte) (message T, err error) {
	c, err := codec.For[T]()
	if err != nil {
		return message, err
	}
	return c.Decode(data)
}

func appendFramed(dst, record []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(record))), record...)
}

// Framed yields the records of a task's result.
func Framed(result []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(result) > 0 {
			length, n := binary.Uvarint(result)
			record := slices.Clip(result[n:][:length])
			if result = result[n+len(record):]; !yield(record) {
				return
			}
		}
	}
}

// A report follows its result, which is large and so stays where it is.
func (r report) appendTo(result []byte) ([]byte, error) {
	encoded, err := marshal(r)
	return binary.BigEndian.AppendUint32(append(result, encoded...), uint32(len(encoded))), err
}

func parseReport(data []byte) (r report, result []byte, err error) {
	end := len(data) - 4
	start := end - int(binary.BigEndian.Uint32(data[end:]))
	r, err = unmarshal[report](slices.Clone(data[start:end]))
	return r, data[:start:start], err
}
