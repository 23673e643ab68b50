package format

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// maxListedColumns is how many of a file's columns a message names.
const maxListedColumns = 30

var (
	timeType        = reflect.TypeFor[time.Time]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// field is a field of a struct, and the column that it stands for.
type field struct {
	name   string // in messages, such as "Order.Buyer.Name"
	column string
	option string // what follows a comma in its tag
	index  []int
	typ    reflect.Type
}

// typeName is how the names of a record's fields begin.
func typeName(t reflect.Type) string { return cmp.Or(t.Name(), "record") }

// fieldsOf lists the fields of a struct in order, by the tags with a key. Those
// of an embedded struct without a tag count as its own.
func fieldsOf(t reflect.Type, name, key string) ([]field, error) {
	if t.Kind() != reflect.Struct || t == timeType {
		return nil, fmt.Errorf("a record must be a struct with a field for each column, not %s", t)
	}
	fields, err := appendFields(nil, t, nil, name, key)
	if err != nil {
		return nil, err
	}
	if len(fields) == 0 {
		return nil, fmt.Errorf("%s has no field to keep in a column", name)
	}
	for i, f := range fields {
		if twin := slices.IndexFunc(fields[:i], func(g field) bool { return strings.EqualFold(f.column, g.column) }); twin >= 0 {
			return nil, fmt.Errorf("the fields %s and %s both stand for the column %q; give one another name with a %s tag", fields[twin].name, f.name, f.column, key)
		}
	}
	return fields, nil
}

func appendFields(fields []field, t reflect.Type, index []int, name, key string) (_ []field, err error) {
	for f := range t.Fields() {
		tag, name, index := f.Tag.Get(key), name+"."+f.Name, slices.Concat(index, f.Index)
		switch {
		case tag == "-" || f.Name == "_":
		case f.Anonymous && tag == "" && f.Type.Kind() == reflect.Struct && !reflect.PointerTo(f.Type).Implements(textUnmarshaler):
			if fields, err = appendFields(fields, f.Type, index, name, key); err != nil {
				return nil, err
			}
		case !f.IsExported():
			return nil, unexported(name, key)
		default:
			column, option, _ := strings.Cut(tag, ",")
			fields = append(fields, field{name, cmp.Or(column, f.Name), option, index, f.Type})
		}
	}
	return fields, nil
}

func unexported(name, key string) error {
	return fmt.Errorf("the field %s is not exported, so it would be lost; start its name with a capital, or tag it `%s:\"-\"`", name, key)
}

// findIn returns the place of the field's column among those of a file, in any letter case.
func (f field) findIn(columns []string) (int, error) {
	matches := func(column string) bool { return strings.EqualFold(strings.TrimSpace(column), f.column) }
	at := slices.IndexFunc(columns, matches)
	switch {
	case at < 0:
		return 0, fmt.Errorf("there is no column %q for the field %s; the columns are %s", f.column, f.name, listColumns(columns))
	case slices.ContainsFunc(columns[at+1:], matches):
		return 0, fmt.Errorf("the column %q is there twice, so the field %s could be either; the columns are %s", f.column, f.name, listColumns(columns))
	}
	return at, nil
}

func listColumns(columns []string) string {
	var names []string
	for _, column := range columns[:min(len(columns), maxListedColumns)] {
		names = append(names, quote(column))
	}
	if more := len(columns) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
