package settings

import "time"

// Clients of the file system.
var (
	FailoverTimeout = durationSetting("tusker.client.failover.timeout", time.Minute, 100*time.Millisecond, time.Second,
		"How long a call looks for an active namenode before it fails.")
	SocketTimeout = durationSetting("dfs.client.socket-timeout", time.Minute, 100*time.Millisecond, time.Millisecond,
		"How long a datanode may be silent during a transfer before it is given up.")
	ShortCircuit = boolSetting("dfs.client.read.shortcircuit", true,
		"Whether Tusker's client reads a replica's file itself when the datanode is on its machine, and the cluster is not secured.")
)
