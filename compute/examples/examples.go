// Package examples holds the jobs that `tusker example` runs. It is exported
// only so that the command line can wire it. The jobs use nothing but the
// public API, so each is also a model for one's own.
package examples

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"tusker/compute/mapreduce"
	"tusker/compute/rdd"
	"tusker/coord"
	"tusker/coord/settings"
)

// Example describes a built-in job.
type Example struct {
	Name    string
	Args    string // such as "IN OUT [ITERATIONS]"
	Summary string
	job     *mapreduce.Definition[paths] // or else
	driver  driver
}

// driver is an RDD application. It gets as many arguments as its Example allows.
type driver func(ctx context.Context, app *rdd.App, args []string, progress io.Writer) error

type paths struct{ in, out string }

// List returns the examples in order of name.
func List() []Example {
	return []Example{
		{"kmeans", "IN OUT K [ITERATIONS]", "find the centres of K clusters among lines of numbers", nil, runKMeans},
		{"logreg", "IN OUT [ITERATIONS]", "fit a logistic regression to lines of a label, 0 or 1, and features", nil, runLogReg},
		{"mr-sort", "IN OUT", "sort, as a MapReduce job", mrSort, nil},
		{"mr-wordcount", "IN OUT", "wordcount, as a MapReduce job", mrWordCount, nil},
		{"pagerank", "IN OUT [ITERATIONS]", "rank the pages of lines 'FROM TO', each a whole number", nil, runPageRank},
		{"sort", "IN OUT", "sort lines bytewise; the part files are in order one after another", nil, saving(sortLines)},
		{"stream-wordcount", "SOURCE OUT CHECKPOINT", "keep counting the words from a folder, or a kafka://, mqtt://, http:// or tcp:// address", nil, runStreamWordCount},
		{"wordcount", "IN OUT", "count the words between ASCII white space", nil, saving(wordCount)},
	}
}

// Main takes over if this process is a job's container, and otherwise returns.
func Main() {
	mapreduce.Main()
	rdd.Init()
}

// Run runs an example to its end, telling progress of it. Ending ctx kills it.
func Run(ctx context.Context, c *coord.Cluster, s *settings.Settings, name string, args []string, progress io.Writer) error {
	return RunWith(ctx, name, args, mapreduce.Options{Cluster: c, Settings: s, Progress: progress})
}

// RunWith is Run with every option, such as a function to watch a MapReduce job's events.
func RunWith(ctx context.Context, name string, args []string, o mapreduce.Options) error {
	var names []string
	for _, e := range List() {
		if e.Name == name {
			return e.run(ctx, args, o)
		}
		names = append(names, e.Name)
	}
	return fmt.Errorf("no example is called %q; use one of %s", name, strings.Join(names, ", "))
}

func (e Example) run(ctx context.Context, args []string, o mapreduce.Options) error {
	if most := len(strings.Fields(e.Args)); len(args) > most || len(args) < most-strings.Count(e.Args, "[") {
		return fmt.Errorf("usage: tusker example %s %s", e.Name, e.Args)
	}
	if e.job != nil {
		_, err := e.job.Run(ctx, paths{in: args[0], out: args[1]}, o)
		return err
	}
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	return rdd.Drive(ctx, rdd.Options{Name: e.Name, Cluster: o.Cluster, Settings: o.Settings, Progress: o.Progress}, func(ctx context.Context, app *rdd.App) error {
		return e.driver(ctx, app, args, o.Progress)
	})
}

// saving is the driver of an example that is one action.
func saving(job *rdd.Definition[paths, rdd.Action[int64]]) driver {
	return func(ctx context.Context, app *rdd.App, args []string, progress io.Writer) error {
		return save(ctx, app, job, paths{in: args[0], out: args[1]}, args[1], progress)
	}
}

func save[A any](ctx context.Context, app *rdd.App, job *rdd.Definition[A, rdd.Action[int64]], args A, out string, progress io.Writer) error {
	lines, err := rdd.Run(ctx, app, job, args)
	if err == nil {
		fmt.Fprintf(progress, "%s wrote %d lines to %s\n", app.ID(), lines, out)
	}
	return err
}

const defaultIterations = 10

// count reads the argument at an index, if it is given.
func count(args []string, index int, name string) (int, error) {
	if index >= len(args) {
		return defaultIterations, nil
	}
	n, err := strconv.Atoi(args[index])
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%s is %q; use a whole number from 1", name, args[index])
	}
	return n, nil
}
