// Package settings is the one table of Tusker's policy settings. Each is declared once, with its
// key, default and meaning, under the name that Hadoop gives it where Hadoop has one.
//
// Values are checked when they are loaded, so reading a setting cannot fail. Keys that the table
// does not declare are kept as text, because jobs and site files carry many that mean nothing here.
//
// Programs outside Tusker need only [FromMap] and [Settings], with the keys in docs/settings.md.
// The rest is exported so that the roles can share it, and is not meant for them.
package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Settings is an immutable set of checked values. A nil *Settings holds the defaults.
type Settings struct {
	text   map[string]string
	parsed map[string]any
}

// Setting is one declared setting, whose values have type T.
type Setting[T any] struct {
	row      *row
	fallback T
}

// Key returns the setting's name.
func (d Setting[T]) Key() string { return d.row.key }

// Get returns the setting's value in s, or its default.
func (d Setting[T]) Get(s *Settings) T {
	if d.IsSet(s) {
		return s.parsed[d.row.key].(T)
	}
	return d.fallback
}

// IsSet reports whether s gives the setting a value of its own.
func (d Setting[T]) IsSet(s *Settings) bool { return s != nil && s.parsed[d.row.key] != nil }

// alias makes the setting answer to another key as well.
func (d Setting[T]) alias(key string) Setting[T] {
	d.row.addAlias(key)
	return d
}

type row struct {
	key, fallback, meaning string
	aliases                []string
	verbatim               bool // white space around a value is part of it
	parse                  func(string) (any, error)
}

func (r *row) addAlias(key string) {
	r.aliases = append(r.aliases, key)
	enter(key, r)
}

// table maps keys and aliases to their rows. It is complete once the package is initialized.
var table = map[string]*row{}

func enter(key string, r *row) {
	if table[key] != nil {
		panic("setting declared twice: " + key)
	}
	table[key] = r
}

func declare[T any](key string, fallback T, shown, meaning string, parse func(string) (T, error)) Setting[T] {
	r := &row{key: key, fallback: shown, meaning: meaning, parse: func(text string) (any, error) { return parse(text) }}
	enter(key, r)
	return Setting[T]{row: r, fallback: fallback}
}

// FromMap checks values and returns them as Settings. The error names the key that is wrong.
func FromMap(values map[string]string) (*Settings, error) {
	return (*Settings)(nil).With(values)
}

// With returns a copy of s in which values replace what s holds.
func (s *Settings) With(values map[string]string) (*Settings, error) {
	next := &Settings{text: s.Map(), parsed: map[string]any{}}
	if s != nil {
		maps.Copy(next.parsed, s.parsed)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		r := rowOf(key)
		if r == nil {
			next.text[key] = values[key]
			continue
		}
		if _, both := values[r.key]; both && key != r.key {
			continue // The main name wins over an alias.
		}
		text := values[key]
		if !r.verbatim {
			text = strings.TrimSpace(text)
		}
		value, err := r.parse(text)
		if err != nil {
			return nil, fmt.Errorf("setting %s is %.80q: %w", key, text, err)
		}
		next.text[r.key], next.parsed[r.key] = text, value
	}
	return next, nil
}

// Map returns the values that were given, in a form that FromMap reads. The caller owns the map.
func (s *Settings) Map() map[string]string {
	values := map[string]string{}
	if s != nil {
		maps.Copy(values, s.text)
	}
	return values
}

// Declared is Map without the keys that the table does not declare, which may hold other programs' secrets.
func (s *Settings) Declared() map[string]string {
	values := s.Map()
	maps.DeleteFunc(values, func(key, _ string) bool { return !Known(key) })
	return values
}

// Known reports whether the table declares key.
func Known(key string) bool { return rowOf(key) != nil }

// Aliases returns the other names of a declared key.
func Aliases(key string) []string {
	if !Known(key) {
		return nil
	}
	return slices.Clone(rowOf(key).aliases)
}
