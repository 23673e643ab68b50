package namespace

import (
	"maps"
	"slices"
	"time"

	"tusker/blockstore/internal/lineage"
)

// writer is the state of an open file. The zero writer means closed.
type writer struct {
	holder    string
	blockOpen bool // the last block is unfinished; the fields below describe it
	pipeline  []string

	recovering    bool   // nobody may write until the replicas have been made to agree...
	truncating    bool   // ...on the length that the block already shows
	recoveryStamp uint64 // of the latest attempt, if there was one
}

func (w writer) open() bool { return w.holder != "" }

// namenodeHolder holds the files that were taken from a silent writer.
const namenodeHolder = "HDFS_NameNode"

// lease is a client's hold on its open files. Renewals are not journaled: a
// new leader starts every lease afresh.
type lease struct {
	files   map[ID]struct{}
	renewed int64
}

func (ns *Namespace) indexWriter(file node, now int64) {
	w := file.writer()
	if !w.open() {
		return
	}
	l := ns.leases[w.holder]
	if l == nil {
		l = &lease{files: map[ID]struct{}{}}
		ns.leases[w.holder] = l
	}
	l.files[file.id] = struct{}{}
	l.renewed = now
	if w.blockOpen {
		ns.openBlocks[file.lastBlock().ID] = file.id
	}
	if w.recovering {
		ns.recovering[file.id] = struct{}{}
	}
}

func (ns *Namespace) unindexWriter(file node) {
	w := file.writer()
	if !w.open() {
		return
	}
	l := ns.leases[w.holder]
	if delete(l.files, file.id); len(l.files) == 0 {
		delete(ns.leases, w.holder)
	}
	delete(ns.openBlocks, file.lastBlock().ID)
	delete(ns.recovering, file.id)
}

func checkHolder(holder string) error {
	if holder == "" || len(holder) > MaxIdentityBytes {
		return refuse(badArgument, "A client's name must have 1 to %d bytes", MaxIdentityBytes)
	}
	return nil
}

func (v View) checkLease(file node, holder string) error {
	switch w := file.writer(); {
	case !w.open():
		return refuse(leaseExpired, "File is not open for writing: %v (inode %d)", v.shownPath(file.id), file.id)
	case w.recovering:
		return refuse(leaseExpired, "The lease on %v (inode %d) is being recovered", v.shownPath(file.id), file.id)
	case w.holder != holder:
		return refuse(leaseExpired, "Client %.200s does not hold the lease on %v (inode %d): %s does", holder, v.shownPath(file.id), file.id, w.holder)
	}
	return nil
}

// RenewLease restarts the clock of a holder's lease, if it has one.
func (tx *Tx) RenewLease(holder string) {
	if l := tx.ns.leases[holder]; l != nil {
		l.renewed = tx.now
	}
}

// RenewAllLeases is for a leader that cannot know who would have renewed: a new
// one, or one that has been out of service.
func (tx *Tx) RenewAllLeases() {
	for _, l := range tx.ns.leases {
		l.renewed = tx.now
	}
}

func (v View) lapsed(l *lease, limit time.Duration) bool {
	return v.now-l.renewed > limit.Milliseconds()
}

// claim succeeds if a file is closed, or its writer has fallen silent and it
// can be closed at once. It may make edits either way.
func (tx *Tx) claim(file node, action, holder string) error {
	if err := checkHolder(holder); err != nil {
		return err
	}
	w := file.writer()
	if !w.open() {
		return nil
	}
	class, reason := alreadyBeingCreated, "this file lease is currently owned by "+w.holder
	switch {
	case w.holder == holder:
		reason = holder + " is already the current lease holder"
	case w.recovering || tx.lapsed(tx.ns.leases[w.holder], tx.ns.config.SoftLease):
		if tx.release(file) {
			return nil
		}
		class, reason = recoveryInProgress, "lease recovery is in progress. Try again later"
	}
	return refuse(class, "Failed to %s %v for %s because %s.", action, tx.ns.routeTo(file.id), holder, reason)
}

// release takes an open file from its writer. It reports whether that closed
// the file; if not, its last block now awaits recovery.
func (tx *Tx) release(file node) bool {
	w := file.writer()
	if !w.blockOpen {
		tx.do(&blocksEdit{id: file.id, keep: len(file.blocks()), touch: true})
		return true
	}
	if !w.recovering {
		e := lastBlockEdit(file)
		e.writer.holder, e.writer.recovering = namenodeHolder, true
		tx.do(e)
	}
	return false
}

// RecoverLease takes a file from its writer without waiting for the lease to
// lapse, and reports whether it is closed. Asking again does not disturb a
// recovery that is under way.
func (tx *Tx) RecoverLease(path string) (closed bool, err error) {
	file, err := tx.existingFile(path, 0)
	if err != nil || !file.writer().open() {
		return err == nil, err
	}
	if err := tx.need(file, Write); err != nil {
		return false, err
	}
	return tx.release(file), nil
}

// Expired returns the files whose writers have been silent for the hard limit, oldest first.
func (v View) Expired() (files []ID) {
	for _, l := range v.ns.leases {
		if v.lapsed(l, v.ns.config.HardLease) {
			files = slices.AppendSeq(files, maps.Keys(l.files))
		}
	}
	slices.Sort(files)
	return slices.DeleteFunc(files, func(id ID) bool { return !v.expired(v.ns.live(id)) })
}

func (v View) expired(file node) bool {
	if !file.exists() {
		return false
	}
	w := file.writer()
	return w.open() && !w.recovering && v.lapsed(v.ns.leases[w.holder], v.ns.config.HardLease)
}

// Expire takes a file from its writer, if that is still silent.
func (tx *Tx) Expire(id ID) {
	if file := tx.ns.live(id); tx.expired(file) {
		tx.release(file)
	}
}

// CountRecovering returns how many files await recovery.
func (ns *Namespace) CountRecovering() int { return len(ns.recovering) }

// Recovering returns the files whose last block awaits recovery, oldest first.
func (v View) Recovering() []ID {
	deleted := func(id ID) bool { return !v.ns.live(id).exists() }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.ns.recovering)), deleted)
}

// Recovery is one attempt to make the replicas of a file's last block agree.
type Recovery struct {
	File     ID
	Block    Block  // under its old stamp
	Stamp    uint64 // for the replicas that take part
	Truncate bool   // to Block.Length
	Restored bool   // it was open at a backup
}

// BeginRecovery starts an attempt, which supersedes all earlier ones.
// It reports false if the file no longer needs one.
func (tx *Tx) BeginRecovery(id ID) (Recovery, bool) {
	file := tx.ns.live(id)
	if !file.exists() || !file.writer().recovering {
		return Recovery{}, false
	}
	e := lastBlockEdit(file)
	e.writer.recoveryStamp = lineage.Restamp(e.tail[0].Stamp, tx.ns.last.stamp+1, e.writer.truncating)
	tx.do(e)
	return Recovery{id, e.tail[0], e.writer.recoveryStamp, e.writer.truncating, e.writer.holder == restoredHolder}, true
}

// EndRecovery closes the file with the length that the replicas agreed on,
// dropping an empty block, unless the attempt has been superseded. holders is
// the pipeline of the nodes that finished their replicas.
func (tx *Tx) EndRecovery(r Recovery, length int64, holders []string) {
	tx.endRecovery(r, Block{r.Block.ID, r.Stamp, length}, holders)
}

// GiveUpRecovery closes the file as it stands, when no replica could take part.
// The block keeps its stamp, so that replicas from before an append still count.
func (tx *Tx) GiveUpRecovery(r Recovery) { tx.endRecovery(r, r.Block, nil) }

func (tx *Tx) endRecovery(r Recovery, last Block, holders []string) {
	file := tx.ns.live(r.File)
	if !file.exists() || file.writer().recoveryStamp != r.Stamp {
		return
	}
	e := &blocksEdit{id: file.id, keep: len(file.blocks()) - 1, touch: true}
	if last.Length > 0 {
		// The pipeline of a block that closes is presumed to hold it until its reports come, so it must name no other node.
		narrowed := lastBlockEdit(file)
		narrowed.writer.pipeline = holders[:min(len(holders), maxPipeline)]
		tx.do(narrowed)
		e.tail = []Block{last}
	}
	tx.do(e)
}
