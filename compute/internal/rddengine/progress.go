package rddengine

import (
	"fmt"
	"strings"
	"time"

	"tusker/compute/internal/stage"
	"tusker/compute/internal/statusline"
	"tusker/compute/internal/yarnpb"
)

// statusInterval spares short jobs the cost of telling about them.
const statusInterval = 200 * time.Millisecond

// progress gives a line to each record that is out of the ordinary, and keeps a
// status on the terminal and in the application's report.
type progress struct {
	printer statusline.Printer
	publish func(*yarnpb.Progress) // may be nil
	jobs    int                    // that have ended
	shown   time.Time
	note    string // from the application, shown before the rest
}

func (p *progress) record(s *stage.Scheduler, r stage.Record) {
	if r.Cause == stage.JobEnded {
		return
	}
	if cause, _, _ := strings.Cut(r.Cause, "\n"); cause != "" {
		p.printer.Println(fmt.Sprintf("%s, attempt %d on node %s, %s: %s", s.Name(r.TaskID), r.Number, r.Node, r.Change, cause))
	}
	if time.Since(p.shown) < statusInterval {
		return
	}
	p.shown = time.Now()
	done, all := s.Completed(r.Stage), s.Tasks(r.Stage)
	p.show(fmt.Sprintf("%saction %d: %s (%d/%d)", p.note, p.jobs+1, s.Name(r.TaskID), done, all), float32(done)/float32(all))
}

func (p *progress) show(status string, fraction float32) {
	if p.printer.Show(status); p.publish != nil {
		p.publish(&yarnpb.Progress{Fraction: fraction, Message: status})
	}
}

// Announce shows a status, which stays before that of later actions.
func (d *Driver) Announce(status string) {
	_ = d.pool.Do(func() { // An application that has ended has no status.
		d.progress.note = status + "; "
		d.progress.show(status, 0)
	})
}

func (p *progress) jobEnded() {
	p.jobs++
	p.printer.Erase()
}
