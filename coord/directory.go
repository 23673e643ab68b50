package coord

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/coord/trust"
	"tusker/coord/wakeup"
)

const (
	maxDirectories = 5
	// directoryRefresh is how often a client learns which daemons have come and gone.
	directoryRefresh = 30 * time.Second
	// maxWatches is for one stream, which is one process.
	maxWatches = 256
)

// publicKeys are the prefixes that anyone with credentials may read.
var publicKeys = []string{clusterKey, levelKey, "members/", eventPrefix, ailmentPrefix, commitPrefix}

// ServeDirectory stands in for etcd towards users and containers until ctx ends. It lets them read
// and watch the public keys and their own scope, and has no other call. So etcd itself, embedded or
// not, need admit only nodes.
func (c *Cluster) ServeDirectory(ctx context.Context, listener net.Listener) error {
	server := c.NewServer(trust.OpenToUsers(etcdserverpb.KV_Range_FullMethodName, etcdserverpb.Watch_Watch_FullMethodName))
	d := &directory{cluster: c}
	etcdserverpb.RegisterKVServer(server, d)
	etcdserverpb.RegisterWatchServer(server, d)
	return Serve(ctx, server, listener)
}

// Directories returns the addresses of a few live daemons' directories, those on etcd's and masters' machines first.
func (c *Cluster) Directories(ctx context.Context) ([]string, error) {
	var addresses []string
	for _, role := range []Role{Etcd, NameNode, ResourceManager, ""} {
		if role == "" && len(addresses) > 0 {
			break // Only a cluster without any of those is worth listing whole.
		}
		members, err := c.Members(ctx, role)
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			if m.State != Dead && m.Directory != "" && !slices.Contains(addresses, m.Directory) {
				addresses = append(addresses, m.Directory)
			}
		}
	}
	return addresses[:min(len(addresses), maxDirectories)], nil
}

// followDirectories runs until the cluster is closed. It keeps the first addresses too, since those that are down may return.
func (c *Cluster) followDirectories() {
	for ctx := c.etcd.Ctx(); wakeup.After(ctx, directoryRefresh) == nil; {
		if live, err := c.Directories(ctx); err == nil { // Otherwise the known ones are the best there is.
			c.etcd.SetEndpoints(slices.Compact(slices.Sorted(slices.Values(append(live, c.access.Endpoints...))))...)
		}
	}
}

type directory struct {
	etcdserverpb.UnimplementedKVServer
	etcdserverpb.UnimplementedWatchServer
	cluster *Cluster
}

// readable reports whether the keys from key up to end, or key alone if end is empty, are all within the caller's reach.
func readable(caller trust.Identity, key, end string) bool {
	return slices.ContainsFunc(append([]string{caller.Scope}, publicKeys...), func(prefix string) bool {
		return prefix != "" && strings.HasPrefix(key, prefix) && (end == "" || end > key && end <= clientv3.GetPrefixRangeEnd(prefix))
	})
}

func checkReadable(ctx context.Context, key, end []byte) error {
	if caller := trust.Caller(ctx); !readable(caller, string(key), string(end)) {
		return status.Errorf(codes.PermissionDenied, "%v may not read %q: that takes the cluster's secret", caller, key)
	}
	return nil
}

// relayed keeps an error's code, so that the caller tries again just where it would with etcd.
func relayed(err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return status.Error(codes.Unavailable, err.Error())
	}
	return status.Error(codeOf(err), err.Error())
}

func (d *directory) Range(ctx context.Context, r *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	if err := checkReadable(ctx, r.Key, r.RangeEnd); err != nil {
		return nil, err
	}
	options := []clientv3.OpOption{
		clientv3.WithRange(string(r.RangeEnd)), clientv3.WithLimit(r.Limit), clientv3.WithMinModRev(r.MinModRevision),
		clientv3.WithSort(clientv3.SortTarget(r.SortTarget), clientv3.SortOrder(r.SortOrder)),
	}
	if r.KeysOnly {
		options = append(options, clientv3.WithKeysOnly())
	}
	response, err := d.cluster.etcd.Get(ctx, string(r.Key), options...)
	if err != nil {
		return nil, relayed(err)
	}
	return (*etcdserverpb.RangeResponse)(response), nil
}

func (d *directory) Watch(stream etcdserverpb.Watch_WatchServer) error {
	w := &watches{stream: stream, etcd: d.cluster.etcd, cancels: map[int64]context.CancelFunc{}}
	defer w.running.Wait()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	for id := int64(1); ; id++ {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if create := request.GetCreateRequest(); create != nil {
			if err := w.start(ctx, id, create); err != nil {
				return err
			}
		} else if r := request.GetCancelRequest(); r != nil {
			w.stop(r.WatchId)
		}
	}
}

// watches are those of one stream.
type watches struct {
	etcd    *clientv3.Client
	running sync.WaitGroup

	mu      sync.Mutex
	stream  etcdserverpb.Watch_WatchServer
	cancels map[int64]context.CancelFunc
}

func (w *watches) start(ctx context.Context, id int64, r *etcdserverpb.WatchCreateRequest) error {
	if err := checkReadable(ctx, r.Key, r.RangeEnd); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.cancels) == maxWatches {
		return status.Errorf(codes.ResourceExhausted, "a process may have %d watches", maxWatches)
	}
	ctx, w.cancels[id] = context.WithCancel(ctx)
	w.running.Go(func() { w.relay(ctx, id, r) })
	// The caller resumes a broken watch from the revision in this answer, unless it named one itself.
	return w.stream.Send(&etcdserverpb.WatchResponse{Header: &etcdserverpb.ResponseHeader{}, WatchId: id, Created: true})
}

func (w *watches) relay(ctx context.Context, id int64, r *etcdserverpb.WatchCreateRequest) {
	defer w.send(&etcdserverpb.WatchResponse{Header: &etcdserverpb.ResponseHeader{}, WatchId: id, Canceled: true})
	defer w.stop(id)
	for response := range w.etcd.Watch(ctx, string(r.Key), clientv3.WithRange(string(r.RangeEnd)), clientv3.WithRev(r.StartRevision)) {
		w.send(&etcdserverpb.WatchResponse{
			Header: cmp.Or(response.Header, &etcdserverpb.ResponseHeader{}), WatchId: id, Events: response.Events,
			CompactRevision: response.CompactRevision, Canceled: response.Canceled,
		})
	}
}

func (w *watches) send(response *etcdserverpb.WatchResponse) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.stream.Send(response) // A broken stream also fails Recv, which ends every watch.
}

func (w *watches) stop(id int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cancel := w.cancels[id]; cancel != nil {
		cancel()
		delete(w.cancels, id)
	}
}
