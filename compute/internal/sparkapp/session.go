// Package sparkapp makes a process the driver of an RDD application.
//
// A driver in a terminal registers with the spark-master, which creates its
// application; a supervised one is started in a container for an application
// that [Submit] has registered. Either then gets executors from the
// resourcemanager, and needs no spark-master for as long as it runs.
//
// An earlier driver of the application may still be running. It is fenced only
// through [Session.Scratch]: publish by a rename out of that folder, or out of one
// given to [Session.NoteStaging] after it was made, and never create either as a parent.
package sparkapp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tusker/blockstore"
	"tusker/compute/internal/sparkscratch"
	"tusker/compute/internal/submission"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/settings"
)

// Program is the program's name among Env.Files.
const Program = "tusker-job"

const (
	// stepTimeout bounds each step of ending a session. It spans a failover.
	stepTimeout = 15 * time.Second
	// linkTimeout is how long a person waits for a resourcemanager that was there a moment ago.
	linkTimeout = time.Minute
)

var (
	invocation = sync.OnceValues(submission.Spark.Take)
	// attemptUsed is set once this process has taken up the attempt that it was started for.
	attemptUsed atomic.Bool
)

// Options describes an application. The flags of `tusker spark submit` override them.
type Options struct {
	Name     string
	Cluster  *coord.Cluster     // nil means coord.Discover
	Settings *settings.Settings // may be nil
	// Files and Archives are shipped to the executors; see yarnclient.ShipAll.
	Files, Archives []string
	// ExecutorSize, if set, is given the final settings. An impossible size is refused at once.
	ExecutorSize func(*settings.Settings) *yarnpb.Resources
}

// Session is one attempt at an application.
type Session struct {
	// Env has Application, Attempt, User, Host and Files, and in a container all the rest.
	Env yarnclient.Environment
	// Master lasts until Finish or until the attempt is fenced, whatever becomes of Open's context.
	Master   *yarnclient.Master
	Settings *settings.Settings
	Files    *blockstore.Client
	// Scratch is this attempt's folder. It is empty at first.
	Scratch    string
	Supervised bool

	cluster *coord.Cluster
	folder  sparkscratch.Folder
	closers []func() error
	finish  sync.Once
}

// Open registers this process as a driver, however it was started.
func Open(ctx context.Context, o Options) (*Session, error) {
	i, err := invocation()
	if err == nil && i != nil {
		err = o.obey(i)
	}
	if err != nil {
		return nil, err
	}
	s := &Session{Settings: o.Settings, Supervised: i != nil && i.Supervised, cluster: o.Cluster}
	if err := s.open(ctx, o); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (o *Options) obey(i *submission.Invocation) error {
	flags, err := settings.Load(i.ConfDir, i.Defines)
	if err == nil {
		o.Settings, err = o.Settings.With(flags.Map())
	}
	o.Files, o.Archives = slices.Concat(o.Files, i.Files), slices.Concat(o.Archives, i.Archives)
	return err
}

func (s *Session) open(ctx context.Context, o Options) (err error) {
	if s.Supervised {
		if attemptUsed.Swap(true) {
			return errors.New("a supervised driver can connect to the cluster only once: run all its jobs in one session")
		}
		if s.Env, err = yarnclient.FromEnvironment(); err != nil {
			return err
		}
	}
	if s.cluster == nil {
		if s.cluster, err = coord.Discover(ctx); err != nil {
			return err
		}
		s.closers = append(s.closers, s.cluster.Close)
	}
	if s.Files, err = blockstore.NewClient(s.cluster, blockstore.Options{User: s.Env.User, Node: s.Env.Node, Settings: s.Settings}); err != nil {
		return err
	}
	s.closers = append(s.closers, s.Files.Close)
	if s.Supervised {
		err = s.shipRest(ctx, o)
	} else {
		err = s.register(ctx, o)
	}
	if err != nil {
		return err
	}
	s.folder = sparkscratch.Of(s.Files, s.Env.Application)
	s.Scratch = s.folder.Path(s.Env.Attempt)
	if err := s.link(ctx); err != nil {
		return err
	}
	if err := s.folder.Claim(ctx, s.Env.Attempt); err != nil {
		return errors.Join(err, s.end(ctx, err))
	}
	return nil
}

func (s *Session) register(ctx context.Context, o Options) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	host, err := terminalHost(ctx, s.cluster, s.Settings)
	if err != nil {
		return err
	}
	r := registrar{s.cluster, s.Files, s.Settings}
	application, err := r.describe(ctx, cmp.Or(o.Name, filepath.Base(self)), self, o.Files, o.Archives)
	if err != nil {
		return err
	}
	application.Unmanaged = true
	if o.ExecutorSize != nil {
		application.TaskSize = o.ExecutorSize(s.Settings)
	}
	err = r.register(ctx, application)
	s.Env = yarnclient.Environment{
		Application: application.Id, Attempt: 1, Master: true, User: application.User, Host: host, Files: application.Master.Files,
	}
	return err
}

// shipRest ships what the program itself asks for, unless the submitter has
// shipped something of the same name.
func (s *Session) shipRest(ctx context.Context, o Options) error {
	missing := func(sources []string) []string {
		return slices.DeleteFunc(slices.Clone(sources), func(source string) bool {
			location, name, _ := strings.Cut(source, "#")
			return slices.ContainsFunc(s.Env.Files, func(f *yarnpb.File) bool { return f.Name == cmp.Or(name, path.Base(location)) })
		})
	}
	rest, err := yarnclient.ShipAll(ctx, s.Files, missing(o.Files), missing(o.Archives))
	if err != nil {
		return fmt.Errorf("%w; a supervised driver runs on a node, so give local files to `tusker spark submit` with --file or --archive", err)
	}
	s.Env.Files = append(s.Env.Files, rest...)
	return nil
}

// link lets ctx end the wait for the resourcemanager, but not the link itself.
func (s *Session) link(ctx context.Context) (err error) {
	if !s.Supervised {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, linkTimeout, fmt.Errorf("resourcemanager: %w for %v", yarnclient.ErrUnreachable, linkTimeout))
		defer cancel()
	}
	lasting, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { stop(context.Cause(ctx)) })()
	if s.Master, err = yarnclient.Register(lasting, s.cluster, s.Env); err == nil {
		s.closers = append(s.closers, s.Master.Close)
	}
	return err
}

// NoteStaging records a folder that is about to be made outside Scratch, in
// place of the one noted before. Whoever cleans up after this attempt removes
// it. The error is yarnclient.ErrFenced once the attempt is fenced.
func (s *Session) NoteStaging(ctx context.Context, path string) error {
	return s.folder.NoteStaging(ctx, s.Env.Attempt, path)
}

// Finish reports the driver's end (nil is success), cleans up and closes
// everything, within a bounded time, also if ctx has ended. It returns only its
// own errors, and later calls do nothing.
//
// A supervised driver that fails has a few seconds to exit, and is restarted.
// One that succeeds may run on, and is restarted unless its exit status is zero.
func (s *Session) Finish(ctx context.Context, failure error) (err error) {
	s.finish.Do(func() { err = errors.Join(s.end(ctx, failure), s.close()) })
	return err
}

func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
}

func (s *Session) end(ctx context.Context, failure error) (err error) {
	cleaning, cancel := afterwards(ctx)
	defer cancel()
	if s.Supervised {
		err = s.folder.Release(cleaning, s.Env.Attempt)
	} else {
		err = s.folder.Remove(cleaning)
	}
	if err != nil {
		// That changes nothing about the outcome, and a successor or the spark-master tries again.
		slog.Warn("cannot clean up after the application", "application", s.Env.Application, "error", err)
	}

	outcome := &yarnpb.Outcome{Status: yarnpb.FinalStatus_FINAL_STATUS_SUCCEEDED}
	if failure != nil {
		outcome = &yarnpb.Outcome{Status: yarnpb.FinalStatus_FINAL_STATUS_FAILED, Diagnostics: failure.Error()}
	}
	if errors.Is(failure, context.Canceled) {
		outcome.Status = yarnpb.FinalStatus_FINAL_STATUS_KILLED
	}
	reporting, cancel := afterwards(ctx)
	defer cancel()
	// A driver that failed for being fenced need not be told so twice.
	if refusal := s.Master.Finish(reporting, outcome); refusal != nil && (failure == nil || !errors.Is(refusal, yarnclient.ErrFenced)) {
		return fmt.Errorf("report the end of %s: %w", s.Env.Application, refusal)
	}
	return nil
}

func (s *Session) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
