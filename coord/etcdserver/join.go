package etcdserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"tusker/coord"
	"tusker/coord/wakeup"
)

const (
	changeTimeout = 5 * time.Second
	changePause   = 250 * time.Millisecond
)

var errTooMany = fmt.Errorf("etcd has %d members already, and more would only slow it: leave etcd out of --role", maxMembers)

// takeSeat has the cluster at endpoints make a learner's seat for b, in place of any at its address.
// It returns all members' names by their peer addresses.
func (c Config) takeSeat(ctx context.Context, b blank, endpoints []string) (map[string]string, error) {
	etcd, err := coord.Access{Endpoints: endpoints, Credentials: c.Credentials}.Client()
	if err != nil {
		return nil, err
	}
	defer etcd.Close()
	// etcd refuses a change until its members have been connected for 5 s, so only a longer wait is news.
	remindAt := time.Now().Add(2 * changeTimeout)
	for {
		members, err := c.requestSeat(ctx, etcd, b.self)
		if err == nil {
			names := map[string]string{}
			for _, m := range members {
				names[hostOf(m.PeerURLs)] = fmt.Sprintf("%x", m.ID) // Only the addresses have to match.
			}
			names[b.self] = b.name
			return names, nil
		}
		if errors.Is(err, errTooMany) {
			return nil, err
		}
		if time.Now().After(remindAt) {
			remindAt = time.Now().Add(remindInterval)
			slog.Warn("etcd cannot take this member in yet: start the members that are down, or remove them with `tusker admin etcd remove`", "error", err)
		}
		if waitErr := wakeup.After(ctx, changePause); waitErr != nil {
			return nil, fmt.Errorf("joining etcd (%w): %w", err, waitErr)
		}
	}
}

func (c Config) requestSeat(ctx context.Context, etcd *clientv3.Client, self string) ([]*etcdserverpb.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	list, err := etcd.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(list.Members, func(m *etcdserverpb.Member) bool { return hostOf(m.PeerURLs) == self }); i >= 0 {
		if _, err := etcd.MemberRemove(ctx, list.Members[i].ID); err != nil {
			return nil, err
		}
		slog.Info("removed the etcd member that had this address before", "address", c.Self)
	} else if len(list.Members) >= maxMembers {
		return nil, errTooMany
	}
	added, err := etcd.MemberAddAsLearner(ctx, []string{c.url(self).String()})
	if err != nil {
		return nil, err
	}
	return added.Members, nil
}

// settle returns once the member votes, and its peers know where it is. A restart takes up where it left off.
func (s *Server) settle(ctx context.Context) error {
	server := s.etcd.Server
	select {
	case <-server.ReadyNotify():
	case <-ctx.Done():
		return ctx.Err()
	}
	for remindAt := time.Now().Add(remindInterval); ; {
		attempt, cancel := context.WithTimeout(ctx, changeTimeout)
		var err error
		switch m := server.Cluster().Member(server.MemberID()); {
		case m == nil:
			err = errors.New("it is not among the members")
		case m.IsLearner:
			if _, err = server.PromoteMember(attempt, uint64(m.ID)); err == nil {
				slog.Info("this etcd member has caught up, and now votes")
			}
		case !slices.Equal(m.PeerURLs, server.Cfg.PeerURLs.StringSlice()):
			m.PeerURLs = server.Cfg.PeerURLs.StringSlice()
			_, err = server.UpdateMember(attempt, *m)
		default:
			cancel()
			return nil
		}
		cancel()
		if err != nil && time.Now().After(remindAt) {
			remindAt = time.Now().Add(remindInterval)
			slog.Warn("this etcd member has no vote yet", "error", err)
		}
		if err := wakeup.After(ctx, changePause); err != nil {
			return err
		}
	}
}
