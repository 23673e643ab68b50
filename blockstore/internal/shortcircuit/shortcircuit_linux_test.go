package shortcircuit

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileWith(t *testing.T, content string) *os.File {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	file, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func newMailbox(t *testing.T) *Mailbox {
	m, err := NewMailbox()
	must(t, err)
	t.Cleanup(m.Close)
	return m
}

func TestLentFileOutlivesItsNameAndItsLender(t *testing.T) {
	m, file := newMailbox(t), fileWith(t, "0123456789")
	identity, err := Lend(file, m.Address)
	must(t, err)
	must(t, errors.Join(os.Remove(file.Name()), file.Close()))
	lent, err := m.Take(identity)
	must(t, err)
	defer lent.Close()

	got := make([]byte, 4)
	if err := lent.ReadCached(got, 3); errors.Is(err, unix.EOPNOTSUPP) {
		t.Skip("the temporary folder's file system cannot read without waiting")
	} else if err != nil || string(got) != "3456" {
		t.Errorf("read %q, %v", got, err)
	}
	if err := lent.ReadCached(got, 7); !errors.Is(err, errNotCached) {
		t.Errorf("a read past the end gave %v", err)
	}
}

func TestAnotherFileIsNotTaken(t *testing.T) {
	m := newMailbox(t)
	if _, err := m.Take(Identity{}); !errors.Is(err, unix.EAGAIN) {
		t.Errorf("an empty mailbox gave %v", err)
	}
	_, err := Lend(fileWith(t, "same"), m.Address)
	must(t, err)
	identity, err := Lend(fileWith(t, "same"), m.Address)
	must(t, err)
	if _, err := m.Take(identity); !errors.Is(err, errStranger) {
		t.Errorf("a stranger's file gave %v", err)
	}
}

func TestLendingNeverWaits(t *testing.T) {
	file := fileWith(t, "")
	if _, err := Lend(file, Address{}); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("lending to nobody gave %v", err)
	}
	m := newMailbox(t)
	for range 100_000 {
		if _, err := Lend(file, m.Address); err != nil {
			return
		}
	}
	t.Error("the mailbox never filled")
}
