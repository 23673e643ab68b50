package monitor

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tusker/coord"
	"tusker/coord/vitals"
	"tusker/coord/wakeup"
)

const (
	readInterval = time.Second
	// stuckAfter is how many readings a role may miss before that is its ailment.
	stuckAfter = 10
	// lastingAfter is for how many readings an ailment must last to be an event.
	lastingAfter = 2
	// repeatEvery is after how many readings ailments are told again, since they go with a lost lease.
	repeatEvery = 3
	// tellTimeout bounds one try to tell etcd. The next reading brings another.
	tellTimeout = 5 * time.Second
)

// chart follows one role's vitals.
type chart struct {
	member coord.Member
	vitals vitals.Registry
	log    *slog.Logger

	latest atomic.Pointer[vitals.Sheet]
	cases  map[string]*illness // by subject; keep's own
	inheritance
}

// illness is an ailment over time.
type illness struct {
	since    time.Time
	readings int
	told     bool // the timeline has it from an earlier master
}

// keep reads the vitals until ctx ends, and passes each reading on to whoever is ready for it.
func (c *chart) keep(ctx context.Context, readings chan<- struct{}) {
	read := make(chan *vitals.Sheet, 1)
	ask := func() { go func() { read <- c.vitals.Read() }() } // It is left behind only if the role is stuck.
	ticks := time.Tick(readInterval)
	ask()
	for missed, asked := 0, true; ; {
		select {
		case <-ctx.Done():
			return
		case sheet := <-read:
			missed, asked = 0, false
			sheet.Well(c.stuck().Subject, fmt.Sprintf("the %s answers again", c.member.Role))
			c.note(sheet, time.Now())
		case <-ticks:
			if !asked {
				asked = true
				ask()
				continue
			}
			if missed++; missed < stuckAfter {
				continue
			}
			c.note(&vitals.Sheet{Ailments: []vitals.Ailment{c.stuck()}}, time.Now())
		}
		wakeup.Send(readings)
	}
}

func (c *chart) stuck() vitals.Ailment {
	return vitals.Ailment{
		Subject: "liveness of " + c.member.ID, Severity: vitals.Degraded,
		What:   fmt.Sprintf("%s holds its lease, but is stuck", c.member.ID),
		Remedy: fmt.Sprintf("check the disk and the load of %s; if this lasts, restart its daemon", c.member.Host),
	}
}

// note logs the ailments that have come to last, and the end of those.
func (c *chart) note(sheet *vitals.Sheet, now time.Time) {
	order := []vitals.Severity{vitals.Failing, vitals.Degraded, vitals.Notice}
	slices.SortStableFunc(sheet.Ailments, func(a, b vitals.Ailment) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
	c.latest.Store(sheet)
	if c.member.Role.Elected() {
		c.inherit(sheet)
	}
	for _, a := range sheet.Ailments {
		if a.Quiet || a.Severity == vitals.Notice {
			continue
		}
		if c.cases[a.Subject] == nil {
			c.cases[a.Subject] = &illness{since: now}
		}
		ill := c.cases[a.Subject]
		switch ill.readings++; {
		case ill.readings != lastingAfter:
		case ill.told:
			c.log.Warn(a.What)
		default:
			delete(c.unasked, a.Subject)
			c.log.Warn(a.What, coord.Failure.Of(a.Subject))
		}
	}
	for subject, ill := range c.cases {
		if recovery, cured := sheet.Sound[subject]; cured {
			if delete(c.cases, subject); ill.told || ill.readings >= lastingAfter {
				c.log.Info(recovery, coord.Response.Of(subject), "after", now.Sub(ill.since).Round(time.Second))
			}
		}
	}
}

// tell keeps etcd's copy of the ailments current until ctx ends. A role that has always been well
// writes nothing. Any other repeats itself, since a write that was given up may arrive at any later time.
func (c *chart) tell(ctx context.Context, cluster *coord.Cluster, readings <-chan struct{}) {
	var told []vitals.Ailment
	for known, ailed, age := false, false, 0; ; age++ {
		select {
		case <-ctx.Done():
			return
		case <-readings:
		}
		c.lookUp(ctx, cluster.Events)
		ailments := c.latest.Load().Ailments
		if ailed = ailed || len(ailments) > 0; known && slices.Equal(ailments, told) && (!ailed || age < repeatEvery) {
			continue
		}
		try, cancel := context.WithTimeout(ctx, tellTimeout)
		err := cluster.Complain(try, c.member, ailments)
		cancel()
		if told, known, age = ailments, err == nil, 0; err != nil {
			c.log.Debug("cannot tell etcd what is wrong", "error", err)
		}
	}
}

func (c *chart) run(ctx context.Context, cluster *coord.Cluster) {
	readings := make(chan struct{}, 1)
	var teller sync.WaitGroup
	teller.Go(func() { c.tell(ctx, cluster, readings) })
	c.keep(ctx, readings)
	teller.Wait()
}
