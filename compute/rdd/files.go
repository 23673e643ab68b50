package rdd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"tusker/compute/internal/format"
	"tusker/compute/internal/rddengine"
	"tusker/compute/internal/textinput"
	"tusker/coord/settings"
)

// minPartitionBytes keeps files from being cut finer for the sake of idle cores.
const minPartitionBytes = 8 << 20

// Format is a way to keep records of type T in files.
type Format[T any] rddengine.Format[T]

func newFormat[T any](f format.Format[T]) Format[T] { return Format[T](rddengine.WrapFormat(f)) }
func (f Format[T]) inner() format.Format[T]         { return rddengine.Format[T](f).Unwrap() }

// Text has a record on each line.
func Text() Format[string] { return newFormat(format.Text()) }

// CSVOptions describes a CSV file. The zero value stands for commas and a header.
type CSVOptions struct {
	// Comma separates the fields.
	Comma rune
	// NoHeader means that the columns are in the order of the struct's fields.
	NoHeader bool
	// OneLine promises that no field holds a line break, so that a file can be read by several tasks.
	OneLine bool
}

// CSV has a struct in each row. Its fields find their columns by name, or by a tag such as `csv:"name"`.
func CSV[T any](o CSVOptions) Format[T] { return newFormat(format.CSV[T](format.CSVOptions(o))) }

// JSONLines has a JSON value on each line, as package encoding/json maps it to T.
func JSONLines[T any]() Format[T] { return newFormat(format.JSONLines[T]()) }

// Parquet has a struct in each row. Its fields find their columns by name, or by a tag such as `parquet:"name"`.
func Parquet[T any]() Format[T] { return newFormat(format.Parquet[T]()) }

// File is a whole file. Its fields are Path, a string, and Data, a []byte.
type File = format.File

// Files reads each file as one record, of at most 64 MiB.
func Files() Format[File] { return newFormat(format.Files()) }

// Compressed is f, but writes through a codec such as "gzip" or "zstd". Reading
// needs no such step: a file's suffix tells how it is compressed.
func Compressed[T any](f Format[T], codec string) Format[T] {
	return newFormat(format.Compressed(f.inner(), codec))
}

// Parallelize makes an RDD of a slice, which comes from the builder's arguments or from constants.
func Parallelize[T any](b *Builder, records []T, options ...Option) RDD[T] {
	const operator = "Parallelize"
	builder := (*rddengine.Builder)(b)
	n := readOptions(operator, options).partitionsOr(builder.DefaultPartitions(operator))
	return RDD[T](rddengine.New(builder, node{Operator: operator, Detail: strconv.Itoa(len(records)), Partitions: n}, func(_ *task, p int, emit func(T)) {
		for _, record := range records[p*len(records)/n : (p+1)*len(records)/n] {
			emit(record)
		}
	}))
}

// TextFile is Read with [Text].
func TextFile(b *Builder, path string, options ...Option) RDD[string] {
	return Read(b, Text(), path, options...)
}

// Read makes an RDD of the records in a file, in the files under a folder, or in
// those that a glob matches. Names that start with "_" or "." are passed over.
// The files are listed when the graph is built, and must not change afterwards.
func Read[T any](b *Builder, f Format[T], path string, options ...Option) RDD[T] {
	const operator = "Read"
	o, inner := readOptions(operator, options), f.inner()
	if inner.Err != nil {
		rddengine.Refuse(operator, inner.Err)
	}
	find := func(s rddengine.Survey) ([]rddengine.Input, error) {
		blocks, err := s.Store.Find(s.Context, path)
		if err != nil {
			return nil, err
		}
		size := max(textinput.Weight(blocks)/int64(s.Parallelism), minPartitionBytes)
		if o.partitions != nil {
			size = max(textinput.Bytes(blocks)/int64(*o.partitions), 1)
		}
		return describeSplits(blocks, min(size, settings.PartitionBytes.Get(s.Settings)), inner.Whole)
	}
	return RDD[T](rddengine.Source((*rddengine.Builder)(b), operator, path, find, func(t *task, description []byte, emit func(T)) {
		var pieces []textinput.Piece
		t.Check(json.Unmarshal(description, &pieces))
		if inner.Lines {
			pieces = t.Thin(pieces)
		}
		for _, piece := range pieces {
			t.Check(readPiece(t, inner, piece, emit))
		}
	}))
}

func describeSplits(blocks []textinput.Block, size int64, whole bool) (inputs []rddengine.Input, err error) {
	var splits []textinput.Split
	switch {
	case whole:
		splits = textinput.PackWhole(blocks, size)
	case textinput.Bytes(blocks)/size > rddengine.MaxPartitions:
		return nil, fmt.Errorf("the input would need more than %d partitions; raise %s", rddengine.MaxPartitions, settings.PartitionBytes.Key())
	default:
		splits = textinput.PackInOrder(blocks, size)
	}
	for _, split := range splits {
		description, failure := json.Marshal(split.Pieces)
		inputs, err = append(inputs, rddengine.Input{Name: split.String(), Nodes: split.Nodes, Description: description}), errors.Join(err, failure)
	}
	return inputs, err
}

func readPiece[T any](t *task, f format.Format[T], piece textinput.Piece, emit func(T)) error {
	file, err := t.Store.Open(t.Context, piece.File)
	if err != nil {
		return err
	}
	defer file.Close()
	return f.Read(file, piece, t.Step, emit)
}

// Save writes a file for each partition into a new folder, and counts the
// records. The folder appears whole, with a _SUCCESS, or not at all.
func Save[T any](r RDD[T], f Format[T], path string) Action[int64] {
	return Action[int64](rddengine.NewSave(r.inner(), f.inner(), func(ctx context.Context, d *rddengine.Driver, n *node) (int64, error) {
		return d.Save(ctx, n, rddengine.Output{Path: path, Suffix: f.inner().Suffix})
	}))
}
