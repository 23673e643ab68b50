package coord

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/status"

	"tusker/coord/trust"
	"tusker/coord/vitals"
)

const (
	clusterKey   = "cluster"
	listPageKeys = 1000
)

// ErrUnreachable means that no etcd member answered.
var ErrUnreachable = errors.New("cannot reach the cluster")

// Cluster is a connection to one cluster's etcd. It is safe for concurrent use.
type Cluster struct {
	etcd   *clientv3.Client
	id     string
	access Access // as it was given; the endpoints may have changed since

	restored Restoration

	level     atomic.Int64
	quota     atomic.Int64
	nearQuota atomic.Bool
	survey    atomic.Pointer[etcdSurvey]

	commitTimes vitals.Timer
}

type clusterRecord struct {
	versioned
	ID       string      `json:"id"`
	Restored Restoration `json:"restored,omitzero"`
}

var errNoMajority = errors.New("no majority of its members answers")

func (c *Cluster) identify(ctx context.Context, found clientv3.Op) error {
	value, exists, err := c.Get(ctx, clusterKey)
	if err == nil && !exists && found.IsTxn() && !c.restoreIsDue(ctx) {
		if _, err = c.do(ctx, found); err == nil {
			value, exists, err = c.Get(ctx, clusterKey)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return c.access.unreachable(errNoMajority)
	} else if refused(err) {
		return fmt.Errorf("the cluster refuses this process: %s", status.Convert(err).Message())
	} else if err != nil {
		return c.access.unreachable(err)
	}
	if !exists {
		return fmt.Errorf("the etcd at %s %w: check the address, or start `tusker serve` against it", strings.Join(c.Endpoints(), ","), errNoCluster)
	}
	var record clusterRecord
	if err = decode("the cluster's record in etcd", value, &record); err == nil {
		_, err = c.readLevel(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return c.access.unreachable(errNoMajority)
	}
	c.id, c.restored = record.ID, record.Restored
	return err
}

// ID returns the identity that the cluster was given when it was founded.
func (c *Cluster) ID() string { return c.id }

// Endpoints returns the addresses of the etcd members.
func (c *Cluster) Endpoints() []string { return c.etcd.Endpoints() }

// Credentials returns those of this process, which are nil in an open cluster and for a nil Cluster.
func (c *Cluster) Credentials() *trust.Credentials {
	if c == nil {
		return nil
	}
	return c.access.Credentials
}

// Close ends the connection.
func (c *Cluster) Close() error {
	if err := c.etcd.Close(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Entry is a key with its value.
type Entry struct {
	Key   string
	Value []byte
}

// Get returns the latest value of key, and whether there is one. It waits for etcd until ctx ends.
func (c *Cluster) Get(ctx context.Context, key string) ([]byte, bool, error) {
	response, err := c.do(ctx, clientv3.OpGet(key))
	if err != nil || len(response.Get().Kvs) == 0 {
		return nil, false, err
	}
	return response.Get().Kvs[0].Value, true, nil
}

// List returns the entries whose keys start with prefix, in key order. A long listing is read in
// pages, so it is a snapshot only if nobody writes there meanwhile.
func (c *Cluster) List(ctx context.Context, prefix string) (entries []Entry, _ error) {
	end := clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix))
	for from := prefix; ; from = entries[len(entries)-1].Key + "\x00" {
		response, err := c.do(ctx, clientv3.OpGet(from, end, clientv3.WithLimit(listPageKeys)))
		if err != nil {
			return nil, err
		}
		if entries = appendEntries(entries, response.Get().Kvs); !response.Get().More {
			return entries, nil
		}
	}
}

func appendEntries(entries []Entry, kvs []*mvccpb.KeyValue) []Entry {
	for _, kv := range kvs {
		entries = append(entries, Entry{Key: string(kv.Key), Value: kv.Value})
	}
	return entries
}

// Watch calls changed with what List returns, first at once and then after each write there. It may
// skip states that pass quickly, and is silent while etcd cannot be reached. It returns nil when ctx ends.
// The values must not be changed.
func (c *Cluster) Watch(ctx context.Context, prefix string, changed func([]Entry)) error {
	for keys := c.mirror(prefix); ; keys.await(ctx) {
		if _, err := keys.refresh(ctx); err != nil {
			return unlessEnded(ctx, err)
		}
		changed(appendEntries(nil, keys.kvs))
	}
}
