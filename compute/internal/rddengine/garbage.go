package rddengine

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"
)

// litter is what an unreachable node or value leaves: things under its id, a
// path in the store, or both.
type litter struct {
	id   int
	path string
}

// garbage is filled by the runtime's clean-ups, and emptied before each job.
type garbage struct {
	mu     sync.Mutex
	litter []litter
	due    time.Time // of the next forced collection; guarded by the driver's turn
}

// A driver allocates little, so what it has let go of could fill the nodes'
// disks before the runtime looks. It is made to, for a hundredth of the time.
func (g *garbage) provoke() {
	if began := time.Now(); began.After(g.due) {
		runtime.GC()
		g.due = began.Add(max(time.Second, 100*time.Since(began)))
	}
}

func (g *garbage) add(l litter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.litter = append(g.litter, l)
}

func (g *garbage) take() (taken []litter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	taken, g.litter = g.litter, nil
	return taken
}

func (d *Driver) watch(n *Node) {
	if !n.watched {
		n.watched = true
		runtime.AddCleanup(n, d.garbage.add, litter{id: n.ID})
	}
}

func (d *Driver) collectGarbage(ctx context.Context) error {
	d.garbage.provoke()
	taken := d.garbage.take()
	if len(taken) == 0 {
		return nil
	}
	err := d.pool.Do(func() {
		for _, l := range taken {
			d.forget(l.id)
		}
	})
	for _, l := range taken {
		if l.path == "" {
			continue
		}
		if err := d.store.RemoveAll(ctx, l.path); err != nil {
			slog.Warn("unused files are left behind", "error", err)
		}
	}
	return err
}

func (d *Driver) forget(id int) {
	d.dropCache(id)
	d.scheduler.Remove(id)
	delete(d.stages, id)
	delete(d.ledger.counted, id)
	d.traces.release(id, fmt.Sprintf("master%d-stage%d-", d.master, id))
	delete(d.traces.left, id)
}

// traces remembers who may hold something under an id. They are told to drop
// it with their next task.
type traces struct {
	left    map[int]*holders
	entries map[string][]int    // to drop, by worker; every live one is listed
	files   map[string][]string // to drop, by node
}

type holders struct{ workers, nodes map[string]bool }

func (t *traces) note(id int, by *attempt) {
	h := t.left[id]
	if h == nil {
		h = &holders{map[string]bool{}, map[string]bool{}}
		t.left[id] = h
	}
	h.workers[by.worker.ID], h.nodes[by.node] = true, true
}

func (t *traces) release(id int, prefix string) {
	h := t.left[id]
	if h == nil {
		return
	}
	for worker := range h.workers {
		if pending, live := t.entries[worker]; live && !slices.Contains(pending, id) {
			t.entries[worker] = append(pending, id)
		}
	}
	for node := range h.nodes {
		t.files[node] = append(t.files[node], prefix)
	}
}

func (t *traces) deliver(to *attempt, a *assignment) {
	a.DropEntries, a.DropFiles = t.entries[to.worker.ID], t.files[to.node]
	t.entries[to.worker.ID] = nil
	delete(t.files, to.node)
}

func (t *traces) forgetWorker(worker string) {
	delete(t.entries, worker)
	for _, h := range t.left {
		delete(h.workers, worker)
	}
}
