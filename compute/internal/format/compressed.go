package format

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"tusker/compute/internal/compression"
)

// Compressed is f, but writes its files through a codec such as "gzip".
func Compressed[T any](f Format[T], codec string) Format[T] {
	method, err := compression.ForOutput(codec)
	switch {
	case f.Err != nil:
		return f
	case err != nil:
		return Format[T]{Err: err}
	case f.Write == nil:
		return Format[T]{Err: errors.New("a format that is only for reading cannot be compressed")}
	case f.Suffix == parquetSuffix:
		return Format[T]{Err: errors.New("a Parquet file is compressed inside, and nothing could read it if it were compressed again; leave out Compressed")}
	case compression.Of(f.Suffix) != nil:
		return Format[T]{Err: fmt.Errorf("the format is compressed already, as %s", f.Suffix)}
	}
	write := f.Write
	f.Suffix += method.Suffix
	f.Write = func(out io.Writer) (func(T) error, func() error) {
		buffer := bufio.NewWriterSize(out, writeBufferBytes)
		compressor, err := method.NewWriter(buffer)
		if err != nil {
			return failedWrite[T](err)
		}
		add, finish := write(compressor)
		return add, func() error {
			if err := finish(); err != nil {
				return err
			}
			if err := compressor.Close(); err != nil {
				return err
			}
			return buffer.Flush()
		}
	}
	return f
}

// failedWrite is what Write returns for a file that it cannot start.
func failedWrite[T any](err error) (add func(T) error, finish func() error) {
	return func(T) error { return err }, func() error { return err }
}
