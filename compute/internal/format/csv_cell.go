package format

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// cell converts between the text of a CSV cell and a value that has an address.
type cell struct {
	parse func(text string, into reflect.Value) error
	print func(reflect.Value) (string, error) // nil if the type is only for reading
}

// timeLayouts leave no doubt which number is the month. Each also takes a fraction of a second.
var timeLayouts = []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04"}

// cellOf returns false for a type that no cell can hold.
func cellOf(t reflect.Type) (cell, bool) {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		if t.Elem().Kind() == reflect.Pointer {
			return cell{}, false
		}
		target, ok := cellOf(t.Elem())
		return pointerCell(t, target), ok
	case t == timeType:
		return cell{parseTime, printText}, true
	case implementsAny(t, textUnmarshaler) && implementsAny(t, textMarshaler):
		return cell{parseText, printText}, true
	case implementsAny(t, textUnmarshaler):
		return cell{parse: parseText}, true
	case t.Kind() == reflect.String:
		return cell{parseString, func(v reflect.Value) (string, error) { return v.String(), nil }}, true
	case t.Kind() == reflect.Bool:
		return cell{parseBool, func(v reflect.Value) (string, error) { return strconv.FormatBool(v.Bool()), nil }}, true
	case zero.CanInt():
		return cell{parseInt, func(v reflect.Value) (string, error) { return strconv.FormatInt(v.Int(), 10), nil }}, true
	case zero.CanUint():
		return cell{parseUint, func(v reflect.Value) (string, error) { return strconv.FormatUint(v.Uint(), 10), nil }}, true
	case zero.CanFloat():
		return cell{parseFloat, printFloat}, true
	}
	return cell{}, false
}

// pointerCell has nil for an empty cell.
func pointerCell(t reflect.Type, target cell) cell {
	spacesCount := t.Elem().Kind() == reflect.String
	c := cell{parse: func(text string, into reflect.Value) error {
		if text == "" || !spacesCount && strings.TrimSpace(text) == "" {
			return nil
		}
		into.Set(reflect.New(t.Elem()))
		return target.parse(text, into.Elem())
	}}
	if target.print != nil {
		c.print = func(v reflect.Value) (string, error) {
			if v.IsNil() {
				return "", nil
			}
			return target.print(v.Elem())
		}
	}
	return c
}

func parseString(text string, into reflect.Value) error {
	into.SetString(text)
	return nil
}

func parseBool(text string, into reflect.Value) error {
	b, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return errors.New("it is neither true nor false")
	}
	into.SetBool(b)
	return nil
}

func parseInt(text string, into reflect.Value) error {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, into.Type().Bits())
	into.SetInt(n)
	return numberError(err, into, "a whole number such as -1234")
}

func parseUint(text string, into reflect.Value) error {
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(text), "+"), 10, into.Type().Bits())
	into.SetUint(n)
	return numberError(err, into, "a whole number such as 1234")
}

func parseFloat(text string, into reflect.Value) error {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), into.Type().Bits())
	into.SetFloat(x)
	return numberError(err, into, "a number such as -1234.5")
}

func numberError(err error, into reflect.Value, wanted string) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("it is out of the range of %s", into.Type())
	}
	return errors.New("it is not " + wanted)
}

// printFloat uses an exponent where JSON does.
func printFloat(v reflect.Value) (string, error) {
	style := byte('f')
	if size := math.Abs(v.Float()); size != 0 && size < 1e-6 || size >= 1e21 {
		style = 'e'
	}
	return strconv.FormatFloat(v.Float(), style, -1, v.Type().Bits()), nil
}

func parseTime(text string, into reflect.Value) error {
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, strings.TrimSpace(text), time.UTC); err == nil {
			*timeAt(into) = t
			return nil
		}
	}
	return errors.New("it is not a time such as 2024-12-31, 2024-12-31 23:59:00 or 2024-12-31T23:59:00+01:00")
}

// timeAt reaches a time without allocating.
func timeAt(v reflect.Value) *time.Time { return v.Addr().Interface().(*time.Time) }

func parseText(text string, into reflect.Value) error {
	return into.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
}

func printText(v reflect.Value) (string, error) {
	text, err := v.Addr().Interface().(encoding.TextMarshaler).MarshalText()
	return string(text), err
}
