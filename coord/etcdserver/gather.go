package etcdserver

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"tusker/coord/trust"
	"tusker/coord/wakeup"
)

// A member without data cannot tell a new cluster from one that it has forgotten. If it took its old
// seat it could vote twice, or help to elect a leader that lacks committed writes. So it takes a random name, which
// it keeps only in memory, and asks the others on their peers' ports:
//
//   - If all are blank too, each founds the cluster of their names. A seat is thus made for one process.
//   - If one runs with a seat of this name, that one was quicker, and this one takes the seat.
//   - If one runs without such a seat, this member is new to it, and joins as a learner.
//   - Otherwise it waits: a member that is silent may hold a cluster.
const (
	askTimeout  = 2 * time.Second
	askInterval = 100 * time.Millisecond
	// callerWait is how long a founder listens for a cluster that has grown beyond its list.
	callerWait     = time.Second
	remindInterval = 30 * time.Second
	maxMembers     = 9
	maxAnswerBytes = 1 << 20

	membersPath    = "/members"
	nameHeader     = "X-Tusker-Blank-Member"
	foundersHeader = "X-Tusker-Founders"
)

// answer is what a peers' port says. It is zero if the port is silent.
type answer struct {
	blank    string              // the name of a member that is gathering too
	founders string              // and whom it waits for
	members  []membership.Member // of a member that runs
	err      error
}

// verdict is what a blank member is to do. It is zero while the member must wait.
type verdict struct {
	found   map[string]string // the founders' names by their peer addresses
	join    []string          // the endpoints of a cluster that runs
	waitFor []string
}

// blank is a member without data.
type blank struct {
	name     string
	self     string   // its peer address
	founders []string // the sorted peer addresses of its list
}

func (b blank) mayFound() bool { return slices.Contains(b.founders, b.self) }

func (b blank) decide(answers map[string]answer) (v verdict, _ error) {
	if own := answers[b.self]; own.members != nil || own.blank != "" && own.blank != b.name {
		return v, fmt.Errorf("another etcd member answers at %s, which is to be this one's address: give each machine its own --advertise", b.self)
	}
	for _, address := range slices.Sorted(maps.Keys(answers)) {
		if address != b.self && answers[address].blank == b.name {
			return v, fmt.Errorf("--etcd calls this member %s, and it advertises %s: use one name in both", shift(address, -1), shift(b.self, -1))
		}
		members := answers[address].members
		if slices.ContainsFunc(members, func(m membership.Member) bool { return m.Name == b.name && isFounder(m, namesOf(members)) }) {
			return verdict{found: namesOf(members)}, nil
		}
		for _, m := range members {
			if peer := hostOf(m.PeerURLs); peer != b.self && !m.IsLearner && !slices.Contains(v.join, shift(peer, -1)) {
				v.join = append(v.join, shift(peer, -1))
			}
		}
	}
	if v.join != nil {
		return v, nil
	}
	names := map[string]string{b.self: b.name}
	for address, a := range answers {
		if address == b.self {
			continue
		}
		if names[address] = a.blank; a.blank == "" || !b.mayFound() || a.founders != strings.Join(b.founders, ",") {
			v.waitFor = append(v.waitFor, address)
		}
	}
	if slices.Sort(v.waitFor); v.waitFor == nil && b.mayFound() {
		return verdict{found: names}, nil
	}
	return v, nil
}

// token makes the ids of a cluster and its founders differ from those of any other at the same addresses.
func token(names map[string]string) string {
	return strings.Join(slices.Sorted(maps.Values(names)), ",")
}

// isFounder reports whether founding a cluster of names would give m its id, which it does not once the members have changed.
func isFounder(m membership.Member, names map[string]string) bool {
	urls, err := types.NewURLs(m.PeerURLs)
	return err == nil && membership.NewMember(m.Name, urls, token(names), nil).ID == m.ID
}

func namesOf(members []membership.Member) map[string]string {
	names := map[string]string{}
	for _, m := range members {
		names[hostOf(m.PeerURLs)] = m.Name
	}
	return names
}

func hostOf(urls []string) string {
	for _, text := range urls {
		if parsed, err := url.Parse(text); err == nil {
			return parsed.Host
		}
	}
	return ""
}

// gathering is a blank member's stand on its peers' port.
type gathering struct {
	blank
	client *http.Client
	config Config

	mu      sync.Mutex
	callers map[string]bool // the peer addresses of running members that have called here
}

// gather returns once the member knows whether it founds a cluster or joins one.
func (c Config) gather(ctx context.Context, b blank) (verdict, error) {
	listener, err := net.Listen("tcp", shift(c.bound(), 1))
	if err != nil {
		return verdict{}, fmt.Errorf("binding etcd's port for its peers: %w", err)
	}
	if c.Credentials != nil {
		listener = tls.NewListener(listener, c.Credentials.ServerTLS())
	}
	transport := &http.Transport{TLSClientConfig: c.Credentials.ClientTLS(), DisableKeepAlives: true}
	g := &gathering{blank: b, client: &http.Client{Transport: transport, Timeout: askTimeout}, config: c, callers: map[string]bool{}}
	server := &http.Server{Handler: trust.GuardHTTP(g, c.url(c.Self).Hostname()), ReadHeaderTimeout: askTimeout, ErrorLog: log.New(io.Discard, "", 0)}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // If it fails, the others report this member as silent.
	defer serving.Wait()
	defer server.Close()

	patience := callerWait
	if c.onLoopback() {
		patience = 0
	}
	started := time.Now()
	remindAt := started.Add(time.Second)
	for {
		answers := g.askAll(ctx)
		v, err := b.decide(answers)
		if err != nil || v.join != nil || v.found != nil && time.Since(started) >= patience {
			return v, err
		}
		if v.found == nil && time.Now().After(remindAt) {
			remindAt = time.Now().Add(remindInterval)
			slog.Info("this etcd member has no data, and waits until a cluster answers or all its founders have started; leave any that is gone for good out of --etcd",
				"for", explain(v.waitFor, answers))
		}
		if wakeup.After(ctx, askInterval) != nil {
			return v, fmt.Errorf("waiting for the etcd members %s: %w", explain(v.waitFor, answers), ctx.Err())
		}
	}
}

func explain(addresses []string, answers map[string]answer) string {
	var reasons []string
	for _, address := range addresses {
		reason := "it is blank too, and was given another --etcd, or one that leaves this member out"
		if err := answers[address].err; err != nil {
			reason = err.Error()
		}
		reasons = append(reasons, fmt.Sprintf("%s (%s)", shift(address, -1), reason))
	}
	return strings.Join(reasons, ", ")
}

// ServeHTTP fails every request, so that etcd takes this member for one that is down.
func (g *gathering) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if caller, err := g.config.Credentials.Verified(r.TLS); err != nil || caller.Kind != trust.Node {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if caller := hostOf(strings.Split(r.Header.Get("X-PeerURLs"), ",")); caller != "" && len(g.callers) < maxMembers {
		g.callers[caller] = true
	}
	w.Header().Set(nameHeader, g.name)
	w.Header().Set(foundersHeader, strings.Join(g.founders, ","))
	w.WriteHeader(http.StatusServiceUnavailable)
}

func (g *gathering) askAll(ctx context.Context) map[string]answer {
	g.mu.Lock()
	addresses := slices.Concat(g.founders, []string{g.self}, slices.Collect(maps.Keys(g.callers)))
	g.mu.Unlock()
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	replies := make([]answer, len(addresses))
	var asked sync.WaitGroup
	for i, address := range addresses {
		asked.Go(func() {
			if err := g.ask(ctx, address, &replies[i]); err != nil {
				replies[i] = answer{err: err}
			}
		})
	}
	asked.Wait()
	answers := map[string]answer{}
	for i, address := range addresses {
		answers[address] = replies[i]
	}
	return answers
}

func (g *gathering) ask(ctx context.Context, address string, into *answer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.config.url(address).JoinPath(membersPath).String(), nil)
	if err != nil {
		return err
	}
	response, err := g.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if into.blank, into.founders = response.Header.Get(nameHeader), response.Header.Get(foundersHeader); into.blank != "" {
		return nil
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&into.members); err != nil || len(into.members) == 0 {
		return fmt.Errorf("its answer, %q, is not an etcd member's; do both have the same --secret?", response.Status)
	}
	return nil
}
