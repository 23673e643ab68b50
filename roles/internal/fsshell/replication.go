package fsshell

import (
	"fmt"
	"math"
	"time"

	"tusker/blockstore"
	"tusker/coord/wakeup"
)

const (
	replicationPoll = 200 * time.Millisecond
	// replicationPatience is how long `setrep -w` waits with no replica coming or going.
	replicationPatience = 5 * time.Minute
)

// setrep always descends into folders, so its -R changes nothing.
func setrep(s *shell, args []string) error {
	replicas, err := parseNumber("REPLICAS", args[0], 1, math.MaxInt16)
	if err != nil {
		return err
	}
	var awaited []item
	err = s.each(args[1:], s.descending(true, func(it item) error {
		if it.isDir() {
			return nil
		}
		if policy := it.status().Policy(); policy != blockstore.Replicated {
			s.printf("Did not set replication for: %s, because it is coded with %s\n", it.shown, policy)
			return nil
		}
		if err := it.client().SetReplication(s.ctx, it.path, int(replicas)); err != nil {
			return err
		}
		s.printf("Replication %d set: %s\n", replicas, it.shown)
		if s.flags.has("w") {
			awaited = append(awaited, it)
		}
		return nil
	}))
	s.visit(awaited, func(it item) error {
		s.printf("Waiting for %s ...", it.shown)
		defer s.printf("\n")
		return s.awaitReplicas(it, int(replicas))
	})
	return err
}

func (s *shell) awaitReplicas(it item, want int) error {
	if err := s.flush(); err != nil {
		return err
	}
	best, progressed := math.MaxInt, time.Now()
	for {
		blocks, err := it.client().Blocks(s.ctx, it.path)
		if err != nil {
			return err
		}
		off := 0
		for _, block := range blocks {
			off += max(len(block.Replicas)-want, want-len(block.Replicas))
		}
		switch {
		case off == 0:
			s.printf(" done")
			return nil
		case off < best:
			best, progressed = off, time.Now()
		case time.Since(progressed) > replicationPatience:
			return fmt.Errorf("no progress in %v: check that %d datanodes are live; the cluster keeps trying", replicationPatience, want)
		}
		if wakeup.After(s.ctx, replicationPoll) != nil {
			return s.ctx.Err()
		}
	}
}
