package supervisor

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"

	"tusker/coord/wakeup"
)

const (
	reportInterval = time.Second
	retryPause     = 50 * time.Millisecond
	// complaintInterval keeps an outage from filling the log.
	complaintInterval = 30 * time.Second
)

// sendReports sends the latest report as soon as there is a new one, which is at least every reportInterval.
func (s *supervisor) sendReports(ctx context.Context) (err error) {
	conn, err := s.Cluster.DialLeader(coord.Nimbus)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	nimbus, complaints := stormpb.NewSupervisorsClient(conn), rate.Sometimes{Interval: complaintInterval}
	for {
		select {
		case <-s.reportable:
		case <-ctx.Done():
			return nil
		}
		call, cancel := context.WithTimeout(ctx, yarnpb.CallTimeout)
		report := s.report.Load()
		_, err := nimbus.Report(call, report)
		cancel()
		if err != nil && ctx.Err() == nil {
			if len(report.Workers) > 0 {
				complaints.Do(func() { s.Log.Warn("cannot reach a nimbus; workers go on", "error", err) })
			}
			time.Sleep(retryPause)
			wakeup.Send(s.reportable)
		}
	}
}
