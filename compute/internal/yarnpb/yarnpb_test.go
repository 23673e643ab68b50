package yarnpb

import (
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestIDsAreSpelledAsInYARN(t *testing.T) {
	application := ApplicationID(1700000000000, 7)
	c := &Container{Id: ContainerID(3, application, 1, 2), Application: application, Size: &Resources{MemoryMib: 1}}
	if c.Id != "container_e03_1700000000000_0007_01_000002" || c.Check() != nil || CheckApplicationID(application) != nil {
		t.Errorf("%v: %v", c, c.Check())
	}
	if c.Application = ApplicationID(1700000000000, 8); c.Check() == nil {
		t.Error("a container passed for another application's")
	}
}

func FuzzCheckedNamesStayInTheirFolder(f *testing.F) {
	f.Add("application_1_0001", "container_e01_1_0001_01_000001", "a/../../b")
	f.Add("application_1_0001/..", "container_e01_1_0001_01_000001\n/..", "/etc")
	f.Fuzz(func(t *testing.T, application, container, name string) {
		c := &Container{Id: container, Application: application, Size: &Resources{MemoryMib: 1}}
		launch := &Launch{Command: []string{"true"}, Files: []*File{{Name: name, Sha256: strings.Repeat("0", 64)}}}
		for _, checked := range []struct {
			name string
			err  error
		}{{application, CheckApplicationID(application)}, {container, c.Check()}, {name, launch.Check()}} {
			if checked.err == nil && !strings.HasPrefix(filepath.Join("/folder", checked.name), "/folder/") {
				t.Errorf("%q was accepted", checked.name)
			}
		}
	})
}

func FuzzClip(f *testing.F) {
	f.Add(strings.Repeat("é\xff", 20))
	f.Add("short")
	f.Fuzz(func(t *testing.T, text string) {
		const limit = 16
		got := Clip(text, limit)
		if len(got) > limit || !utf8.ValidString(got) || len(text) <= limit && utf8.ValidString(text) && got != text {
			t.Errorf("Clip(%q) = %q", text, got)
		}
	})
}

func TestASubmissionThatCouldNotBeStoredIsRefused(t *testing.T) {
	s := &Submission{Id: "application_1700000000000_0007", Unmanaged: true, User: "ren\xe9"}
	if err := s.Check(); err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("got %v", err)
	}
}
