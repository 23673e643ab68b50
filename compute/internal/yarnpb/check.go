package yarnpb

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
)

const (
	// These keep sums over a whole cluster far from overflow.
	maxMemoryMiB = 1 << 32
	maxVcores    = 1 << 20
	// This keeps a listing of every application within one message.
	maxLabelBytes    = 1 << 10
	maxFileNameBytes = 1 << 10
)

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Check refuses a size that no container can have.
func (r *Resources) Check() error {
	if r.GetMemoryMib() < 1 || r.GetMemoryMib() > maxMemoryMiB || r.GetVcores() < 0 || r.GetVcores() > maxVcores {
		return fmt.Errorf("a container cannot have %d MiB and %d vcores: give it 1 to %d MiB and 0 to %d vcores",
			r.GetMemoryMib(), r.GetVcores(), int64(maxMemoryMiB), maxVcores)
	}
	return nil
}

// Check refuses a launch that no node could carry out.
func (l *Launch) Check() error {
	if len(l.GetCommand()) == 0 || l.Command[0] == "" {
		return errors.New("the container has no command")
	}
	if _, err := proto.Marshal(l); err != nil {
		return errors.New("the container's command, environment and file names must be UTF-8: pass other bytes in a file")
	}
	for name := range l.Environment {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return fmt.Errorf("%q cannot name an environment variable", name)
		}
	}
	names := make(map[string]bool, len(l.Files))
	for _, file := range l.Files {
		name := filepath.Clean(file.GetName())
		switch {
		case len(name) > maxFileNameBytes:
			return fmt.Errorf("the file name %.80q... takes over %d bytes: shorten it", name, maxFileNameBytes)
		case !filepath.IsLocal(name) || name == ".":
			return fmt.Errorf("the file name %q is not inside the container's working directory", file.GetName())
		case names[name]:
			return fmt.Errorf("two files are named %q: rename one", name)
		case l.Hadoop == nil && (!sha256Pattern.MatchString(file.GetSha256()) || file.GetSize() < 0):
			return fmt.Errorf("the file %q lacks its size or its SHA-256 in lower-case hex", name)
		}
		names[name] = true
	}
	for name := range names {
		// The outer one may be a link into a tree that other containers share.
		for outer := filepath.Dir(name); outer != "."; outer = filepath.Dir(outer) {
			if names[outer] {
				return fmt.Errorf("the file %q would lie inside %q: rename one", name, outer)
			}
		}
	}
	return nil
}

// Check refuses a submission that is malformed or too large.
func (s *Submission) Check() error {
	if size := proto.Size(s); size > MaxSubmissionBytes {
		return fmt.Errorf("the submission takes %d bytes, over the limit of %d: pass large arguments as files", size, MaxSubmissionBytes)
	}
	if err := CheckApplicationID(s.GetId()); err != nil {
		return err
	}
	if len(s.Name+s.Type+s.User+s.Queue+strings.Join(s.Tags, ",")) > maxLabelBytes {
		return fmt.Errorf("the application's name, type, user, queue and tags take over %d bytes together: shorten them", maxLabelBytes)
	}
	if !utf8.ValidString(strings.Join(append([]string{s.Name, s.Type, s.User, s.Queue, s.Scratch}, s.Tags...), " ")) {
		return errors.New("the application's name, type, user, queue, tags and scratch folder must be UTF-8")
	}
	if s.Scratch != "" && (!path.IsAbs(s.Scratch) || path.Clean(s.Scratch) == "/") {
		return fmt.Errorf("the scratch folder %q is not an absolute path below the root", Clip(s.Scratch, 80))
	}
	if s.TaskSize != nil {
		if err := s.TaskSize.Check(); err != nil {
			return err
		}
	}
	if s.Plain && s.Supervised || s.Unmanaged && (s.Plain || s.Supervised || s.MasterSize != nil) {
		return errors.New("a master is at most one of plain, supervised and unmanaged, and an unmanaged one has no size")
	}
	if s.Hadoop != (s.Master.GetHadoop() != nil) || s.Hadoop && (s.Plain || s.Supervised || s.Unmanaged) {
		return errors.New("a master of Hadoop's, and no other, has a launch of Hadoop's, and it is neither plain, supervised nor unmanaged")
	}
	if s.Unmanaged {
		return nil
	}
	if err := s.MasterSize.Check(); err != nil {
		return err
	}
	return s.Master.Check()
}
