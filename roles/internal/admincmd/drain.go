package admincmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"tusker/coord"
	"tusker/coord/wakeup"
)

const (
	// minPause separates the rounds of questions. One that takes long, as in a large block map, is followed by a longer one.
	minPause, maxPause = 250 * time.Millisecond, 30 * time.Second
	// progressInterval keeps a long drain from filling the screen.
	progressInterval = 5 * time.Second
	// stuckAfter leaves out the causes that pass by themselves.
	stuckAfter = 3 * time.Second
)

// Scripts look for this, so no other line has it.
const safe = "is safe to wipe"

func drain(c *cli.Context, cluster *coord.Cluster) error {
	grace, graceErr := timeFlag(c, "grace")
	timeout, timeoutErr := timeFlag(c, "timeout")
	switch flags := c.LocalFlagNames(); {
	case graceErr != nil:
		return graceErr
	case timeoutErr != nil:
		return timeoutErr
	case !c.Args().Present() && len(flags) > 0:
		return mistake(c, "--%s needs a NODE", flags[0])
	case !c.Args().Present():
		return listDrains(c, cluster)
	case c.Bool("cancel") && len(flags) > 1:
		return mistake(c, "--cancel goes with no other flag")
	case c.Bool("no-wait") && (c.Bool("close-open-files") || timeout > 0):
		return mistake(c, "--close-open-files and --timeout act while the command waits, so leave out --no-wait")
	}
	named, err := namedNodes(c, cluster)
	if err != nil {
		return err
	}
	for _, n := range named {
		if err := mark(c, cluster, n, grace); err != nil {
			return err
		}
	}
	if c.Bool("cancel") || c.Bool("no-wait") {
		return nil
	}
	ctx, cancel := context.WithCancelCause(c.Context)
	defer cancel(nil)
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() { cancel(fmt.Errorf("the drain is not done after %v", timeout)) }).Stop()
	}
	err = withMasters(cluster, func(m masters) error {
		w := watch{masters: m, cluster: cluster, out: c.App.Writer, named: named, closeFiles: c.Bool("close-open-files")}
		return w.run(ctx)
	})
	if err != nil && ctx.Err() != nil {
		fmt.Fprintln(c.App.Writer, "the drain goes on: run this again to watch it, or with --cancel to end it")
		if c.Err() != nil {
			return context.Canceled
		}
		return context.Cause(ctx)
	}
	return err
}

func mark(c *cli.Context, cluster *coord.Cluster, n node, grace time.Duration) error {
	workers, draining := n.workers(), !c.Bool("cancel")
	for i := range workers {
		if grace > 0 {
			workers[i].Grace = grace
		}
	}
	if err := inEtcd(c.Context, func(ctx context.Context) error { return cluster.Drain(ctx, workers, draining) }); err != nil {
		return err
	}
	switch {
	case len(workers) == 0:
		fmt.Fprintln(c.App.Writer, n, "has no datanode, nodemanager or supervisor")
	case draining:
		fmt.Fprintln(c.App.Writer, n, "is draining")
	case n.draining():
		fmt.Fprintln(c.App.Writer, n, "is no longer draining, and must not be wiped")
	default:
		fmt.Fprintln(c.App.Writer, n, "was not draining")
	}
	return nil
}

func (n node) marked() bool {
	return !slices.ContainsFunc(n.workers(), func(m coord.Member) bool { return !m.Draining })
}

func listDrains(c *cli.Context, cluster *coord.Cluster) error {
	all, err := listNodes(c.Context, cluster)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(all, node.draining) {
		fmt.Fprintln(c.App.Writer, "no node is draining")
	}
	return withMasters(cluster, func(m masters) error {
		for _, n := range all {
			if !n.draining() {
				continue
			}
			r, obstacle := m.remainsOf(c.Context, all, n, false), all.irreplaceable(n, nil)
			switch {
			case c.Err() != nil:
				return c.Err()
			case !n.marked():
				fmt.Fprintf(c.App.Writer, "%v has gained a role since its drain began: drain it again\n", n)
			case len(r.left) > 0:
				fmt.Fprintf(c.App.Writer, "%v is draining: %s\n", n, strings.Join(append([]string{r.String()}, r.stuck...), "\n  "))
			case obstacle != "":
				fmt.Fprintln(c.App.Writer, mustStay(n, obstacle))
			default:
				fmt.Fprintln(c.App.Writer, n, safe)
			}
		}
		return nil
	})
}

func mustStay(n node, obstacle string) error {
	return fmt.Errorf("%v is empty, but must not be wiped: %s", n, obstacle)
}

// watch follows some drains to their ends.
type watch struct {
	masters
	cluster    *coord.Cluster
	out        io.Writer
	named      nodes
	closeFiles bool
}

// account is what has been said of one node.
type account struct {
	node
	progress string
	shown    time.Time
	causes   map[string]time.Time // since when each has held; zero once it has been printed
}

func (w watch) run(ctx context.Context) (refusals error) {
	var open []*account
	for _, n := range w.named {
		open = append(open, &account{node: n})
	}
	for {
		began := time.Now()
		var still []*account
		for _, a := range open {
			empty, err := w.look(ctx, a)
			if refusals = errors.Join(refusals, err); ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if !empty && err == nil {
				still = append(still, a)
			}
		}
		if open = still; len(open) == 0 {
			return refusals
		}
		if wakeup.After(ctx, min(max(minPause, 3*time.Since(began)), maxPause)) != nil {
			return context.Cause(ctx)
		}
	}
}

// look reports whether the node is safe to wipe. An error means that waiting will not make it so.
func (w watch) look(ctx context.Context, a *account) (bool, error) {
	all, n, err := w.stillDraining(ctx, a.node)
	if err != nil {
		return false, err
	}
	if r := w.remainsOf(ctx, all, n, w.closeFiles); len(r.left) > 0 {
		if ctx.Err() == nil {
			a.report(w.out, r, time.Now())
		}
		return false, nil
	}
	// The masters' answers may have taken long.
	if all, n, err = w.stillDraining(ctx, n); err != nil {
		return false, err
	}
	if obstacle := all.irreplaceable(n, w.named); obstacle != "" {
		return false, mustStay(n, obstacle)
	}
	fmt.Fprintln(w.out, n, safe)
	return true, nil
}

func (w watch) stillDraining(ctx context.Context, was node) (nodes, node, error) {
	all, err := listNodes(ctx, w.cluster)
	n, listed := all.byID(was.id)
	switch {
	case err != nil:
	case !listed:
		err = fmt.Errorf("%v is no longer listed, so nothing is known of it", was)
	case !n.marked():
		err = fmt.Errorf("the drain of %v was cancelled, so it must not be wiped", n)
	}
	return all, n, err
}

func (a *account) report(out io.Writer, r remains, now time.Time) {
	if progress := r.String(); progress != a.progress && now.Sub(a.shown) >= progressInterval {
		a.progress, a.shown = progress, now
		fmt.Fprintf(out, "node %.13s: %s\n", a.id, progress)
	}
	causes := map[string]time.Time{}
	for _, cause := range r.stuck {
		since, known := a.causes[cause]
		if !known {
			since = now
		}
		if !since.IsZero() && now.Sub(since) >= stuckAfter {
			since = time.Time{}
			fmt.Fprintf(out, "node %.13s is stuck: %s\n", a.id, cause)
		}
		causes[cause] = since
	}
	a.causes = causes
}
