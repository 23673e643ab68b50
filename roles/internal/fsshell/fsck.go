package fsshell

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"

	"tusker/blockstore"
)

const fsckUsage = "[-files] [-blocks] [-locations] [-racks] [--json] [PATH]"

// fsck exits with 1 only if data cannot be read. Blocks that are merely short of
// replicas are named, since the cluster mends those unaided.
func fsck(s *shell, args []string) error {
	name := "/"
	if len(args) > 0 {
		// Hadoop's takes its flags after the path.
		trailing, _, err := verb{usage: fsckUsage}.parse(args[1:])
		if err != nil {
			return err
		}
		maps.Copy(s.flags, trailing)
		name = args[0]
	}
	it, err := s.one(name, clusterOnly)
	if err != nil {
		return err
	}
	r := &fsckReport{shell: s, replicas: s.flags.has("locations") || s.flags.has("racks")}
	r.blocks = r.replicas || s.flags.has("blocks")
	file, summary := r.printFile, r.printSummary
	if s.flags.has("json") {
		file, summary = r.encodeFile, r.encodeSummary
	}
	health, err := it.client().Check(s.ctx, it.path, r.blocks || s.flags.has("files"), file)
	if err == nil {
		err = summary(it.shown, health)
	}
	if err == nil && fsckStatus(health) == "CORRUPT" {
		return errFalse
	}
	return it.wrap(err)
}

type fsckReport struct {
	*shell
	blocks, replicas bool // what to show of each file
	listed           bool // a file has been written
}

// fsckStatus is Hadoop's verdict, except that what may yet be reported is no loss.
func fsckStatus(h blockstore.Health) string {
	if h.Conditions[blockstore.Missing]+h.Conditions[blockstore.Corrupt] > 0 {
		return "CORRUPT"
	}
	return "HEALTHY"
}

func (r *fsckReport) printFile(f blockstore.FileHealth) error {
	r.listed = true
	r.printf("%s %d bytes, %s: %s\n", printable(f.Path), f.Length, cmp.Or(string(f.Policy), fmt.Sprint("replication ", f.Replication)), f.Condition)
	if !r.blocks {
		return nil
	}
	for _, b := range f.Blocks {
		r.printf("  blk_%d_%d %d bytes: %s\n", b.ID, b.Stamp, b.Length, b.Condition)
		if r.replicas {
			for _, replica := range b.Replicas {
				shard := ""
				if replica.Shard != nil {
					shard = fmt.Sprintf("shard %d ", *replica.Shard)
				}
				r.printf("    %s\n", printable(fmt.Sprintf("%s%s %s %s: %s", shard, replica.Rack, replica.Address, replica.Node, replica.State)))
			}
		}
	}
	return nil
}

func (r *fsckReport) printSummary(name string, h blockstore.Health) error {
	if r.listed {
		r.printf("\n")
	}
	for _, row := range []struct {
		label string
		count int64
	}{
		{"Total files", h.Files},
		{"Total bytes", h.Bytes},
		{"Total blocks", h.Blocks},
		{"Open blocks", h.Conditions[blockstore.BeingWritten]},
		{"Over-replicated blocks", h.Conditions[blockstore.OverReplicated]},
		{"Misplaced blocks", h.Conditions[blockstore.Misplaced]},
		{"Blocks not yet reported", h.Conditions[blockstore.Unreported]},
		{"Under-replicated blocks", h.Conditions[blockstore.UnderReplicated]},
		{"Corrupt blocks", h.Conditions[blockstore.Corrupt]},
		{"Missing blocks", h.Conditions[blockstore.Missing]},
		{"Live datanodes", int64(h.LiveNodes)},
		{"Dead datanodes", int64(h.DeadNodes)},
		{"Racks", int64(h.Racks)},
	} {
		r.printf("%-25s %d\n", row.label+":", row.count)
	}
	r.printf("\nThe filesystem under path '%s' is %s\n", printable(name), fsckStatus(h))
	return nil
}

// encodeFile writes one element of the "files" array, so that no tree is held in memory.
func (r *fsckReport) encodeFile(f blockstore.FileHealth) error {
	if r.listed {
		r.printf(",")
	} else {
		r.printf(`{"files":[`)
	}
	r.listed = true
	return json.NewEncoder(r.out).Encode(f)
}

func (r *fsckReport) encodeSummary(_ string, h blockstore.Health) error {
	if !r.listed {
		r.printf(`{"files":[`)
	}
	summary, err := json.Marshal(h)
	r.printf(`],"summary":%s,"status":%q}`+"\n", summary, fsckStatus(h))
	return err
}
