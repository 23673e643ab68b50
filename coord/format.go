package coord

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"tusker/coord/durable"
)

// versioned starts every JSON value that this package stores.
type versioned struct {
	Format int `json:"format"`
}

var currentFormat = versioned{Format: 1}

// decode reads the stored JSON value that what describes.
func decode(what string, value []byte, into any) error {
	var header versioned
	if err := json.Unmarshal(value, &header); err != nil {
		return fmt.Errorf("%s is damaged: %w", what, err)
	}
	if header.Format > currentFormat.Format {
		return newerFormat(what, header.Format, currentFormat.Format)
	}
	if header.Format < 1 {
		return fmt.Errorf("%s is damaged: it has no format version", what)
	}
	if err := json.Unmarshal(value, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", what, err)
	}
	return nil
}

func newerFormat(what string, found, known int) error {
	return fmt.Errorf("%s has format %d, and this Tusker reads up to %d: run a newer release", what, found, known)
}

func readRecord(path string, into any) error {
	value, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return decode(path, value, into)
}

func writeRecord(path string, record any) error {
	value, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(path, append(value, '\n'))
}

// replaceFile replaces the file at path, whole and durably.
func replaceFile(path string, value []byte) error {
	// A daemon must be able to start again on a full disk.
	if old, err := os.ReadFile(path); err != nil || !bytes.Equal(old, value) {
		if err := renameio.WriteFile(path, value, 0o644, renameio.WithTempDir(filepath.Dir(path))); err != nil {
			return err
		}
	}
	return durable.SyncDir(filepath.Dir(path))
}
