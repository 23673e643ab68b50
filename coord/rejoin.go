package coord

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/emptypb"

	"tusker/coord/wakeup"
)

var errNoCluster = errors.New("holds no Tusker cluster")

// Await is [Access.Join] for a daemon that has had a cluster: while etcd holds none, it waits for a restore.
func (a Access) Await(ctx context.Context) (*Cluster, error) {
	return a.await(ctx, clientv3.OpGet(clusterKey))
}

func (a Access) await(ctx context.Context, found clientv3.Op) (*Cluster, error) {
	const interval, patience = 100 * time.Millisecond, 20
	const remedy = "restore a backup with `tusker admin restore`, or bring back etcd's data"
	for tries := 0; ; tries++ {
		c, err := a.open(ctx, found)
		if !errors.Is(err, errNoCluster) && (tries == 0 || err == nil || ctx.Err() == nil) {
			return c, err
		}
		if tries == patience {
			slog.Warn("waiting, because etcd holds no cluster: " + remedy)
		}
		if err := wakeup.After(ctx, interval); err != nil {
			return nil, fmt.Errorf("the etcd at %s %w (%w): %s", strings.Join(a.Endpoints, ","), errNoCluster, err, remedy)
		}
	}
}

// checkSame fails if etcd has been emptied or restored since this process connected. All that it
// has in memory is then from a time that the cluster has forgotten.
func (c *Cluster) checkSame(ctx context.Context) error {
	value, exists, err := c.Get(ctx, clusterKey)
	var record clusterRecord
	if exists {
		err = decode("the cluster's record in etcd", value, &record)
	}
	if err == nil && (record.ID != c.id || record.Restored != c.restored) {
		return errors.New("etcd has been emptied or restored since this daemon started: start it again")
	}
	return err
}

// An embedded member serves before it can write anything, so it says by a call of its own that it
// has a backup to restore. Otherwise a daemon with an empty folder could found a cluster first.
const restoreService, restoreMethod = "tusker.Restore", "Due"

// AnnounceRestore makes the gRPC server of an etcd member tell daemons not to found a cluster.
func AnnounceRestore(server *grpc.Server) {
	answer := func(any, context.Context, func(any) error, grpc.UnaryServerInterceptor) (any, error) {
		return &emptypb.Empty{}, nil
	}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: restoreService, Methods: []grpc.MethodDesc{{MethodName: restoreMethod, Handler: answer}}}, nil)
}

// restoreIsDue takes silence for a yes, so that its caller asks again.
func (c *Cluster) restoreIsDue(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	err := c.etcd.ActiveConnection().Invoke(ctx, "/"+restoreService+"/"+restoreMethod, &emptypb.Empty{}, &emptypb.Empty{})
	return err == nil || ctx.Err() != nil || codeOf(err) == codes.Unavailable
}
