package coord

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/coord/wakeup"
)

const (
	// A member that hangs costs one attempt; the next goes to another. Attempts get longer, so
	// that an etcd which is merely slow is not cut off for ever.
	firstAttemptTimeout = 500 * time.Millisecond
	lastAttemptTimeout  = 8 * time.Second
	retryPause          = 50 * time.Millisecond

	// rereadInterval bounds how long a watch on a hung member can hide a change.
	rereadInterval = 2 * time.Second
)

// retry repeats call, which must be safe to repeat, until etcd gives a final answer or ctx ends.
func retry[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	for timeout := firstAttemptTimeout; ; {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		result, err := call(attempt)
		if attempt.Err() != nil {
			timeout = min(2*timeout, lastAttemptTimeout)
		}
		cancel()
		if err == nil {
			return result, nil
		}
		if ctx.Err() == nil && !transient(err) {
			return result, err
		}
		if err := wakeup.After(ctx, retryPause); err != nil {
			return result, err
		}
	}
}

// transient reports whether the same request may succeed later. That includes a full etcd, which upkeep frees.
func transient(err error) bool {
	switch codeOf(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Internal, codes.Unknown:
		return !errors.Is(err, context.Canceled)
	default:
		return errors.Is(err, rpctypes.ErrNoSpace) || errors.Is(err, rpctypes.ErrTooManyRequests) || errors.Is(err, rpctypes.ErrNotLeader) || fromLearner(err)
	}
}

// fromLearner reports whether a member refused a request because it is still catching up.
func fromLearner(err error) bool {
	return err != nil && rpctypes.ErrorDesc(err) == rpctypes.ErrorDesc(rpctypes.ErrGRPCNotSupportedForLearner)
}

// refused reports whether err proves that a request had no effect. A full etcd may complain of one that it applied.
func refused(err error) bool {
	code := codeOf(err)
	return code == codes.InvalidArgument || code == codes.PermissionDenied || code == codes.ResourceExhausted && !errors.Is(err, rpctypes.ErrNoSpace)
}

func codeOf(err error) codes.Code {
	if etcdError, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		return etcdError.Code()
	}
	return status.Code(err)
}

func (c *Cluster) do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	if !op.IsGet() && c.access.throughDirectory() {
		// A directory would refuse too, but could not say why.
		return clientv3.OpResponse{}, fmt.Errorf("%v may not change the cluster: that takes its secret", c.Credentials().Identity())
	}
	return retry(ctx, func(ctx context.Context) (clientv3.OpResponse, error) { return c.etcd.Do(ctx, op) })
}

// awaitChange returns true once a key under prefix has changed after revision, and false when it is time to look anyway.
func (c *Cluster) awaitChange(ctx context.Context, prefix string, revision int64) bool {
	ctx, cancel := context.WithTimeout(ctx, rereadInterval)
	defer cancel()
	for response := range c.etcd.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
		if len(response.Events) > 0 {
			return true
		}
	}
	return false
}
