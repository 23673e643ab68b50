// Package rddengine runs graphs of RDDs. Package rdd supplies the operators.
//
// A graph is made by invoking named builders. The driver keeps only the graph's
// outline (Node). An executor is told which invocations a task spans, and runs
// their builders again to get the code. Within a task, records are pushed
// through nested closures, and a failure unwinds them as a panic.
//
// A Driver runs one job at a time on package stage's scheduler, in which each
// shuffle is a stage. A task's plan stops at whatever is cached, checkpointed or
// shuffled, so its size does not depend on the lineage behind those.
//
// Node ids grow from parents to children. When a recomputed partition has a
// different digest, all of the current job's work above that id is done again.
// What a successful job has seen is sealed, and may never differ.
//
// Shuffles, caches and checkpoints are removed once their Node is unreachable.
// So nothing that the Driver keeps between jobs may point to a Node.
package rddengine
