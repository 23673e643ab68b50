// Package rdd runs Go programs in Spark's model: lazy, typed, partitioned
// collections that are recomputed from their lineage when a part is lost.
//
// A program gives its graphs to [Define], at package level, and calls [Main].
// The driver applies definitions to arguments, and runs actions on the outcome.
// Executors are the same program. They get a definition's name and arguments,
// and call its builder again, which is how closures reach them. So:
//
//   - A builder depends on its arguments alone: no I/O, clock, flag, changing
//     global, or ranging over a map.
//   - Operators are called only inside a builder, and actions are run only outside.
//   - Functions given to operators do not change a record that they are given or
//     have emitted, because it may be in a cache. The exception is the first
//     argument of a function that folds.
//   - They may run more than once for a record, and should give the same result.
//     If a shuffled or persisted partition differs when it is recomputed, the
//     action starts over from there, or fails if an earlier one has seen it.
//
// Arguments, and records that are shuffled, persisted or collected, are made of
// numbers, strings, times, and structs, arrays, slices, maps and pointers of
// those. Keys are equal when all their parts are, and are ordered part by part.
// An empty slice arrives as nil, and a nil map as an empty one.
// Arguments may also hold an [RDD], a [Broadcast] or an [Accumulator].
//
// A panic in an operator's function fails its task, and the action's error
// shows the stack.
package rdd
