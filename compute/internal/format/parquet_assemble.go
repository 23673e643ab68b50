package format

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// assembler binds a type that suits Parquet to the columns of one file, and
// puts records together from their values. Other columns are never read.
type assembler struct{ cursors []*cursor }

// assembleFunc fills a zero value, which then shares no memory with the file's pages.
type assembleFunc func(into reflect.Value) error

func (a *assembler) open(group parquet.RowGroup) {
	for _, c := range a.cursors {
		*c = cursor{column: c.column, pages: group.ColumnChunks()[c.column.Index()].Pages()}
	}
}

// close checks that the rows have used up the values, as the footer that counts them has no checksum.
func (a *assembler) close() error {
	for _, c := range a.cursors {
		if more, err := c.more(); err != nil {
			return err
		} else if more {
			return damaged(fmt.Errorf("the column %s has more values than there are rows", columnName(c.column)))
		}
		if err := c.pages.Close(); err != nil {
			return err
		}
	}
	return nil
}

func (a *assembler) group(t reflect.Type, name string, group *parquet.Column) (assembleFunc, error) {
	fields, err := fieldsOf(t, name, "parquet")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, column := range group.Columns() {
		names = append(names, column.Name())
	}
	parts := make([]assembleFunc, len(fields))
	for i, f := range fields {
		at, err := f.findIn(names)
		if err != nil {
			return nil, err
		}
		if parts[i], err = a.node(f.typ, f.name, group.Columns()[at]); err != nil {
			return nil, err
		}
	}
	return func(into reflect.Value) error {
		for i, part := range parts {
			if err := part(into.FieldByIndex(fields[i].index)); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// node binds a column that may be optional or repeated. name is that of the field.
func (a *assembler) node(t reflect.Type, name string, column *parquet.Column) (assembleFunc, error) {
	if column.Repeated() { // An old way to write a list.
		if t.Kind() != reflect.Slice || isBytes(t) {
			return nil, mismatch(t, name, column)
		}
		return a.list(t, name, column, column)
	}
	first := len(a.cursors)
	present, err := a.present(t, name, column)
	if err != nil || !column.Optional() {
		return present, err
	}
	leaves, nullable := a.cursors[first:], canBeNil(t)
	return func(into reflect.Value) error {
		switch null, err := skipIfAbsent(column, leaves); {
		case err != nil:
			return err
		case !null:
			return present(into)
		case !nullable:
			return fmt.Errorf("the column %s is null; to allow that, use *%s in the field %s", columnName(column), t, name)
		}
		return nil
	}, nil
}

// present binds a column for its values that are there.
func (a *assembler) present(t reflect.Type, name string, column *parquet.Column) (assembleFunc, error) {
	switch inner := repeatedIn(column); {
	case t.Kind() == reflect.Pointer:
		target, err := a.present(t.Elem(), name, column)
		return func(into reflect.Value) error {
			into.Set(reflect.New(t.Elem()))
			return target(into.Elem())
		}, err
	case column.Leaf():
		return a.leaf(t, name, column)
	case t.Kind() == reflect.Struct && t != timeType:
		return a.group(t, name, column)
	case t.Kind() == reflect.Map && inner != nil && len(inner.Columns()) == 2:
		return a.mapping(t, name, inner)
	case t.Kind() != reflect.Slice || isBytes(t) || inner == nil:
		return nil, mismatch(t, name, column)
	case len(inner.Columns()) != 1 || inner.Name() == "array" || inner.Name() == column.Name()+"_tuple":
		// By the specification's rules for old lists, what repeats is the element itself.
		return a.list(t, name, inner, inner)
	default:
		return a.list(t, name, inner, inner.Columns()[0])
	}
}

// repeatedIn returns what repeats in a list or a map, or else nil.
func repeatedIn(column *parquet.Column) *parquet.Column {
	if inside := column.Columns(); len(inside) == 1 && inside[0].Repeated() {
		return inside[0]
	}
	return nil
}

func (a *assembler) list(t reflect.Type, name string, repeated, element *parquet.Column) (assembleFunc, error) {
	first, bind := len(a.cursors), a.node
	if element == repeated {
		bind = a.present
	}
	assemble, err := bind(t.Elem(), name, element)
	if err != nil {
		return nil, err
	}
	leaves, empty := a.cursors[first:], reflect.MakeSlice(t, 0, 0)
	return func(into reflect.Value) error {
		into.Set(empty)
		return repeat(repeated, leaves, func() error {
			n := into.Len()
			into.Grow(1)
			into.SetLen(n + 1)
			return assemble(into.Index(n))
		})
	}, nil
}

func (a *assembler) mapping(t reflect.Type, name string, entries *parquet.Column) (assembleFunc, error) {
	first := len(a.cursors)
	assembleKey, err := a.node(t.Key(), name, entries.Columns()[0])
	if err != nil {
		return nil, err
	}
	assembleValue, err := a.node(t.Elem(), name, entries.Columns()[1])
	if err != nil {
		return nil, err
	}
	leaves, key, value := a.cursors[first:], reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	return func(into reflect.Value) error {
		into.Set(reflect.MakeMap(t))
		return repeat(entries, leaves, func() error {
			key.SetZero()
			value.SetZero()
			if err := assembleKey(key); err != nil {
				return err
			}
			err := assembleValue(value)
			into.SetMapIndex(key, value)
			return err
		})
	}, nil
}

func (a *assembler) leaf(t reflect.Type, name string, column *parquet.Column) (assembleFunc, error) {
	set := setterOf(t, column.Type())
	if set == nil {
		return nil, mismatch(t, name, column)
	}
	c := &cursor{column: column}
	a.cursors = append(a.cursors, c)
	return func(into reflect.Value) error {
		value, err := c.next()
		if err != nil {
			return err
		}
		if value.IsNull() {
			return damaged(fmt.Errorf("the column %s lacks a value", columnName(column)))
		}
		if err := set(value, into); err != nil {
			return fmt.Errorf("the column %s %w, the type in the field %s", columnName(column), err, name)
		}
		return nil
	}, nil
}

// skipIfAbsent passes a column that is null or has no elements. Each leaf under it has one value that says so.
func skipIfAbsent(column *parquet.Column, leaves []*cursor) (bool, error) {
	value, err := leaves[0].peek()
	if err != nil || value.DefinitionLevel() >= column.MaxDefinitionLevel() {
		return false, err
	}
	for _, leaf := range leaves {
		if _, err := leaf.next(); err != nil {
			return false, err
		}
	}
	return true, nil
}

// repeat calls element for each repetition of a column, which it must consume.
func repeat(column *parquet.Column, leaves []*cursor, element func() error) error {
	if empty, err := skipIfAbsent(column, leaves); empty || err != nil {
		return err
	}
	for {
		if err := element(); err != nil {
			return err
		}
		if more, err := leaves[0].more(); !more || leaves[0].ready[0].RepetitionLevel() < column.MaxRepetitionLevel() {
			return err
		}
	}
}

func columnName(column *parquet.Column) string { return quote(strings.Join(column.Path(), ".")) }

func mismatch(t reflect.Type, name string, column *parquet.Column) error {
	holds := "a struct"
	switch {
	case column.Repeated() || repeatedIn(column) != nil:
		holds = "a list or a map"
	case column.Leaf():
		holds = column.Type().String()
	}
	return fmt.Errorf("the column %s holds %s, which cannot be read as the %s in the field %s", columnName(column), holds, t, name)
}
