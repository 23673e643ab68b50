package coord

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestEtcdThatFallsSilentAfterItsFirstAnswerIsCalledUnreachable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Cluster{etcd: clientv3.NewCtxClient(t.Context())}
		c.etcd.KV = intercepted{do: func(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
			if string(op.KeyBytes()) == clusterKey {
				return (&clientv3.GetResponse{Kvs: []*mvccpb.KeyValue{{Value: []byte(`{"format": 1, "id": "a"}`)}}}).OpResponse(), nil
			}
			<-ctx.Done()
			return clientv3.OpResponse{}, ctx.Err()
		}}
		ctx, cancel := context.WithTimeout(t.Context(), connectTimeout)
		defer cancel()
		if err := c.identify(ctx, clientv3.OpGet(clusterKey)); !errors.Is(err, ErrUnreachable) {
			t.Errorf("connecting gave %v", err)
		}
	})
}
