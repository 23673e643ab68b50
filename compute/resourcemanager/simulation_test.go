package resourcemanager

import (
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"tusker/compute/internal/capacity"
	"tusker/compute/internal/yarnpb"
)

// modelMaster speaks the masters' protocol as yarnclient does.
type modelMaster struct {
	container *yarnpb.Container
	fenced    bool

	session, sequence, received, lastAsk uint64
	unanswered                           *yarnpb.Changes
	held                                 map[string]*yarnpb.Container
	granted                              map[uint64]bool
}

func (m *modelMaster) id() *yarnpb.AttemptID {
	return &yarnpb.AttemptID{Application: m.container.Application, Number: m.container.Attempt}
}

// exchange makes one call. changes is dropped if an earlier call is yet to be repeated.
func (m *modelMaster) exchange(w *world, changes *yarnpb.Changes, answerIsLost bool) {
	if m.unanswered == nil && changes != nil {
		m.sequence++
		changes.Sequence, m.unanswered = m.sequence, changes
		for _, id := range changes.ReleasedContainers {
			delete(m.held, id)
		}
	}
	request := &yarnpb.AllocateRequest{Attempt: m.id(), Session: m.session, Changes: m.unanswered, Received: m.received}
	err := w.allocate(request)
	if status.Code(err) == codes.FailedPrecondition {
		m.session, m.sequence, m.received, m.unanswered = m.session+1, 0, 0, nil
		w.must(w.register(&yarnpb.RegisterRequest{Attempt: m.id(), Session: m.session, Held: inKeyOrder(m.held)}))
	}
	w.commit()
	a, gone := w.inSession(request)
	if m.fenced = status.Code(gone) == codes.Aborted; err != nil || gone != nil || answerIsLost {
		return
	}
	m.unanswered = nil
	for _, event := range a.attempt.session.eventsAfter(m.received) {
		m.received++
		if grant := event.GetGrant(); grant != nil {
			if m.granted[grant.Ask] {
				w.t.Fatalf("ask %d was granted twice", grant.Ask)
			}
			m.granted[grant.Ask], m.held[grant.Container.Id] = true, grant.Container
			w.start(grant.Container)
		}
		delete(m.held, event.GetExit().GetContainer())
	}
}

// TestAllSidesAgreeAfterAnyFaults mixes work with lost messages, lost nodes and
// failovers. Once calm returns, exactly what live masters hold must be running.
func TestAllSidesAgreeAfterAnyFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := []string{"a", "b", "c"}
		w := newWorld(t, nodes...)
		known := map[string]*modelMaster{}
		running := func() (containers []*yarnpb.Container) {
			for _, m := range inKeyOrder(w.machines) {
				for _, c := range inKeyOrder(m.containers) {
					if c.Exit == nil {
						containers = append(containers, c.Container)
					}
				}
			}
			return containers
		}
		masters := func() (live []*modelMaster) {
			for _, c := range running() {
				if c.Master && known[c.Id] == nil {
					known[c.Id] = &modelMaster{container: c, held: map[string]*yarnpb.Container{}, granted: map[uint64]bool{}}
				}
				if c.Master && !known[c.Id].fenced {
					live = append(live, known[c.Id])
				}
			}
			return live
		}
		withMaster := func(act func(*rapid.T, *modelMaster)) func(*rapid.T) {
			return func(t *rapid.T) {
				if live := masters(); len(live) > 0 {
					act(t, live[rapid.IntRange(0, len(live)-1).Draw(t, "master")])
				}
			}
		}
		node := rapid.SampledFrom(nodes)
		calm := func(seconds int) {
			for range seconds {
				w.pass(time.Second, nodes...)
				for _, m := range masters() {
					m.exchange(w, nil, false)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit":    func(*rapid.T) { w.submitJob(); calm(1) },
			"supervise": func(*rapid.T) { w.submitSupervised(); calm(1) },
			"restart": func(*rapid.T) {
				for _, a := range inKeyOrder(w.applications) {
					w.must(w.restart(attemptID(a.id(), a.lastAttempt().GetNumber())))
				}
				w.commit()
			},
			"heartbeat":   func(t *rapid.T) { w.beat(node.Draw(t, "node")) },
			"lose orders": func(t *rapid.T) { w.ordersFor(node.Draw(t, "node")) },
			"wipe a node": func(t *rapid.T) { w.wipe(node.Draw(t, "node")) },
			"fail over":   func(*rapid.T) { w.failOver() },
			"partition":   func(t *rapid.T) { w.pass(6*time.Second, node.Draw(t, "node"), node.Draw(t, "node")) },
			"exit": func(t *rapid.T) {
				if all := running(); len(all) > 0 {
					w.exit(all[rapid.IntRange(0, len(all)-1).Draw(t, "container")], 1)
				}
			},
			"poll": withMaster(func(t *rapid.T, m *modelMaster) { m.exchange(w, nil, rapid.Bool().Draw(t, "lost")) }),
			"ask": withMaster(func(t *rapid.T, m *modelMaster) {
				m.lastAsk++
				m.exchange(w, &yarnpb.Changes{Asks: []*yarnpb.Ask{{Id: m.lastAsk, Size: taskSize}}}, rapid.Bool().Draw(t, "lost"))
			}),
			"release": withMaster(func(t *rapid.T, m *modelMaster) {
				m.exchange(w, &yarnpb.Changes{ReleasedContainers: slices.Sorted(maps.Keys(m.held))}, rapid.Bool().Draw(t, "lost"))
			}),
			"finish": withMaster(func(_ *rapid.T, m *modelMaster) {
				m.fenced = true
				if err := w.finish(&yarnpb.FinishRequest{Attempt: m.id(), Outcome: &yarnpb.Outcome{Status: succeeded}}); status.Code(err) != codes.Aborted {
					w.must(err)
				}
				w.commit()
			}),
			"": func(*rapid.T) { checkAccounts(w) },
		})

		calm(15)
		var held, got []string
		for _, m := range masters() {
			held = append(slices.AppendSeq(held, maps.Keys(m.held)), m.container.Id)
		}
		for _, a := range w.applications {
			if a.live() && a.lastAttempt().GetVerdict() != nil {
				held = append(held, a.attempt.master.Id) // A supervised master may run on, but alone.
			}
		}
		for _, c := range running() {
			got = append(got, c.Id)
		}
		if slices.Sort(held); !slices.Equal(held, slices.Sorted(slices.Values(got))) {
			t.Fatalf("masters hold %v, but nodes run %v", held, got)
		}

		for _, report := range w.summaries() {
			if _, err := w.kill(report.Id, ""); status.Code(err) != codes.NotFound {
				w.must(err)
			}
		}
		calm(1)
		for id, m := range w.machines {
			if len(m.containers)+len(m.folders)+len(w.nodes[id].containers) > 0 {
				t.Fatalf("node %s is left with %v and %v", id, m.containers, m.folders)
			}
		}
		checkAccounts(w)
	})
}

func checkAccounts(w *world) {
	for id, n := range w.nodes {
		var used capacity.Resources
		for _, c := range n.containers {
			if c.exit == nil {
				used.MemoryMiB, used.Vcores = used.MemoryMiB+c.Size.MemoryMib, used.Vcores+c.Size.Vcores
			}
		}
		if used != w.scheduler.Used(id) {
			w.t.Fatalf("node %s has containers of %v, and the scheduler counts %v", id, used, w.scheduler.Used(id))
		}
	}
}
