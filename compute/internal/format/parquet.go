package format

import (
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/parquet-go/parquet-go"
)

const (
	parquetSuffix = ".parquet"
	// rowGroupBytes of values, before compression, end a row group, which a writer holds in memory.
	rowGroupBytes = 8 << 20
	// valueBytes is what a value counts for besides the bytes of a string.
	valueBytes    = 8
	secondsPerDay = 24 * 60 * 60
)

// Parquet has a struct in each row. Its fields find their columns by their
// names, or by tags such as `parquet:"name"`, in any letter case.
//
// parquet-go does the pages and the footer. The mapping to Go's types is ours,
// because the library's gives zeros for what is missing or null, converts
// between unrelated types, and writes lists and times that Spark cannot read.
func Parquet[T any]() Format[T] {
	var s shredder
	schema, _, err := s.compile(reflect.TypeFor[T]())
	if err != nil {
		return Format[T]{Err: fmt.Errorf("a record does not suit Parquet: %w", err)}
	}
	return Format[T]{
		Suffix: parquetSuffix,
		Read:   parquetReader[T]{columns: len(schema.Columns())}.read,
		Write:  func(out io.Writer) (func(T) error, func() error) { return writeParquet[T](out, rowGroupBytes) },
	}
}

func writeParquet[T any](out io.Writer, groupBytes int) (add func(T) error, finish func() error) {
	var s shredder
	schema, shred, err := s.compile(reflect.TypeFor[T]())
	if err != nil {
		return failedWrite[T](err)
	}
	// Each column has a page and perhaps a dictionary under way.
	pageBytes := min(max(8<<20/len(s.columns), 4<<10), 256<<10)
	w := parquet.NewWriter(out, schema, parquet.Compression(&parquet.Snappy), parquet.WriteBufferSize(writeBufferBytes),
		parquet.PageBufferSize(pageBytes), parquet.DictionaryMaxBytes(int64(pageBytes)),
		// Every reader knows the first version of pages.
		parquet.DataPageVersion(1), parquet.DataPageStatistics(false), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))
	var current T
	value := reflect.ValueOf(&current).Elem()
	return func(record T) error {
		current = record
		for i := range s.columns {
			s.columns[i] = s.columns[i][:0]
		}
		if err := shred(value, levels{}); err != nil {
			return err
		}
		for i, column := range w.ColumnWriters() {
			if _, err := column.WriteRowValues(s.columns[i]); err != nil {
				return err
			}
		}
		if s.bytes < groupBytes {
			return nil
		}
		s.bytes = 0
		return w.Flush()
	}, w.Close
}

// shredder takes a record apart into the values of its leaf columns.
type shredder struct {
	columns [][]parquet.Value // which point into the record
	bytes   int               // in the row group
	within  []reflect.Type    // while compiling: the types that hold the current one
}

// levels are Parquet's repetition and definition levels for a value, and how many lists hold it.
type levels struct{ repetition, definition, depth int }

type shredFunc func(v reflect.Value, at levels) error

func (s *shredder) compile(t reflect.Type) (*parquet.Schema, shredFunc, error) {
	root, shred, err := s.group(t, typeName(t))
	if err != nil {
		return nil, nil, err
	}
	return parquet.NewSchema("record", root), shred, nil
}

// orderedGroup keeps the order of a struct's fields, which parquet.Group sorts.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func (s *shredder) group(t reflect.Type, name string) (parquet.Node, shredFunc, error) {
	fields, err := fieldsOf(t, name, "parquet")
	if err != nil {
		return nil, nil, err
	}
	group, shreds := orderedGroup{Group: parquet.Group{}}, make([]shredFunc, len(fields))
	for i, f := range fields {
		if group.Group[f.column], shreds[i], err = s.node(f.typ, f); err != nil {
			return nil, nil, err
		}
		group.fields = append(group.fields, parquet.Group{f.column: group.Group[f.column]}.Fields()...)
	}
	return group, func(v reflect.Value, at levels) error {
		for i, shred := range shreds {
			if err := shred(v.FieldByIndex(fields[i].index), at); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// node compiles the type of f, or one inside it. What can be nil is optional.
func (s *shredder) node(t reflect.Type, f field) (parquet.Node, shredFunc, error) {
	if slices.Contains(s.within, t) {
		return nil, nil, fmt.Errorf("the field %s makes the type %s hold itself, but columns have a fixed depth", f.name, t)
	}
	s.within = append(s.within, t)
	defer func() { s.within = s.within[:len(s.within)-1] }()
	if !canBeNil(t) {
		return s.present(t, f)
	}
	pointer := t.Kind() == reflect.Pointer
	if pointer {
		if t = t.Elem(); canBeNil(t) {
			return nil, nil, fmt.Errorf("the field %s points to the type %s, which can be nil itself; leave out the pointer", f.name, t)
		}
	}
	first := len(s.columns)
	node, shred, err := s.present(t, f)
	if err != nil {
		return nil, nil, err
	}
	end := len(s.columns)
	return parquet.Optional(node), func(v reflect.Value, at levels) error {
		if v.IsNil() {
			s.addNulls(first, end, at)
			return nil
		}
		at.definition++
		return shred(reflect.Indirect(v), at)
	}, nil
}

// present compiles a type for its values that are not nil.
func (s *shredder) present(t reflect.Type, f field) (parquet.Node, shredFunc, error) {
	switch {
	case t.Kind() == reflect.Slice && !isBytes(t):
		return s.list(t, f)
	case t.Kind() == reflect.Map:
		return s.mapping(t, f)
	case f.option != "" && (f.option != "date" || t != timeType):
		return nil, nil, fmt.Errorf("the tag of the field %s has the option %q, but the only one is \"date\", for a time.Time; a pointer makes a column optional", f.name, f.option)
	case t.Kind() == reflect.Struct && t != timeType:
		return s.group(t, f.name)
	}
	node, convert := leafOf(t, f.option == "date")
	if node == nil {
		return nil, nil, fmt.Errorf("the field %s holds the type %s, but a column holds a string, a []byte, a number, a bool, a time.Time, or a pointer, slice, map or struct of those", f.name, t)
	}
	column := len(s.columns)
	s.columns = append(s.columns, nil)
	return node, func(v reflect.Value, at levels) error {
		value := convert(v)
		if value.IsNull() {
			return fmt.Errorf("the field %s holds %v, which is out of Parquet's range", f.name, v)
		}
		if value.Kind() == parquet.ByteArray {
			s.bytes += v.Len()
		}
		s.add(column, value, at)
		return nil
	}, nil
}

func (s *shredder) list(t reflect.Type, f field) (parquet.Node, shredFunc, error) {
	first := len(s.columns)
	element, shred, err := s.node(t.Elem(), f)
	if err != nil {
		return nil, nil, err
	}
	end := len(s.columns)
	return parquet.List(element), func(v reflect.Value, at levels) error {
		if v.Len() == 0 {
			s.addNulls(first, end, at)
		}
		for i := range v.Len() {
			if err := shred(v.Index(i), at.element(i)); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

func (s *shredder) mapping(t reflect.Type, f field) (parquet.Node, shredFunc, error) {
	if canBeNil(t.Key()) {
		return nil, nil, fmt.Errorf("the field %s has pointers for keys, but a key cannot be null", f.name)
	}
	first := len(s.columns)
	key, shredKey, err := s.node(t.Key(), field{name: f.name})
	if err != nil {
		return nil, nil, err
	}
	value, shredValue, err := s.node(t.Elem(), f)
	if err != nil {
		return nil, nil, err
	}
	end := len(s.columns)
	// What is in a map has no address, so it is copied here.
	k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	return parquet.Map(key, value), func(v reflect.Value, at levels) error {
		if v.Len() == 0 {
			s.addNulls(first, end, at)
		}
		for i, entries := 0, v.MapRange(); entries.Next(); i++ {
			k.SetIterKey(entries)
			e.SetIterValue(entries)
			if err := shredKey(k, at.element(i)); err != nil {
				return err
			}
			if err := shredValue(e, at.element(i)); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// element returns the levels of an element in the list or map that is at l.
func (l levels) element(i int) levels {
	l.definition++
	if l.depth++; i > 0 {
		l.repetition = l.depth
	}
	return l
}

func (s *shredder) add(column int, value parquet.Value, at levels) {
	s.columns[column] = append(s.columns[column], value.Level(at.repetition, at.definition, column))
	s.bytes += valueBytes
}

func (s *shredder) addNulls(first, end int, at levels) {
	for column := first; column < end; column++ {
		s.add(column, parquet.NullValue(), at)
	}
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// leafOf returns nil for a type that no column holds. convert returns null for a value out of range.
func leafOf(t reflect.Type, date bool) (_ parquet.Node, convert func(reflect.Value) parquet.Value) {
	switch zero := reflect.Zero(t); {
	case date:
		return parquet.Date(), dateValue
	case t == timeType:
		return parquet.Timestamp(parquet.Microsecond), timestampValue
	case t.Kind() == reflect.String:
		return parquet.Encoded(parquet.String(), &parquet.RLEDictionary), func(v reflect.Value) parquet.Value {
			return parquet.ByteArrayValue(unsafe.Slice(unsafe.StringData(v.String()), v.Len())) // The writer only copies it.
		}
	case isBytes(t):
		return parquet.Leaf(parquet.ByteArrayType), func(v reflect.Value) parquet.Value { return parquet.ByteArrayValue(v.Bytes()) }
	case t.Kind() == reflect.Bool:
		return parquet.Leaf(parquet.BooleanType), func(v reflect.Value) parquet.Value { return parquet.BooleanValue(v.Bool()) }
	case t.Kind() == reflect.Float32:
		return parquet.Leaf(parquet.FloatType), func(v reflect.Value) parquet.Value { return parquet.FloatValue(float32(v.Float())) }
	case t.Kind() == reflect.Float64:
		return parquet.Leaf(parquet.DoubleType), func(v reflect.Value) parquet.Value { return parquet.DoubleValue(v.Float()) }
	case zero.CanInt() && t.Bits() == 64:
		return parquet.Int(64), func(v reflect.Value) parquet.Value { return parquet.Int64Value(v.Int()) }
	case zero.CanInt():
		return parquet.Int(t.Bits()), func(v reflect.Value) parquet.Value { return parquet.Int32Value(int32(v.Int())) }
	case zero.CanUint() && t.Bits() == 64:
		return parquet.Uint(64), func(v reflect.Value) parquet.Value { return parquet.Int64Value(int64(v.Uint())) }
	case zero.CanUint():
		return parquet.Uint(t.Bits()), func(v reflect.Value) parquet.Value { return parquet.Int32Value(int32(v.Uint())) }
	}
	return nil, nil
}

// dateValue takes the day in the time's own zone.
func dateValue(v reflect.Value) parquet.Value {
	year, month, day := timeAt(v).Date()
	days := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay
	if days != int64(int32(days)) {
		return parquet.NullValue()
	}
	return parquet.Int32Value(int32(days))
}

func timestampValue(v reflect.Value) parquet.Value {
	t := timeAt(v)
	if time.UnixMicro(t.UnixMicro()).Unix() != t.Unix() {
		return parquet.NullValue()
	}
	return parquet.Int64Value(t.UnixMicro())
}
