package format

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"
)

// CSVOptions describes a CSV file. The zero value stands for commas and a header.
type CSVOptions struct {
	// Comma separates the fields.
	Comma rune
	// NoHeader means that columns are in the order of the struct's fields.
	NoHeader bool
	// OneLine promises that no field holds a line break, so that files can be cut.
	OneLine bool
}

// CSV has a struct in each record. Its fields find their columns by their
// names, or by tags such as `csv:"name"`, in any letter case.
func CSV[T any](options CSVOptions) Format[T] {
	options.Comma = cmp.Or(options.Comma, ',')
	layout := csvLayout[T]{CSVOptions: options}
	if err := layout.addFields(); err != nil {
		return Format[T]{Err: fmt.Errorf("CSV: %w", err)}
	}
	return Format[T]{Suffix: ".csv", Whole: !options.OneLine, Lines: options.OneLine, Read: layout.read, Write: layout.write}
}

type csvLayout[T any] struct {
	CSVOptions
	fields []field
	cells  []cell // by field
}

func (l *csvLayout[T]) addFields() (err error) {
	if !utf8.ValidRune(l.Comma) || strings.ContainsRune("\"\r\n\ufffd", l.Comma) {
		return fmt.Errorf("%q cannot separate fields; set Comma to a character such as ';' or '\\t'", l.Comma)
	}
	t := reflect.TypeFor[T]()
	if l.fields, err = fieldsOf(t, typeName(t), "csv"); err != nil {
		return err
	}
	for _, f := range l.fields {
		c, ok := cellOf(f.typ)
		if !ok {
			return fmt.Errorf("the field %s has the type %s, but a cell holds a string, a number, a bool, a time.Time, an encoding.TextUnmarshaler or a pointer to one", f.name, f.typ)
		}
		if f.option != "" {
			return fmt.Errorf("the tag of the field %s has the option %q, but a csv tag holds only a name", f.name, f.option)
		}
		l.cells = append(l.cells, c)
	}
	return nil
}

func (l *csvLayout[T]) write(out io.Writer) (add func(T) error, finish func() error) {
	buffer := bufio.NewWriterSize(out, writeBufferBytes)
	w := csv.NewWriter(buffer) // It adds no buffer of its own.
	w.Comma = l.Comma
	texts := make([]string, len(l.fields))
	for i, f := range l.fields {
		if l.cells[i].print == nil {
			return failedWrite[T](fmt.Errorf("CSV: the field %s cannot be written, as its type %s has UnmarshalText but no MarshalText", f.name, f.typ))
		}
		texts[i] = f.column
	}
	if !l.NoHeader {
		if err := w.Write(texts); err != nil {
			return failedWrite[T](err)
		}
	}
	var current T
	value := reflect.ValueOf(&current).Elem()
	return func(record T) (err error) {
		current = record
		for i, f := range l.fields {
			if texts[i], err = l.cells[i].print(value.FieldByIndex(f.index)); err != nil {
				return fmt.Errorf("write the field %s: %w", f.name, err)
			}
			if l.OneLine && hasLineBreak(texts[i]) {
				return fmt.Errorf("the field %s holds a line break, which OneLine rules out: %s", f.name, quote(texts[i]))
			}
		}
		if len(texts) == 1 && texts[0] == "" { // A blank line would be no record.
			_, err = buffer.WriteString("\"\"\n")
			return err
		}
		return w.Write(texts)
	}, buffer.Flush
}
