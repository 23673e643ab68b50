package fsshell

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"unicode"

	"tusker/blockstore"
)

// shell is one run of one verb.
type shell struct {
	ctx   context.Context
	stop  context.CancelFunc // ends the run, and silences the failures that follow
	name  string
	flags flags

	ownUnfinished string // how the names of this run's unfinished files start

	in  io.Reader
	out *bufio.Writer // its first error is reported by finish

	connect  func() (*blockstore.Client, error)
	clusters map[string]*cluster // by host:port; "" is ours

	mu       sync.Mutex // transfers report from many goroutines
	messages io.Writer
	failed   atomic.Bool
	warned   sync.Once
	progress *progress // nil unless a bar is showing
}

// errFalse is an exit status of 1 that needs no words.
var errFalse = errors.New("false")

func newShell(ctx context.Context, in io.Reader, out, messages io.Writer, connect func() (*blockstore.Client, error)) *shell {
	s := &shell{name: "fs", in: in, out: bufio.NewWriter(out), messages: messages, connect: connect, clusters: map[string]*cluster{}}
	s.ownUnfinished = unfinishedPrefix + rand.Text()[:unfinishedIDLength]
	s.ctx, s.stop = context.WithCancel(ctx)
	return s
}

// finish reports what is left to report, and returns the exit status.
func (s *shell) finish(err error) int {
	defer s.stop()
	if flushErr := s.flush(); err == nil && !s.failed.Load() {
		err = flushErr
	}
	if !errors.Is(err, errFalse) {
		s.report(err)
	}
	for _, c := range s.clusters {
		s.report(c.Close())
	}
	if _, ok := errors.AsType[usageError](err); ok {
		return exitUsage
	}
	if s.failed.Load() || err != nil || s.ctx.Err() != nil {
		return exitFailure
	}
	return 0
}

func (s *shell) printf(format string, args ...any) { fmt.Fprintf(s.out, format, args...) }

// flush also returns the failure of any earlier write.
func (s *shell) flush() error { return item{shown: "standard output"}.wrap(s.out.Flush()) }

// say prints one line on standard error.
func (s *shell) say(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintln(s.messages, printable(fmt.Sprintf(format, args...)))
}

// report prints err, if any, and lets the verb go on to its next path, unless
// every other path would only wait for the same failure.
func (s *shell) report(err error) {
	if err == nil || s.ctx.Err() != nil {
		return
	}
	s.say("%s: %v", s.name, err)
	s.failed.Store(true)
	if errors.Is(err, blockstore.ErrUnavailable) {
		s.stop()
	}
}

// pathError is a failure in the form that Hadoop prints.
type pathError struct {
	shown string
	err   error
}

func (e *pathError) Unwrap() error { return e.err }

func (e *pathError) Error() string { return fmt.Sprintf("`%s': %s", e.shown, reason(e.err)) }

// phrases are Hadoop's words, which scripts look for. ErrNotEmpty comes before
// ErrExist, which the system's version of it also matches.
var phrases = []struct {
	text   string
	errors []error
}{
	{"Directory is not empty", []error{blockstore.ErrNotEmpty}},
	{"Is not a directory", []error{blockstore.ErrNotDir, syscall.ENOTDIR}},
	{"Is a directory", []error{blockstore.ErrIsDir, syscall.EISDIR}},
	{"No such file or directory", []error{fs.ErrNotExist}},
	{"File exists", []error{fs.ErrExist}},
}

// reason words err for a line that already names the path.
func reason(err error) string {
	for _, phrase := range phrases {
		if slices.ContainsFunc(phrase.errors, func(known error) bool { return errors.Is(err, known) }) {
			return phrase.text
		}
	}
	switch e := err.(type) { //nolint:errorlint // only an outermost wrapper repeats the path
	case *fs.PathError:
		return e.Err.Error()
	case *os.LinkError:
		return e.Err.Error()
	}
	return err.Error()
}

// printable keeps a name from breaking its line or steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return '?'
	}, text)
}

// stdin returns standard input as a reader that an interrupt can wake.
func (s *shell) stdin() io.ReadCloser {
	reader, writer := io.Pipe()
	context.AfterFunc(s.ctx, func() { writer.CloseWithError(s.ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, s.in)
		// Ctrl-C also ends the command that feeds us, which is no true end of input.
		writer.CloseWithError(cmp.Or(err, s.ctx.Err()))
	}()
	return reader
}
