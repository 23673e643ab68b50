package coord

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"tusker/coord/wakeup"
)

const (
	// witnessTimeout bounds the recording of one change, which is tried again if it fails.
	witnessTimeout = 10 * time.Second
	// witnessPause keeps a burst of registrations from costing a listing each.
	witnessPause = 100 * time.Millisecond
	// farewellTimeout is all that recording a stop may delay it by.
	farewellTimeout = 500 * time.Millisecond
)

// thisProcess starts each run's name, so that a daemon's roles are known to come and go together.
var thisProcess = sync.OnceValue(uuid.NewString)

func newRun() string { return thisProcess() + "." + uuid.NewString() }

func (r memberRecord) process() string {
	process, _, _ := strings.Cut(r.Run, ".")
	return process
}

// NodeSubject is the subject of events about a daemon as a whole.
func NodeSubject(node string) string { return fmt.Sprintf("node %.13s", node) }

func (m Member) place() string { return NodeSubject(m.Node) + " on " + m.Host }

// Witness records in the timeline which daemons come and go, who leads, and drains, until ctx ends.
// Any number of daemons may run it, since all give one change the same ID. own is the caller's node.
func (c *Cluster) Witness(ctx context.Context, own string, log *slog.Logger) {
	var before *roll
	for keys := c.mirror(rolePrefix("")); ctx.Err() == nil; {
		after, err := c.callRoll(ctx, keys, before)
		if err == nil {
			if before == nil {
				before = after.without(own) // The others' arrivals are old news.
			}
			err = c.recordChanges(ctx, before, after, log)
		}
		if err != nil {
			log.Debug("cannot record a change of members yet", "error", err)
			_ = wakeup.After(ctx, rereadInterval) // The loop sees ctx end.
			continue
		}
		before = after
		keys.await(ctx)
		_ = wakeup.After(ctx, witnessPause)
	}
}

// roll is who was there at one revision.
type roll struct {
	daemons map[string]presence // by node
	leaders map[Role]mark
	drains  map[string]mark // by node
}

// mark is a member with the time at which its key was made, as an epoch, which no restore repeats.
type mark struct {
	memberRecord
	created int64
}

// presence is a process that holds at least one lease.
type presence struct {
	mark           // its latest registration
	modified int64 // of that
	roles    []Role
}

func (c *Cluster) callRoll(ctx context.Context, keys *mirror, before *roll) (*roll, error) {
	if _, err := keys.refresh(ctx); err != nil {
		return nil, err
	}
	r := &roll{map[string]presence{}, map[Role]mark{}, map[string]mark{}}
	for _, kv := range keys.kvs {
		if strings.HasSuffix(string(kv.Key), knownSuffix) {
			continue
		}
		record, err := decodeMember(kv)
		if err != nil {
			return nil, err
		}
		m := mark{record, c.epochAt(kv.CreateRevision)}
		if strings.HasSuffix(string(kv.Key), drainingSuffix) {
			r.drains[m.Node] = m
			continue
		}
		if m.State == Active {
			r.leaders[m.Role] = m
		}
		p := r.daemons[m.Node]
		if p.roles == nil && before != nil {
			p.roles = slices.Clone(before.daemons[m.Node].roles) // Its leases do not all end at once.
		}
		if !slices.Contains(p.roles, m.Role) {
			p.roles = append(p.roles, m.Role)
		}
		if kv.ModRevision > p.modified {
			p.mark, p.modified = m, kv.ModRevision
		}
		r.daemons[m.Node] = p
	}
	return r, nil
}

func (r *roll) without(node string) *roll {
	rest := &roll{maps.Clone(r.daemons), maps.Clone(r.leaders), r.drains}
	delete(rest.daemons, node)
	maps.DeleteFunc(rest.leaders, func(_ Role, m mark) bool { return m.Node == node })
	return rest
}

func (c *Cluster) recordChanges(ctx context.Context, before, after *roll, log *slog.Logger) error {
	// A history can only take from what there is to tell, and is spared when that is nothing.
	if len(new(story).tell(before, after)) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	history, err := c.Events(ctx, MaxEvents)
	if err != nil {
		return err
	}
	news := (&story{history: history}).tell(before, after)
	if err := c.Record(ctx, news...); err != nil {
		return err
	}
	for _, e := range news {
		switch e.Kind {
		case Failure:
			log.Warn(e.Text)
		case Response:
			log.Info(e.Text)
		default:
			log.Debug(e.Text)
		}
	}
	return nil
}

// story works out which events a change of members adds to the timeline.
type story struct {
	history []Event // newest first, and starting with the news
	news    []Event
}

func (s *story) tell(before, after *roll) []Event {
	for _, node := range slices.Sorted(maps.Keys(before.daemons)) {
		if p := before.daemons[node]; after.daemons[node].process() != p.process() {
			s.left(p)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(before.leaders)) {
		if m := before.leaders[role]; after.leaders[role].created != m.created && !s.has(m.farewellID()) {
			s.add(m, Failure, string(role), termEndID(m.created), fmt.Sprintf("the active %s, %s, was lost", role, m.place()))
		}
	}
	for _, node := range slices.Sorted(maps.Keys(after.daemons)) {
		if p := after.daemons[node]; before.daemons[node].process() != p.process() {
			s.arrived(p)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(after.leaders)) {
		if m := after.leaders[role]; before.leaders[role].created != m.created {
			kind, text := Changed, "%s is the active %s"
			if s.failed(string(role)) {
				kind, text = Response, "%s took over as the active %s"
			}
			s.add(m, kind, string(role), fmt.Sprint("term-", m.created), fmt.Sprintf(text, m.place(), role))
		}
	}
	s.drains(before.drains, after.drains, "drain", " is draining")
	s.drains(after.drains, before.drains, "drain-end", " is no longer draining")
	return s.news
}

// drains tells of each mark in these that is not in those.
func (s *story) drains(those, these map[string]mark, id, text string) {
	for _, node := range slices.Sorted(maps.Keys(these)) {
		if m := these[node]; those[node].created == 0 {
			m.Role = ""
			s.add(m, Changed, fmt.Sprintf("drain of node %.13s", node), fmt.Sprint(id, "-", node, "-", m.created), m.place()+text)
		}
	}
}

func (s *story) left(p presence) {
	handedOver := slices.ContainsFunc(s.history, func(e Event) bool { return e.ID == termEndID(p.created) && e.Kind == Changed })
	if id, isNew := s.turn(p, false); isNew && (!handedOver || len(p.roles) > 1) {
		var roles []string
		for _, role := range slices.Sorted(slices.Values(p.roles)) {
			roles = append(roles, string(role))
		}
		p.Role = ""
		s.add(p.mark, Failure, NodeSubject(p.Node), id, fmt.Sprintf("%s (%s) was lost", p.place(), strings.Join(roles, ", ")))
	}
}

func (s *story) arrived(p presence) {
	if id, isNew := s.turn(p, true); isNew {
		kind, text := Changed, " started"
		if s.failed(NodeSubject(p.Node)) {
			kind, text = Response, " is back"
		}
		p.Role = ""
		s.add(p.mark, kind, NodeSubject(p.Node), id, p.place()+text)
	}
}

// turn returns the ID of a process's arrival or loss, unless that is told already. One that is cut
// off may come and go many times, so these are numbered: arrivals even, and losses odd.
func (s *story) turn(p presence, arriving bool) (id string, isNew bool) {
	last := -1
	for _, e := range s.history {
		if rest, ours := strings.CutPrefix(e.ID, p.eventPrefix()); ours {
			if n, err := strconv.Atoi(rest); err == nil {
				last = max(last, n)
			}
		}
	}
	next := last + 1
	if arriving != (next%2 == 0) {
		if last >= 0 {
			return "", false
		}
		next++
	}
	return p.eventPrefix() + strconv.Itoa(next), !s.has(p.farewellID())
}

func (s *story) has(id string) bool {
	return slices.ContainsFunc(s.history, func(e Event) bool { return e.ID == id })
}

// failed reports whether the last word on subject is a failure.
func (s *story) failed(subject string) bool {
	i := slices.IndexFunc(s.history, func(e Event) bool { return e.Subject == subject })
	return i >= 0 && s.history[i].Kind == Failure
}

func (s *story) add(m mark, kind EventKind, subject, id, text string) {
	if s.has(id) {
		return
	}
	// A response must sort after its failure, whichever clock timed that.
	at := time.Now().Round(0)
	for _, e := range s.history {
		if e.Subject == subject && !at.After(e.Time) {
			at = e.Time.Add(time.Microsecond)
		}
	}
	e := Event{Time: at, Kind: kind, Role: m.Role, Node: m.Node, Subject: subject, Text: text, ID: id}
	s.news, s.history = append(s.news, e), slices.Insert(s.history, 0, e)
}

func (r memberRecord) eventPrefix() string { return "daemon-" + r.Node + "-" + r.process() + "-" }
func (r memberRecord) farewellID() string  { return r.eventPrefix() + "stopped" }
func termEndID(epoch int64) string         { return fmt.Sprint("term-end-", epoch) }

// sayFarewell tells witnesses that the lease which is about to end was given up on purpose.
func (r *registration) sayFarewell(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	m := memberRecord{Member: r.member, Run: r.run}
	e := Event{Time: time.Now(), Kind: Changed, Node: m.Node, Subject: NodeSubject(m.Node), Text: m.place() + " was stopped", ID: m.farewellID()}
	if _, err := r.cluster.etcd.Do(ctx, e.put()); err != nil {
		slog.Debug("a stop will be taken for a failure", "member", m.ID, "error", err)
	}
}

// handOverEvent takes the place of the failure that witnesses would record.
func handOverEvent(m Member, epoch int64) Event {
	return Event{
		Time: time.Now(), Kind: Changed, Role: m.Role, Node: m.Node, Subject: string(m.Role), ID: termEndID(epoch),
		Text: fmt.Sprintf("the active %s, %s, was told to hand over", m.Role, m.place()),
	}
}
