package format

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"tusker/compute/internal/store"
	"tusker/compute/internal/textinput"
)

// JSONLines has a JSON value on each line, as package encoding/json maps it to T.
func JSONLines[T any]() Format[T] {
	t := reflect.TypeFor[T]()
	if err := checkJSON(t, typeName(t), map[reflect.Type]bool{}); err != nil {
		return Format[T]{Err: fmt.Errorf("JSON lines: %w", err)}
	}
	return Format[T]{Suffix: ".json", Lines: true, Read: readJSON[T], Write: writeJSON[T]}
}

// checkJSON finds what encoding/json would drop in silence, or refuse only in mid-job.
func checkJSON(t reflect.Type, name string, seen map[reflect.Type]bool) error {
	if seen[t] || implementsAny(t, reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](), textMarshaler, textUnmarshaler) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("%s has the type %s, which JSON cannot hold", name, t)
	case reflect.Map:
		if key := reflect.Zero(t.Key()); key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !implementsAny(t.Key(), textMarshaler, textUnmarshaler) {
			return fmt.Errorf("%s has keys of the type %s, but those of JSON must be strings or integers", name, t.Key())
		}
		return checkJSON(t.Elem(), name, seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return checkJSON(t.Elem(), name, seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Tag.Get("json") == "-" || f.Name == "_" {
				continue
			}
			if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
				return unexported(name+"."+f.Name, "json")
			}
			if err := checkJSON(f.Type, name+"."+f.Name, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

func implementsAny(t reflect.Type, interfaces ...reflect.Type) bool {
	for _, i := range interfaces {
		if reflect.PointerTo(t).Implements(i) {
			return true
		}
	}
	return false
}

func readJSON[T any](file store.File, piece textinput.Piece, progress func(), emit func(T)) error {
	var (
		at           position
		data         []byte
		record, zero T
	)
	t := reflect.TypeFor[T]()
	nullable := canBeNil(t) || t.Kind() == reflect.Interface || implementsAny(t, reflect.TypeFor[json.Unmarshaler]())
	return readLines(file, piece, progress, func(line textinput.Line) error {
		at.advance(line)
		// Files that were joined have a mark in the middle.
		text := strings.TrimSpace(strings.TrimPrefix(line.Text, byteOrderMark))
		switch {
		case text == "":
			return nil
		case !utf8.ValidString(text): // The decoder would replace the bytes in silence.
			return fmt.Errorf("%s is not UTF-8, as JSON must be; save the file in that encoding: %s", at, quote(text))
		case text == "null" && !nullable:
			return fmt.Errorf("%s is null, which the type %s cannot hold; read pointers to it", at, t)
		}
		record, data = zero, append(data[:0], text...)
		if err := json.Unmarshal(data, &record); err != nil {
			return fmt.Errorf("%s: %s", at, explainJSON(err, text))
		}
		emit(record)
		return nil
	})
}

func explainJSON(err error, text string) string {
	// A type's own UnmarshalJSON reports offsets in its part of the text, so they are only for show.
	near := func(offset int64) string {
		return quote(text[max(0, min(int(offset), len(text))-maxQuotedBytes*3/4):])
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		what := "the record"
		if wrong.Field != "" {
			what = "the field " + quote(wrong.Field)
		}
		return fmt.Sprintf("%s is a JSON %s, which the type %s cannot hold, in %s", what, clip(wrong.Value, maxQuotedBytes), wrong.Type, near(wrong.Offset))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Sprintf("%s at column %d, in %s; each line must hold one whole JSON value", reason(err), syntax.Offset, near(syntax.Offset))
	}
	return fmt.Sprintf("%s, in %s", reason(err), quote(text))
}

func writeJSON[T any](out io.Writer) (add func(T) error, finish func() error) {
	buffer := bufio.NewWriterSize(out, writeBufferBytes)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	var current T // has an address, so that methods on pointers are found
	return func(record T) error {
		current = record
		return encoder.Encode(&current)
	}, buffer.Flush
}

func canBeNil(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map
}
