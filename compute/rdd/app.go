package rdd

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"tusker/compute/internal/rddengine"
	"tusker/compute/internal/sparkapp"
	"tusker/coord"
	"tusker/coord/settings"
)

// App is a running application. It is safe for concurrent use, but its actions take turns.
type App rddengine.Driver

// ID returns the id by which `tusker app` knows the application.
func (a *App) ID() string { return a.driver().Application() }

func (a *App) driver() *rddengine.Driver { return (*rddengine.Driver)(a) }

// Options says where an application runs. The zero value is usable. The flags
// of `tusker spark submit` override it.
type Options struct {
	// Name is the program's by default.
	Name string
	// Cluster, if nil, is found through TUSKER_ETCD or TUSKER_DIR.
	Cluster *coord.Cluster
	// Settings, if nil, are the defaults.
	Settings *settings.Settings
	// Progress gets a line for each retry or loss, and a running count if it is a terminal.
	Progress io.Writer
	// Files and Archives appear in every executor's working directory, the latter
	// unpacked. Each is a local path or an hdfs:///PATH, and may end in #NAME.
	Files, Archives []string
}

// Main is all of a program's main function. It runs driver as an application
// and exits, with the error and status 1 if there is one. Ctrl-C ends the context.
func Main(driver func(context.Context, *App) error) {
	Init()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal does not wait for the clean-up.
	if err := Drive(ctx, Options{Progress: os.Stderr}, driver); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Init is for a program that calls Drive instead of Main, and comes first in
// its main function. It never returns if this process is an executor.
func Init() { rddengine.Init() }

// Drive runs driver as an application on the cluster. The context that driver
// gets also ends when the application is killed or has a later driver.
func Drive(ctx context.Context, o Options, driver func(context.Context, *App) error) error {
	session := sparkapp.Options{Name: o.Name, Cluster: o.Cluster, Settings: o.Settings, Files: o.Files, Archives: o.Archives}
	return rddengine.Drive(ctx, session, o.Progress, func(ctx context.Context, d *rddengine.Driver) error { return driver(ctx, (*App)(d)) })
}

// Local runs driver in this process, for a test. It needs neither a cluster nor
// Init, and uses only the options' Settings and Progress. The folder root stands
// for the file system, so "/in" is root/in.
//
// Arguments and records take the same way as on a cluster, through encoding,
// sorting and files. Tasks run one at a time, and by default the first failure is final.
func Local(ctx context.Context, root string, o Options, driver func(context.Context, *App) error) error {
	return rddengine.Local(ctx, root, o.Settings, o.Progress, func(ctx context.Context, d *rddengine.Driver) error { return driver(ctx, (*App)(d)) })
}

// Builder is what sources are added to. It is valid until its function returns.
type Builder rddengine.Builder

// Definition is a way to build a graph from arguments of type A. R is what the
// driver gets: an [RDD], an [Action], or a struct of several.
type Definition[A, R any] struct{ inner *rddengine.Definition[A, R] }

// Define names a builder. Call it to initialize a package-level variable, so
// that executors know it too. It panics if the name is taken.
func Define[A, R any](name string, build func(b *Builder, args A) R) *Definition[A, R] {
	return &Definition[A, R]{rddengine.Define(name, func(b *rddengine.Builder, args A) R { return build((*Builder)(b), args) })}
}

// Apply builds the graph, and lists its input files. It computes nothing. The
// error says what is wrong with the graph, such as a field that cannot be encoded.
func (d *Definition[A, R]) Apply(ctx context.Context, app *App, args A) (R, error) {
	return d.inner.Apply(ctx, app.driver(), args)
}

// Run applies a definition that returns an action, and runs that.
func Run[A, R any](ctx context.Context, app *App, d *Definition[A, Action[R]], args A) (result R, err error) {
	action, err := d.Apply(ctx, app, args)
	if err != nil {
		return result, err
	}
	return action.Run(ctx)
}
