package stream

import (
	"fmt"
	"slices"
	"time"

	"tusker/compute/internal/rddengine"
	"tusker/compute/rdd"
)

// maxSlides bounds the windows that one record is in.
const maxSlides = 1000

// Span is a window's time, from Start up to but not including End.
type Span struct{ Start, End time.Time }

type window struct {
	Shape         string
	Length, Slide time.Duration
	Closed        time.Time // the end of the last window that was given out
	Slices        []slice   // oldest first
}

// slice holds the records of neighbouring batches that began in one slide.
type slice struct {
	Start   time.Time // of the slide
	Batches int
	Ref     rddengine.Ref
}

// Window gathers r's records, under a name, into windows of a length that end at
// each multiple of slide. The length is a multiple of slide; if they are equal,
// the windows tumble. Records are placed by the time of their batch.
//
// It returns the records of the windows that have closed since the last batch,
// each under its window's span. In most batches there are none. After an outage
// there may be many, and none is skipped.
func Window[T any](b *Batch, name string, r rdd.RDD[T], length, slide time.Duration) rdd.RDD[rdd.Pair[Span, T]] {
	const operator = "Window"
	w, known := b.memory.Windows[name]
	switch {
	case slide <= 0 || length < slide || length%slide != 0 || length/slide > maxSlides:
		rddengine.Refuse(operator, fmt.Errorf("the length %v must be 1 to %d times the slide %v", length, maxSlides, slide))
	case known && (w.Length != length || w.Slide != slide):
		rddengine.Refuse(operator, fmt.Errorf("the checkpoint holds %q with a length of %v and a slide of %v; go back to those, or use a new name", name, w.Length, w.Slide))
	}
	w.Shape, w.Length, w.Slide = claim[T](b, operator, name, w.Shape), length, slide
	now, closed := b.time.Truncate(slide), rdd.Parallelize[rdd.Pair[Span, T]](b.builder, nil, rdd.Partitions(1))
	var parts []rdd.RDD[rdd.Pair[Span, T]]
	for _, s := range w.Slices {
		if spans := w.spans(s, now); spans != nil {
			parts = append(parts, rdd.FlatMap(typed[T](s.Ref), func(record T, emit func(rdd.Pair[Span, T])) {
				for _, span := range spans {
					emit(rdd.KV(span, record))
				}
			}))
		}
	}
	width := max((*rddengine.Builder)(b.builder).DefaultPartitions(operator), r.Partitions())
	if parts != nil {
		closed = rdd.Coalesce(rdd.Union(parts[0], parts[1:]...), width)
	}

	w.Closed = now
	w.Slices = slices.DeleteFunc(slices.Clone(w.Slices), func(s slice) bool { return !s.Start.Add(length).After(now) })
	// Joining equals, as a binary counter carries, leaves a slide few slices and rewrites each record seldom.
	batches := 1
	for last := len(w.Slices) - 1; last >= 0 && w.Slices[last].Start.Equal(now) && w.Slices[last].Batches <= batches; last-- {
		r, batches = rdd.Coalesce(rdd.Union(typed[T](w.Slices[last].Ref), r), width), batches+w.Slices[last].Batches
		w.Slices = w.Slices[:last]
	}
	w.Slices = append(w.Slices, slice{now, batches, refOf(r)})
	b.memory.Windows[name] = w
	return closed
}

// spans returns the windows that hold s, and end after the last closed one but not after now.
func (w window) spans(s slice, now time.Time) (spans []Span) {
	for end := s.Start.Add(w.Slide); !end.After(now) && !end.After(s.Start.Add(w.Length)); end = end.Add(w.Slide) {
		if end.After(w.Closed) {
			spans = append(spans, Span{end.Add(-w.Length), end})
		}
	}
	return spans
}

func (m memory) dropEmptySlices() {
	for name, w := range m.Windows {
		w.Slices = slices.DeleteFunc(w.Slices, func(s slice) bool { return s.Ref.KnownEmpty() })
		m.Windows[name] = w
	}
}

// hasWindowDue looks only at the windows in use, if those are known.
func (m memory) hasWindowDue(now time.Time, used map[string]bool) bool {
	for name, w := range m.Windows {
		if (used == nil || used[name]) && len(w.Slices) > 0 && now.Truncate(w.Slide).After(w.Closed) {
			return true
		}
	}
	return false
}
