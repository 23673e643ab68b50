package monitor

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"tusker/coord"
	"tusker/coord/wakeup"
)

const (
	// maxUnwritten is how many events wait while etcd is out of reach.
	maxUnwritten = 200
	writePause   = 250 * time.Millisecond

	// A daemon may record a burst of events, and then one in each interval. One subject may record
	// far fewer, so that a worker which keeps dying neither fills the timeline nor hides others.
	daemonBurst, daemonInterval   = 100, 5 * time.Second
	subjectBurst, subjectInterval = 5, 2 * time.Minute
	// firstLull is the silence after which a subject's last word is recorded in spite of its allowance.
	firstLull = time.Second
	// apologyInterval is how often the timeline is told how much it has missed.
	apologyInterval = 5 * time.Minute
	// maxSubjects is reached only after a long time, since a subject is kept only if an event of its was.
	maxSubjects = 1000
)

// recorder stands between a daemon's work and the timeline. Adding an event never waits for etcd.
type recorder struct {
	wake chan struct{}

	mu         sync.Mutex
	unwritten  []coord.Event
	allowance  *rate.Limiter
	subjects   map[string]*subject
	dropped    int
	apologized time.Time
}

type subject struct {
	allowance *rate.Limiter
	failed    bool // its last event is a failure, whose response is therefore let through
	// lastWord is its latest event, if that was left out. Without it the timeline would end in stale news.
	lastWord *coord.Event
	lull     time.Duration // doubles with each last word, so that they are few
}

func newRecorder() *recorder {
	return &recorder{wake: make(chan struct{}, 1), allowance: rate.NewLimiter(rate.Every(daemonInterval), daemonBurst), subjects: map[string]*subject{}}
}

func (r *recorder) add(e coord.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unwritten) >= maxUnwritten || !r.admit(e) {
		if r.dropped++; e.Time.Sub(r.apologized) < apologyInterval || len(r.unwritten) >= maxUnwritten {
			return
		}
		e.Kind, e.Subject = coord.Changed, "events of "+coord.NodeSubject(e.Node)
		e.Text = fmt.Sprintf("too many events: only the daemon's log has them all (%d left out so far)", r.dropped)
		r.apologized = e.Time
	}
	r.enqueue(e)
}

func (r *recorder) enqueue(e coord.Event) {
	e.ID = uuid.NewString()
	r.unwritten = append(r.unwritten, e)
	wakeup.Send(r.wake)
}

func (r *recorder) admit(e coord.Event) bool {
	s := r.subjects[e.Subject]
	if s == nil {
		s = &subject{allowance: rate.NewLimiter(rate.Every(subjectInterval), subjectBurst)}
	}
	if s.allowance.TokensAt(e.Time) >= subjectBurst {
		s.lull = firstLull
	}
	answers := s.failed && e.Kind == coord.Response
	if !answers && (!s.allowance.AllowN(e.Time, 1) || !r.allowance.AllowN(e.Time, 1)) {
		s.lastWord = &e
		return false
	}
	if len(r.subjects) >= maxSubjects {
		maps.DeleteFunc(r.subjects, func(_ string, s *subject) bool { return s.allowance.TokensAt(e.Time) >= subjectBurst })
	}
	s.failed, s.lastWord, r.subjects[e.Subject] = e.Kind == coord.Failure, nil, s
	return true
}

// addLastWords is for the subjects that have fallen silent.
func (r *recorder) addLastWords(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.subjects {
		if e := s.lastWord; e != nil && now.Sub(e.Time) >= s.lull && len(r.unwritten) < maxUnwritten {
			r.enqueue(*e)
			r.dropped--
			s.failed, s.lastWord, s.lull = e.Kind == coord.Failure, nil, min(2*s.lull, subjectInterval)
		}
	}
}

func (r *recorder) take() (events []coord.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	events, r.unwritten = r.unwritten, nil
	return events
}

// write passes events to etcd until ctx ends.
func (r *recorder) write(ctx context.Context, cluster *coord.Cluster, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-time.After(firstLull):
		}
		r.addLastWords(time.Now())
		if err := cluster.Record(ctx, r.take()...); err != nil && ctx.Err() == nil {
			log.Warn("some events are only in this log", "error", err)
		}
		_ = wakeup.After(ctx, writePause) // The loop sees the end.
	}
}
