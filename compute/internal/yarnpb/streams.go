package yarnpb

// Streams are the outputs of a container or a worker.
var Streams = []string{"stdout", "stderr"}
