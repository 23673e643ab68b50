// Package etcdserver runs an etcd member inside the process. It stands apart from coord so that
// users' jobs and plugins do not link the server, and is exported only for the roles to wire.
//
// A member with data takes up its seat. One without founds a cluster only together with all the others
// on its list, and otherwise joins the cluster that runs, in place of any member that had its address.
package etcdserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/coord"
	"tusker/coord/trust"
	"tusker/coord/wakeup"
)

const (
	windowBytes  = 4 << 20
	joinAttempts = 5
)

// Config describes one member. Every member takes clients on its endpoint's port and its peers on the next.
type Config struct {
	Dir       string
	Endpoints []string // host:port of the founders, or of members of a cluster that runs
	Self      string   // this member's endpoint; it can be a founder only if that is in Endpoints
	Listen    string   // the IP address to bind
	Quota     int64
	Ballast   int64 // bytes of the disk to hold in reserve
	// Credentials, a node's, make both ports admit only nodes.
	Credentials *trust.Credentials
	// Admit, if set, may refuse a running cluster before its members are changed.
	Admit func(ctx context.Context, endpoints []string) error
	// Restoring keeps the member's clients from founding a cluster, because a backup is about to be restored.
	Restoring bool
}

// Server is a running member.
type Server struct {
	etcd       *embed.Etcd
	dir        string
	voting     chan struct{}
	open       context.Context // ends at Close
	stop       context.CancelFunc
	background sync.WaitGroup

	// Both are nil where etcd serves its peers itself.
	peersFailed chan error
	closePeers  func()
}

// Start starts the member, which serves once a majority has started. One without data first waits, until ctx
// ends, for the others.
func Start(ctx context.Context, c Config) (*Server, error) {
	reserve := ballast{path: filepath.Join(c.Dir, "ballast"), size: c.Ballast}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	if err := reserve.adjustTo(c.Dir); err != nil {
		return nil, fmt.Errorf("reserving disk space for etcd: %w", err)
	}
	s := &Server{dir: c.Dir, voting: make(chan struct{})}
	s.open, s.stop = context.WithCancel(context.Background())
	if err := s.start(ctx, c); err != nil {
		s.stop()
		return nil, err
	}
	s.background.Go(func() {
		if s.settle(s.open) == nil {
			close(s.voting)
		}
	})
	if c.Ballast > 0 {
		s.background.Go(func() { reserve.keep(s.open, c.Dir) })
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, c Config) error {
	self := shift(c.Self, 1)
	if c.hasData() {
		if err := s.launch(c, map[string]string{self: "member"}, embed.ClusterStateFlagExisting); err != nil {
			return fmt.Errorf("%w; if its files are damaged, and most other members run, move %s elsewhere to join as a new member", err, datadir.ToMemberDir(c.Dir))
		}
		return nil
	}
	b := blank{name: rand.Text(), self: self}
	for _, endpoint := range c.Endpoints {
		b.founders = append(b.founders, shift(endpoint, 1))
	}
	slices.Sort(b.founders)
	v, err := c.gather(ctx, b)
	if err != nil {
		return err
	}
	if v.found != nil {
		return s.launch(c, v.found, embed.ClusterStateFlagNew)
	}
	if c.Admit != nil {
		if err := c.Admit(ctx, v.join); err != nil {
			return err
		}
	}
	names, err := c.takeSeat(ctx, b, v.join)
	// etcd compares the names with one peer's list, which may lag, or have gained another newcomer.
	for attempt := 1; err == nil; attempt++ {
		if err = s.launch(c, names, embed.ClusterStateFlagExisting); err == nil || attempt == joinAttempts || c.hasData() {
			break
		}
		if err = wakeup.After(ctx, changePause); err == nil {
			names, err = c.takeSeat(ctx, b, v.join)
		}
	}
	return err
}

// launch is given the members' names by their peer addresses. etcd ignores them if it has data.
func (s *Server) launch(c Config, names map[string]string, state string) error {
	config := embed.NewConfig()
	config.Dir, config.Name, config.ClusterState, config.InitialClusterToken = c.Dir, names[shift(c.Self, 1)], state, token(names)
	var cluster []string
	for address, name := range names {
		cluster = append(cluster, name+"="+c.url(address).String())
	}
	config.InitialCluster = strings.Join(cluster, ",")
	config.ListenClientUrls, config.AdvertiseClientUrls = c.urls(c.bound()), c.urls(c.Self)
	config.ListenPeerUrls, config.AdvertisePeerUrls = c.urls(shift(c.bound(), 1)), c.urls(shift(c.Self, 1))
	config.MaxLearners = maxMembers // One that died while it caught up must not keep others out.
	config.QuotaBackendBytes = c.Quota
	config.EnableGRPCGateway = false // It would let any web page write to a loopback cluster.
	config.CORS = map[string]struct{}{c.url(c.Self).String(): {}}
	config.HostWhitelist = map[string]struct{}{c.url(c.Self).Hostname(): {}, "localhost": {}}
	// Entries are journal batches of up to 1 MiB, and etcd holds this many in memory.
	config.SnapshotCount, config.SnapshotCatchUpEntries = 5000, 1000
	if c.alone() && c.onLoopback() {
		// A lone member waits out an election timeout before it elects itself.
		config.TickMs, config.ElectionMs = 10, 100
	}
	// Commits follow each other, so each one's delay limits the namenode: spare it a ping and a new stack.
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(windowBytes), grpc.NumStreamWorkers(4),
		grpc.ChainStreamInterceptor(s.endAtClose), grpc.ChainUnaryInterceptor(outliveRemoval),
	}
	if c.Restoring {
		config.ServiceRegister = coord.AnnounceRestore
	}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(fatalErrorsOnly())
	start := s.startSecured
	if c.Credentials == nil {
		start = s.startOpen
	}
	if err := start(c, config); err != nil {
		return fmt.Errorf("starting etcd in %s: %w", c.Dir, err)
	}
	return nil
}

func (c Config) hasData() bool { return wal.Exist(datadir.ToWALDir(c.Dir)) }

func (c Config) alone() bool { return slices.Equal(c.Endpoints, []string{c.Self}) }

func (c Config) onLoopback() bool { return net.ParseIP(c.Listen).IsLoopback() }

// bound returns the address that is bound for clients.
func (c Config) bound() string {
	_, port, _ := net.SplitHostPort(c.Self) // etcd refuses an address without one.
	return net.JoinHostPort(c.Listen, port)
}

// shift turns a member's address for clients into the one for its peers, or back.
func shift(address string, by int) string {
	host, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text) // A bad address stays bad, and fails where it is used.
	return net.JoinHostPort(host, strconv.Itoa(port+by))
}

func (c Config) url(address string) *url.URL {
	if c.Credentials != nil {
		return &url.URL{Scheme: "https", Host: address}
	}
	return &url.URL{Scheme: "http", Host: address}
}

func (c Config) urls(address string) []url.URL { return []url.URL{*c.url(address)} }

// fatalErrorsOnly keeps the causes of etcd's own exits. It logs an orderly stop as an error.
func fatalErrorsOnly() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zapcore.DPanicLevel)).Named("etcd")
}

// AwaitVote returns nil once the member is a full one. That takes a majority, and a newcomer some catching up.
func (s *Server) AwaitVote(ctx context.Context) error {
	if err := s.waitFor(ctx, s.voting); err != nil {
		return err
	}
	return ctx.Err()
}

// Wait returns nil when ctx ends, or else why the member failed.
func (s *Server) Wait(ctx context.Context) error { return s.waitFor(ctx, nil) }

func (s *Server) waitFor(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return nil
	case err := <-s.etcd.Err():
		select {
		case <-s.etcd.Server.StoppingNotify(): // Its listeners fail too, and may be heard first.
		default:
			return fmt.Errorf("etcd failed: %w", err)
		}
	case err := <-s.peersFailed:
		return fmt.Errorf("serving etcd's peers: %w", err)
	case <-s.etcd.Server.StopNotify():
	}
	return fmt.Errorf("this etcd member has been removed or replaced: leave etcd out of --role, or delete %s to join as a new member", datadir.ToMemberDir(s.dir))
}

// HandOver makes another member etcd's leader, if this one is, so that its going causes no election.
func (s *Server) HandOver() {
	if err := s.etcd.Server.TryTransferLeadershipOnShutdown(); err != nil {
		slog.Debug("no other etcd member took the lead", "error", err)
	}
}

// Close stops the member.
func (s *Server) Close() {
	select {
	case <-s.etcd.Server.StopNotify():
	case <-s.etcd.Server.ReadyNotify():
		s.HandOver()
	default:
		s.etcd.Server.HardStop() // Close would wait for it to be ready.
	}
	s.stop()
	s.background.Wait()
	s.etcd.Close()
	if s.closePeers != nil {
		s.closePeers()
	}
}

// endAtClose sends clients' watches to another member. etcd would wait some seconds for them to end.
func (s *Server) endAtClose(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()
	if err := handle(service, streamWithin{stream, ctx}); s.open.Err() == nil {
		return err
	}
	return status.Error(codes.Unavailable, "this etcd member is stopping")
}

// outliveRemoval catches the panic with which etcd answers Status between its member's removal and
// its stop. That leaves no lock held, and the daemon can then say what has happened.
func outliveRemoval(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (_ any, err error) {
	defer func() {
		if cause := recover(); cause == "failed to find local ID in cluster members" {
			err = status.Error(codes.Unavailable, "this etcd member has been removed")
		} else if cause != nil {
			panic(cause)
		}
	}()
	return handle(ctx, request)
}

type streamWithin struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithin) Context() context.Context { return s.ctx }
