package datanode

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"tusker/blockstore/internal/replica"
	"tusker/coord/settings"
	"tusker/coord/vitals"
)

var (
	bytesMetric    = vitals.Declare(vitals.Counter, "datanode_bytes_total", "Bytes of blocks that were read by clients, lent to clients on this machine, or written by clients and other datanodes.", "direction")
	failuresMetric = vitals.Declare(vitals.Counter, "datanode_failed_transfers_total", "Reads and writes that failed, other than by the client leaving.")
	replicasMetric = vitals.Declare(vitals.Gauge, "datanode_replicas", "Replicas and shards held.")
	volumeMetric   = vitals.Declare(vitals.Gauge, "datanode_volume_up", "1 if the volume is in service.", "volume")
	spaceMetric    = vitals.Declare(vitals.Gauge, "datanode_volume_bytes", "The capacity, used and remaining bytes of a volume.", "volume", "kind")
)

func (n *node) readVitals(sheet *vitals.Sheet) {
	sheet.Set(bytesMetric, n.bytesRead.Load(), "read")
	sheet.Set(bytesMetric, n.bytesLent.Load(), "lent")
	sheet.Set(bytesMetric, n.bytesWritten.Load(), "written")
	sheet.Set(failuresMetric, n.failedTransfers.Load())
	sheet.Set(replicasMetric, int64(n.store.Len()))
	full := n.store.Usage().Available < settings.BlockSize.Get(n.settings)
	for _, v := range n.store.Volumes() {
		readVolume(sheet, v, full)
	}
}

// readVolume is told whether all volumes together lack the room for a block.
func readVolume(sheet *vitals.Sheet, v replica.VolumeState, full bool) {
	name := "volume " + v.Name
	sheet.Flag(volumeMetric, v.Loaded && v.Usage != nil, v.Name)
	if !v.Loaded || v.Usage == nil {
		what := name + " does not answer"
		if !v.Loaded {
			what = name + " has failed, and its replicas are given up"
		}
		sheet.Ail(vitals.Ailment{
			Subject: name, Severity: vitals.Degraded, Refusing: full, What: what,
			Remedy: "the datanode's log gives the cause; once that is mended the volume returns by itself",
		})
		return
	}
	sheet.Well(name, name+" is back in service")
	sheet.Set(spaceMetric, v.Usage.Capacity, v.Name, "capacity")
	sheet.Set(spaceMetric, v.Usage.Used, v.Name, "used")
	sheet.Set(spaceMetric, v.Usage.Available, v.Name, "remaining")
	// A volume that is smaller than its reserve has no capacity to take a share of.
	if subject := "room on " + name; v.Usage.Available == 0 || vitals.NearlyFull(v.Usage.Available, v.Usage.Capacity) {
		sheet.Ail(vitals.Ailment{
			Subject: subject, Severity: vitals.Degraded, Refusing: full,
			What:   fmt.Sprintf("%s is nearly full, with %s left", name, humanize.IBytes(uint64(v.Usage.Available))),
			Remedy: "delete files, add a volume or a node, or run `tusker admin balance`",
		})
	} else {
		sheet.Well(subject, name+" has room again")
	}
}
