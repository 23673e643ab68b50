package rddengine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// Amount is an accumulator's value. One of its fields is used.
type Amount struct {
	Int   int64
	Float float64
}

func (a *Amount) add(b Amount) { a.Int, a.Float = a.Int+b.Int, a.Float+b.Float }

type counter struct {
	id       int
	driver   *Driver // or else
	executor *executor

	mu    sync.Mutex
	total Amount
}

// CounterRef is an accumulator's handle.
type CounterRef struct{ counter *counter }

// NewCounter returns an accumulator at zero.
func (d *Driver) NewCounter() CounterRef { return CounterRef{&counter{id: d.newID(), driver: d}} }

func (r CounterRef) require() *counter {
	if r.counter == nil {
		panic("rdd: the accumulator is a zero value; make it with NewAccumulator, and pass it to the builder as an argument")
	}
	return r.counter
}

// Add is safe for concurrent use.
func (r CounterRef) Add(amount Amount) {
	c := r.require()
	if c.executor != nil {
		c.executor.scope.Load().add(c.id, amount)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total.add(amount)
}

// Total is for the driver.
func (r CounterRef) Total() Amount {
	c := r.require()
	if c.executor != nil {
		panic("rdd: only the driver can read an accumulator")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total
}

func (b *Builder) sendCounter(r CounterRef) int {
	if r.counter == nil {
		return 0
	}
	b.driver.requireOwn("accumulator", r.counter.driver)
	b.enter(r.counter)
	return r.counter.id
}

func (b *Builder) enter(c *counter) {
	if b.invocation.counters == nil {
		b.invocation.counters = map[int]*counter{}
	}
	b.invocation.counters[c.id] = c
}

func (b *Builder) receiveCounter(id int) CounterRef {
	if id != 0 && b.executor != nil {
		b.enter(&counter{id: id, executor: b.executor})
	}
	return CounterRef{b.invocation.counters[id]}
}

// tally is what one operator added while it computed one partition. The writing
// side of a shuffle has the complement of its parent's partition.
type tally struct {
	Part    part
	Amounts []counted
}

type counted struct {
	Counter int
	Amount
}

// scope collects a tally. Nil discards.
type scope struct {
	mu sync.Mutex
	tally
}

func (s *scope) add(id int, amount Amount) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.Amounts, func(c counted) bool { return c.Counter == id })
	if i < 0 {
		i, s.Amounts = len(s.Amounts), append(s.Amounts, counted{Counter: id})
	}
	s.Amounts[i].add(amount)
}

// counting runs an operator's work on a partition, and reports its tally if it ends.
func (t *Task) counting(at part, work func(inner *scope)) {
	inner := &scope{tally: tally{Part: at}}
	outer := t.executor.scope.Swap(inner)
	defer t.executor.scope.Store(outer)
	work(inner)
	t.report.Tallies = append(t.report.Tallies, inner.tally)
}

// ledger counts each partition of each operator once, however often it ran.
type ledger struct {
	pending map[part][]contribution // of the job under way; the latest run's
	counted map[int]map[int]bool    // by node and partition
}

type contribution struct {
	to     *counter
	amount Amount
}

func (l *ledger) enter(tallies []tally, from []*invocation) {
	for _, t := range tallies {
		if l.counted[t.Part.Node][t.Part.Partition] {
			continue
		}
		var contributions []contribution
		for _, c := range t.Amounts {
			if i := slices.IndexFunc(from, func(i *invocation) bool { return i.counters[c.Counter] != nil }); i >= 0 {
				contributions = append(contributions, contribution{from[i].counters[c.Counter], c.Amount})
			}
		}
		l.pending[t.Part] = contributions
	}
}

// seal adds in a fixed order, so that sums of floats are repeatable.
func (l *ledger) seal() {
	for _, at := range slices.SortedFunc(maps.Keys(l.pending), func(a, b part) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Partition, b.Partition))
	}) {
		for _, c := range l.pending[at] {
			CounterRef{c.to}.Add(c.amount)
		}
		if l.counted[at.Node] == nil {
			l.counted[at.Node] = map[int]bool{}
		}
		l.counted[at.Node][at.Partition] = true
	}
}
