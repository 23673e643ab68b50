// Package stage decides which task of a job runs where, and what follows when
// attempts, nodes and outputs are lost. It is a state machine without I/O, and
// time enters only through Tick.
//
// A job is a graph of stages. Every task of a stage reads the output of every
// task of its parents, and that output stays on the node that made it. A stage
// that no other reads is a result stage; its output is durable.
//
// The host reports events through the Scheduler's methods, then calls Drain
// and stops any attempt that a record shows to have ended. Reports about an
// attempt that is no longer running are ignored, so late and repeated ones are
// harmless.
//
// A slow attempt may get a twin. The first of the two to succeed is chosen, and
// the other is killed.
//
// When Done reports true, each result partition has exactly one chosen attempt
// or was dropped, and all of them descend from the same version of every earlier
// output. To keep that so, a recomputed output whose digest differs from the
// lost one's rolls back everything that descends from its stage, and so does
// dropping a task whose output may have been read.
//
// A driver runs job after job on one Scheduler, so that later jobs reuse earlier
// outputs: it adds stages with Add, names a result with Want, and closes each
// job with Seal or Abandon. Outputs behind a sealed job cannot be rolled back.
// If one of them is recomputed and differs, the job that needed it fails.
package stage
