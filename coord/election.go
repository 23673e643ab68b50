package coord

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"tusker/coord/crashpoint"
	"tusker/coord/wakeup"
)

// Lead lists m as a standby and calls serve each time that it is elected, until ctx ends; then it
// returns nil. The context that serve gets ends with the term, and serve must then return.
//
// If serve returns nil or ErrDeposed sooner, the master resigns and stands by again. Any other
// error ends Lead.
func (c *Cluster) Lead(ctx context.Context, m Member, lease time.Duration, serve func(context.Context, *Term) error) error {
	r := c.newRegistration(m, lease)
	return r.hold(ctx, func(ctx context.Context, lease clientv3.LeaseID) error {
		if err := r.campaign(ctx, lease, serve); !errors.Is(err, ErrDeposed) {
			return err
		}
		return nil
	})
}

// campaign joins the back of the queue, waits to reach its front, and serves one term.
func (r *registration) campaign(ctx context.Context, lease clientv3.LeaseID, serve func(context.Context, *Term) error) error {
	key := r.member.key(liveSuffix)
	// A key left by an earlier run must go first, or this one would inherit its epoch.
	if err := r.claim(ctx, clientv3.OpDelete(key)); err != nil {
		return err
	}
	if err := r.claim(ctx, clientv3.OpPut(key, r.member.encode(Standby, r.run), clientv3.WithLease(lease))); err != nil {
		return err
	}
	revision, err := r.awaitTurn(ctx, lease)
	if err != nil {
		return err
	}
	if err := wakeup.After(ctx, successorWait); err != nil {
		return err
	}
	term, err := r.beginTerm(ctx, revision)
	if err != nil {
		return err
	}
	crashpoint.TermBegun.Reach()
	defer term.end()
	go term.endWhenKeyGoes()
	return unlessEnded(term.ctx, serve(term.ctx, term))
}

// awaitTurn returns the creation revision of this lease's key once no older key is left.
func (r *registration) awaitTurn(ctx context.Context, lease clientv3.LeaseID) (int64, error) {
	prefix := rolePrefix(r.member.Role)
	for {
		response, err := r.cluster.do(ctx, clientv3.OpGet(prefix, clientv3.WithPrefix(), oldestFirst))
		if err != nil {
			return 0, err
		}
		queued := false
		for place, kv := range response.Get().Kvs {
			if kv.Lease == int64(lease) && place == 0 {
				return kv.CreateRevision, nil
			}
			queued = queued || kv.Lease == int64(lease)
		}
		if !queued {
			return 0, ErrDeposed
		}
		r.cluster.awaitChange(ctx, prefix, response.Get().Header.Revision)
	}
}

var oldestFirst = clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend)

// HandOver sends the leader of role to the back of the queue, and returns the master that then
// serves. It refuses if no standby is there to take over.
func (c *Cluster) HandOver(ctx context.Context, role Role) (Member, error) {
	response, err := c.do(ctx, clientv3.OpGet(rolePrefix(role), clientv3.WithPrefix(), oldestFirst))
	if err != nil {
		return Member{}, err
	}
	queue := response.Get().Kvs
	if len(queue) < 2 {
		return Member{}, fmt.Errorf("no standby %s is running: start one with `tusker serve --role %[1]s`", role)
	}
	key := string(queue[0].Key)
	sameTerm := clientv3.Compare(clientv3.CreateRevision(key), "=", queue[0].CreateRevision)
	leader, err := decodeMember(queue[0])
	if err != nil {
		return Member{}, err
	}
	depose := []clientv3.Op{clientv3.OpDelete(key), handOverEvent(leader.Member, c.epochAt(queue[0].CreateRevision)).put()}
	if _, err := c.do(ctx, clientv3.OpTxn([]clientv3.Cmp{sameTerm}, depose, nil)); err != nil {
		return Member{}, err
	}
	return c.awaitActive(ctx, role, func(Member) bool { return true })
}

// awaitActive waits until role has an active master that wanted accepts.
func (c *Cluster) awaitActive(ctx context.Context, role Role, wanted func(Member) bool) (Member, error) {
	for {
		members, revision, err := c.members(ctx, role)
		if err != nil {
			return Member{}, err
		}
		for _, m := range members {
			if m.State == Active && wanted(m) {
				return m, nil
			}
		}
		c.awaitChange(ctx, rolePrefix(role), revision)
	}
}
