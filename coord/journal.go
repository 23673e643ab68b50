package coord

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"tusker/coord/wakeup"
)

const (
	// Pages start small, since batches can be large, and grow while they stay under pageBytes.
	firstPageBatches = 16
	maxPageBatches   = 8192
	pageBytes        = 4 << 20

	// followPause lets batches gather, so that a standby reads many at once and etcd's time goes to commits.
	followPause = 20 * time.Millisecond
)

// ErrTrimmed means that records which a reader needs are gone; it must start again from an image.
var ErrTrimmed = errors.New("the journal has been trimmed past this point")

var errOlderEtcd = errors.New("etcd has been restored to an older state; bring back its newest data, or restart this master to accept the loss")

// Journal is a sequence of records, numbered from 1, that the leader of one role appends to.
//
// Each batch of records is one etcd key, named for the number of its last record.
type Journal struct {
	cluster *Cluster
	prefix  string
}

// Journal returns the journal of that name, which is empty if nothing was ever written to it.
func (c *Cluster) Journal(name string) *Journal {
	return &Journal{cluster: c, prefix: JournalPrefix(name)}
}

// JournalPrefix starts every key of the journal of that name.
func JournalPrefix(name string) string { return "journal/" + name + "/" }

// EmptyJournal returns the one key of a journal whose next record follows the one numbered after.
func EmptyJournal(name string, after uint64) Entry {
	return Entry{Key: (&Journal{prefix: JournalPrefix(name)}).trimKey(after)}
}

func (j *Journal) batchPrefix() string         { return j.prefix + "batch/" }
func (j *Journal) batchKey(last uint64) string { return fmt.Sprintf("%s%016x", j.batchPrefix(), last) }

// trimKey marks the journal as trimmed through a record. The number is in the key, so that an
// older trim cannot take back a newer one.
func (j *Journal) trimKey(through uint64) string {
	return fmt.Sprintf("%s%016x", j.trimPrefix(), through)
}
func (j *Journal) trimPrefix() string { return j.prefix + "trimmed/" }

// Follow calls apply for each committed record after the one numbered after, in order, and waits
// for more. It returns nil when ctx ends. The record is valid only during the call.
func (j *Journal) Follow(ctx context.Context, after uint64, apply func(seq uint64, record []byte) error) error {
	head, err := j.head(ctx)
	if err != nil {
		return unlessEnded(ctx, err)
	}
	if head < after {
		return endsEarly(head, after)
	}
	r := reader{Journal: j, last: after, apply: apply}
	for {
		revision, err := r.catchUp(ctx)
		if err != nil {
			return unlessEnded(ctx, err)
		}
		j.cluster.awaitChange(ctx, j.prefix, revision)
		if wakeup.After(ctx, followPause) != nil {
			return nil
		}
	}
}

// Open applies every record after the one numbered after, and returns a writer that lasts as long
// as the term. A term opens a journal once.
func (j *Journal) Open(ctx context.Context, t *Term, after uint64, apply func(seq uint64, record []byte) error) (*JournalWriter, error) {
	r := reader{Journal: j, last: after, apply: apply}
	if _, err := r.catchUp(ctx); err != nil {
		return nil, err
	}
	head, err := j.head(ctx)
	if err != nil {
		return nil, err
	}
	if head != r.last {
		if _, err := t.checkKey(ctx); err != nil {
			return nil, err
		}
		return nil, endsEarly(head, r.last)
	}
	return startWriter(j, t, head), nil
}

func endsEarly(head, applied uint64) error {
	return fmt.Errorf("the journal ends at record %d, but this master has applied %d: %w", head, applied, errOlderEtcd)
}

// Trim lets etcd drop the records up to and including the one numbered through.
func (j *Journal) Trim(ctx context.Context, t *Term, through uint64) error {
	return t.Commit(ctx,
		Change{clientv3.OpDelete(j.batchPrefix(), clientv3.WithRange(j.batchKey(through+1)))},
		Change{clientv3.OpDelete(j.trimPrefix(), clientv3.WithRange(j.trimKey(through)))},
		Put(j.trimKey(through), nil))
}

// head returns the number of the last record that was ever committed.
func (j *Journal) head(ctx context.Context) (uint64, error) {
	response, err := j.cluster.do(ctx, clientv3.OpTxn(nil, []clientv3.Op{lastKey(j.batchPrefix()), lastKey(j.trimPrefix())}, nil))
	if err != nil {
		return 0, err
	}
	written, err := numberIn(response.Txn().Responses[0].GetResponseRange().Kvs, j.batchPrefix())
	if err != nil {
		return 0, err
	}
	trimmed, err := numberIn(response.Txn().Responses[1].GetResponseRange().Kvs, j.trimPrefix())
	return max(written, trimmed), err
}

func lastKey(prefix string) clientv3.Op {
	return clientv3.OpGet(prefix, append(clientv3.WithLastKey(), clientv3.WithKeysOnly())...)
}

// numberIn returns the number that ends the only key of kvs, or 0 if there is none.
func numberIn(kvs []*mvccpb.KeyValue, prefix string) (uint64, error) {
	if len(kvs) == 0 {
		return 0, nil
	}
	return strconv.ParseUint(string(kvs[0].Key[len(prefix):]), 16, 64)
}

// reader applies a journal's records in order.
type reader struct {
	*Journal
	last     uint64
	revision int64 // of the latest answer
	apply    func(uint64, []byte) error
}

// catchUp reads to the end of the journal, and returns the revision at which that was its end.
func (r *reader) catchUp(ctx context.Context) (int64, error) {
	for limit := int64(firstPageBatches); ; {
		response, err := r.cluster.do(ctx, clientv3.OpTxn(nil, []clientv3.Op{
			lastKey(r.trimPrefix()),
			clientv3.OpGet(r.batchKey(r.last+1), clientv3.WithRange(clientv3.GetPrefixRangeEnd(r.batchPrefix())), clientv3.WithLimit(limit)),
		}, nil))
		if err != nil {
			return 0, err
		}
		txn := response.Txn()
		if txn.Header.Revision < r.revision {
			return 0, errOlderEtcd
		}
		r.revision = txn.Header.Revision
		trimmed, err := numberIn(txn.Responses[0].GetResponseRange().Kvs, r.trimPrefix())
		if err != nil {
			return 0, err
		}
		if trimmed > r.last {
			return 0, fmt.Errorf("record %d: %w", r.last+1, ErrTrimmed)
		}
		page, size := txn.Responses[1].GetResponseRange(), int64(1)
		for _, kv := range page.Kvs {
			if err := r.applyBatch(kv.Value); err != nil {
				return 0, fmt.Errorf("after record %d: %w", r.last, err)
			}
			size += int64(len(kv.Value))
		}
		if !page.More {
			return txn.Header.Revision, nil
		}
		limit = max(1, min(4*limit, maxPageBatches, limit*pageBytes/size))
	}
}

func (r *reader) applyBatch(value []byte) error {
	first, records, err := decodeBatch(value)
	if err != nil {
		return err
	}
	if first > r.last+1 {
		return fmt.Errorf("the journal has a gap before record %d: restore a backup with `tusker admin restore`", first)
	}
	for i, record := range records {
		if seq := first + uint64(i); seq > r.last {
			if err := r.apply(seq, record); err != nil {
				return err
			}
			r.last = seq
		}
	}
	return nil
}
