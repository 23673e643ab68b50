package coord

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"tusker/coord/wakeup"
)

// EtcdMember is one member of etcd, as etcd itself lists it.
type EtcdMember struct {
	ID       uint64
	Endpoint string // host:port for clients
	Learner  bool   // it is catching up, and has no vote yet

	// These are what it said when it was asked.
	Answers, Leads bool
	Bytes          int64
}

// endpointOf works out the address of a member that has never started from its peers' port.
func endpointOf(m *etcdserverpb.Member) string {
	for i, text := range slices.Concat(m.ClientURLs, m.PeerURLs) {
		address, err := url.Parse(text)
		if err != nil {
			continue
		}
		if port, err := strconv.Atoi(address.Port()); err == nil && i >= len(m.ClientURLs) {
			return net.JoinHostPort(address.Hostname(), strconv.Itoa(port-1))
		}
		return address.Host
	}
	return ""
}

func (c *Cluster) listEtcd(ctx context.Context) (members []EtcdMember, _ error) {
	list, err := retry(ctx, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return c.etcd.MemberList(ctx) })
	if err != nil {
		return nil, err
	}
	for _, m := range list.Members {
		members = append(members, EtcdMember{ID: m.ID, Endpoint: endpointOf(m), Learner: m.IsLearner})
	}
	slices.SortFunc(members, func(a, b EtcdMember) int { return strings.Compare(a.Endpoint, b.Endpoint) })
	return members, nil
}

// EtcdMembers returns etcd's members in order of address, having asked each how it is. It needs a node's credentials.
func (c *Cluster) EtcdMembers(ctx context.Context) ([]EtcdMember, error) {
	members, err := c.listEtcd(ctx)
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var asked sync.WaitGroup
	for i := range members {
		asked.Go(func() {
			m := &members[i]
			if status, err := c.etcd.Status(ctx, m.Endpoint); err == nil && status.Header.MemberId == m.ID {
				m.Answers, m.Leads, m.Bytes = true, status.Leader == m.ID, status.DbSize
			}
		})
	}
	asked.Wait()
	return members, err
}

// RemoveEtcdMember takes the member at endpoint out of etcd for good, unless those that answer would be no majority of the rest.
func (c *Cluster) RemoveEtcdMember(ctx context.Context, endpoint string) error {
	members, err := c.EtcdMembers(ctx)
	if err != nil {
		return err
	}
	var id uint64
	var all []string
	voters, answering := 0, 0
	for _, m := range members {
		if all = append(all, m.Endpoint); m.Endpoint == endpoint {
			id = m.ID
		} else if !m.Learner {
			if voters++; m.Answers {
				answering++
			}
		}
	}
	switch {
	case id == 0:
		return fmt.Errorf("etcd has no member at %s: its members are %s", endpoint, strings.Join(all, ", "))
	case voters == 0:
		return fmt.Errorf("%s is the last etcd member, and holds the cluster's metadata: add another first", endpoint)
	case answering <= voters/2:
		return fmt.Errorf("only %d of the other %d etcd members answer, which would be no majority: start them, or remove those first", answering, voters)
	}
	_, err = retry(ctx, func(ctx context.Context) (*clientv3.MemberRemoveResponse, error) { return c.etcd.MemberRemove(ctx, id) })
	if err != nil && !errors.Is(err, rpctypes.ErrMemberNotFound) { // An attempt whose answer was lost may have done it.
		return err
	}
	listed, err := c.Members(ctx, Etcd)
	for _, m := range listed {
		if m.RPC == endpoint {
			_, failure := c.do(ctx, clientv3.OpDelete(m.key("/"), clientv3.WithPrefix()))
			err = errors.Join(err, failure)
		}
	}
	return err
}

// Follow keeps a daemon's connection up with etcd's members and the cluster's format level, and calls changed after
// either has changed. It returns nil when ctx ends, and an error if the level passes this build's.
//
// A connection that was given none of the members' own addresses goes through some proxy, and is left on it.
func (c *Cluster) Follow(ctx context.Context, changed func()) error {
	for level := c.Level(); ; level = c.Level() {
		members, err := c.listEtcd(ctx)
		if err != nil {
			return unlessEnded(ctx, err)
		}
		if _, err := c.readLevel(ctx); err != nil {
			return unlessEnded(ctx, err)
		}
		if c.followEtcd(members) || c.Level() != level {
			changed()
		}
		if err := CheckLevel(c.Level()); err != nil || wakeup.After(ctx, rereadInterval) != nil {
			return err
		}
	}
}

func (c *Cluster) followEtcd(members []EtcdMember) (moved bool) {
	known := slices.Sorted(slices.Values(c.Endpoints()))
	var voters []string
	direct := false
	for _, m := range members {
		if direct = direct || slices.Contains(known, m.Endpoint); !m.Learner && m.Endpoint != "" {
			voters = append(voters, m.Endpoint)
		}
	}
	if moved = direct && len(voters) > 0 && !slices.Equal(known, voters); moved {
		c.etcd.SetEndpoints(voters...)
	}
	return moved
}
