// Package stagehost does what package stage decides. In an application master,
// Run obtains containers, starts a worker in each and feeds them tasks. In a
// driver, a Host does that for job after job, and keeps workers between them. In a
// worker, Work runs those tasks. What a task does is up to the engine.
//
// A worker runs task after task, and is given the next the moment it reports.
// One whose attempt fails or has to be stopped is never used again, because
// user code may have left the process in any state.
package stagehost
