// Package stream runs a graph of RDDs on batch after batch of a source's records.
//
// A batch's exact input is stored in the stream's checkpoint before the batch
// runs. Its sinks run next, and then its state and the source's position are
// committed together. A driver that finds an unfinished batch runs it again, with
// the same id, time and input. So:
//
//   - [UpdateState], [Window] and [Save] see each record once.
//   - [Foreach] and [Deliver] get each batch at least once, with its id.
//
// A driver that opens a checkpoint fences every earlier one. The rules of
// package rdd hold for a stream's builder too.
package stream
