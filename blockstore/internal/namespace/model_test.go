package namespace

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tusker/blockstore/hadooprpc"
)

// model is the namespace at its simplest: a map from each path to what is there.
type model map[string]*modelEntry

type modelEntry struct {
	dir, open   bool
	length      int64
	replication int
	note        string // an extended attribute
}

func beneath(p, top string) bool {
	return p == top || strings.HasPrefix(p, strings.TrimSuffix(top, "/")+"/")
}

// blocked reports whether a file is in the middle of a path.
func (m model) blocked(p string) bool {
	for p != "/" {
		if p = path.Dir(p); m[p] != nil && !m[p].dir {
			return true
		}
	}
	return false
}

func (m model) usage(top string) (u Usage) {
	for p, e := range m {
		if beneath(p, top) && e.dir {
			u.Directories++
		} else if beneath(p, top) {
			u = u.plus(Usage{Files: 1, Length: e.length})
		}
	}
	return u
}

func (m model) add(p string, e modelEntry) {
	for m[p] = &e; m[path.Dir(p)] == nil; p = path.Dir(p) {
		m[path.Dir(p)] = &modelEntry{dir: true}
	}
}

// move moves a subtree, or removes it if to is empty.
func (m model) move(from, to string) {
	for p, e := range maps.Clone(m) {
		if beneath(p, from) {
			if delete(m, p); to != "" {
				m[to+p[len(from):]] = e
			}
		}
	}
}

// fileClass is the refusal of a call that needs a closed file.
func (m model) fileClass(p string, ifDir, ifOpen hadooprpc.Class) hadooprpc.Class {
	switch e := m[p]; {
	case m.blocked(p):
		return accessControl
	case e == nil:
		return fileNotFound
	case e.dir:
		return ifDir
	case e.open:
		return ifOpen
	}
	return ""
}

// machine drives a leader and the model alike. A standby replays the journal or
// loads an image now and then, and sometimes takes over.
type machine struct {
	model    model
	leader   *fixture
	standby  *Namespace
	replayed int
	calls    int32

	// snapshot was taken after snapshotAt records, and is written some steps later.
	snapshot     *Snapshot
	snapshotAt   int
	snapshotDump []string
}

func (m *machine) path(t *rapid.T) string {
	p := "/"
	if rapid.IntRange(0, 5).Draw(t, "from the root") > 0 {
		p = rapid.SampledFrom(slices.Sorted(maps.Keys(m.model))).Draw(t, "known")
	}
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab", "é"}), 0, 2).Draw(t, "names")
	return path.Join(p, path.Join(names...))
}

// target is a path that is mostly a file's.
func (m *machine) target(t *rapid.T) string {
	files := slices.DeleteFunc(slices.Sorted(maps.Keys(m.model)), func(p string) bool { return m.model[p].dir })
	if len(files) == 0 || rapid.IntRange(0, 4).Draw(t, "any path") == 0 {
		return m.path(t)
	}
	return rapid.SampledFrom(files).Draw(t, "file")
}

// expect runs a call, which must fail with the class, or succeed if that is empty, and reports which.
func (m *machine) expect(t *rapid.T, want hadooprpc.Class, do func(*Tx) error) bool {
	err := m.leader.as(root, func(tx *Tx) error {
		err := do(tx)
		if m.calls++; err == nil {
			tx.Remember(CallID{Number: m.calls}, []byte("done"))
		}
		return err
	})
	if got := hadooprpc.ClassOf(err); got != want {
		t.Fatalf("got %q (%v), want %q", got, err, want)
	}
	return err == nil
}

func (m *machine) Mkdirs(t *rapid.T) {
	p, parents := m.path(t), rapid.Bool().Draw(t, "parents")
	var want hadooprpc.Class
	switch e := m.model[p]; {
	case m.model.blocked(p):
		want = parentNotDirectory
	case e != nil && !e.dir:
		want = fileAlreadyExists
	case !parents && m.model[path.Dir(p)] == nil:
		want = fileNotFound
	}
	if m.expect(t, want, func(tx *Tx) error { return tx.Mkdirs(p, 0o755, parents) }) && m.model[p] == nil {
		m.model.add(p, modelEntry{dir: true})
	}
}

// finish writes to an open file, and then closes it or leaves it synced.
func (m *machine) finish(t *rapid.T, p string) {
	bytes, leave := rapid.Int64Range(0, 35).Draw(t, "bytes"), rapid.IntRange(0, 3).Draw(t, "close") == 0
	m.expect(t, "", func(tx *Tx) error {
		h := Handle{Path: p, Holder: "writer"}
		last, err := fill(tx, h, bytes)
		if leave {
			return cmp.Or(err, tx.Sync(h, last.Length))
		}
		return cmp.Or(err, tx.Complete(h, last))
	})
	m.model[p].length += bytes
	m.model[p].open = leave
}

func (m *machine) Create(t *rapid.T) {
	p, o := m.path(t), createOptions("writer")
	o.Overwrite = rapid.Bool().Draw(t, "overwrite")
	var want hadooprpc.Class
	switch e := m.model[p]; {
	case m.model.blocked(p):
		want = parentNotDirectory
	case e != nil && e.open && !o.Overwrite:
		want = alreadyBeingCreated
	case e != nil && (e.dir || !o.Overwrite):
		want = fileAlreadyExists
	}
	if m.expect(t, want, func(tx *Tx) error { _, err := tx.Create(p, o); return err }) {
		m.model.add(p, modelEntry{replication: o.Replication})
		m.finish(t, p)
	}
}

// Crowd makes more inodes than a page holds, and than a delete frees at once.
func (m *machine) Crowd(t *rapid.T) {
	if m.calls%8 != 0 || m.model["/crowd"] != nil {
		return
	}
	m.expect(t, "", func(tx *Tx) error {
		for i := range 150 {
			p := fmt.Sprint("/crowd/", i%2, "/", i)
			must(t, put(tx, p, 1))
			m.model.add(p, modelEntry{length: 1, replication: 2})
		}
		if rapid.Bool().Draw(t, "delete") {
			m.model.move("/crowd", "")
			_, err := tx.Delete("/crowd", true)
			return err
		}
		return nil
	})
}

func (m *machine) Append(t *rapid.T) {
	p := m.target(t)
	want := m.model.fileClass(p, fileAlreadyExists, alreadyBeingCreated)
	if m.expect(t, want, func(tx *Tx) error { _, err := tx.Append(p, "writer", false, onTwoNodes); return err }) {
		m.finish(t, p)
	}
}

// recoverAll plays the datanodes' part in every recovery that is due.
func recoverAll(tx *Tx) {
	for _, id := range tx.Recovering() {
		r, _ := tx.BeginRecovery(id)
		tx.EndRecovery(r, r.Block.Length, nil)
	}
}

func (m *machine) RecoverLease(t *rapid.T) {
	p := m.target(t)
	if m.expect(t, m.model.fileClass(p, fileNotFound, ""), func(tx *Tx) error { _, err := tx.RecoverLease(p); return err }) {
		m.maybeFailOver(t)
		m.expect(t, "", func(tx *Tx) error { recoverAll(tx); return nil })
		m.model[p].open = false
	}
}

func (m *machine) Truncate(t *rapid.T) {
	p, length := m.target(t), rapid.Int64Range(0, 25).Draw(t, "length")
	want := m.model.fileClass(p, fileNotFound, alreadyBeingCreated)
	if want == "" && length > m.model[p].length {
		want = badArgument
	}
	if m.expect(t, want, func(tx *Tx) error { _, err := tx.Truncate(p, "writer", length, onTwoNodes); return err }) {
		m.maybeFailOver(t)
		m.expect(t, "", func(tx *Tx) error { recoverAll(tx); return nil })
		m.model[p].length = length
	}
}

func (m *machine) Concat(t *rapid.T) {
	into, from := m.target(t), m.target(t)
	want := cmp.Or(m.model.fileClass(into, fileNotFound, badArgument), m.model.fileClass(from, fileNotFound, badArgument))
	if want == "" && (into == from || path.Dir(into) != path.Dir(from) || m.model[from].length == 0) {
		want = badArgument
	}
	if m.expect(t, want, func(tx *Tx) error { return tx.Concat(into, []string{from}) }) {
		m.model[into].length += m.model[from].length
		delete(m.model, from)
	}
}

func (m *machine) expectResult(t *rapid.T, class hadooprpc.Class, want bool, do func(*Tx) (bool, error)) (got bool) {
	if m.expect(t, class, func(tx *Tx) (err error) { got, err = do(tx); return err }) && got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
	return got
}

func (m *machine) Delete(t *rapid.T) {
	p, recursive := m.path(t), rapid.Bool().Draw(t, "recursive")
	var want hadooprpc.Class
	if m.model.blocked(p) {
		want = accessControl
	} else if !recursive && m.model.usage(p).Names() > 1 {
		want = notEmpty
	}
	if m.expectResult(t, want, m.model[p] != nil && p != "/", func(tx *Tx) (bool, error) { return tx.Delete(p, recursive) }) {
		m.model.move(p, "")
	}
}

func (m model) moveClass(from, to string) hadooprpc.Class {
	if m.blocked(from) {
		return accessControl
	} else if m.blocked(to) {
		return parentNotDirectory
	}
	return ""
}

func (m *machine) Rename(t *rapid.T) {
	from, asked := m.path(t), m.path(t)
	to := asked
	if e := m.model[to]; e != nil && e.dir {
		to = path.Join(to, path.Base(from))
	}
	works := m.model[from] != nil && from != "/" &&
		(from == to || !beneath(to, from) && m.model[to] == nil && m.model[path.Dir(to)] != nil)
	if m.expectResult(t, m.model.moveClass(from, asked), works, func(tx *Tx) (bool, error) { return tx.Rename(from, asked) }) {
		m.model.move(from, to)
	}
}

func (m *machine) RenameExactly(t *rapid.T) {
	from, to, overwrite := m.path(t), m.path(t), rapid.Bool().Draw(t, "overwrite")
	want := m.model.moveClass(from, to)
	switch moved, replaced := m.model[from], m.model[to]; {
	case want != "":
	case moved == nil:
		want = fileNotFound
	case from == to && from != "/":
		want = fileAlreadyExists
	case beneath(to, from) || to == "/" || replaced != nil && replaced.dir != moved.dir:
		want = ioException
	case replaced != nil && !overwrite:
		want = fileAlreadyExists
	case m.model.usage(to).Names() > 1:
		want = ioException
	case m.model[path.Dir(to)] == nil:
		want = fileNotFound
	}
	if m.expect(t, want, func(tx *Tx) error { return tx.RenameExactly(from, to, RenameOptions{Overwrite: overwrite}) }) {
		m.model.move(from, to)
	}
}

func (m *machine) SetAttributes(t *rapid.T) {
	p, n := m.path(t), rapid.IntRange(1, 4).Draw(t, "value")
	done := m.expect(t, m.model.fileClass(p, "", ""), func(tx *Tx) error {
		_, err := tx.SetReplication(p, n)
		err = cmp.Or(err, tx.SetMode(p, uint16(n)), tx.SetOwner(p, fmt.Sprint("user", n), ""), tx.SetTimes(p, int64(n), SameTime),
			tx.SetXAttr(p, XAttr{Name: "note", Value: fmt.Sprint(n)}, true, true))
		if err == nil && m.model[p].dir {
			err = tx.SetQuota(p, int64(n)<<20, SameLimit)
		}
		return err
	})
	if e := m.model[p]; done {
		if e.note = fmt.Sprint(n); !e.dir {
			e.replication = n
		}
	}
}

func (m *machine) TakeSnapshot(t *rapid.T) {
	m.snapshot, m.snapshotAt, m.snapshotDump = m.leader.Snapshot(), len(m.leader.journal), dump(t, m.leader.Namespace)
}

func (m *machine) LoadImage(t *rapid.T) {
	if m.snapshot != nil {
		m.standby, m.replayed = loadImage(t, imageOf(t, m.snapshot)), m.snapshotAt
		requireSame(t, "the image", dump(t, m.standby), m.snapshotDump)
	}
}

func (m *machine) Replay(t *rapid.T) {
	for ; m.replayed < len(m.leader.journal); m.replayed++ {
		must(t, m.standby.Apply(m.leader.journal[m.replayed]))
	}
	requireSame(t, "the standby", dump(t, m.standby), dump(t, m.leader.Namespace))
	checkTidy(t, m.standby)
}

func (m *machine) maybeFailOver(t *rapid.T) {
	if rapid.Bool().Draw(t, "fail over") {
		if rapid.Bool().Draw(t, "by image") {
			m.TakeSnapshot(t)
			m.LoadImage(t)
		}
		m.Replay(t)
		m.leader.Namespace, m.standby = m.standby, m.leader.Namespace
	}
}

func requireSame(t failer, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s has\n%s\nwant\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (m *machine) Check(t *rapid.T) {
	seen, space := 0, int64(0)
	walk(t, m.leader.Namespace, "/", func(p string, s Status) {
		n := m.leader.node(s.ID)
		got := modelEntry{dir: s.Dir, open: s.Open, length: s.Length, replication: s.Replication}
		for _, x := range n.extra().xattrs {
			got.note += x.Value
		}
		if want := m.model[p]; want == nil || got != *want {
			t.Fatalf("%s is %+v, want %+v", p, got, want)
		}
		seen++
		if u := m.leader.usage(n); !s.Dir {
			space += u.Space
		} else if u.Space = 0; u != m.model.usage(p) {
			t.Fatalf("%s amounts to %+v, want %+v", p, u, m.model.usage(p))
		}
	})
	if seen != len(m.model) || space != m.leader.Usage().Space {
		t.Fatalf("%d paths, want %d; files take %d bytes, but the root counts %d", seen, len(m.model), space, m.leader.Usage().Space)
	}
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{model: model{"/": {dir: true}}, leader: newFixture(testConfig), standby: New(testConfig, blockLog{})}
		m.model.add("/tmp", modelEntry{dir: true})
		m.model.add("/user/root", modelEntry{dir: true})
		t.Repeat(rapid.StateMachineActions(m))
		m.Replay(t)
		checkTidy(t, m.leader.Namespace)
	})
}
