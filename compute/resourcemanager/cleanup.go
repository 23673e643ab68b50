package resourcemanager

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"time"

	"google.golang.org/protobuf/proto"

	"tusker/blockstore"
	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/settings"
)

// scratchRetry is the wait after the file system has failed to remove a scratch folder.
const scratchRetry = time.Minute

// convertingRetention is longer than one file takes to convert. A conversion whose copy goes starts again.
const convertingRetention = 24 * time.Hour

// litter returns the submissions of ended applications whose scratch folders may still exist.
func (s *state) litter() (left []*yarnpb.Submission) {
	for _, a := range s.ended {
		if a.record.Submission.Scratch != "" {
			left = append(left, a.record.Submission)
		}
	}
	return left
}

func (s *state) forgetScratch(id string) {
	if a := s.applications[id]; a != nil {
		a.record.Submission = proto.CloneOf(a.record.Submission)
		a.record.Submission.Scratch = ""
		s.save(a)
	}
}

// removeScratch tidies up after applications that were killed or ran out of
// masters, since their submitters may be long gone. It lasts as long as the term.
func (l *leader) removeScratch(files *blockstore.Client) {
	for {
		var (
			left  []*yarnpb.Submission
			more  <-chan struct{}
			retry <-chan time.Time
		)
		l.locked(func(s *state) { left, more = s.litter(), s.littered.next() })
		if len(left) > 0 && l.settle(l.Ctx) != nil {
			return // a successor may find those applications running
		}
		for _, submission := range left {
			user := files.As(submission.User)
			err := errors.Join(user.RemoveAll(l.Ctx, submission.Scratch), user.Close())
			if l.Ctx.Err() != nil {
				return
			}
			if err != nil {
				l.log.Warn("cannot remove a scratch folder", "application", submission.Id, "error", err)
			}
			if errors.Is(err, blockstore.ErrUnavailable) {
				retry = time.After(scratchRetry)
				break
			}
			l.locked(func(s *state) { s.forgetScratch(submission.Id) })
		}
		select {
		case <-more:
		case <-retry:
		case <-l.Ctx.Done():
			return
		}
	}
}

// inUse returns the ids of live applications, and the names under which their files are stored.
func (s *state) inUse() map[string]bool {
	names := map[string]bool{}
	for id, a := range s.applications {
		if a.live() {
			names[id] = true
			for _, file := range a.record.Submission.Master.GetFiles() {
				names[file.Sha256] = true
			}
		}
	}
	return names
}

// addTopologies adds the names of the files that a worker needs whenever it is restarted or moved.
func addTopologies(ctx context.Context, cluster *coord.Cluster, inUse map[string]bool) error {
	entries, err := cluster.List(ctx, stormpb.Prefix)
	for _, entry := range entries {
		topology, err := stormpb.Decode(entry.Key, entry.Value)
		if err != nil {
			return err
		}
		for _, file := range topology.Definition.Launch.GetFiles() {
			inUse[file.Sha256] = true
		}
	}
	return err
}

// cleanUp removes old shipped files, logs and the copies of killed conversions from users' homes until the term ends.
func (l *leader) cleanUp(cluster *coord.Cluster, files *blockstore.Client, s *settings.Settings) {
	retention := map[string]time.Duration{
		yarnclient.ShippedDir:    settings.ShippedRetention.Get(s),
		yarnclient.LogsDir:       settings.GatheredLogRetention.Get(s),
		blockstore.ConvertingDir: convertingRetention,
	}
	ticker := time.NewTicker(settings.CleanUpInterval.Get(s))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-l.Ctx.Done():
			return
		}
		var inUse map[string]bool
		l.locked(func(s *state) { inUse = s.inUse() })
		if l.settle(l.Ctx) != nil {
			continue // a successor may know of more applications
		}
		err := addTopologies(l.Ctx, cluster, inUse)
		if err == nil {
			err = cleanHomes(l.Ctx, files, retention, inUse)
		}
		if err != nil && l.Ctx.Err() == nil {
			l.log.Warn("cannot remove old logs and shipped files", "error", err)
		}
	}
}

// cleanHomes acts as each home's own user, and returns the last failure.
func cleanHomes(ctx context.Context, files *blockstore.Client, retention map[string]time.Duration, inUse map[string]bool) (failure error) {
	for home, err := range files.List(ctx, path.Dir(files.Home())) {
		if err != nil {
			return unlessMissing(err)
		}
		if !home.IsDir() {
			continue
		}
		user := files.As(home.Name())
		for dir, age := range retention {
			err = errors.Join(err, removeOlder(ctx, user, path.Join(home.Path(), dir), time.Now().Add(-age), inUse))
		}
		if err = errors.Join(err, user.Close()); err != nil {
			failure = err
		}
	}
	return failure
}

func removeOlder(ctx context.Context, files *blockstore.Client, dir string, cutoff time.Time, inUse map[string]bool) error {
	for entry, err := range files.List(ctx, dir) {
		if err == nil && entry.ModTime().Before(cutoff) && !inUse[entry.Name()] {
			// A submitter may have renewed it since this page of the listing was made.
			if entry, err = files.Stat(ctx, entry.Path()); err == nil && entry.ModTime().Before(cutoff) {
				err = files.RemoveAll(ctx, entry.Path())
			}
		}
		if err != nil {
			return unlessMissing(err)
		}
	}
	return nil
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
