package namespace

import (
	"slices"

	"tusker/blockstore/internal/erasure"
)

// fullBlock returns the most that one of a file's blocks holds. A coded file's block size is that of a shard.
func (t *traits) fullBlock() int64 {
	if t.policy.Coded() {
		return t.blockSize * int64(t.policy.Data())
	}
	return t.blockSize
}

// space returns what a block of that length takes on all its nodes.
func (t *traits) space(length int64) int64 {
	if t.policy.Coded() {
		return t.policy.Space(length)
	}
	return length * int64(t.replication)
}

// policyOf returns a file's policy, or the one that a directory gives to new files.
func (ns *Namespace) policyOf(n node) erasure.Policy {
	for n.isDir() && !n.ownPolicy && n.parent != 0 {
		n = ns.node(n.parent)
	}
	return n.policy
}

// SetPolicy sets the policy of the files that are created at or below a directory from now on.
func (tx *Tx) SetPolicy(path string, policy erasure.Policy) error {
	e, err := tx.policyEdit(path)
	if err == nil {
		e.traits.policy, e.traits.ownPolicy = policy, true
		tx.do(e)
	}
	return err
}

// UnsetPolicy has a directory follow its parent again.
func (tx *Tx) UnsetPolicy(path string) error {
	e, err := tx.policyEdit(path)
	if err != nil {
		return err
	}
	if !e.traits.ownPolicy {
		return refuse(noPolicySet, "No erasure coding policy explicitly set on %s", path)
	}
	e.traits.policy, e.traits.ownPolicy = erasure.Replicated, false
	tx.do(e)
	return nil
}

func (v View) policyEdit(path string) (*attributesEdit, error) {
	dir, err := v.existing(path, Write)
	if err != nil {
		return nil, err
	}
	if !dir.dir {
		return nil, refuse(ioException, "%s is a file, and only a directory's erasure coding policy can be set or unset; `tusker fs ec convert` changes a file's", path)
	}
	return attributesOf(dir), nil
}

// Version names a closed file's contents: every change to them gives it another last block, stamp or length.
type Version struct {
	Path string
	ID   ID
	Last Block
}

func (v View) unchanged(want Version) (node, error) {
	file, err := v.existingFile(want.Path, Read|Write)
	if err == nil && (file.id != want.ID || file.lastBlock() != want.Last || file.writer().open()) {
		err = refuse(ioException, "%s has changed since it was read, or is open for writing", want.Path)
	}
	return file, err
}

// SwapBlocks gives target the blocks of its copy, if safe accepts those, and the copy target's.
func (tx *Tx) SwapBlocks(target, copied Version, safe func(Status) error) error {
	a, err := tx.unchanged(target)
	if err != nil {
		return err
	}
	b, err := tx.unchanged(copied)
	if err != nil {
		return err
	}
	if a.id == b.id || a.length() != b.length() {
		return refuse(badArgument, "%s is not a copy of %s", copied.Path, target.Path)
	}
	// The copy's directory is not held to its quota, since the copy is about to go.
	if err := tx.ns.checkQuota(a.parent, b.parent, tx.ns.usage(b).minus(tx.ns.usage(a))); err != nil {
		return err
	}
	if err := safe(tx.ns.status(b.id)); err != nil {
		return err
	}
	tx.do(&swapEdit{a.id, b.id})
	return nil
}

// swapEdit exchanges two closed files' blocks, with the traits that say how those are stored.
type swapEdit struct{ a, b ID }

func (*swapEdit) kind() editKind { return kindSwap }

func (e *swapEdit) fields(c *codec) {
	c.needs(codingVersion)
	number(c, &e.a)
	number(c, &e.b)
}

func (e *swapEdit) apply(ns *Namespace, now int64) error {
	a, b := ns.live(e.a), ns.live(e.b)
	if !a.isFile() || !b.isFile() || e.a == e.b || a.writer().open() || b.writer().open() {
		return errMisfit
	}
	traitsA, blocksA, traitsB, blocksB := *a.traits, slices.Clone(a.blocks()), *b.traits, slices.Clone(b.blocks())
	ns.restock(e.a, traitsB, blocksB, now)
	ns.restock(e.b, traitsA, blocksA, now)
	return nil
}

func (ns *Namespace) restock(id ID, like traits, blocks []Block, now int64) {
	t := *ns.node(id).traits
	t.replication, t.policy, t.blockSize = like.replication, like.policy, like.blockSize
	ns.setTraits(id, t)
	ns.rewrite(ns.node(id), 0, blocks, writer{}, now)
}
