// Package stored encodes the positions and parts of the built-in sources, as
// JSON with a version. Equal values give equal bytes.
package stored

import (
	"encoding/json"
	"errors"
	"fmt"
)

const version = 1

type envelope[T any] struct {
	Version int `json:"version"`
	Items   T   `json:"items"`
}

// Item is an element of a position or a part.
type Item interface {
	// Valid reports whether a source could have written the item.
	Valid() bool
}

// Encode panics if T cannot be JSON.
func Encode[T Item](items []T) []byte {
	data, err := json.Marshal(envelope[[]T]{version, append([]T{}, items...)})
	if err != nil {
		panic(err)
	}
	return data
}

// Decode undoes Encode.
func Decode[T Item](data []byte) (items []T, err error) {
	var e envelope[json.RawMessage]
	err = json.Unmarshal(data, &e)
	switch {
	case err == nil && e.Version > version:
		return nil, fmt.Errorf("the stored position has version %d, but this program knows only %d; build it with a newer Tusker", e.Version, version)
	case err == nil && e.Version < version:
		err = errors.New("it has no version")
	case err == nil:
		err = json.Unmarshal(e.Items, &items)
	}
	for _, item := range items {
		if err == nil && !item.Valid() {
			err = fmt.Errorf("it holds %+v", item)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the stored position is damaged: %w", err)
	}
	return items, nil
}
