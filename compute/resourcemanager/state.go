package resourcemanager

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tusker/compute/internal/capacity"
	"tusker/compute/internal/hadoopyarn"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/settings"
)

// policy is the settings that the state machine goes by.
type policy struct {
	nodeExpiry, masterExpiry, grantExpiry time.Duration
	hadoopExpiry                          time.Duration // in place of masterExpiry
	memoryUnit                            int64         // of Hadoop's containers, in MiB
	hold                                  time.Duration // of a long poll, and so between heartbeats
	masterShare                           float64
	maxAttempts, maxApplications, history int
	queues                                map[string]float64 // weights
	preempt                               bool
	preemptAfter, drainGrace              time.Duration
}

func policyOf(s *settings.Settings) policy {
	p := policy{
		nodeExpiry:      settings.NodeManagerExpiry.Get(s),
		masterExpiry:    settings.MasterExpiry.Get(s),
		grantExpiry:     settings.GrantExpiry.Get(s),
		hadoopExpiry:    hadoopMasterExpiry,
		memoryUnit:      int64(settings.MinimumAllocation.Get(s)),
		masterShare:     settings.MasterShare.Get(s),
		maxAttempts:     settings.MasterAttempts.Get(s),
		maxApplications: settings.MaxApplications.Get(s),
		history:         settings.ApplicationHistory.Get(s),
		queues:          settings.Queues(s),
		preempt:         settings.Preemption.Get(s),
		preemptAfter:    settings.PreemptionDelay.Get(s),
		drainGrace:      settings.DrainGrace.Get(s),
	}
	if settings.MasterExpiry.IsSet(s) {
		p.hadoopExpiry = p.masterExpiry
	}
	p.hold = min(yarnpb.MaxHold, p.nodeExpiry/4, p.masterExpiry/4)
	return p
}

// state is everything that one term knows. Messages that it has stored or
// handed out are never changed afterwards, only replaced, so answers may be
// encoded outside the lock. The exception is application.record.
type state struct {
	policy           policy
	log              *slog.Logger
	epoch            int64
	clusterTimestamp int64
	sealer           yarnpb.Sealer
	tokens           hadoopyarn.Key
	webAddress       string // of this resourcemanager's HTTP port

	now   time.Time     // for records only
	clock time.Duration // for every expiry

	lastApplication, lastContainer int64

	applications map[string]*application
	ended        []*application // oldest first
	nodes        map[string]*node
	nodesVersion uint64
	lostNodes    []*node           // the most recent, for show
	drains       map[string]*drain // by node, which need not be known
	unsaved      map[string]bool   // applications that differ from etcd, or are gone
	littered     signal            // an application has ended and left its scratch folder
	traced       []*application    // the latest to end with traces
	newlyTraced  signal

	scheduler   *capacity.Scheduler
	scheduleDue bool
	preempted   []*container  // those being stopped for another queue
	lastFair    time.Duration // when no queue had room to reclaim
}

func newState(p policy, log *slog.Logger, epoch int64, now time.Time, from stored) *state {
	s := &state{
		policy: p, log: log, epoch: epoch, now: now,
		clusterTimestamp: max(now.UnixMilli(), from.clusterTimestamp+1, timestampAt(from.base)+1),
		applications:     map[string]*application{},
		nodes:            map[string]*node{},
		unsaved:          map[string]bool{},
		scheduler:        capacity.New(p.masterShare),
	}
	for name, weight := range p.queues {
		s.scheduler.SetQueue(name, weight)
	}
	for _, record := range slices.SortedFunc(slices.Values(from.applications), bySubmission) {
		s.restore(record)
	}
	slices.SortStableFunc(s.ended, func(a, b *application) int { return cmp.Compare(a.record.FinishedUnixMs, b.record.FinishedUnixMs) })
	s.trimHistory()
	s.endForgotten(from.base)
	return s
}

func bySubmission(a, b *yarnpb.StoredApplication) int {
	return cmp.Or(cmp.Compare(a.SubmittedUnixMs, b.SubmittedUnixMs), cmp.Compare(a.Submission.GetId(), b.Submission.GetId()))
}

// advance moves the expiry clock on.
func (s *state) advance(elapsed time.Duration) {
	s.clock += elapsed
	for _, n := range inKeyOrder(s.nodes) {
		s.expireNode(n)
	}
	var silent []*application
	for _, a := range s.applications {
		if a.mustBeHeard() && s.clock > a.attempt.deadline {
			silent = append(silent, a)
		}
	}
	slices.SortFunc(silent, func(a, b *application) int { return bySubmission(a.record, b.record) })
	for _, a := range silent {
		s.expireMaster(a)
	}
	s.stepDrains()
	s.rebalance()
}

// schedule turns the scheduler's decisions into containers.
func (s *state) schedule() {
	for s.scheduleDue {
		s.scheduleDue = false
		grants, evict := s.scheduler.Schedule()
		for _, grant := range grants {
			a := s.applications[grant.Application]
			if grant.Master {
				s.beginAttempt(a, s.grant(a, grant, a.lastAttempt().GetNumber()+1))
				continue
			}
			c := s.grant(a, grant, a.attempt.number)
			c.deadline = s.clock + s.policy.grantExpiry
			a.tell(&yarnpb.Event{Kind: &yarnpb.Event_Grant{Grant: &yarnpb.Grant{Ask: grant.Ask, Container: c.Container}}})
		}
		if evict != "" {
			s.endAttempt(s.applications[evict], yarnpb.ExitPreempted, "the master was stopped to make room for an older application's tasks", false)
		}
		if len(grants) >= capacity.MaxRound {
			// Others get the lock. The polls that these grants wake go on from here.
			s.scheduleDue = true
			return
		}
	}
}

// signal wakes the long polls that wait for one thing.
type signal struct{ waiting chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) raise() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// inKeyOrder makes decisions repeatable, and lets the map change meanwhile.
func inKeyOrder[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

func sizeOf(r *yarnpb.Resources) capacity.Resources {
	return capacity.Resources{MemoryMiB: r.GetMemoryMib(), Vcores: r.GetVcores()}
}

func resourcesOf(r capacity.Resources) *yarnpb.Resources {
	return &yarnpb.Resources{MemoryMib: r.MemoryMiB, Vcores: r.Vcores}
}
