package rddengine

import (
	"errors"
	"fmt"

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
	// digest is that of the version which tasks may have read, even if no copy is left.
	digest            uint64
	hasDigest, sealed bool
	makers            int // attempts that are computing it
}

type copies struct {
	worker              string // whose memory has it
	orphaned            bool   // that worker is gone, so the next reader takes it in
	node, address, disk string
	file                string
}

// Persist has r's partitions kept from now on. In an executor it does nothing.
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
			d.caches[n.ID].level = level
			d.watch(n)
			d.scheduler.Reroute()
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
		d.setWorker(&c.parts[i], "")
	}
	delete(d.caches, id)
	d.traces.release(id, cachePrefix(d.master, id))
	if c.level&OnTwoNodes != 0 {
		d.garbage.add(litter{path: cacheDir(d.scratch, id)})
	}
	d.scheduler.Reroute()
}

// cached returns nil if the RDD is no longer persisted.
func (d *Driver) cached(at part) *cachedPart {
	if c := d.caches[at.Node]; c != nil {
		return &c.parts[at.Partition]
	}
	return nil
}

func (d *Driver) setWorker(held *cachedPart, worker string) {
	if held.worker != "" {
		if d.holding[held.worker]--; d.holding[held.worker] == 0 {
			delete(d.holding, held.worker)
		}
	}
	if held.worker = worker; worker != "" {
		d.holding[worker]++
	}
	d.scheduler.Reroute()
}

func (d *Driver) eachCached(visit func(node int, held *cachedPart)) {
	for id, c := range d.caches {
		for i := range c.parts {
			visit(id, &c.parts[i])
		}
	}
}

func (d *Driver) workerGone(worker string) {
	d.traces.forgetWorker(worker)
	if d.holding[worker] == 0 {
		return
	}
	d.eachCached(func(_ int, held *cachedPart) {
		if held.worker == worker {
			d.setWorker(held, "")
			held.orphaned = true
		}
	})
}

// noteLosses takes in what a worker says is gone.
func (d *Driver) noteLosses(r report, worker string) {
	for _, at := range r.Evicted {
		if held := d.cached(at); held != nil && held.worker == worker {
			d.setWorker(held, "")
		}
	}
	missed := r.Missed
	switch held := d.cached(missed.Part); {
	case held == nil:
		return
	case missed.From == InMemory && held.worker == worker:
		d.setWorker(held, "")
	case missed.File == held.disk:
		held.disk = ""
	case missed.File == held.file:
		held.file = ""
	}
	if r.Unreachable {
		d.eachCached(func(_ int, held *cachedPart) {
			if held.address == missed.Address {
				held.disk = ""
			}
		})
	}
	d.scheduler.Reroute()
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
			d.setWorker(held, "")
			held.copies = copies{}
		}
		held.digest, held.hasDigest, held.orphaned = k.Digest, true, false
		d.unsealed[k.Part] = true
		if k.InMemory {
			d.setWorker(held, by.worker.ID)
		}
		if k.Disk != "" {
			held.node, held.address, held.disk = by.node, by.worker.ShuffleAddress, k.Disk
		}
		if k.File != "" {
			held.file = k.File
		}
		if d.scheduler.Reroute(); differs {
			return false, nil
		}
	}
	return true, nil
}

// forgetUnsealed drops the current job's partitions of the nodes above origin.
func (d *Driver) forgetUnsealed(origin int) {
	for at := range d.unsealed {
		if held := d.cached(at); held != nil && !held.sealed && at.Node > origin {
			d.setWorker(held, "")
			*held = cachedPart{makers: held.makers}
		}
	}
}

// forgetLostSiblings spares further rollbacks for partitions that were lost with
// one that differed. Nothing has read them since the rollback.
func (d *Driver) forgetLostSiblings(node int) {
	parts := d.caches[node].parts
	for i := range parts {
		if held := &parts[i]; !held.sealed && held.worker == "" && held.disk == "" && held.file == "" {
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
