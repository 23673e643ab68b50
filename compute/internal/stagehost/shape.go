package stagehost

import (
	"tusker/compute/internal/stage"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/settings"
)

// Slots returns how many workers the nodes could run at once, at least one.
func Slots(nodes []*yarnpb.NodeStatus, size *yarnpb.Resources) int64 {
	var slots int64
	for _, n := range nodes {
		slots += min(n.Capacity.MemoryMib/size.MemoryMib, n.Capacity.Vcores/size.Vcores)
	}
	return max(slots, 1)
}

// Speculation returns the rules for twins that s sets.
func Speculation(s *settings.Settings) stage.Speculation {
	return stage.Speculation{
		Deviations: settings.SlowTaskThreshold.Get(s), MinRuntime: settings.SlowTaskMinRuntime.Get(s), MinTwins: settings.MinTwins.Get(s),
		ShareOfTasks: settings.TwinsOfAllTasks.Get(s), ShareOfRunning: settings.TwinsOfRunningTasks.Get(s),
	}
}
