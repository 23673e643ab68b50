package mrengine

import (
	"fmt"
	"io"

	"tusker/compute/internal/statusline"
)

// printer gives a line to each event that is out of the ordinary.
type printer struct{ statusline.Printer }

func newPrinter(out io.Writer) printer { return printer{statusline.New(out)} }

func (p printer) event(e Event) {
	routine := e.Kind == TaskStarted && e.Cause == "" || e.Kind == TaskSucceeded || e.Kind == TaskRecovered || e.Kind == MasterStarted && e.Master == 1
	if !routine {
		p.Println(e.String())
	}
	p.Show(fmt.Sprintf("map %d/%d  reduce %d/%d", e.MapsDone, e.Maps, e.ReducesDone, e.Reduces))
}

func (p printer) result(r *Result) {
	for _, c := range r.Counters {
		p.Println(fmt.Sprintf("counter %s, %s: %d", c.Group, c.Name, c.Value))
	}
	if r.DroppedCount > 0 {
		p.Println("warning: " + r.describeDropped())
	}
}
