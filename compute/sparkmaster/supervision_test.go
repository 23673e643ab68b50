package sparkmaster

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tusker/compute/internal/sparkpb"
	"tusker/compute/internal/yarnpb"
)

func failure(number int32, ran time.Duration, code int32) *yarnpb.Attempt {
	return &yarnpb.Attempt{Number: number, StartedUnixMs: 5000, EndedUnixMs: 5000 + ran.Milliseconds(), Exit: &yarnpb.Exit{Code: code}}
}

func supervised(maxFailures int32) *sparkpb.StoredApplication {
	return &sparkpb.StoredApplication{Supervision: &sparkpb.Supervision{MaxFailures: maxFailures, BackoffMs: 10_000, StableMs: time.Hour.Milliseconds()}}
}

func TestBackoffDoublesUpToAMinuteAndAStableRunResetsIt(t *testing.T) {
	record := supervised(100)
	var seconds []float64
	for i, ran := range []time.Duration{0, 0, 0, 0, time.Hour - time.Millisecond, time.Hour, 0} {
		count(record, failure(int32(i+1), ran, 1))
		wait, _ := decide(record)
		seconds = append(seconds, wait.Seconds())
	}
	if want := []float64{10, 20, 40, 60, 60, 10, 20}; !slices.Equal(seconds, want) {
		t.Errorf("waited %v, want %v", seconds, want)
	}
}

func TestGivesUpExactlyAfterARowOfFailuresHoweverOftenEachIsSeen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 6).Draw(t, "limit")
		record, row := supervised(int32(limit)), 0
		for number := int32(1); number < 50 && row < limit; number++ {
			ran := rapid.SampledFrom([]time.Duration{0, time.Minute, 2 * time.Hour}).Draw(t, "ran")
			code := rapid.SampledFrom([]int32{0, 1, yarnpb.ExitLost, yarnpb.ExitPreempted}).Draw(t, "code")
			if ran > time.Hour {
				row = 0
			}
			if code != yarnpb.ExitPreempted {
				row++
			}
			for leader := range rapid.IntRange(1, 3).Draw(t, "leaders") {
				isNew := count(record, failure(number, ran, code))
				if _, restart := decide(record); isNew != (leader == 0) || restart != (row < limit) {
					t.Fatalf("leader %d, after %d failures in a row: new %v, restart %v", leader, row, isNew, restart)
				}
			}
		}
	})
}
