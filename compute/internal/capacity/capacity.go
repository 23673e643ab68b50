// Package capacity decides which container goes on which node. It does no I/O
// and knows no time: the same calls give the same decisions.
//
// Whenever something has changed, the caller runs [Scheduler.Schedule], which
// grants all that can be granted:
//
//   - No grant takes a node past its memory or its cores.
//   - Masters go first, oldest first in each queue, but never into the last room
//     in which a running application's task would fit.
//   - The next container goes to the queue with the smallest dominant share for
//     its weight, and in it to the application with the smallest.
//   - Among its most urgent asks, one that can be met on a node that it names
//     goes first, then one on the same rack, then any. Nothing waits for a
//     better place.
//   - If the application that is next has no task yet and fits nowhere, one node
//     is left to drain for it, so that small containers cannot starve large ones.
package capacity

import (
	"cmp"
	"fmt"
	"slices"
)

// MaxRound bounds the masters, and the tasks, that one call of Schedule grants, and so its time.
const MaxRound = 128

// Resources is an amount of memory and cores.
type Resources struct{ MemoryMiB, Vcores int64 }

func (r Resources) String() string { return fmt.Sprintf("%d MiB and %d vcores", r.MemoryMiB, r.Vcores) }

func (r Resources) plus(o Resources) Resources {
	return Resources{r.MemoryMiB + o.MemoryMiB, r.Vcores + o.Vcores}
}

func (r Resources) minus(o Resources) Resources {
	return Resources{r.MemoryMiB - o.MemoryMiB, r.Vcores - o.Vcores}
}

// holds allows for r being negative: an overdrawn node still holds what needs
// none of the resource that it lacks.
func (r Resources) holds(o Resources) bool {
	return o.MemoryMiB <= max(r.MemoryMiB, 0) && o.Vcores <= max(r.Vcores, 0)
}

// Node is a machine's offer.
type Node struct {
	ID, Rack string
	Capacity Resources
	// Silent nodes get no grants, but count when judging what is possible.
	Silent bool
	// Reclaiming nodes get none either, until the room being made on them is whole.
	Reclaiming bool
	// Unhealthy nodes get none either: a disk is full, or the executor is down.
	Unhealthy bool
	// Draining nodes get none either.
	Draining bool
}

// Ask is a wish for one container.
type Ask struct {
	ID       uint64
	Priority int32 // lower goes first, and holds back the rest until it is met
	Size     Resources
	Nodes    []string // preferred
	Shunned  []string // used only if no other node has room
}

// Claim is the room that one container takes.
type Claim struct {
	Application, Node string
	Size              Resources
	Master            bool
}

// Grant answers an ask. Its claim stands until it is freed.
type Grant struct {
	Claim
	Ask uint64
}

type node struct {
	Node
	used    Resources
	masters Resources // the part of used that masters take
}

func (n *node) free() Resources { return n.Capacity.minus(n.used) }

// inService leaves out only what may last: a silent node soon answers or expires.
func (n *node) inService() bool { return !n.Unhealthy && !n.Draining }

func (n *node) open() bool { return !n.Silent && !n.Reclaiming && n.inService() }

func (n *node) hasRoomFor(size Resources) bool { return n.free().holds(size) && n.open() }

type application struct {
	id        string
	turn      int // when it arrived, or last got a task
	queue     *queue
	task      Resources // the largest task that it is known to need
	masterAsk *Ask
	asks      []Ask // by priority, then age
	avoided   []string
	used      Resources
	tasks     Resources // the part of used that tasks take
	masters   []Claim   // more than one only while an old attempt is being stopped
}

// Scheduler holds the cluster's nodes, claims and asks. Calls that name an
// unknown application or node do nothing. It is not safe for concurrent use.
type Scheduler struct {
	masterShare  float64
	nodes        []*node // by id
	nodeByID     map[string]*node
	applications []*application // oldest first
	appByID      map[string]*application
	queues       map[string]*queue
	turns        int

	total, masters Resources // offered by, and taken by masters on, all nodes
	kept           *node     // see keepRoomFor
}

// New returns a scheduler in which masters, beyond each queue's first, take at
// most masterShare of the cluster's memory.
func New(masterShare float64) *Scheduler {
	return &Scheduler{masterShare: masterShare, nodeByID: map[string]*node{}, appByID: map[string]*application{}, queues: map[string]*queue{}}
}

// SetNode adds a node or changes its offer. Claims on it stand.
func (s *Scheduler) SetNode(offer Node) {
	s.total = s.total.plus(offer.Capacity)
	if n := s.nodeByID[offer.ID]; n != nil {
		n.Node, s.total = offer, s.total.minus(n.Capacity)
		return
	}
	n := &node{Node: offer}
	at, _ := slices.BinarySearchFunc(s.nodes, n.ID, func(n *node, id string) int { return cmp.Compare(n.ID, id) })
	s.nodes, s.nodeByID[n.ID] = slices.Insert(s.nodes, at, n), n
}

// RemoveNode forgets a node, whose claims the caller has freed.
func (s *Scheduler) RemoveNode(id string) {
	if n := s.nodeByID[id]; n != nil {
		s.total, s.masters = s.total.minus(n.Capacity), s.masters.minus(n.masters)
	}
	s.nodes = slices.DeleteFunc(s.nodes, func(n *node) bool { return n.ID == id })
	delete(s.nodeByID, id)
}

// Used returns the sum of the claims on a node.
func (s *Scheduler) Used(id string) Resources {
	if n := s.nodeByID[id]; n != nil {
		return n.used
	}
	return Resources{}
}

// AddApplication adds the youngest application. Its master will be placed so as
// to leave room for a task of the given size, which may be zero.
func (s *Scheduler) AddApplication(id, queue string, task Resources) {
	s.turns++
	a := &application{id: id, turn: s.turns, queue: s.queue(queue), task: task}
	s.applications, s.appByID[id] = append(s.applications, a), a
}

// RemoveApplication forgets an application. Its claims stand until freed.
func (s *Scheduler) RemoveApplication(id string) {
	if a := s.appByID[id]; a != nil {
		a.queue.used = a.queue.used.minus(a.used)
		for _, master := range a.masters {
			a.queue.masters = a.queue.masters.minus(master.Size)
		}
	}
	s.applications = slices.DeleteFunc(s.applications, func(a *application) bool { return a.id == id })
	delete(s.appByID, id)
}

// AskMaster asks for the application's master.
func (s *Scheduler) AskMaster(id string, ask Ask) {
	if a := s.appByID[id]; a != nil {
		a.masterAsk = &ask
	}
}

// Ask asks for a container.
func (s *Scheduler) Ask(id string, ask Ask) {
	if a := s.appByID[id]; a != nil {
		at := len(a.asks)
		for at > 0 && a.asks[at-1].Priority > ask.Priority {
			at--
		}
		a.asks = slices.Insert(a.asks, at, ask)
	}
}

// Asks returns how many asks of the application wait.
func (s *Scheduler) Asks(id string) int {
	if a := s.appByID[id]; a != nil {
		return len(a.asks)
	}
	return 0
}

// Cancel withdraws those of the asks that still wait.
func (s *Scheduler) Cancel(id string, asks []uint64) {
	if a := s.appByID[id]; a != nil && len(asks) > 0 {
		sorted := slices.Sorted(slices.Values(asks))
		a.asks = slices.DeleteFunc(a.asks, func(ask Ask) bool {
			_, found := slices.BinarySearch(sorted, ask.ID)
			return found
		})
	}
}

// Reset drops the application's asks for tasks, and its avoided nodes.
func (s *Scheduler) Reset(id string) {
	if a := s.appByID[id]; a != nil {
		a.asks, a.avoided = nil, nil
	}
}

// Avoid keeps the application's tasks off the nodes, unless no other node could
// ever hold them.
func (s *Scheduler) Avoid(id string, nodes []string) {
	if a := s.appByID[id]; a != nil {
		a.avoided = nodes
	}
}

// Occupy records a container that an earlier scheduler granted, even if that
// overdraws its node.
func (s *Scheduler) Occupy(c Claim) {
	s.account(c, c.Size)
	if a := s.appByID[c.Application]; a != nil && c.Master {
		a.masters = append(a.masters, c)
	}
}

// Free ends a claim that was granted or occupied.
func (s *Scheduler) Free(c Claim) {
	s.account(c, Resources{}.minus(c.Size))
	if a := s.appByID[c.Application]; a != nil {
		if at := slices.Index(a.masters, c); at >= 0 {
			a.masters = slices.Delete(a.masters, at, at+1)
		}
	}
}

func (s *Scheduler) account(c Claim, change Resources) {
	if n := s.nodeByID[c.Node]; n != nil {
		n.used = n.used.plus(change)
		if c.Master {
			n.masters, s.masters = n.masters.plus(change), s.masters.plus(change)
		}
	}
	if a := s.appByID[c.Application]; a != nil {
		a.used, a.queue.used = a.used.plus(change), a.queue.used.plus(change)
		if c.Master {
			a.queue.masters = a.queue.masters.plus(change)
		} else {
			a.tasks = a.tasks.plus(change)
		}
	}
}

// Schedule grants all that can be granted now, unless it returns MaxRound grants
// or more, when it must be called again. If evict is not empty, masters
// have crowded out each other's tasks, and that application's master must be
// stopped; it is named again until its asks are reset.
func (s *Scheduler) Schedule() (grants []Grant, evict string) {
	grants = append(s.grantMasters(), s.grantTasks()...)
	return grants, s.breakDeadlock()
}

func (s *Scheduler) grant(a *application, ask Ask, n *node, master bool) Grant {
	claim := Claim{Application: a.id, Node: n.ID, Size: ask.Size, Master: master}
	s.Occupy(claim)
	if !master {
		s.turns++
		a.turn = s.turns
	}
	return Grant{claim, ask.ID}
}

// Room returns what is free on the nodes that get grants.
func (s *Scheduler) Room() (room Resources) {
	for _, n := range s.nodes {
		if free := n.free(); n.open() {
			room = room.plus(Resources{max(free.MemoryMiB, 0), max(free.Vcores, 0)})
		}
	}
	return room
}

// Total returns what all nodes offer.
func (s *Scheduler) Total() Resources { return s.total }
