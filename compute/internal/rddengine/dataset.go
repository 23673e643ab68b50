package rddengine

import (
	"context"
	"fmt"
	"path"
	"runtime"
)

// dataset is an RDD's partitions as files. They are removed once it is unreachable.
type dataset struct {
	dir     string
	Name    string   // of dir
	Files   []string // by partition
	Records int64
	Hashed  bool // see Layout; no other outlives a driver
}

func (d *Driver) adopt(set *dataset, parent string) *dataset {
	set.dir = path.Join(parent, set.Name)
	runtime.AddCleanup(set, d.garbage.add, litter{path: set.dir})
	return set
}

// KnownEmpty reports whether r has been stored, and had no records.
func (r Ref) KnownEmpty() bool { return r.node.stored != nil && r.node.stored.Records == 0 }

// CutLineage stores r in the scratch folder, and forgets how it was made.
func (r Ref) CutLineage(ctx context.Context) error {
	d, err := r.Driver()
	if err != nil {
		return err
	}
	release, err := d.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	if r.node.stored != nil {
		return nil
	}
	return d.cutLineage(ctx, r.node, d.scratch)
}

// cutLineage needs the turn.
func (d *Driver) cutLineage(ctx context.Context, n *Node, parent string) error {
	set := d.adopt(&dataset{Name: fmt.Sprint(d.name(), "-", d.newID()), Hashed: n.Layout == Hashed}, parent)
	if err := d.store.Mkdir(ctx, set.dir); err != nil {
		return explainFence(err)
	}
	err := d.run(ctx, Job{Name: "the checkpoint", Node: n, Kind: keep, Dir: set.dir}, func(results []Result) error {
		set.Records = Total(results)
		for _, r := range results {
			set.Files = append(set.Files, r.File)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.pool.Do(func() {
		n.stored, n.Parents, n.invocation, n.inputs, n.bounds = set, nil, nil, nil, nil
		d.scheduler.RerouteAll()
	})
}
