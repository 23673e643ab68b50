package capacity

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var (
	small = Resources{256, 0}
	task  = Resources{1024, 1}
)

// twoRacks has nodes a1, a2, b1 and b2, each with room for one task, and the application "job".
func twoRacks() *Scheduler {
	s := New(0.5)
	for _, id := range []string{"a1", "a2", "b1", "b2"} {
		s.SetNode(Node{ID: id, Rack: id[:1], Capacity: Resources{2048, 1}})
	}
	s.AddApplication("job", "default", task)
	return s
}

func placements(s *Scheduler) string {
	grants, _ := s.Schedule()
	var words []string
	for _, g := range grants {
		words = append(words, fmt.Sprint(g.Ask, "@", g.Node))
	}
	return strings.Join(words, " ")
}

func TestPlacement(t *testing.T) {
	on := func(id uint64, nodes ...string) Ask { return Ask{ID: id, Size: task, Nodes: nodes} }
	for name, c := range map[string]struct {
		asks    []Ask
		avoided []string
		want    string
	}{
		"node, then rack, then anywhere, in one round": {asks: []Ask{on(1, "b2"), on(2, "b2"), on(3, "b2")}, want: "1@b2 2@b1 3@a1"},
		"an ask without a wish leaves a wanted node":   {asks: []Ask{on(1), on(2, "a1")}, want: "2@a1 1@a2"},
		"an unknown node is no obstacle":               {asks: []Ask{on(1, "gone")}, want: "1@a1"},
		"priority beats locality":                      {asks: []Ask{on(1, "a1"), {ID: 2, Size: task, Priority: -1}}, want: "2@a1 1@a2"},
		"a shunned node is the last resort": {
			asks: []Ask{{ID: 1, Size: task, Shunned: []string{"a1"}}, {ID: 2, Size: task, Shunned: []string{"a1", "a2", "b1", "b2"}}},
			want: "1@a2 2@a1",
		},
		"avoided nodes stay empty":             {asks: []Ask{on(1, "a1"), on(2)}, avoided: []string{"a1", "a2", "b1"}, want: "1@b2"},
		"avoided nodes serve when all are bad": {asks: []Ask{on(1, "a2")}, avoided: []string{"a1", "a2", "b1", "b2"}, want: "1@a2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := twoRacks()
			s.Avoid("job", c.avoided)
			for _, ask := range c.asks {
				s.Ask("job", ask)
			}
			if got := placements(s); got != c.want {
				t.Errorf("placed %q, want %q", got, c.want)
			}
		})
	}
}

func TestApplicationsShareEqually(t *testing.T) {
	s := twoRacks()
	s.AddApplication("other", "default", task)
	for id := range uint64(4) {
		s.Ask("job", Ask{ID: id, Size: task})
		s.Ask("other", Ask{ID: 10 + id, Size: task})
	}
	if got, want := placements(s), "0@a1 10@a2 1@b1 11@b2"; got != want {
		t.Errorf("placed %q, want %q", got, want)
	}
}

func TestImpossibleSizesAreRefused(t *testing.T) {
	s := New(0.5)
	if err := s.CheckApplication(Resources{1 << 30, 0}, task); err != nil {
		t.Errorf("refused before any node was known: %v", err)
	}
	s.SetNode(Node{ID: "only", Capacity: Resources{2048, 2}})
	s.AddApplication("job", "default", Resources{})
	s.Occupy(Claim{Application: "job", Node: "only", Size: small, Master: true})
	for want, err := range map[string]error{
		"a master of 4096 MiB and 0 vcores: the largest has 2048 MiB": s.CheckApplication(Resources{4096, 0}, task),
		"a container of 1 MiB and 3 vcores:":                          s.CheckApplication(small, Resources{1, 3}),
		"2048 MiB and 1 vcores beside its master of 256 MiB":          s.CheckAsk("job", Resources{2048, 1}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := s.CheckAsk("job", Resources{1792, 2}); err != nil {
		t.Errorf("refused an exact fit: %v", err)
	}
}

func TestWaitingSaysWhy(t *testing.T) {
	s := New(0.25)
	want := func(id, phrase string) {
		t.Helper()
		s.Schedule()
		if got := s.Waiting(id); !strings.Contains(got, phrase) || phrase == "" && got != "" {
			t.Errorf("%s waits because %q, want %q", id, got, phrase)
		}
	}
	add := func(id string, task Resources) {
		s.AddApplication(id, "default", task)
		s.AskMaster(id, Ask{Size: small})
	}
	add("first", task)
	want("first", "no nodemanager")
	s.SetNode(Node{ID: "n", Capacity: Resources{1024, 1}})
	want("first", "no node can hold")
	s.SetNode(Node{ID: "n", Capacity: Resources{2048, 1}})
	want("first", "")
	add("large", Resources{1792, 1})
	want("large", "no room for tasks")
	add("second", task)
	add("third", task)
	want("third", "maximum-am-resource-percent")
	s.Ask("first", Ask{Size: task})
	s.Ask("second", Ask{Size: task})
	want("first", "")
	want("second", "free for its first container")
}

func TestMastersLeaveRoomOnANodeThatGetsTasks(t *testing.T) {
	s := New(1)
	s.SetNode(Node{ID: "open", Capacity: Resources{2048, 1}})
	s.SetNode(Node{ID: "draining", Capacity: Resources{2048, 1}, Draining: true})
	s.SetNode(Node{ID: "full", Capacity: Resources{2048, 1}, Unhealthy: true})
	for i := range 5 {
		s.AddApplication(fmt.Sprint(i), "default", task)
		s.AskMaster(fmt.Sprint(i), Ask{Size: small})
	}
	if grants, _ := s.Schedule(); len(grants) != 4 {
		t.Errorf("%d masters were placed, want the four that leave room for a task", len(grants))
	}
}

func TestAServiceDoesNotKeepADeadlockFromBeingBroken(t *testing.T) {
	for taskMiB, want := range map[int64]string{1536: "younger", 1792: ""} {
		s := New(1)
		s.SetNode(Node{ID: "n", Capacity: Resources{2048, 1}})
		for _, id := range []string{"service", "older", "younger"} {
			s.AddApplication(id, "default", Resources{})
			s.Occupy(Claim{Application: id, Node: "n", Size: small, Master: true})
		}
		s.Ask("older", Ask{Size: Resources{taskMiB, 1}})
		s.Ask("younger", Ask{Size: Resources{taskMiB, 1}})
		if _, evict := s.Schedule(); evict != want {
			t.Errorf("with tasks of %d MiB it stops %q, want %q", taskMiB, evict, want)
		}
	}
}

// TestEveryPossibleApplicationFinishes plays random applications on a random
// cluster, ending containers in random order. Half of them hide their task size,
// so that only eviction can save them from each other.
func TestEveryPossibleApplicationFinishes(t *testing.T) {
	type job struct {
		master, task Resources
		tasksLeft    int
	}
	rapid.Check(t, func(t *rapid.T) {
		size := func(label string, minCores int64) Resources {
			return Resources{256 * rapid.Int64Range(1, 8).Draw(t, label), rapid.Int64Range(minCores, 2).Draw(t, label+" cores")}
		}
		s := New(rapid.Float64Range(0, 1).Draw(t, "share"))
		nodes := map[string]Resources{}
		for i := range rapid.IntRange(1, 4).Draw(t, "nodes") {
			id := fmt.Sprint("n", i)
			nodes[id] = size("node", 1)
			s.SetNode(Node{ID: id, Rack: fmt.Sprint(i % 2), Capacity: nodes[id]})
		}
		jobs := map[string]*job{}
		for i := range rapid.IntRange(1, 20).Draw(t, "jobs") {
			j := &job{master: size("master", 0), task: size("task", 1), tasksLeft: rapid.IntRange(1, 3).Draw(t, "tasks")}
			if s.CheckApplication(j.master, j.task) != nil {
				continue
			}
			id, declared := fmt.Sprint("job", i), Resources{}
			if rapid.Bool().Draw(t, "declared") {
				declared = j.task
			}
			jobs[id] = j
			s.AddApplication(id, rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"), declared)
			s.AskMaster(id, Ask{Size: j.master})
		}

		var claims []Claim
		freeAll := func(id string) {
			claims = slices.DeleteFunc(claims, func(c Claim) bool {
				if c.Application == id {
					s.Free(c)
				}
				return c.Application == id
			})
		}
		end := func(id string) {
			s.RemoveApplication(id)
			freeAll(id)
			delete(jobs, id)
		}
		for step := 0; len(jobs) > 0; step++ {
			if step > 1000 {
				t.Fatalf("%d applications go round in circles", len(jobs))
			}
			grants, evict := s.Schedule()
			for _, g := range grants {
				claims = append(claims, g.Claim)
			}
			checkAccounts(t, s, nodes, claims)
			if evict != "" {
				s.Reset(evict)
				freeAll(evict)
				s.AskMaster(evict, Ask{Size: jobs[evict].master})
				continue
			}
			for _, g := range grants {
				switch j := jobs[g.Application]; {
				case !g.Master:
				case s.CheckAsk(g.Application, j.task) != nil:
					if s.appByID[g.Application].task == j.task {
						t.Fatalf("%s was placed where its declared task cannot run", g.Application)
					}
					end(g.Application)
				default:
					for range j.tasksLeft {
						s.Ask(g.Application, Ask{Size: j.task})
					}
				}
			}
			tasks := slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool { return c.Master })
			if len(tasks) == 0 {
				if len(grants) == 0 {
					t.Fatalf("%d applications are stuck behind the masters %v", len(jobs), claims)
				}
				continue
			}
			done := rapid.SampledFrom(tasks).Draw(t, "done")
			s.Free(done)
			at := slices.Index(claims, done)
			claims = slices.Delete(claims, at, at+1)
			if jobs[done.Application].tasksLeft--; jobs[done.Application].tasksLeft == 0 {
				end(done.Application)
			}
		}
		checkAccounts(t, s, nodes, nil)
	})
}

func checkAccounts(t *rapid.T, s *Scheduler, nodes map[string]Resources, claims []Claim) {
	for id, capacity := range nodes {
		var used Resources
		for _, c := range claims {
			if c.Node == id {
				used = used.plus(c.Size)
			}
		}
		if used != s.Used(id) || !capacity.holds(used) {
			t.Fatalf("node %s of %v holds %v, and the scheduler counts %v", id, capacity, used, s.Used(id))
		}
	}
}

// TestSmallContainersDoNotStarveALargeOne replaces each small task as it ends.
func TestSmallContainersDoNotStarveALargeOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, nodes := New(1), rapid.IntRange(1, 4).Draw(t, "nodes")
		for i := range nodes {
			s.SetNode(Node{ID: fmt.Sprint(i), Capacity: Resources{4096, 4}})
		}
		s.AddApplication("small", "default", task)
		for range 1000 {
			s.Ask("small", Ask{Size: task})
		}
		running, _ := s.Schedule()
		s.AddApplication("large", "default", Resources{})
		large := Ask{Size: Resources{1024 * rapid.Int64Range(2, 4).Draw(t, "GiB"), rapid.Int64Range(0, 4).Draw(t, "cores")}}
		rapid.SampledFrom([]func(string, Ask){s.Ask, s.AskMaster}).Draw(t, "role")("large", large)
		// Tasks end in the order of their grants, so each of the first ones gets its turn.
		running = rapid.Permutation(running).Draw(t, "order")
		for range 4 * 4 * nodes {
			s.Free(running[0].Claim)
			grants, _ := s.Schedule()
			if slices.ContainsFunc(grants, func(g Grant) bool { return g.Application == "large" }) {
				return
			}
			if running = append(running[1:], grants...); len(running) < 4*(nodes-1) {
				t.Fatalf("more than one node is idle: %d tasks run", len(running))
			}
		}
		t.Fatalf("it still waits: %s", s.Waiting("large"))
	})
}

// BenchmarkThousandNodes fills 4,000 slots. The longest round is how long the resourcemanager's lock is held.
func BenchmarkThousandNodes(b *testing.B) {
	for _, c := range []struct {
		name               string
		applications, asks int
		local              bool
	}{{"maps", 1, 4000, true}, {"reduces", 1, 4000, false}, {"backlog", 10_000, 20, true}} {
		b.Run(c.name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				s := New(0.25)
				for i := range 1000 {
					s.SetNode(Node{ID: fmt.Sprint("n", i), Rack: fmt.Sprint(i / 40), Capacity: Resources{8192, 4}})
				}
				for i := range c.applications {
					s.AddApplication(fmt.Sprint(i), "default", task)
					s.AskMaster(fmt.Sprint(i), Ask{Size: small})
				}
				for asked, busy := 0, true; busy; {
					began := time.Now()
					grants, _ := s.Schedule()
					longest, busy = max(longest, time.Since(began)), len(grants) > 0
					for _, g := range grants {
						for i := 0; g.Master && i < c.asks; i++ {
							ask := Ask{Size: task}
							if asked++; c.local {
								ask.Nodes = []string{fmt.Sprint("n", asked*7%900)}
							}
							s.Ask(g.Application, ask)
						}
					}
				}
				if used := s.Used("n999"); used.Vcores < 4 && used.MemoryMiB <= 8192-task.MemoryMiB {
					b.Fatalf("the last node holds %v", used)
				}
			}
			b.ReportMetric(longest.Seconds()*1000, "ms/longest-round")
		})
	}
}
