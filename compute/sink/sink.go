// Package sink defines where topologies write their records. The file system's sink is
// topology.Files, and Kafka's is kafka.Sink.
//
// A sink is a plain value that describes its output, so building one must do no I/O.
// Each task opens a [Writer] of its own, and gives it all that arrived during the last write.
package sink

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Record is one line or message. Its strings may hold any bytes.
type Record struct{ Key, Value string }

// Sink is a place to write to.
type Sink interface {
	// Open is called when a task starts, and again after its writer has failed. An error while the topology
	// is being submitted refuses it, so wait out an outage. ctx lasts until the writer has been
	// closed, or for a few seconds after the task was told to stop.
	Open(ctx context.Context) (Writer, error)
}

// Writer is one task's connection to a sink. It gets one call at a time.
type Writer interface {
	// Write returns nil once all the records are durable, and keeps none of the slice. Their tuples do not
	// time out meanwhile. After any error but [Rejected] they are replayed, and the writer is closed.
	Write(ctx context.Context, records []Record) error
	// Close releases the writer. No call follows it.
	Close() error
}

// Rejected is the error of a write that made all records durable but these, by index, which
// can never be written. Their tuples fail, and so can become dead letters.
type Rejected map[int]error

// Error counts the records, and gives the cause for the first.
func (r Rejected) Error() string {
	if len(r) == 0 {
		return "no record was rejected"
	}
	return fmt.Sprintf("%d records were rejected, the first because: %v", len(r), r[slices.Min(slices.Collect(maps.Keys(r)))])
}
