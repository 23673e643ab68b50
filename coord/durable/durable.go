// Package durable makes changes to local folders survive a power cut. It is exported only so that the
// other folders can share it.
package durable

import (
	"errors"
	"os"
)

// SyncDir makes the names in a folder durable, though not the files' contents.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
