package namespace

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"tusker/blockstore/internal/erasure"
)

// opened has a file /f whose writer has filled one block and synced 3 bytes of the next.
func opened(t *testing.T) (f *fixture, h Handle, last Block) {
	f = newFixture(testConfig)
	must(t, f.as(root, func(tx *Tx) error {
		s, err := tx.Create("/f", createOptions("writer"))
		must(t, err)
		h = Handle{Path: "/f", ID: s.ID, Holder: "writer"}
		last, err = fill(tx, h, testBlockSize+3)
		return cmp.Or(err, tx.Sync(h, last.Length))
	}))
	return f, h, last
}

func (f *fixture) stat(t *testing.T, path string) Status {
	t.Helper()
	s, err := f.View(root, f.now).File(path, 0)
	must(t, err)
	return s
}

func TestRepeatedCallsChangeNothing(t *testing.T) {
	f, h, previous := opened(t)
	var added Status
	addBlock := func(tx *Tx) (err error) { added, err = tx.AddBlock(h, previous, onTwoNodes); return err }
	twice := func(name string, s step) {
		must(t, f.as(root, s))
		records := len(f.journal)
		if err := f.as(root, s); err != nil || len(f.journal) != records {
			t.Fatalf("a second %s made %d records: %v", name, len(f.journal)-records, err)
		}
	}
	twice("addBlock", addBlock)
	abandoned := added.LastBlock()
	twice("abandonBlock", func(tx *Tx) error { return tx.AbandonBlock(h, abandoned.ID) })
	twice("addBlock", addBlock)
	last := added.LastBlock()
	if len(added.Blocks) != 3 || last.ID <= abandoned.ID || last.Stamp <= abandoned.Stamp {
		t.Fatalf("after abandoning %v the file has %v", abandoned, added.Blocks)
	}
	last.Length = 5
	twice("complete", func(tx *Tx) error { return tx.Complete(h, last) })
	twice("truncate", func(tx *Tx) error { return only(tx.Truncate("/f", "writer", 4, onTwoNodes)) })
	requireClass(t, f.as(root, func(tx *Tx) error { return only(tx.Truncate("/f", "other", 2, onTwoNodes)) }), alreadyBeingCreated)
}

func TestWriterFollowsItsInode(t *testing.T) {
	f, h, last := opened(t)
	sync := func(tx *Tx) error { return tx.Sync(h, 4) }
	must(t, f.as(root, rename("/f", "/tmp/g", RenameOptions{})))
	must(t, f.as(root, sync))
	requireClass(t, f.as(root, func(tx *Tx) error { return tx.Complete(Handle{ID: h.ID, Holder: "other"}, last) }), leaseExpired)
	requireClass(t, f.as(root, func(tx *Tx) error { return tx.Complete(h, Block{}) }), ioException)
	requireClass(t, f.as(root, func(tx *Tx) error { return tx.Sync(h, testBlockSize+1) }), ioException)
	requireClass(t, f.as(root, func(tx *Tx) error { return tx.AbandonBlock(h, last.ID) }), ioException)
	must(t, f.as(root, remove("/tmp")))
	requireClass(t, f.as(root, sync), fileNotFound)
}

func TestPipelineRecovery(t *testing.T) {
	f, h, old := opened(t)
	updated := old
	must(t, f.as(root, func(tx *Tx) (err error) { updated.Stamp, err = tx.ReserveStamp(old.ID, h.Holder); return err }))
	if s := f.stat(t, "/f"); s.LastBlock() != old || updated.Stamp <= old.Stamp {
		t.Fatalf("reserving stamp %d turned %v into %v", updated.Stamp, old, s.LastBlock())
	}
	update := func(b Block) step {
		return func(tx *Tx) error { return tx.UpdatePipeline(b, h.Holder, []string{"n2", "n3", "n4"}) }
	}
	requireClass(t, f.as(root, update(old)), ioException)
	requireClass(t, f.as(root, update(Block{old.ID, updated.Stamp + 1, old.Length})), ioException)
	must(t, f.as(root, update(updated)))
	must(t, f.as(root, func(tx *Tx) error {
		if tx.Exclude(old.ID, old.Stamp, []string{"n2"}) || !tx.Exclude(old.ID, updated.Stamp, []string{"n3"}) {
			t.Error("only the current pipeline may exclude a node")
		}
		return nil
	}))
	if s := f.stat(t, "/f"); s.LastBlock() != updated || !slices.Equal(s.Pipeline, []string{"n2", "n4"}) {
		t.Fatalf("the last block is %v on %v", s.LastBlock(), s.Pipeline)
	}
}

func TestLeaseRecovery(t *testing.T) {
	f, h, last := opened(t)
	intrude := func(tx *Tx) error { return only(tx.Append("/f", "other", false, onTwoNodes)) }
	f.now = f.now.Add(50 * time.Second)
	must(t, f.as(root, func(tx *Tx) error { tx.RenewLease(h.Holder); return nil }))
	f.now = f.now.Add(50 * time.Second)
	requireClass(t, f.as(root, intrude), alreadyBeingCreated)
	f.now = f.now.Add(11 * time.Second)
	requireClass(t, f.as(root, intrude), recoveryInProgress)
	requireClass(t, f.as(root, func(tx *Tx) error { return tx.Complete(h, last) }), leaseExpired)

	must(t, f.as(root, func(tx *Tx) error {
		first, _ := tx.BeginRecovery(h.ID)
		second, _ := tx.BeginRecovery(h.ID)
		tx.EndRecovery(first, 4, nil)
		tx.EndRecovery(second, 7, nil)
		last.Stamp, last.Length = second.Stamp, 7
		return nil
	}))
	if s := f.stat(t, "/f"); s.Open || s.LastBlock() != last {
		t.Fatalf("after recovery: %+v, want it closed with %v", s, last)
	}
	must(t, f.as(root, intrude))
}

// lastPipeline notes the nodes on which a block was last said to be open.
type lastPipeline struct {
	noObserver
	nodes []string
}

func (l *lastPipeline) Put(_ Block, _ int, _ erasure.Policy, open bool, pipeline []string) {
	if open {
		l.nodes = pipeline
	}
}

func TestRecoveredBlockClosesOnItsHoldersAlone(t *testing.T) {
	for _, holders := range [][]string{{"n2"}, nil} {
		f, h, last := opened(t)
		seen := &lastPipeline{nodes: []string{"n1", "n2"}}
		f.observer, f.now = seen, f.now.Add(time.Hour)
		must(t, f.as(root, func(tx *Tx) error {
			tx.Expire(h.ID)
			if r, _ := tx.BeginRecovery(h.ID); holders == nil {
				tx.GiveUpRecovery(r)
			} else {
				tx.EndRecovery(r, last.Length, holders)
			}
			return nil
		}))
		if s := f.stat(t, "/f"); s.Open || s.LastBlock().ID != last.ID || !slices.Equal(seen.nodes, holders) {
			t.Errorf("%+v closed on %q, want %q", s, seen.nodes, holders)
		}
	}
}

func TestHardLimit(t *testing.T) {
	f, h, _ := opened(t)
	expired := func() []ID { return f.View(root, f.now).Expired() }
	f.now = f.now.Add(21 * time.Minute)
	must(t, f.as(root, func(tx *Tx) error { tx.RenewAllLeases(); tx.Expire(h.ID); return nil }))
	if len(expired()) > 0 || f.CountRecovering() > 0 {
		t.Fatal("a new leader took a file from its writer")
	}
	if f.now = f.now.Add(21 * time.Minute); !slices.Equal(expired(), []ID{h.ID}) {
		t.Fatalf("expired: %v", expired())
	}
	must(t, f.as(root, func(tx *Tx) error {
		tx.Expire(h.ID)
		r, _ := tx.BeginRecovery(h.ID)
		tx.EndRecovery(r, 0, nil)
		return nil
	}))
	if s := f.stat(t, "/f"); s.Open || len(s.Blocks) != 1 {
		t.Fatalf("an empty block was not dropped: %+v", s)
	}
	checkTidy(t, f.Namespace)
}

func TestRetryCacheIsBounded(t *testing.T) {
	f := newFixture(testConfig)
	remember := func(n int32) {
		must(t, f.as(root, func(tx *Tx) error { tx.Remember(CallID{Number: n}, []byte{byte(n)}); return nil }))
	}
	known := func() (numbers []int32) {
		for n := range int32(30) {
			if body, ok := f.Reply(CallID{Number: n}); ok {
				numbers = append(numbers, int32(body[0]))
			}
		}
		return numbers
	}
	for n := range int32(10) {
		remember(n)
	}
	if got := known(); !slices.Equal(got, []int32{2, 3, 4, 5, 6, 7, 8, 9}) {
		t.Fatalf("a full cache has %v", got)
	}
	f.now = f.now.Add(11 * time.Minute)
	for n := range int32(4) {
		remember(20 + n)
	}
	if got := known(); !slices.Equal(got, []int32{20, 21, 22, 23}) {
		t.Fatalf("after the others expired it has %v", got)
	}
}
