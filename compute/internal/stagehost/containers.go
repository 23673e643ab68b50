package stagehost

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"tusker/compute/internal/stage"
	"tusker/compute/internal/stagepb"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
)

const (
	// maxAsks bounds the asks outstanding, not the workers.
	maxAsks = 256
	// linger keeps a free worker for the next stage, which is often moments away.
	linger = time.Second
	// startTimeout includes fetching the program.
	startTimeout = 5 * time.Minute
	// exitTimeout is the wait for the exit status of a worker that has hung up.
	exitTimeout = 20 * time.Second
)

type link uint8

const (
	starting link = iota
	connected
	hungUp
)

// worker is a container that the host holds.
type worker struct {
	container *yarnpb.Container
	secret    string
	askedFor  stage.TaskID
	link      link
	waited    time.Duration // since link or busy last changed
	// assignments never blocks: a worker gets the next only after it has
	// answered the last. It is closed when the worker is forgotten.
	assignments chan *stagepb.Assignment
	knowsJob    bool
	leaving     bool // its node is draining

	busy    bool
	attempt stage.Attempt
	inputs  []stage.Attempt
	report  []byte
	cause   string // of the attempt's failure, as the worker saw it
}

func (w *worker) node() string { return w.container.Node.Id }

func (h *Host) find(match func(*worker) bool) *worker {
	if i := slices.IndexFunc(h.workers, match); i >= 0 {
		return h.workers[i]
	}
	return nil
}

func (h *Host) forget(w *worker) {
	h.workers = slices.DeleteFunc(h.workers, func(other *worker) bool { return other == w })
	close(w.assignments)
	if h.Gone != nil {
		h.Gone(w.container.Id)
	}
}

func (h *Host) release(w *worker) {
	h.master.Release(w.container.Id)
	h.forget(w)
}

func (h *Host) releaseAll() {
	for _, id := range h.asks {
		h.master.Cancel(id)
	}
	for _, w := range slices.Clone(h.workers) {
		h.release(w)
	}
}

// adjustAsks keeps one ask for each task that waits and has no worker on its way.
func (h *Host) adjustAsks() {
	if avoided := h.Scheduler.Avoided(); !slices.Equal(avoided, h.avoided) {
		h.avoided = avoided
		h.master.Avoid(avoided)
	}
	covered := maps.Clone(h.postponed)
	for _, w := range h.workers {
		if w.link == starting {
			covered[w.askedFor] = true
		}
	}
	stale := maps.Clone(h.asks)
	for _, wish := range h.wishes() {
		delete(stale, wish.TaskID)
		full := h.MaxWorkers > 0 && len(h.workers)+len(h.asks) >= h.MaxWorkers
		if _, asked := h.asks[wish.TaskID]; !asked && !covered[wish.TaskID] && !full {
			h.asks[wish.TaskID] = h.master.Ask(yarnclient.Ask{
				Size: h.Size, Priority: int32(wish.Stage), Nodes: wish.Nodes, Shunned: wish.Shunned,
			})
		}
	}
	for task, id := range stale {
		h.master.Cancel(id)
		delete(h.asks, task)
	}
}

func (h *Host) wishes() []stage.Wish {
	if h.verdict == nil {
		return nil
	}
	return h.Scheduler.Wishes(maxAsks)
}

func (h *Host) handle(event yarnclient.Event) {
	switch e := event.(type) {
	case yarnclient.Granted:
		h.granted(e)
	case yarnclient.Refused:
		h.err = fmt.Errorf("no container for a task: %s", e.Reason)
	case yarnclient.Exited:
		if w := h.find(func(w *worker) bool { return w.container.Id == e.Container.Id }); w != nil {
			h.forget(w)
			h.ended(w, e.Exit)
		}
	case yarnclient.Leaving:
		if w := h.find(func(w *worker) bool { return w.container.Id == e.Container.Id }); w != nil {
			w.leaving = true
		}
	case yarnclient.NodeLost:
		h.Scheduler.NodeLost(e.Node, "its node has expired or been drained")
	}
}

// releaseLeaving lets the workers of draining nodes go as they finish their tasks.
func (h *Host) releaseLeaving() {
	idle := func(w *worker) bool { return w.leaving && !w.busy }
	for w := h.find(idle); w != nil; w = h.find(idle) {
		h.release(w)
	}
}

func (h *Host) granted(grant yarnclient.Granted) {
	node := grant.Container.Node
	h.Scheduler.AddNode(node.Id, node.Rack)
	h.shuffleAt[node.Id] = node.ShuffleAddress
	for task, id := range h.asks {
		if id != grant.Ask {
			continue
		}
		delete(h.asks, task)
		if h.Scheduler.Accepts(task, node.Id) {
			h.startWorker(grant.Container, task)
			return
		}
		h.postponed[task] = true
	}
	h.master.Release(grant.Container.Id)
}

func (h *Host) startWorker(container *yarnpb.Container, task stage.TaskID) {
	w := &worker{container: container, secret: rand.Text(), askedFor: task, assignments: make(chan *stagepb.Assignment, 1)}
	environment := map[string]string{masterVariable: h.address, secretVariable: w.secret}
	maps.Copy(environment, h.Launch.Environment)
	h.workers = append(h.workers, w)
	h.master.Start(container, &yarnpb.Launch{Command: h.Launch.Command, Files: h.Launch.Files, Environment: environment})
}

// ended draws the consequences of a forgotten worker's end.
func (h *Host) ended(w *worker, exit *yarnpb.Exit) {
	cause := strings.TrimSpace(w.cause + "\n" + exit.Describe())
	blameless := w.cause == "" && (exit.Code == yarnpb.ExitLost || exit.Code == yarnpb.ExitPreempted)
	switch {
	case w.busy && blameless:
		h.Scheduler.Killed(w.attempt, cause)
	case w.busy:
		h.Scheduler.Failed(w.attempt, cause)
	case w.link == starting && exit.Code != yarnpb.ExitPreempted:
		// Also if it was lost: a node whose executor is down loses every one.
		h.Scheduler.Blame(w.node())
		slog.Warn("a worker did not start", "node", w.node(), "cause", cause)
		h.postponed[w.askedFor] = true
		if blameless {
			return
		}
		h.startFailures.add(w.node(), time.Now())
		if h.startFailures.condemn(h.nodesAtFirst, len(h.usableNodes()), time.Now()) && h.find(func(w *worker) bool { return w.link == connected }) == nil {
			h.err = fmt.Errorf("%d workers in a row did not start, the last on node %s: %s", h.startFailures.count, w.node(), cause)
		}
	}
}

// usableNodes returns those that could hold a worker.
func (h *Host) usableNodes() []*yarnpb.NodeStatus {
	return slices.DeleteFunc(slices.Clone(h.master.Nodes()), func(n *yarnpb.NodeStatus) bool {
		return n.Capacity.MemoryMib < h.Size.MemoryMib || n.Capacity.Vcores < h.Size.Vcores
	})
}

// timeOut has a silent attempt stopped, and treats its worker as having hung
// up. The attempt fails when its exit is reported, with the tail of its stderr.
func (h *Host) timeOut(a stage.Attempt) {
	w := h.find(func(w *worker) bool { return w.busy && w.attempt == a && w.link == connected })
	if w == nil {
		return
	}
	w.cause = h.Silence
	h.hangUp(w)
	h.goroutines.Go(func() {
		if err := h.master.Stop(h.ctx, w.container); err != nil && h.ctx.Err() == nil {
			slog.Warn("a silent worker is left to the resourcemanager", "error", err)
		}
	})
}

// giveUp releases a worker whose end no nodemanager has reported.
func (h *Host) giveUp(w *worker, code int32, reason string) {
	h.release(w)
	h.ended(w, &yarnpb.Exit{Code: code, Diagnostics: reason})
}

func (h *Host) linger(w *worker) time.Duration {
	if h.Linger == nil {
		return linger
	}
	return h.Linger(w.container.Id)
}

func (h *Host) reviewWorkers() {
	for _, w := range slices.Clone(h.workers) {
		w.waited += tick
		switch {
		case w.link == connected && !w.busy && w.waited > h.linger(w):
			h.release(w)
		case w.link == starting && w.waited > startTimeout:
			h.giveUp(w, yarnpb.ExitStopped, fmt.Sprintf("the worker did not call its master within %v", startTimeout))
		case w.link == hungUp && w.waited > exitTimeout:
			h.giveUp(w, yarnpb.ExitStopped, "the worker hung up on its master")
		case w.link == hungUp,
			// An avoided node was used for want of another, so let its worker come up.
			w.link == starting && !slices.Contains(h.avoided, w.node()):
			h.probe(w.node())
		}
	}
}

// probe finds out whether the node of a silent worker is dead, which the
// resourcemanager would say only when the node's lease has run out.
func (h *Host) probe(node string) {
	if h.probing[node] {
		return
	}
	h.probing[node] = true
	address := h.shuffleAt[node]
	h.goroutines.Go(func() {
		err := h.Fetcher.Probe(h.ctx, address)
		h.post(func() {
			delete(h.probing, node)
			if err == nil {
				return
			}
			const cause = "its node does not answer"
			for _, w := range slices.Clone(h.workers) {
				if w.node() == node && w.link != connected {
					h.giveUp(w, yarnpb.ExitLost, cause)
				}
			}
			h.Scheduler.NodeLost(node, cause)
		})
	})
}
