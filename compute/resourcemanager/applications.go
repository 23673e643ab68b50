package resourcemanager

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"tusker/compute/internal/yarnpb"
)

type application struct {
	record     *yarnpb.StoredApplication
	attempt    *attempt              // nil while it waits for a master
	containers map[string]*container // of all attempts
	progress   *yarnpb.Progress

	acceptedSize *yarnpb.Resources // of a task, if not the submission's

	revision int
	changed  signal // for its submitter and its master

	traces         map[int32][]byte // by attempt
	tracesGathered bool
}

func (a *application) id() string { return a.record.Submission.Id }

func (a *application) live() bool { return !a.record.State.Ended() }

func (a *application) touch() {
	a.revision++
	a.changed.raise()
}

func (s *state) save(a *application) {
	s.unsaved[a.id()] = true
	a.touch()
}

func (s *state) application(id string) (*application, error) {
	if a := s.applications[id]; a != nil {
		return a, nil
	}
	return nil, status.Error(codes.NotFound, yarnpb.Clip(id, 80))
}

func (s *state) newApplicationID() string {
	s.lastApplication++
	return yarnpb.ApplicationID(s.clusterTimestamp, s.lastApplication)
}

// issued reports whether id can no longer come from newApplicationID.
func (s *state) issued(id string) bool {
	var timestamp, sequence int64
	_, err := fmt.Sscanf(id, "application_%d_%d", &timestamp, &sequence)
	return err == nil && (timestamp < s.clusterTimestamp || timestamp == s.clusterTimestamp && sequence <= s.lastApplication)
}

func (s *state) submit(submission *yarnpb.Submission, storeIsFull bool) error {
	if err := submission.Check(); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	switch earlier := s.applications[submission.Id]; {
	case earlier != nil && earlier.record.Submission.User != submission.User:
		return status.Errorf(codes.InvalidArgument, "another user has taken the id %s: submit again", submission.Id)
	case earlier != nil:
		return nil
	case !s.issued(submission.Id):
		return status.Errorf(codes.InvalidArgument, "%s was not handed out by this cluster: ask for a new id", submission.Id)
	case storeIsFull:
		return status.Error(codes.ResourceExhausted, "etcd is nearly full: delete files, or raise tusker.etcd.quota")
	case len(s.applications)-len(s.ended) >= s.policy.maxApplications:
		return status.Errorf(codes.ResourceExhausted,
			"%d applications are waiting or running: submit later, or raise yarn.scheduler.capacity.maximum-applications", s.policy.maxApplications)
	}
	if err := s.checkQueue(queueOf(submission)); err != nil {
		return err
	}
	if err := s.scheduler.CheckApplication(sizeOf(submission.MasterSize), sizeOf(submission.TaskSize)); err != nil && s.knowsAllNodes() {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	record := &yarnpb.StoredApplication{Version: firstVersion, Submission: submission, State: yarnpb.State_STATE_ACCEPTED, SubmittedUnixMs: s.now.UnixMilli()}
	if submission.Hadoop {
		record.Version = hadoopVersion
	} else if submission.Unmanaged || submission.Supervised {
		record.Version = driversVersion
	}
	if submission.Unmanaged {
		record.Attempts = []*yarnpb.Attempt{{Number: 1, StartedUnixMs: record.SubmittedUnixMs}}
	}
	s.save(s.restore(record))
	s.log.Info("application submitted", "application", submission.Id, "name", submission.Name, "user", submission.User)
	return nil
}

// restore takes up an application from where its record leaves it.
func (s *state) restore(record *yarnpb.StoredApplication) *application {
	a := &application{record: record, containers: map[string]*container{}}
	s.applications[a.id()] = a
	if !a.live() {
		s.ended = append(s.ended, a)
		return a
	}
	s.scheduler.AddApplication(a.id(), queueOf(record.Submission), sizeOf(record.Submission.TaskSize))
	if last := a.lastAttempt(); last != nil && last.Exit == nil {
		s.inheritAttempt(a, last)
	} else if !a.awaitsSupervisor() {
		s.askForMaster(a)
	}
	return a
}

func (s *state) kill(id, reason string) (*yarnpb.Report, error) {
	a, err := s.application(id)
	if err != nil {
		return nil, err
	}
	if a.live() {
		a.attempt = nil
		s.end(a, yarnpb.State_STATE_KILLED, &yarnpb.Outcome{Status: yarnpb.FinalStatus_FINAL_STATUS_KILLED, Diagnostics: reason})
	}
	return s.report(a), nil
}

// end records an application's last state and stops its containers, except the
// master of an attempt that the caller has left in place.
func (s *state) end(a *application, final yarnpb.State, outcome *yarnpb.Outcome) {
	outcome.Diagnostics = yarnpb.Clip(outcome.Diagnostics, yarnpb.MaxDiagnosticsBytes)
	submission := proto.CloneOf(a.record.Submission)
	submission.Master = nil
	if final == yarnpb.State_STATE_FINISHED {
		submission.Scratch = ""
	} else if a.record.Hadoop = nil; submission.Scratch != "" {
		s.littered.raise()
	}
	a.record.Submission, a.record.State, a.record.Outcome, a.record.FinishedUnixMs = submission, final, outcome, s.now.UnixMilli()
	s.save(a)
	s.log.Info("application ended", "application", a.id(), "status", outcome.Status)

	for _, c := range inKeyOrder(a.containers) {
		if a.attempt == nil || c != a.attempt.master {
			s.release(c)
		}
	}
	s.scheduler.RemoveApplication(a.id())
	s.scheduleDue = true
	for _, n := range s.nodes {
		if slices.Contains(n.report.GetApplications(), a.id()) {
			n.changed.raise()
		}
	}
	s.ended = append(s.ended, a)
	s.shelveTraces(a)
	s.trimHistory()
}

func (s *state) trimHistory() {
	for len(s.ended) > s.policy.history {
		s.save(s.ended[0])
		delete(s.applications, s.ended[0].id())
		s.ended = slices.Delete(s.ended, 0, 1)
	}
}

func (s *state) summary(a *application) *yarnpb.Report {
	record, submission := a.record, a.record.Submission
	report := &yarnpb.Report{
		Id: submission.Id, Name: submission.Name, Type: submission.Type, User: submission.User, Queue: queueOf(submission), Tags: submission.Tags,
		State: record.State, SubmittedUnixMs: record.SubmittedUnixMs, FinishedUnixMs: record.FinishedUnixMs,
		Progress: &yarnpb.Progress{Fraction: a.progress.GetFraction()},
		Waiting:  s.scheduler.Waiting(a.id()),
		Hadoop:   submission.Hadoop,
	}
	if record.Hadoop.GetUrl() != "" {
		report.Url = s.proxyURL(a)
	}
	if a.awaitsSupervisor() {
		report.Waiting = "its driver has failed, and a spark-master has yet to restart it"
	}
	if record.Outcome != nil {
		report.Outcome = &yarnpb.Outcome{Status: record.Outcome.Status}
	}
	return report
}

func (s *state) summaries() (reports []*yarnpb.Report) {
	for _, a := range slices.SortedFunc(maps.Values(s.applications), func(a, b *application) int { return bySubmission(a.record, b.record) }) {
		reports = append(reports, s.summary(a))
	}
	return reports
}

func (s *state) report(a *application) *yarnpb.Report {
	report := s.summary(a)
	report.Outcome, report.Progress = a.record.Outcome, a.progress
	for _, attempt := range a.record.Attempts {
		report.Attempts = append(report.Attempts, proto.CloneOf(attempt))
	}
	for _, c := range inKeyOrder(a.containers) {
		if c.exit == nil {
			report.Containers = append(report.Containers, c.Container)
		}
	}
	// The reason for waiting changes with other applications' doings.
	report.Revision = fmt.Sprintf("%d.%d.%x", s.epoch, a.revision, crc32.ChecksumIEEE([]byte(report.Waiting)))
	return report
}
