package sparkapp

import (
	"context"
	"log/slog"
	"time"

	"tusker/compute/internal/yarnclient"
)

// waitingInterval leaves out the waits that every start of an executor has.
const waitingInterval = time.Second

// ExplainWaits calls tell whenever the application has a new reason to be
// without executors, until ctx ends.
func (s *Session) ExplainWaits(ctx context.Context, tell func(reason string)) {
	yarn, err := yarnclient.New(s.cluster)
	if err != nil {
		slog.Warn("waits for executors will not be explained", "error", err)
		return
	}
	defer yarn.Close()
	ticker := time.NewTicker(waitingInterval)
	defer ticker.Stop()
	for told := ""; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		// The master's own link deals with a resourcemanager that does not answer.
		if report, err := yarn.Report(ctx, s.Env.Application); err == nil && report.Waiting != told {
			if told = report.Waiting; told != "" {
				tell(told)
			}
		}
	}
}
