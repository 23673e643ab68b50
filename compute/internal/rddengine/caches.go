package rddengine

import (
	"errors"
	"fmt"
	"slices"

	"tusker/compute/internal/stage"
)

// cache is what the driver knows of a persisted RDD.
type cache struct {
	name  string
	level Level
	parts []cachedPart
}

type cachedPart struct {
	copies
	version
	makers int // attempts that are computing it
	// readers are the tasks of one job whose routes depend on all this.
	job     int
	readers []stage.TaskID
}

// version is the one that tasks may have read, even if no copy of it is left.
type version struct {
	digest            uint64
	hasDigest, sealed bool
}

type copies struct {
	workers             []string // whose memory has it; tasks go to the first
	wanted              bool     // in memory, by the next task that reads it from a file
	node, address, disk string
	file                string
}

func (d *Driver) changed(held *cachedPart) {
	for _, task := range held.readers {
		d.scheduler.Reroute(task)
	}
	held.readers = nil
}

// Persist has r's partitions kept in more places from now on. In an executor it does nothing.
func (r Ref) Persist(level Level) error {
	if r.node == nil {
		return errZero
	}
	n, d := r.node, r.node.driver
	if level == 0 || level > InMemory|OnDisk|OnTwoNodes {
		return errors.New("use Memory, Disk or TwoCopies, or several joined with |")
	}
	if d != nil {
		_ = d.pool.Do(func() { // If the application has ended, its next action says so.
			if d.caches[n.ID] == nil {
				d.caches[n.ID] = &cache{name: n.name(), parts: make([]cachedPart, n.Partitions)}
			}
			c := d.caches[n.ID]
			for i := range c.parts {
				c.parts[i].wanted = c.parts[i].wanted || level&^c.level&InMemory != 0
			}
			c.level |= level
			d.watch(n)
			d.scheduler.RerouteAll()
		})
	}
	return nil
}

// Unpersist drops r's copies before the next job.
func (r Ref) Unpersist() {
	if n := r.node; n != nil && n.driver != nil {
		_ = n.driver.pool.Do(func() { n.driver.dropCache(n.ID) }) // They end with the application anyway.
	}
}

func (d *Driver) dropCache(id int) {
	c := d.caches[id]
	if c == nil {
		return
	}
	for i := range c.parts {
		d.dropCopies(&c.parts[i])
	}
	delete(d.caches, id)
	d.traces.release(id, cachePrefix(d.master, id))
	if c.level&OnTwoNodes != 0 {
		d.garbage.add(litter{path: cacheDir(d.scratch, id)})
	}
}

// cached returns nil if the RDD is no longer persisted.
func (d *Driver) cached(at part) *cachedPart {
	if c := d.caches[at.Node]; c != nil {
		return &c.parts[at.Partition]
	}
	return nil
}

// dropWorker reports whether the worker had the partition.
func (d *Driver) dropWorker(held *cachedPart, worker string) bool {
	i := slices.Index(held.workers, worker)
	if i < 0 {
		return false
	}
	held.workers = slices.Delete(held.workers, i, i+1)
	if d.holding[worker]--; d.holding[worker] == 0 {
		delete(d.holding, worker)
	}
	d.changed(held)
	return true
}

func (d *Driver) dropCopies(held *cachedPart) {
	for len(held.workers) > 0 {
		d.dropWorker(held, held.workers[0])
	}
	held.copies = copies{}
	d.changed(held)
}

func (d *Driver) eachCached(visit func(*cachedPart)) {
	for _, c := range d.caches {
		for i := range c.parts {
			visit(&c.parts[i])
		}
	}
}

func (d *Driver) workerGone(worker string) {
	d.traces.forgetWorker(worker)
	if d.holding[worker] == 0 {
		return
	}
	d.eachCached(func(held *cachedPart) {
		if d.dropWorker(held, worker) {
			held.wanted = true
		}
	})
}

// noteLosses takes in what a worker says is gone.
func (d *Driver) noteLosses(r report, worker string) {
	for _, at := range r.Evicted {
		if held := d.cached(at); held != nil {
			d.dropWorker(held, worker)
		}
	}
	missed := r.Missed
	held := d.cached(missed.Part)
	switch {
	case held == nil:
		return
	case missed.From == InMemory:
		d.dropWorker(held, worker)
	case missed.File == held.disk:
		held.disk = ""
	case missed.File == held.file:
		held.file = ""
	}
	if d.changed(held); r.Unreachable {
		d.eachCached(func(held *cachedPart) {
			if held.address == missed.Address {
				held.disk = ""
				d.changed(held)
			}
		})
	}
}

// noteKept takes in the copies that an attempt made, parents before children. It
// reports false if one differs from its earlier version, which voids the attempt.
func (d *Driver) noteKept(made []kept, by *attempt) (consistent bool, err error) {
	for _, k := range made {
		held := d.cached(k.Part)
		if held == nil {
			continue
		}
		name := fmt.Sprintf("%s, partition %d", d.caches[k.Part.Node].name, k.Part.Partition)
		differs := held.hasDigest && held.digest != k.Digest
		if differs && held.sealed {
			return false, &stage.TaskError{Task: name, Problem: "gave different records when it was computed again", Cause: stage.HandedOut}
		}
		if differs {
			d.forgetUnsealed(k.Part.Node)
			d.scheduler.RollBack(k.Part.Node, name)
			d.forgetLostSiblings(k.Part.Node)
			d.dropCopies(held)
		}
		held.digest, held.hasDigest, held.wanted = k.Digest, true, false
		d.unsealed[k.Part] = true
		if k.InMemory && !slices.Contains(held.workers, by.worker.ID) {
			held.workers = append(held.workers, by.worker.ID)
			d.holding[by.worker.ID]++
		}
		if k.Disk != "" {
			held.node, held.address, held.disk = by.node, by.worker.ShuffleAddress, k.Disk
		}
		if k.File != "" {
			held.file = k.File
		}
		if d.changed(held); differs {
			return false, nil
		}
	}
	return true, nil
}

// forgetUnsealed drops the current job's partitions of the nodes above origin.
func (d *Driver) forgetUnsealed(origin int) {
	for at := range d.unsealed {
		if held := d.cached(at); held != nil && !held.sealed && at.Node > origin {
			d.dropCopies(held)
			held.version = version{}
		}
	}
}

// forgetLostSiblings spares further rollbacks for partitions that were lost with
// one that differed. Nothing has read them since the rollback.
func (d *Driver) forgetLostSiblings(node int) {
	parts := d.caches[node].parts
	for i := range parts {
		if held := &parts[i]; !held.sealed && len(held.workers) == 0 && held.disk == "" && held.file == "" {
			held.hasDigest = false
		}
	}
}

func (d *Driver) sealCaches() {
	for at := range d.unsealed {
		if held := d.cached(at); held != nil {
			held.sealed = held.hasDigest
		}
	}
}
