package nimbus

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/settings"
)

// rememberedRequests is more orders than a topology gets while a caller repeats one.
const rememberedRequests = 32

func (s *state) submit(d *stormpb.Definition, nearQuota bool) error {
	if s.topologies[d.Id] != nil || s.unreadable[d.Id] != nil || s.endedByID(d.Id) != nil {
		return nil
	}
	own, err := settings.FromMap(d.Settings)
	if err = errors.Join(d.Check(), err); err != nil {
		return err
	}
	workers, err := workersFor(settings.TopologyWorkers.Get(own), d.Components)
	switch other := s.named(d.Name); {
	case err != nil:
	case other != nil && other.beingKilled():
		err = errors.New("a topology of that name is being killed: submit again when it has gone")
	case other != nil:
		err = fmt.Errorf("a topology of that name is running: end it with `tusker storm kill %s`, or choose another name with --name", d.Name)
	case len(s.unreadableNamed(d.Name)) > 0:
		err = s.unreadableNamed(d.Name)[0].refusal()
	case nearQuota:
		err = errors.New("etcd is nearly full: delete files, or raise tusker.etcd.quota")
	case len(s.topologies) >= s.maxTopologies:
		err = fmt.Errorf("%d topologies are running: kill one, or raise %s", len(s.topologies), settings.MaxTopologies.Key())
	default:
		err = s.checkRoom(d.Platform, workers, nil)
	}
	if err != nil {
		return fmt.Errorf("cannot submit %s: %w", d.Name, err)
	}
	t := s.add(stored{&stormpb.Topology{Version: stormpb.StoreVersion, Definition: d, Active: true}, newHistory(d, 0)})
	t.history.SubmittedUnixMs = s.now.UnixMilli()
	s.beginGeneration(t, workers)
	s.log.Info("a topology was submitted", "topology", d.Name, "id", d.Id, "user", d.User, "workers", workers)
	return nil
}

// workersFor leaves no worker without a task.
func workersFor(asked int, components []*stormpb.Component) (int, error) {
	if asked < 1 || asked > stormpb.MaxWorkers {
		return 0, fmt.Errorf("it cannot have %d workers: use 1 to %d", asked, stormpb.MaxWorkers)
	}
	tasks, err := stormpb.CountTasks(components)
	return min(asked, tasks), err
}

func (s *state) give(o *stormpb.Order) error {
	if u := s.unreadable[o.Topology]; u != nil {
		return s.giveUnreadable(u, o)
	}
	t := s.topologies[o.Topology]
	if t == nil && o.Action == stormpb.Order_KILL && s.endedByID(o.Topology) == nil && stormpb.CheckID(o.Topology) == nil {
		s.bury(&stormpb.History{Id: o.Topology}) // An interrupted submitter's kill may overtake its submission.
	}
	if t == nil || slices.Contains(t.history.Requests, o.Request) {
		return nil // progress tells the rest
	}
	var err error
	switch {
	case stormpb.CheckID(o.Request) != nil || o.GetWaitMs() < 0:
		return errors.New("the order is malformed")
	case o.Action == stormpb.Order_KILL:
		s.kill(t, t.waitOf(o))
	case t.beingKilled():
		return fmt.Errorf("%s is being killed", t.name())
	case o.Action == stormpb.Order_ACTIVATE, o.Action == stormpb.Order_DEACTIVATE:
		if t.record.Active = o.Action == stormpb.Order_ACTIVATE; t.record.Transition == nil {
			t.record.Emitting, t.since = t.mayEmit(), s.clock
		}
	case o.Action == stormpb.Order_REBALANCE:
		if err = s.rebalance(t, o); err != nil {
			return fmt.Errorf("cannot rebalance %s: %w", t.name(), err)
		}
	default:
		return errors.New("this nimbus does not know that order: run a newer release")
	}
	requests := append(t.history.Requests, o.Request)
	t.history.Requests = requests[max(0, len(requests)-rememberedRequests):]
	s.save(t.id(), true)
	s.log.Info("an order was given", "topology", t.name(), "action", o.Action)
	s.step(t)
	return nil
}

func (t *topology) waitOf(o *stormpb.Order) (ms int64) {
	if o.WaitMs != nil {
		return *o.WaitMs
	}
	return settings.MessageTimeout.Get(t.settings()).Milliseconds()
}

func (t *topology) settings() *settings.Settings {
	own, _ := settings.FromMap(t.record.Definition.Settings) // They passed at submission; nil holds the defaults.
	return own
}

func (s *state) rebalance(t *topology, o *stormpb.Order) error {
	switch {
	case t.record.Transition != nil && !t.record.Transition.Move: // A rebalance does all that a move would.
		return errors.New("it is being rebalanced: wait for that to finish")
	case !t.record.Started:
		return errors.New("it is still starting: wait until it runs")
	}
	d := proto.CloneOf(t.record.Definition)
	for _, name := range slices.Sorted(maps.Keys(o.Tasks)) {
		i, known := t.index[name]
		if !known {
			return fmt.Errorf("it has no component %.80q: choose from %s", name, strings.Join(slices.Sorted(maps.Keys(t.index)), ", "))
		}
		if c := d.Components[i]; c.Single && o.Tasks[name] != c.Tasks {
			return fmt.Errorf("%q can have only one task: leave it out", name)
		}
		d.Components[i].Tasks = o.Tasks[name]
	}
	next := &stormpb.Transition{WaitMs: t.waitOf(o), Workers: cmp.Or(o.Workers, int32(settings.TopologyWorkers.Get(t.settings())))}
	workers, err := workersFor(int(next.Workers), d.Components)
	if err == nil {
		err = s.checkRoom(d.Platform, workers, t.record.Slots)
	}
	if err != nil {
		return err
	}
	for _, c := range d.Components {
		next.Tasks = append(next.Tasks, c.Tasks)
	}
	s.beginTransition(t, next)
	return nil
}

// reshape gives a definition what a rebalance has asked for, and returns its number of workers.
func reshape(d *stormpb.Definition, next *stormpb.Transition) (workers int) {
	for i, c := range d.Components {
		c.Tasks = next.Tasks[i]
		workers += int(c.Tasks)
	}
	if d.Settings == nil {
		d.Settings = map[string]string{}
	}
	d.Settings[settings.TopologyWorkers.Key()] = strconv.Itoa(int(next.Workers))
	return max(1, min(workers, int(next.Workers)))
}

// giveUp removes a topology that has never run.
func (s *state) giveUp(t *topology, cause string) {
	s.log.Warn("a topology cannot start, and is removed", coord.Failure.Of("topology "+t.name()), "cause", firstLine(cause))
	t.history.Failure = yarnpb.Clip(cause, maxErrorBytes)
	s.kill(t, 0)
	s.stop(t)
}

// progress reads how far an order has got. It needs no memory of the order, so any leader can answer.
func (s *state) progress(o *stormpb.Order) *stormpb.Progress {
	if u := s.unreadable[o.Topology]; u != nil {
		return &stormpb.Progress{Failure: u.refusal().Error()}
	}
	t := s.topologies[o.Topology]
	if t == nil {
		switch h := s.endedByID(o.Topology); {
		case o.Action == stormpb.Order_KILL:
			return &stormpb.Progress{Done: true}
		case h.GetFailure() != "":
			return &stormpb.Progress{Failure: fmt.Sprintf("%[1]s could not start (see `tusker storm logs %[1]s`): %[2]s", h.Name, h.Failure)}
		default:
			return &stormpb.Progress{Failure: cmp.Or(h.GetName(), "the topology") + " has been killed"}
		}
	}
	p := &stormpb.Progress{Workers: int32(len(t.workers))}
	wanted := o.Action == stormpb.Order_ACTIVATE
	switch {
	case o.Action == stormpb.Order_START && t.record.Started && !t.beingKilled():
		p.Done = t.confirmed()
	case o.Action == stormpb.Order_START, o.Action == stormpb.Order_KILL, t.beingKilled():
	case o.Action == stormpb.Order_REBALANCE:
		p.Done = t.record.Transition == nil && t.running()
	case t.record.Active != wanted:
		p.Failure = "a later order has made " + t.name() + " " + t.state()
	default:
		p.Done = t.record.Emitting == wanted && t.confirmed()
	}
	if p.Done || p.Failure != "" {
		return p
	}
	p.Waiting = cmp.Or(s.whyNotRunning(t), "a worker has yet to confirm the order")
	if t.record.Transition == nil && t.record.Started && s.clock-t.since > s.launchTimeout {
		p.Failure = fmt.Sprintf("the order stands, and nimbus keeps trying, but after %v %s", s.launchTimeout, p.Waiting)
	}
	return p
}

// confirmed reports whether the workers emit just if they should. One that is down will start with the record as it is by then.
func (t *topology) confirmed() bool {
	return t.all(func(slot *stormpb.Slot, w *worker) bool {
		return slot.Node == "" || w.down || w.report != nil && w.report.Emitting == t.record.Emitting
	})
}
