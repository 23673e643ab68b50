package sparkmaster

import (
	"time"

	"tusker/compute/internal/sparkpb"
	"tusker/compute/internal/yarnpb"
)

// maxBackoff is where the wait before a restart stops doubling.
const maxBackoff = time.Minute

// undecided returns the failed attempt about which the resourcemanager awaits an order, or nil.
func undecided(report *yarnpb.Report) *yarnpb.Attempt {
	attempts := report.GetAttempts()
	if len(attempts) == 0 || report.State.Ended() {
		return nil
	}
	if last := attempts[len(attempts)-1]; last.Exit != nil && !last.Restart {
		return last
	}
	return nil
}

// count enters a failed attempt in the record, and reports whether it was new to it.
// A driver that the scheduler stopped to make room has not failed.
func count(record *sparkpb.StoredApplication, failed *yarnpb.Attempt) bool {
	if failed.Number <= record.CountedAttempt {
		return false
	}
	record.CountedAttempt = failed.Number
	if failed.EndedUnixMs-failed.StartedUnixMs >= record.Supervision.StableMs {
		record.Failures = 0
	}
	if failed.Exit.Code != yarnpb.ExitPreempted {
		record.Failures++
	}
	return true
}

// decide says what follows the attempt that was counted last.
func decide(record *sparkpb.StoredApplication) (wait time.Duration, restart bool) {
	wait = time.Duration(record.Supervision.BackoffMs) * time.Millisecond
	for n := int32(1); n < record.Failures && wait < maxBackoff; n++ {
		wait = min(2*wait, maxBackoff)
	}
	return wait, record.Failures < record.Supervision.MaxFailures
}
