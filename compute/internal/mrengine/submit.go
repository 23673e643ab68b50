package mrengine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"tusker/blockstore"
	"tusker/compute/internal/commit"
	"tusker/compute/internal/stagehost"
	"tusker/compute/internal/submission"
	"tusker/compute/internal/textinput"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/settings"
)

const (
	// programName is the shipped binary's name in a container.
	programName = "tusker-job"
	// cleanUpTimeout bounds what is done after the caller's context has ended.
	cleanUpTimeout = 30 * time.Second
)

// Submission is a job to run, and who is to hear of it.
type Submission struct {
	Name     string // with Args, what a Builder makes Job from
	Args     []byte
	Job      Job
	Cluster  *coord.Cluster
	Settings *settings.Settings
	// Files and Archives are shipped to the tasks; see yarnclient.ShipAll.
	Files, Archives []string
	// Detach makes Submit return once the cluster has accepted the job.
	Detach   bool
	Progress io.Writer   // may be nil
	Watch    func(Event) // may be nil
}

type submitter struct {
	Submission
	files   *blockstore.Client
	yarn    *yarnclient.Client
	program yarnclient.Parcel
	printer printer
	result  *Result // as the last master told it
}

// Submit runs a job and returns no error if and only if its output was published,
// unless the cluster cannot be reached to find out. If ctx ends, the job is killed.
func Submit(ctx context.Context, submission Submission) (Result, error) {
	self, err := os.Executable()
	if err != nil {
		return Result{}, err
	}
	program := yarnclient.Pack(self)
	files, err := blockstore.NewClient(submission.Cluster, blockstore.Options{Settings: submission.Settings})
	if err != nil {
		return Result{}, err
	}
	defer files.Close()
	yarn, err := yarnclient.New(submission.Cluster)
	if err != nil {
		return Result{}, err
	}
	defer yarn.Close()
	s := &submitter{Submission: submission, files: files, yarn: yarn, program: program, printer: newPrinter(submission.Progress)}
	defer s.printer.Erase()
	return s.run(ctx)
}

func (s *submitter) run(ctx context.Context) (Result, error) {
	began := time.Now()
	p, application, err := s.plan(ctx)
	if err != nil {
		return Result{}, err
	}
	if err = s.stage(ctx, p, application); err != nil {
		return Result{}, errors.Join(err, s.discard(ctx, p.Staging))
	}
	report, err := s.await(ctx, p, application)
	if s.Detach && err == nil {
		return Result{Application: application.Id}, nil
	}
	if !report.Succeeded() {
		err = s.settle(ctx, p.Staging, application.Id, report, err)
	}
	if err != nil {
		return Result{Application: application.Id}, err
	}
	if s.result == nil {
		ctx, cancel := afterwards(ctx)
		defer cancel()
		s.result = readResult(ctx, s.files, p.Staging)
	}
	s.result.Application = application.Id
	s.printer.result(s.result)
	s.printer.Println(fmt.Sprintf("%s wrote %s in %v", application.Id, p.Staging.Output, time.Since(began).Round(time.Millisecond)))
	return *s.result, nil
}

// plan checks the job and decides its shape, leaving nothing in the file system
// but what is shipped.
func (s *submitter) plan(ctx context.Context) (*plan, *yarnpb.Submission, error) {
	if len(s.Job.Inputs) == 0 || s.Job.Output == "" {
		return nil, nil, fmt.Errorf("job %s needs an input and an output path", s.Name)
	}
	if err := commit.CheckFree(ctx, s.files, s.Job.Output); err != nil {
		return nil, nil, err
	}
	blocks, err := textinput.Find(ctx, s.files, s.Job.Inputs, s.Job.Recursive || settings.RecursiveInput.Get(s.Settings))
	if err != nil {
		return nil, nil, err
	}
	if err := submission.CheckPlatform(ctx, s.Cluster); err != nil {
		return nil, nil, err
	}
	nodes, err := s.yarn.Nodes(ctx)
	if err != nil {
		return nil, nil, err
	}
	p := &plan{Version: planVersion, Name: s.Name, Args: s.Args, Settings: s.Settings.Map()}
	if p.Parts, err = newPartFormat(s.Job, s.Settings); err != nil {
		return nil, nil, err
	}
	if err := p.divide(blocks, s.Job, stagehost.Slots(nodes, workerSize(s.Settings)), s.Settings); err != nil {
		return nil, nil, err
	}
	if s.Job.Keys != nil && p.Reducers > 1 {
		if err := p.sampleBounds(ctx, s.files, s.Job, blocks); err != nil {
			return nil, nil, err
		}
	}
	application, err := s.describe(ctx, p, len(blocks))
	return p, application, err
}

func (s *submitter) describe(ctx context.Context, p *plan, blocks int) (*yarnpb.Submission, error) {
	shipped, err := yarnclient.ShipAll(ctx, s.files, s.Files, s.Archives)
	if err != nil {
		return nil, err
	}
	for _, file := range shipped {
		p.Shipped = append(p.Shipped, file.Name)
	}
	program, err := s.program.Ship(ctx, s.files, programName)
	if err != nil {
		return nil, err
	}
	id, err := s.yarn.NewApplication(ctx)
	return &yarnpb.Submission{
		Id: id, Name: cmp.Or(settings.JobName.Get(s.Settings), s.Name), Type: "MAPREDUCE", User: s.files.User(), Queue: settings.JobQueue.Get(s.Settings),
		Master:      &yarnpb.Launch{Files: append(shipped, program)},
		MasterSize:  &yarnpb.Resources{MemoryMib: int64(settings.JobMasterMemory.Get(s.Settings) + blocks/1024)},
		TaskSize:    workerSize(s.Settings),
		MaxAttempts: int32(settings.JobMasterAttempts.Get(s.Settings)),
	}, err
}

// stage stores the plan. The master is told of the staging folder directly,
// because it must find the job's fate even after the plan has been removed.
func (s *submitter) stage(ctx context.Context, p *plan, application *yarnpb.Submission) (err error) {
	if p.Staging, err = commit.Prepare(ctx, s.files, s.Job.Output, application.Id); err != nil {
		return err
	}
	application.Scratch = p.Staging.Dir
	staging, err := json.Marshal(p.Staging)
	if err != nil {
		return err
	}
	application.Master.Command = []string{programName, masterArgument, string(staging)}
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.files.WriteFile(ctx, p.Staging.Path(planFile), data, blockstore.CreateOptions{Perm: 0o600, Policy: blockstore.Replicated})
}

func (s *submitter) await(ctx context.Context, p *plan, application *yarnpb.Submission) (*yarnpb.Report, error) {
	if err := s.yarn.Submit(ctx, application); err != nil {
		return nil, err
	}
	f := follower{tell: s.tell, last: Event{Application: application.Id, Maps: len(p.Splits), Reduces: p.Reducers}}
	f.tellAboutJob(Submitted, "", "")
	if s.Detach {
		return nil, nil
	}
	report, err := s.yarn.Wait(ctx, application.Id, f.follow)
	s.result = f.result
	return report, err
}

func (s *submitter) tell(e Event) {
	s.printer.event(e)
	if s.Watch != nil {
		s.Watch(e)
	}
}

func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
}

func (s *submitter) discard(ctx context.Context, staging commit.Staging) error {
	ctx, cancel := afterwards(ctx)
	defer cancel()
	// If the folder could not be made, the reason has been given already.
	if _, err := s.files.Stat(ctx, staging.Dir); err != nil {
		return nil
	}
	return staging.Discard(ctx, s.files)
}

// settle ends a job that was not seen to succeed, and returns its error. A
// master may have published just before it was lost or killed, so the file
// system has the last word.
func (s *submitter) settle(ctx context.Context, staging commit.Staging, id string, report *yarnpb.Report, failure error) error {
	interrupted := context.Cause(ctx)
	ctx, cancel := afterwards(ctx)
	defer cancel()
	switch {
	case report.GetOutcome().GetStatus() == yarnpb.FinalStatus_FINAL_STATUS_KILLED:
		failure = fmt.Errorf("%s was killed: %s", id, report.Outcome.Diagnostics)
	case report != nil:
		failure = fmt.Errorf("%s failed: %s", id, report.GetOutcome().GetDiagnostics())
	case interrupted != nil:
		failure = fmt.Errorf("%s was killed: %w", id, interrupted)
		// If the resourcemanager cannot be told, losing its staging folder ends the job.
		_, _ = s.yarn.Kill(ctx, id, "its submitter was interrupted")
	case !errors.Is(failure, yarnclient.ErrRefused):
		return fmt.Errorf("%s may still be running: %w", id, failure)
	}
	published := false
	err := staging.Discard(ctx, s.files)
	if err == nil {
		published, err = staging.Published(ctx, s.files)
	}
	if err != nil {
		return fmt.Errorf("%w; cleaning up failed too: %w", failure, err)
	}
	if published {
		return nil
	}
	return failure
}
