// Package commit makes a job's output appear whole or not at all, however many
// of its masters have died or are still running unaware.
//
// The submitter makes a staging folder beside the output, hidden from other
// jobs by its name:
//
//	_APPLICATION/           private files of attempts, the job's plan and its history
//	_APPLICATION/output-N/  the future output, while master N holds it
//
// There is only ever one future output. A master claims it by renaming it to
// its own number, which fences all earlier masters inside the namenode: nothing
// here creates parents, so their renames find no source or no destination. The
// holder moves one attempt's file per partition into it, adds _SUCCESS, and
// publishes it with one rename. Whether that happened is told afterwards by the
// folder's inode number, which renaming keeps.
package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"tusker/blockstore"
)

var (
	// ErrFenced means that a later master has claimed the output.
	ErrFenced = errors.New("a later master has taken over the job")
	// ErrGone means that there is nothing left to claim: it was published or discarded.
	ErrGone = errors.New("the job's staging folder is gone")
)

// SuccessName marks an output as complete.
const SuccessName = "_SUCCESS"

const (
	outputPrefix = "output-"
	// noteChunkBytes fits dfs.namenode.fs-limits.max-xattr-size's default.
	noteChunkBytes = 16_000
	// parallelRenames share the namenode's group commits.
	parallelRenames = 16
)

// Staging describes a job's staging folder. It is passed from the submitter to
// every master.
type Staging struct {
	Dir, Output string
	Inode       uint64 // of the future output
}

// CheckFree returns an error unless nothing exists at output.
func CheckFree(ctx context.Context, files *blockstore.Client, output string) error {
	switch _, err := files.Stat(ctx, output); {
	case err == nil:
		return Taken(files.Abs(output))
	case errors.Is(err, fs.ErrNotExist):
		return nil
	default:
		return fmt.Errorf("output: %w", err)
	}
}

// Taken is the error for an output whose name is not free.
func Taken(output string) error {
	return fmt.Errorf("output %s: %w; choose another, or remove it with `tusker fs rm -r`", output, fs.ErrExist)
}

// Prepare makes the staging folder, and the output's parents.
func Prepare(ctx context.Context, files *blockstore.Client, output, application string) (Staging, error) {
	output = files.Abs(output)
	s := Staging{Dir: path.Join(path.Dir(output), "_"+application), Output: output}
	if err := files.MkdirAll(ctx, s.heldBy(0), 0o755); err != nil {
		return s, fmt.Errorf("make a folder beside output %s: %w", output, err)
	}
	info, err := files.Stat(ctx, s.heldBy(0))
	if err == nil {
		s.Inode = info.ID()
	}
	return s, err
}

// Path returns where a private file of that name is.
func (s Staging) Path(name string) string { return path.Join(s.Dir, name) }

func (s Staging) heldBy(master int) string { return s.Path(outputPrefix + strconv.Itoa(master)) }

// Create starts a private file. It fails once the job has ended.
func (s Staging) Create(ctx context.Context, files *blockstore.Client, name string) (*blockstore.Writer, error) {
	return files.Create(ctx, s.Path(name), blockstore.CreateOptions{NoParents: true})
}

// Claim takes the future output for a master, counted from 1.
func (s Staging) Claim(ctx context.Context, files *blockstore.Client, master int) error {
	// The number only grows, so an earlier master that claims meanwhile moves the
	// folder to a name that is still to be tried.
	for holder := range master {
		if err := files.Rename(ctx, s.heldBy(holder), s.heldBy(master)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return s.explainLoss(ctx, files)
}

// explainLoss tells why the future output is not where a master looked for it.
func (s Staging) explainLoss(ctx context.Context, files *blockstore.Client) error {
	for entry, err := range files.List(ctx, s.Dir) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return err
		}
		if strings.HasPrefix(entry.Name(), outputPrefix) {
			return ErrFenced
		}
	}
	return ErrGone
}

// Part is a private file and its name in the output.
type Part struct{ Private, Public string }

// Renamer is a file system.
type Renamer interface {
	Rename(ctx context.Context, from, to string) error
}

// MoveParts moves private files to their public names in another folder.
func MoveParts(ctx context.Context, files Renamer, parts []Part, from, to string) error {
	renames, renaming := errgroup.WithContext(ctx)
	renames.SetLimit(parallelRenames)
	for _, part := range parts {
		renames.Go(func() error {
			err := files.Rename(renaming, path.Join(from, part.Private), path.Join(to, part.Public))
			slog.Debug("part moved", "name", part.Public, "error", err)
			return err
		})
	}
	return renames.Wait()
}

// Disassemble undoes whatever earlier masters had assembled. private gives the
// names to restore, by inode number, and other files are removed. It returns
// the numbers of those that it restored.
func (s Staging) Disassemble(ctx context.Context, files *blockstore.Client, master int, private map[uint64]string) (restored []uint64, err error) {
	entries, err := files.ReadDir(ctx, s.heldBy(master))
	if err != nil {
		return nil, err
	}
	renames, renaming := errgroup.WithContext(ctx)
	renames.SetLimit(parallelRenames)
	for _, entry := range entries {
		if name, known := private[entry.ID()]; known {
			restored = append(restored, entry.ID())
			renames.Go(func() error { return files.Rename(renaming, entry.Path(), s.Path(name)) })
		} else {
			renames.Go(func() error { return files.Remove(renaming, entry.Path()) })
		}
	}
	return restored, renames.Wait()
}

// Assemble moves parts into the future output, which must be empty, and marks it
// complete. A note that is not empty is kept for ReadNote.
func (s Staging) Assemble(ctx context.Context, files *blockstore.Client, master int, parts []Part, note []byte) error {
	if err := MoveParts(ctx, files, parts, s.Dir, s.heldBy(master)); err != nil {
		return err
	}
	marker := path.Join(s.heldBy(master), SuccessName)
	if err := files.WriteFile(ctx, marker, nil, blockstore.CreateOptions{NoParents: true}); err != nil {
		return err
	}
	for i, chunk := range slices.Collect(slices.Chunk(note, noteChunkBytes)) {
		if err := files.SetXAttr(ctx, marker, noteKey(i), chunk); err != nil {
			// It matters only if this master dies, so it is not worth the job.
			slog.Warn("the job's summary is not kept with its output", "error", err)
			break
		}
	}
	return nil
}

func noteKey(chunk int) string { return "user.tusker.job." + strconv.Itoa(chunk) }

// ReadNote returns the note of a published output. It lives in extended
// attributes of _SUCCESS, so it outlasts the staging folder and changes no file.
func (s Staging) ReadNote(ctx context.Context, files *blockstore.Client) (note []byte, err error) {
	attributes, err := files.XAttrs(ctx, path.Join(s.Output, SuccessName))
	for i := 0; attributes[noteKey(i)] != nil; i++ {
		note = append(note, attributes[noteKey(i)]...)
	}
	return note, err
}

// Publish makes what Assemble built the output. It never replaces anything.
func (s Staging) Publish(ctx context.Context, files *blockstore.Client, master int) error {
	err := files.Rename(ctx, s.heldBy(master), s.Output)
	if errors.Is(err, fs.ErrExist) {
		return Taken(s.Output)
	}
	return err
}

// Published reports whether the output is this job's. A "no" is final only
// after Discard, or after Claim or Abandon returned ErrGone.
func (s Staging) Published(ctx context.Context, files *blockstore.Client) (bool, error) {
	info, err := files.Stat(ctx, s.Output)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && info.ID() == s.Inode, err
}

// Abandon makes sure that the output is never published, provided that the
// master still holds it. Only then may a master whose job failed call Discard.
func (s Staging) Abandon(ctx context.Context, files *blockstore.Client, master int) error {
	err := files.Rename(ctx, s.heldBy(master), s.Path("abandoned"))
	if errors.Is(err, fs.ErrNotExist) {
		return s.explainLoss(ctx, files)
	}
	return err
}

// Discard removes the staging folder, which fences every master and attempt.
func (s Staging) Discard(ctx context.Context, files *blockstore.Client) error {
	return files.RemoveAll(ctx, s.Dir)
}
