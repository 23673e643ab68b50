// Package wakeup has the two ways in which a background loop is woken: by the clock, and by another
// goroutine. It is exported only so that the other folders can share it.
package wakeup

import (
	"context"
	"time"
)

// After returns nil once d has passed, or ctx's error if that ends sooner.
func After(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Send wakes the receiver of a channel with room for one, once however often it is called meanwhile. It never blocks.
func Send(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
