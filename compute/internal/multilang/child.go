package multilang

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tusker/compute/internal/tuples"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
)

const (
	// startPatience is the least that a script gets to load, however short its timeout.
	startPatience = 30 * time.Second
	// The pause before a restart grows from the first to the last, while no child does any work.
	firstRestartPause, lastRestartPause = 100 * time.Millisecond, 10 * time.Second

	maxLogBytes = 16 << 10
	infoLevel   = 2
)

var logLevels = [...]slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}

// child is a process that has answered the handshake. One goroutine reads it.
type child struct {
	*process
	task    *tuples.Task
	script  Script
	log     *slog.Logger
	input   input
	output  *decoder
	pidDir  string
	release func() bool

	// Silence is counted in beats, so that time in which this process did not run is one at most.
	timeout, beat, silent time.Duration
	// onSilence is called after each beat without a message. Its own time is not counted.
	onSilence func()
	unread    *message
	// complaint is the last error that it sent, unless it has done some work since.
	complaint string
	worked    bool
}

// start returns once the child has answered the handshake, and begun to answer first, if that is given.
// Libraries answer the handshake before they run any of their user's code.
func (c *Component) start(t *tuples.Task, s *settings.Settings, first string) (*child, error) {
	timeout := settings.SubprocessTimeout.Get(s)
	k := &child{
		task: t, script: c.script, log: t.Environment().Log.With("component", c.Name, "task", t.ID()),
		input:   input{wakeup: make(chan struct{}, 1)},
		timeout: max(timeout, startPatience), beat: min(time.Second, timeout/4, t.ExtendInterval()),
	}
	var err error
	if k.pidDir, err = os.MkdirTemp("", "tusker-pids-"); err != nil {
		return nil, err
	}
	handshake, err := c.handshake(t, s, k.pidDir)
	if err == nil {
		k.process, err = startProcess(c.script, k.log)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(k.pidDir))
	}
	k.output = newDecoder(k)
	k.goroutines.Go(func() { k.input.write(k.stdin, k.exited) })
	k.release = context.AfterFunc(t.Context(), k.stop)
	if err := k.greet(string(handshake), first); err != nil {
		return nil, fmt.Errorf("%w%s", k.bury(err), c.script.advice(nil))
	}
	k.timeout = timeout
	return k, nil
}

func (k *child) greet(handshake, first string) error {
	k.say(handshake)
	m, err := k.awaitWord()
	if err == nil && m.command != "pid" {
		err = fmt.Errorf("it answered the handshake with %.80q, and not with its pid", m.command)
	}
	if err != nil || first == "" {
		return err
	}
	k.say(first)
	m, err = k.awaitWord()
	k.unread = &m
	return unanswered(first, err)
}

// silence is the error of a child that has hung.
type silence struct {
	limit time.Duration
	after string // the command that it owes an answer to, if that is known
}

func (s silence) Error() string {
	remedy := "; let it flush its output and log during long work, or raise " + settings.SubprocessTimeout.Key()
	if s.after != "" {
		remedy = fmt.Sprintf(" after %.100s, which it must answer with a sync%s", s.after, remedy)
	}
	return fmt.Sprintf("it sent nothing for %v%s", s.limit, remedy)
}

// unanswered adds the command to a silence.
func unanswered(command string, err error) error {
	if hung, is := errors.AsType[silence](err); is {
		return silence{hung.limit, command}
	}
	return err
}

func (k *child) awaitWord() (message, error) {
	for {
		if m, err := k.next(); err != nil || !k.note(&m) {
			return m, err
		}
	}
}

func (k *child) say(text string) {
	k.input.send(func(out []byte) []byte { return append(out, text...) })
}

func (k *child) next() (message, error) {
	if m := k.unread; m != nil {
		k.unread = nil
		return *m, nil
	}
	if !k.output.ready() {
		if k.input.overflowing() {
			return message{}, errors.New(`it does not read the task ids that answer its emits; read them, or send "need_task_ids": false`)
		}
		k.silent = 0
		if err := k.stdout.SetReadDeadline(time.Now().Add(k.beat)); err != nil {
			return message{}, err
		}
	}
	return k.output.next()
}

// Read reads standard output, and fails if a message takes too long.
func (k *child) Read(buffer []byte) (int, error) {
	for {
		n, err := k.stdout.Read(buffer)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if k.silent += k.beat; k.silent > k.timeout {
			return 0, silence{limit: k.timeout}
		}
		if k.onSilence != nil {
			k.onSilence()
		}
		if err := k.stdout.SetReadDeadline(time.Now().Add(k.beat)); err != nil {
			return 0, err
		}
	}
}

// note deals with the messages that are only for people, and reports whether m is one.
func (k *child) note(m *message) bool {
	switch m.command {
	case "log":
		level := slog.LevelInfo
		if m.level >= 0 && m.level < len(logLevels) {
			level = logLevels[m.level]
		}
		k.log.Log(context.Background(), level, "a script's log", "text", yarnpb.Clip(m.text, maxLogBytes))
	case "error":
		k.complaint = yarnpb.Clip(strings.TrimSpace(m.text), tailBytes)
		k.task.Report(errors.New(k.complaint))
	case "metrics":
		k.log.Debug("a script's metric", "name", yarnpb.Clip(m.text, maxLogBytes), "params", yarnpb.Clip(string(m.params), maxLogBytes))
	default:
		return false
	}
	return true
}

func unexpected(m *message) error {
	return fmt.Errorf("it sent the command %.80q, which the protocol does not have here", m.command)
}

// stop gives the script a moment to clean up.
func (k *child) stop() {
	k.signal(syscall.SIGTERM)
	k.exitsSoon()
	k.end()
}

func (k *child) discard() {
	if k.task.Context().Err() != nil {
		k.exitsSoon() // It is being stopped.
	}
	k.release()
	k.end()
	if err := os.RemoveAll(k.pidDir); err != nil {
		k.log.Warn("cannot remove a script's pidDir", "error", err)
	}
}

// bury ends a child whose reading has failed with cause, and returns the whole story.
func (k *child) bury(cause error) error {
	if errors.Is(cause, io.EOF) {
		if cause = errors.New("it closed its standard output"); k.exitsSoon() {
			cause = fmt.Errorf("it ended with %s", k.state)
		}
	}
	k.discard()
	story := ""
	if k.complaint != "" {
		story += "\nits last error: " + k.complaint
	}
	if tail := bytes.TrimSpace(k.tail); len(tail) > 0 {
		story += "\nits standard error ends: " + string(tail)
	}
	return fmt.Errorf("`%.200s`: %w%s", strings.Join(k.script.Command, " "), cause, story)
}

// supervise serves a task's children, one after another, until the task is to stop. serve
// returns why a child is of no more use, and mourn is told once that child is gone.
func supervise(k *child, start func() (*child, error), serve func(*child) error, mourn func(error)) {
	t, pauses := k.task, backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstRestartPause, lastRestartPause
	for {
		began := time.Now()
		err := serve(k)
		if t.Context().Err() != nil {
			k.discard() // A bolt's goroutine may still be using what bury reads.
			return
		}
		mourn(fmt.Errorf("restarting %w", k.bury(err)))
		if k.worked || time.Since(began) > lastRestartPause {
			pauses.Reset()
		}
		for k = nil; k == nil; {
			if wakeup.After(t.Context(), pauses.NextBackOff()) != nil {
				return
			}
			if k, err = start(); err != nil && t.Context().Err() == nil {
				t.Report(fmt.Errorf("cannot restart: %w", err))
			}
		}
	}
}
