package mrengine

import "tusker/compute/internal/submission"

// Invocation is what `tusker mapreduce submit` asks of a user's program.
type Invocation = submission.Invocation

// TakeInvocation returns nil unless `tusker mapreduce submit` started this process.
func TakeInvocation() (*Invocation, error) { return submission.MapReduce.Take() }
