package sparkmaster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/blockstore"
	"tusker/compute/internal/sparkpb"
	"tusker/compute/internal/sparkscratch"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/wakeup"
)

// application is seen through its life by one goroutine, which owns the record.
type application struct {
	*leader
	record *sparkpb.StoredApplication

	answered chan struct{} // closed once the resourcemanager has accepted or refused it
	refusal  error
}

// run returns an error only if the term cannot go on.
func (a *application) run() error {
	if err := a.submit(); err != nil {
		return err
	}
	if a.refusal == nil {
		if err := a.watch(); err != nil {
			return err
		}
	}
	if err := a.cleanUp(); err != nil {
		return err
	}
	return a.Term.Commit(a.Ctx, coord.Delete(applicationPrefix+a.record.Id))
}

func (a *application) save() error {
	change, err := put(a.record)
	if err != nil {
		return err
	}
	return a.Term.Commit(a.Ctx, change)
}

// persist repeats step until it succeeds, fails with final, or the term ends.
func (a *application) persist(what string, final error, step func() error) error {
	for {
		err := step()
		if a.Ctx.Err() != nil {
			return context.Cause(a.Ctx)
		}
		if err == nil || errors.Is(err, final) {
			return err
		}
		a.Log.Warn("cannot "+what+" yet", "application", a.record.Id, "error", err)
		_ = wakeup.After(a.Ctx, rest) // The loop sees the end.
	}
}

func (a *application) submit() error {
	if a.record.Unsent == nil {
		close(a.answered)
		return nil
	}
	if err := a.save(); err != nil {
		return err
	}
	err := a.persist("submit", yarnclient.ErrRefused, func() error { return a.yarn.Submit(a.Ctx, a.record.Unsent) })
	if errors.Is(err, yarnclient.ErrRefused) {
		a.refusal = status.Error(codes.InvalidArgument, strings.TrimPrefix(err.Error(), yarnclient.ErrRefused.Error()+": "))
		close(a.answered)
		return nil
	} else if err != nil {
		return err
	}
	close(a.answered)
	a.Log.Debug("application registered", "application", a.record.Id, "supervised", a.record.Supervision != nil)
	a.record.Unsent = nil
	return a.save()
}

// watch returns nil once the application has ended, even if that is so long ago
// that the resourcemanager has forgotten it.
func (a *application) watch() error {
	var report *yarnpb.Report
	for {
		known := report.GetRevision()
		err := a.persist("follow", yarnclient.ErrNotFound, func() (err error) {
			report, err = a.yarn.Next(a.Ctx, a.record.Id, known)
			return err
		})
		if failed := undecided(report); err == nil && failed != nil && a.record.Supervision != nil {
			err = a.supervise(failed)
		}
		if errors.Is(err, yarnclient.ErrNotFound) {
			return nil
		}
		if err != nil || report.State.Ended() {
			return err
		}
	}
}

// supervise commits its decision about a failed attempt, then carries it out.
func (a *application) supervise(failed *yarnpb.Attempt) error {
	if count(a.record, failed) {
		if err := a.save(); err != nil {
			return err
		}
	}
	id := a.record.Id
	wait, restart := decide(a.record)
	if !restart {
		a.Log.Warn("giving up on a driver", coord.Response.Of(id), "failures", a.record.Failures)
		reason := fmt.Sprintf("its driver has used up tusker.spark.supervise.max-failures (%d); attempt %d failed on node %s: %s",
			a.record.Failures, failed.Number, failed.Container.GetNode().GetId(), failed.Exit.Describe())
		return a.persist("give up", yarnclient.ErrNotFound, func() error { return a.yarn.GiveUp(a.Ctx, id, reason) })
	}
	a.Log.Info("restarting a driver", "application", id, "attempt", failed.Number+1, "failures", a.record.Failures, "after", wait)
	backoff, cancel := context.WithTimeout(a.Ctx, wait)
	defer cancel()
	if _, err := a.yarn.Wait(backoff, id, nil); err == nil {
		return nil // It was killed meanwhile.
	}
	<-backoff.Done()
	return a.persist("restart", yarnclient.ErrNotFound, func() error { return a.yarn.Restart(a.Ctx, id, failed.Number) })
}

// cleanUp waits for the file system, but not for what the user has made impossible.
func (a *application) cleanUp() error {
	return a.persist("clean up", nil, func() error {
		user := a.files.As(a.record.User)
		err := errors.Join(sparkscratch.Of(user, a.record.Id).Remove(a.Ctx), user.Close())
		if err != nil && a.Ctx.Err() == nil && !errors.Is(err, blockstore.ErrUnavailable) {
			a.Log.Warn("leaving a scratch folder behind", "application", a.record.Id, "error", err)
			return nil
		}
		return err
	})
}
