package tuples

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tusker/compute/internal/stormpb"

	"pgregory.net/rapid"
)

// parcel carries some of the spout's numbers along a path of bolts.
type parcel struct {
	Numbers []int
	Path    string
}

type randomBolt struct {
	tasks, failEvery int
	batches          bool // it anchors one output to all that it got since its last tick
	inputs           []int
	groupings        []Grouping
}

// Timeouts are off, so a tuple that is lost unnoticed hangs the test.
func TestATupleIsAckedOnlyOnceItHasTakenEveryPath(t *testing.T) {
	const numbers = 300
	rapid.Check(t, func(t *rapid.T) {
		slots, spoutTasks := rapid.IntRange(1, 4).Draw(t, "slots"), rapid.IntRange(1, 2).Draw(t, "spout tasks")
		paths := [][]string{{""}} // by component: those that end there
		var bolts []randomBolt
		for i := 1; i <= rapid.IntRange(1, 4).Draw(t, "bolts"); i++ {
			b := randomBolt{
				tasks: rapid.IntRange(1, 3).Draw(t, "tasks"), batches: rapid.Bool().Draw(t, "batches"),
				failEvery: rapid.SampledFrom([]int{0, 0, 97}).Draw(t, "fail every"),
				inputs:    rapid.SliceOfNDistinct(rapid.IntRange(0, i-1), 1, 2, rapid.ID).Draw(t, "inputs"),
			}
			paths = append(paths, nil)
			for _, from := range b.inputs {
				b.groupings = append(b.groupings, rapid.SampledFrom([]Grouping{Shuffle, LocalOrShuffle, ByFields, All, Global}).Draw(t, "grouping"))
				for _, path := range paths[from] {
					paths[i] = append(paths[i], fmt.Sprint(path, i))
				}
			}
			bolts = append(bolts, b)
		}

		var mu sync.Mutex
		taken, acks, early := map[int]map[string]bool{}, map[int]int{}, ""
		var allowed, failures atomic.Int64
		acked := func(n int) {
			mu.Lock()
			defer mu.Unlock()
			if acks[n]++; len(taken[n]) != len(slices.Concat(paths[1:]...)) {
				early = fmt.Sprintf("%d was acked after only %v of %v", n, taken[n], paths)
			}
		}
		c := startCluster(t, slots, map[string]string{"topology.enable.message.timeouts": "false"}, func(g *Graph) {
			spout := g.Add("spout", true, spoutTasks)
			streams := []*Stream[parcel]{Declare[parcel](spout, "out")}
			spout.Run = func(ctx context.Context, t *Task) error {
				for n := t.Index(); n < numbers && ctx.Err() == nil; n += spoutTasks {
					for int64(n) >= allowed.Load() && ctx.Err() == nil {
						time.Sleep(100 * time.Microsecond)
					}
					streams[0].EmitWith(t, parcel{Numbers: []int{n}}, Emission{Acked: func() { acked(n) }})
				}
				return nil
			}
			for i, b := range bolts {
				streams = append(streams, b.add(g, i+1, streams, &failures, func(p parcel) {
					mu.Lock()
					defer mu.Unlock()
					for _, n := range p.Numbers {
						if taken[n] == nil {
							taken[n] = map[string]bool{}
						}
						taken[n][p.Path] = true
					}
				}))
			}
		})
		defer c.stop()

		// Only a worker without a spout's task can go, since these spouts keep no position.
		for range rapid.IntRange(0, 3).Draw(t, "faults") {
			emitted := allowed.Add(numbers / 4)
			c.await("tuples flow", func() bool { return c.counts("spout").Emitted > emitted-numbers/4 })
			if slot := rapid.IntRange(0, slots-1).Draw(t, "slot"); slot >= spoutTasks && rapid.Bool().Draw(t, "restart") {
				c.stops[slot]()
				c.start(slot)
			} else {
				c.cut(slot, rapid.IntRange(0, slots-1).Draw(t, "peer"))
			}
		}
		allowed.Store(numbers)
		c.await("all is acked", func() bool { return c.counts("spout").Acked == numbers })
		c.await("the workers have drained", func() bool { return !slices.ContainsFunc(c.workers, func(w *Worker) bool { return !w.Drained() }) })
		c.stop()
		if early != "" || len(acks) != numbers {
			t.Fatalf("%d numbers were acked; %s", len(acks), early)
		}
	})
}

func (b randomBolt) add(g *Graph, index int, streams []*Stream[parcel], failures *atomic.Int64, record func(parcel)) *Stream[parcel] {
	type state struct {
		seen    int
		held    []*Tuple
		numbers map[string][]int
	}
	bolt := g.Add(fmt.Sprint("bolt", index), false, b.tasks)
	out := Declare[parcel](bolt, "out")
	stateOf := State(bolt, func(*Task) (*state, error) { return &state{numbers: map[string][]int{}}, nil })
	for i, from := range b.inputs {
		Subscribe(bolt, streams[from], b.groupings[i], nil, func(t *Task, p parcel) error {
			s := stateOf(t)
			if s.seen++; b.failEvery > 0 && s.seen%b.failEvery == 0 && failures.Add(1) < 5 {
				return errors.New("injected")
			}
			p.Path = fmt.Sprint(p.Path, index)
			if record(p); b.batches {
				s.held, s.numbers[p.Path] = append(s.held, t.Hold()), append(s.numbers[p.Path], p.Numbers...)
			} else {
				out.Emit(t, p)
			}
			return nil
		})
	}
	bolt.Every(time.Millisecond, func(t *Task) error {
		s := stateOf(t)
		t.AnchorTo(s.held...)
		for path, numbers := range s.numbers {
			out.Emit(t, parcel{slices.Compact(slices.Sorted(slices.Values(numbers))), path})
		}
		for _, u := range s.held {
			u.Ack()
		}
		s.held, s.numbers = nil, map[string][]int{}
		return nil
	})
	return out
}

func TestTuplesStayInOrderAndTheirSizeIsLimited(t *testing.T) {
	sizes := []int{0, 1, batchBytes, readBufferBytes + 1, MaxTupleBytes + 1, 3}
	var got []int
	var cause atomic.Value
	c := startCluster(t, 2, nil, func(g *Graph) {
		spout := g.Add("a-spout", true, 1)
		out := Declare[string](spout, "text")
		spout.Run = func(_ context.Context, t *Task) error {
			for _, size := range sizes {
				out.EmitWith(t, strings.Repeat("x", size), Emission{Failed: func(o Outcome) { cause.Store(o.Cause) }})
			}
			return nil
		}
		Subscribe(g.Add("sink", false, 1), out, Shuffle, nil, func(_ *Task, text string) error { got = append(got, strings.Count(text, "x")); return nil })
	})
	defer c.stop()
	c.await("all is settled", func() bool { return c.counts("a-spout").Acked == int64(len(sizes)-1) && cause.Load() != nil })
	c.stop()
	if want := slices.Delete(sizes, 4, 5); !slices.Equal(got, want) || !strings.Contains(cause.Load().(string), "the limit is 64 MiB") {
		t.Errorf("got %v, want %v; the cause is %q", got, want, cause.Load())
	}
}

func TestAReplacedWorkerIsShutOut(t *testing.T) {
	var last atomic.Pointer[Worker]
	c := startCluster(t, 2, nil, func(g *Graph) {
		Subscribe(g.Add("sink", false, 1), counting(g, 1, 1<<62), Shuffle, nil, func(t *Task, _ int) error { last.Store(t.worker); return nil })
	})
	defer c.stop()
	old, stopOld := c.workers[1], c.stops[1]
	defer stopOld()
	c.await("tuples flow", func() bool { return last.Load() == old })
	c.start(1)
	c.await("the old worker is cut off", func() bool { return last.Load() == c.workers[1] && !old.Connected() })
	if err := old.peers[0].dial(c.slots[0].Address); err == nil {
		t.Error("the old worker was served again")
	}
}

func TestABrokenLinkBetweenBoltsMakesNoDeadLetter(t *testing.T) {
	t.Parallel()
	broken := make(chan struct{})
	var relayed, arrived, letters atomic.Int64
	c := startCluster(t, 3, map[string]string{"topology.message.timeout.secs": "1"}, func(g *Graph) {
		spout, relay := g.Add("a-spout", true, 1), g.Add("b-relay", false, 1)
		in, dead, out := Declare[int](spout, "in"), Declare[int](spout, "dead"), Declare[int](relay, "out")
		spout.Run = func(ctx context.Context, t *Task) error {
			select {
			case <-broken:
				in.Emit(t, 1)
			case <-ctx.Done():
			}
			return nil
		}
		DeadLetters(in, 1, dead, func(n int, _ string) int { letters.Add(1); return n })
		Subscribe(relay, in, Shuffle, nil, func(t *Task, n int) error { relayed.Add(1); out.Emit(t, n); return nil })
		Subscribe(g.Add("c-sink", false, 1), out, Shuffle, nil, func(*Task, int) error { arrived.Add(1); return nil })
		Subscribe(g.Add("d-letters", false, 1), dead, Shuffle, nil, func(*Task, int) error { return nil })
	})
	defer c.stop()
	c.await("all are connected", func() bool { return c.workers[0].Connected() && c.workers[1].Connected() && c.workers[2].Connected() })
	c.workers[2].peers[1].move(&stormpb.Slot{Placement: c.slots[1].Placement})
	c.await("the link is down", func() bool { c.cut(2, 1); return !c.workers[1].Connected() })
	close(broken)
	c.await("the tuple is relayed", func() bool { return relayed.Load() > 0 })
	threeTimeouts := c.workers[0].pulses.Load() + int64(3*time.Second/pulse)
	c.await("three timeouts have passed", func() bool { return c.workers[0].pulses.Load() > threeTimeouts })
	c.workers[2].SetSlots(c.slots)
	c.await("the tuple is acked", func() bool { return c.counts("a-spout").Acked > 0 })
	if letters.Load() > 0 || arrived.Load() == 0 {
		t.Errorf("there are %d dead letters, and %d tuples arrived", letters.Load(), arrived.Load())
	}
}
