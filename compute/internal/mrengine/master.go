package mrengine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"tusker/blockstore"
	"tusker/compute/internal/commit"
	"tusker/compute/internal/shuffle"
	"tusker/compute/internal/stage"
	"tusker/compute/internal/stagehost"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/crashpoint"
	"tusker/coord/settings"
)

const (
	mapStage = iota
	reduceStage
)

var stageNames = [...]string{mapStage: "map", reduceStage: "reduce"}

const (
	patience     = 10 * time.Second
	maxRollbacks = 4
)

type master struct {
	container
	number  int
	staging commit.Staging
	files   *blockstore.Client
	yarn    *yarnclient.Master
	status  status
	ledger  ledger
	history *historyWriter // nil if recovery is off
}

// runMaster gives the job's verdict. If it returns an error instead, the
// resourcemanager may start another master.
func runMaster(ctx context.Context, c container, staging string) (err error) {
	debug.SetMemoryLimit(c.env.MemoryMiB << 20 / 4 * 3)
	m := &master{container: c, number: int(c.env.Attempt), status: status{Master: int(c.env.Attempt)}, ledger: newLedger()}
	if err := json.Unmarshal([]byte(staging), &m.staging); err != nil {
		return fmt.Errorf("read the master's argument: %w", err)
	}
	if m.files, err = c.openFiles(nil); err != nil {
		return err
	}
	if m.yarn, err = yarnclient.Register(ctx, c.cluster, c.env); err != nil {
		return err
	}
	outcome := &yarnpb.Outcome{Status: yarnpb.FinalStatus_FINAL_STATUS_SUCCEEDED}
	if failure := m.run(ctx); failure != nil {
		// What this master cannot reach, such as the plan, one that starts later or elsewhere may.
		if m.yarn.Err() != nil || errors.Is(failure, blockstore.ErrUnavailable) || errors.Is(failure, blockstore.ErrUnreadable) {
			return failure
		}
		published, err := m.abandon(ctx)
		if err != nil {
			return errors.Join(failure, err)
		}
		if !published {
			outcome.Status, outcome.Diagnostics = yarnpb.FinalStatus_FINAL_STATUS_FAILED, failure.Error()
		} else {
			m.status.Result = readResult(ctx, m.files, m.staging)
		}
	}
	if m.status.Result != nil {
		outcome.Diagnostics = m.status.Result.describeDropped()
	}
	if err := m.staging.Discard(ctx, m.files); err != nil {
		slog.Warn("staging folder left behind", "error", err)
	}
	slog.Info("job ended", "status", outcome.Status)
	outcome.Result = m.status.encode()
	return m.yarn.Finish(ctx, outcome)
}

// abandon gives up the output, and reports whether it had been published
// already, as it has if the previous master died just afterwards.
func (m *master) abandon(ctx context.Context) (published bool, err error) {
	if err := m.staging.Abandon(ctx, m.files, m.number); !errors.Is(err, commit.ErrGone) {
		return false, err
	}
	return m.staging.Published(ctx, m.files)
}

func (m *master) run(ctx context.Context) error {
	if err := m.staging.Claim(ctx, m.files, m.number); errors.Is(err, commit.ErrGone) && m.number > 1 {
		return fmt.Errorf("%w: it was removed, or an earlier master gave the job up and was lost before it said why; `tusker app logs` may have the cause", err)
	} else if err != nil {
		return err
	}
	crashpoint.OutputClaimed.Reach()
	slog.Info("output claimed", "master", m.number)
	data, err := m.files.ReadFile(ctx, m.staging.Path(planFile))
	if err != nil {
		return err
	}
	p, s, err := decodePlan(data)
	if err != nil {
		return err
	}
	scheduler := newScheduler(p, s, m.number)
	past, err := m.recover(ctx, p, s, scheduler)
	if err != nil {
		return fmt.Errorf("recover from the job's history: %w", err)
	}
	if settings.JobRecovery.Get(s) {
		m.history = startHistory(ctx, m.files, m.staging, m.number, past)
		defer m.history.stop()
	}
	results, err := m.runStages(ctx, p, s, scheduler)
	if err != nil {
		return err
	}
	var parts []commit.Part
	for _, r := range results {
		parts = append(parts, commit.Part{Private: stagehost.OutputName(r), Public: p.Parts.name(r.Partition)})
	}
	if parts, err = p.kept(ctx, m.files, parts); err != nil {
		return err
	}
	result := m.ledger.result(p)
	if err := m.staging.Assemble(ctx, m.files, m.number, parts, result.encode()); err != nil {
		return err
	}
	crashpoint.OutputAssembled.Reach()
	slog.Info("output assembled", "parts", len(parts))
	if err := m.staging.Publish(ctx, m.files, m.number); err != nil {
		return err
	}
	crashpoint.OutputPublished.Reach()
	m.status.Result = result
	slog.Info("output published", "path", m.staging.Output)
	return nil
}

// recover takes over what earlier masters had finished, and returns that part
// of their history which still holds.
func (m *master) recover(ctx context.Context, p *plan, s *settings.Settings, scheduler *stage.Scheduler) ([]stagehost.Record, error) {
	if m.number == 1 {
		return nil, nil
	}
	staged, err := m.files.ReadDir(ctx, m.staging.Dir)
	if err != nil {
		return nil, err
	}
	var past []stagehost.Record
	if settings.JobRecovery.Get(s) {
		past = readHistory(ctx, m.files, staged, p)
	}
	private := map[uint64]string{}
	for _, r := range past {
		private[r.File] = stagehost.OutputName(r.Attempt)
	}
	restored, err := m.staging.Disassemble(ctx, m.files, m.number, private)
	if err != nil {
		return nil, err
	}
	exists := map[uint64]bool{0: true}
	for _, id := range restored {
		exists[id] = true
	}
	for _, entry := range staged {
		exists[entry.ID()] = true
	}
	past = slices.DeleteFunc(past, func(r stagehost.Record) bool { return !exists[r.File] })

	gone := map[string]bool{}
	records := make([]stage.Record, len(past))
	for i, r := range past {
		records[i], gone[r.Node] = r.Record, true
		if err := m.ledger.enter(r); err != nil {
			return nil, err
		}
	}
	scheduler.Recover(records)
	for _, n := range m.yarn.Nodes() {
		delete(gone, n.Node.Id)
	}
	for _, node := range slices.Sorted(maps.Keys(gone)) {
		scheduler.NodeLost(node, "its node is gone")
	}
	return past, nil
}

func (m *master) runStages(ctx context.Context, p *plan, s *settings.Settings, scheduler *stage.Scheduler) ([]stage.Attempt, error) {
	forWorkers := *p
	forWorkers.Splits = nil
	description, err := json.Marshal(forWorkers)
	if err != nil {
		return nil, err
	}
	err = stagehost.Run(ctx, m.yarn, m.env, stagehost.Job{
		Scheduler:   scheduler,
		Size:        workerSize(s),
		Launch:      &yarnpb.Launch{Command: []string{programName, workerArgument, p.Name}, Files: m.env.Files},
		Description: description,
		Describe: func(task stage.Attempt, _ stagehost.Worker) ([]byte, error) {
			if task.Stage != mapStage {
				return nil, nil
			}
			return json.Marshal(p.Splits[task.Partition].Pieces)
		},
		Fetcher: shuffle.NewFetcher(m.cluster.Credentials(), m.env.Application, settings.ShuffleTimeout.Get(s)),
		Silence: "timed out: no progress within " + settings.TaskTimeout.Key(),
		Observe: func(records []stagehost.Record) error {
			m.report(p, scheduler, records)
			return m.remember(records)
		},
	})
	if err != nil {
		return nil, err
	}
	return scheduler.Outputs(p.lastStage()), nil
}

func newScheduler(p *plan, s *settings.Settings, master int) *stage.Scheduler {
	var mapTasks []stage.Task
	for _, split := range p.Splits {
		mapTasks = append(mapTasks, stage.Task{Nodes: split.Nodes, Input: split.String()})
	}
	return stage.New([]stage.Stage{
		mapStage: {
			Name: stageNames[mapStage], Tasks: mapTasks, MaxAttempts: settings.MapAttempts.Get(s),
			MaxDropped: len(mapTasks) * settings.MapFailuresPercent.Get(s) / 100, Speculative: settings.MapSpeculative.Get(s),
		},
		reduceStage: {
			Name: stageNames[reduceStage], Parents: []int{mapStage}, Tasks: make([]stage.Task, p.Reducers), MaxAttempts: settings.ReduceAttempts.Get(s),
			MaxDropped: p.Reducers * settings.ReduceFailuresPercent.Get(s) / 100, Speculative: settings.ReduceSpeculative.Get(s),
		},
	}[:p.lastStage()+1], stage.Policy{
		Master:           master,
		TaskTimeout:      settings.TaskTimeout.Get(s),
		MaxNodeFailures:  settings.JobNodeFailures.Get(s),
		Quarantine:       settings.NodeManagerExpiry.Get(s),
		Patience:         patience,
		MaxFetchFailures: settings.FetchFailures.Get(s),
		MaxRollbacks:     maxRollbacks,
		Speculation:      stagehost.Speculation(s),
	})
}

// remember keeps the records that the result, or a later master, depends on.
func (m *master) remember(records []stagehost.Record) error {
	for _, r := range records {
		if !r.Lasting() {
			continue
		}
		r.Cause = firstLine(r.Cause)
		if err := m.ledger.enter(r); err != nil {
			return err
		}
		if m.history != nil {
			m.history.add(r)
		}
	}
	return nil
}

// report logs every record, and passes the recent ones on to the submitter.
func (m *master) report(p *plan, scheduler *stage.Scheduler, records []stagehost.Record) {
	e := Event{
		Application: m.env.Application, Master: m.number,
		MapsDone: scheduler.Completed(mapStage), Maps: len(p.Splits),
		Reduces: p.Reducers,
	}
	if p.lastStage() == reduceStage {
		e.ReducesDone = scheduler.Completed(reduceStage)
	}
	for _, r := range records {
		e.Kind, e.Task, e.Attempt, e.Node, e.Cause = Kind(r.Change), scheduler.Name(r.TaskID), r.Number, r.Node, firstLine(r.Cause)
		m.status.add(e)
		slog.Info("attempt "+string(r.Change), "task", e.Task, "attempt", r.Number, "node", r.Node, "cause", r.Cause)
	}
	m.yarn.SetProgress(&yarnpb.Progress{
		Fraction: float32(e.MapsDone+e.ReducesDone) / float32(e.Maps+e.Reduces),
		Message:  fmt.Sprintf("map %d/%d, reduce %d/%d", e.MapsDone, e.Maps, e.ReducesDone, e.Reduces),
		Detail:   m.status.encode(),
	})
}
