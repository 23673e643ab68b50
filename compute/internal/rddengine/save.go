package rddengine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"time"

	"tusker/blockstore"
	"tusker/compute/internal/commit"
	"tusker/compute/internal/store"
	"tusker/compute/internal/yarnclient"
	"tusker/coord/crashpoint"
)

const (
	successVersion = 1
	// cleanUpTimeout bounds what is done after the caller's context has ended.
	cleanUpTimeout = 30 * time.Second
)

// Output is a folder of part files to publish.
type Output struct {
	Path, Suffix string
	// Gate is a folder that a successor renames. The output passes through it, so
	// a fenced driver cannot publish. It is the scratch folder by default.
	Gate string
	// Author, if set, makes an output that an earlier driver published for the
	// same author count as done. It is the application's id if that is supervised.
	Author string
	// SkipEmpty publishes nothing if there are no records.
	SkipEmpty bool
}

// success is what _SUCCESS holds if the output has an author. Otherwise it is empty.
type success struct {
	Version        int
	Author, Driver string
	Records        int64
}

func (d *Driver) name() string { return fmt.Sprint(d.application, "-", d.master) }

// Save runs an action whose tasks write files and return counts, and publishes the files.
func (d *Driver) Save(ctx context.Context, action *Node, out Output) (records int64, err error) {
	release, err := d.takeTurn(ctx)
	if err != nil {
		return 0, err
	}
	defer release()
	if out.Path == "" {
		return 0, errors.New("the output's path is empty")
	}
	out.Path, out.Gate = d.store.Abs(out.Path), cmp.Or(out.Gate, d.scratch)
	if d.supervised {
		out.Author = cmp.Or(out.Author, d.application)
	}
	if done, err := d.published(ctx, out); done != nil || err != nil {
		return cmp.Or(done, &success{}).Records, err
	}

	// Files are made beside the output, to get its folder's rights and policies.
	unique := fmt.Sprint("_", d.name(), "-", d.newID())
	staging, passing := path.Join(path.Dir(out.Path), unique), path.Join(out.Gate, unique)
	if err := d.noteStaging(ctx, staging); err != nil {
		return 0, err
	}
	defer d.discard(ctx, staging)
	future := path.Join(staging, "output")
	if err := d.store.MkdirAll(ctx, future); err != nil {
		return 0, fmt.Errorf("make a folder beside output %s: %w", out.Path, err)
	}
	err = d.run(ctx, Job{Node: action, Kind: Act, Dir: staging}, func(results []Result) error {
		if records = Total(results); records == 0 && out.SkipEmpty {
			return nil
		}
		if err := d.assemble(ctx, results, staging, future, out, records); err != nil {
			return err
		}
		err := d.publish(ctx, future, passing, out)
		if errors.Is(err, fs.ErrExist) {
			return commit.Taken(out.Path)
		}
		return explainFence(err)
	})
	return records, err
}

// publish renames future to the output's path, unless the driver has been fenced.
func (d *Driver) publish(ctx context.Context, future, passing string, out Output) error {
	switch err := d.store.Rename(ctx, future, passing); {
	case errors.Is(err, blockstore.ErrQuota) && out.Gate == d.scratch:
		// The home folder has no room for it. A successor removes a staging folder that
		// was noted while it existed, before it does anything else, which is a fence too.
		if err := d.noteStaging(ctx, path.Dir(future)); err != nil {
			return err
		}
		return d.store.Rename(ctx, future, out.Path)
	case errors.Is(err, blockstore.ErrQuota):
		return fmt.Errorf("output %s passes through %s, so raise that folder's quota: %w", out.Path, out.Gate, err)
	case err != nil:
		return err
	}
	crashpoint.SavePassing.Reach()
	err := d.store.Rename(ctx, passing, out.Path)
	if err != nil {
		d.discard(ctx, passing)
	}
	return err
}

var errTakenOver = fmt.Errorf("%w: another driver has taken over", yarnclient.ErrFenced)

// explainFence is for an operation in a folder that this driver has made.
func explainFence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w, or this one's folder was removed: %w", errTakenOver, err)
	}
	return err
}

// published returns an earlier driver's marker, or else an error unless the output's name is free.
func (d *Driver) published(ctx context.Context, out Output) (*success, error) {
	switch _, err := fs.Stat(d.store.FS(ctx), path.Join(".", out.Path)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("output: %w", err)
	case out.Author == "":
		return nil, commit.Taken(out.Path)
	}
	data, err := store.ReadFile(ctx, d.store, path.Join(out.Path, commit.SuccessName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("output: %w", err)
	}
	var marker success
	if json.Unmarshal(data, &marker) != nil || marker.Author != out.Author || marker.Driver == d.name() || d.takenOver[out.Path] {
		return nil, commit.Taken(out.Path)
	}
	if marker.Version != successVersion {
		return nil, fmt.Errorf("output %s has a marker of format %d, but this program reads format %d; build it from a later release", out.Path, marker.Version, successVersion)
	}
	d.takenOver[out.Path] = true
	return &marker, nil
}

func (d *Driver) assemble(ctx context.Context, results []Result, staging, future string, out Output, records int64) (err error) {
	parts := make([]commit.Part, len(results))
	for i, r := range results {
		parts[i] = commit.Part{Private: r.File, Public: fmt.Sprintf("part-%05d%s", i, out.Suffix)}
	}
	if err := commit.MoveParts(ctx, d.store, parts, staging, future); err != nil {
		return explainFence(err)
	}
	var marker []byte
	if out.Author != "" {
		if marker, err = json.Marshal(success{successVersion, out.Author, d.name(), records}); err != nil {
			return err
		}
	}
	return explainFence(store.WriteFile(ctx, d.store, path.Join(future, commit.SuccessName), marker))
}

func (d *Driver) discard(ctx context.Context, dir string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	if err := d.store.RemoveAll(ctx, dir); err != nil {
		slog.Warn("unused files are left behind", "error", err)
	}
}
