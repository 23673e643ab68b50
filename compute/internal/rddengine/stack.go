package rddengine

import (
	"fmt"
	"iter"
	"path"
	"runtime"
	"slices"
	"strings"
)

const (
	maxFrames = 256
	// shownFrames fit in the cause that an executor may send.
	shownFrames = 12
)

var ownFrames = []string{"runtime.", "iter.", "tusker/compute/internal/", "tusker/compute/rdd.", "tusker/compute/stream."}

const builderFrame = "tusker/compute/internal/rddengine.(*Definition[...]).run"

// userFrames yields the calls under way that are not the engine's, from the
// innermost up to a running builder.
func userFrames() iter.Seq[runtime.Frame] {
	return func(yield func(runtime.Frame) bool) {
		var counters [maxFrames]uintptr
		frames := runtime.CallersFrames(counters[:runtime.Callers(0, counters[:])])
		for more := true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			own := slices.ContainsFunc(ownFrames, func(prefix string) bool { return strings.HasPrefix(frame.Function, prefix) })
			if frame.Function == builderFrame || !own && !yield(frame) {
				return
			}
		}
	}
}

// callSite is the same in the driver and in executors. It is empty for an
// operator that the engine adds by itself.
func callSite() string {
	for frame := range userFrames() {
		return fmt.Sprint(path.Base(frame.File), ":", frame.Line)
	}
	return ""
}

// describePanic is for the deferred function that has recovered value.
func describePanic(value any) error {
	var stack []string
	for frame := range userFrames() {
		if stack = append(stack, fmt.Sprintf("\n%s\n\t%s:%d", frame.Function, frame.File, frame.Line)); len(stack) == shownFrames {
			break
		}
	}
	return fmt.Errorf("panic: %v%s", value, strings.Join(stack, ""))
}
