package mrengine

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tusker/compute/internal/statusline"
	"tusker/compute/internal/yarnpb"
)

func TestFollowerTellsEachEventOnce(t *testing.T) {
	var told []string
	f := follower{tell: func(e Event) { told = append(told, e.String()) }, last: Event{Application: "app"}}
	on := func(number int32, node string) *yarnpb.Attempt {
		return &yarnpb.Attempt{Number: number, Container: &yarnpb.Container{Node: &yarnpb.Node{Id: node}}}
	}
	report := &yarnpb.Report{Waiting: "no room"}
	follow := func() { f.follow(report); f.follow(report) }
	follow()

	first, second := status{Master: 1}, status{Master: 2}
	first.add(Event{Kind: TaskStarted, Task: "map 0", Attempt: 1})
	report = &yarnpb.Report{Attempts: []*yarnpb.Attempt{on(1, "a")}, Progress: &yarnpb.Progress{Detail: first.encode()}}
	follow()

	first.add(Event{Kind: TaskFailed, Application: "app", Task: "map 0", Attempt: 1, Cause: "boom"})
	report.Progress.Detail = first.encode()
	report.Attempts[0].Exit = &yarnpb.Exit{Code: 137, Diagnostics: "its stderr"}
	report.Attempts = append(report.Attempts, on(2, "b"))
	follow()

	second.add(Event{Kind: TaskSucceeded, Task: "map 0", Attempt: 1})
	report.Outcome = &yarnpb.Outcome{Result: second.encode()}
	follow()

	want := []string{
		"app is waiting: no room",
		"app has a master on node a",
		"map 0, attempt 1, started",
		"map 0, attempt 1, failed: boom",
		"app lost its master on node a: exit status 137",
		"app has a master on node b",
		"map 0, attempt 1, succeeded",
	}
	if diff := cmp.Diff(want, told); diff != "" {
		t.Error(diff)
	}
}

func TestStatusFitsAReportAndKeepsTheNewest(t *testing.T) {
	s := status{Master: 1}
	for i := range 1000 {
		s.add(Event{Attempt: i, Cause: firstLine(strings.Repeat("<", 5000))})
	}
	if data := s.encode(); len(data) > yarnpb.MaxResultBytes || !strings.Contains(string(data), `"Attempt":999`) {
		t.Errorf("%d bytes: %.200s", len(data), data)
	}
}

func TestTerminalKeepsProgressOnItsLastLine(t *testing.T) {
	var out strings.Builder
	p := printer{statusline.Printer{Out: &out, Terminal: true}}
	p.event(Event{Kind: TaskSucceeded, MapsDone: 1, Maps: 2, Reduces: 1})
	p.event(Event{Kind: TaskKilled, Task: "map 1", Attempt: 1, MapsDone: 1, Maps: 2, Reduces: 1})
	const eraseLine = "\r\x1b[K"
	const progress = eraseLine + "map 1/2  reduce 0/1 "
	if want := progress + eraseLine + "map 1, attempt 1, killed\n" + progress; out.String() != want {
		t.Errorf("printed %q", out.String())
	}
}
