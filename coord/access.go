package coord

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"go.uber.org/zap"

	"tusker/coord/trust"
	"tusker/coord/wakeup"
)

const (
	defaultPrefix = "/tusker/"
	// connectTimeout outlasts an election in etcd.
	connectTimeout = 15 * time.Second
	// suspicionDelay is how long a connection may take before its credentials are doubted.
	suspicionDelay = 500 * time.Millisecond
)

// Access is the way to a cluster.
type Access struct {
	Endpoints []string // host:port of etcd's members
	OutsideEtcd
	// Credentials are nil for an open cluster. A user's or a container's lead to the
	// directories that they name, and the other fields are then ignored.
	Credentials *trust.Credentials
}

// OutsideEtcd holds what an etcd that is not embedded may need.
type OutsideEtcd struct {
	Prefix string `json:"prefix,omitempty"` // of all keys; empty means /tusker/
	// The paths of PEM files. CA switches TLS on.
	CA   string `json:"ca,omitempty"`
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
}

func (o *OutsideEtcd) variables() map[string]*string {
	return map[string]*string{"TUSKER_ETCD_PREFIX": &o.Prefix, "TUSKER_ETCD_CA": &o.CA, "TUSKER_ETCD_CERT": &o.Cert, "TUSKER_ETCD_KEY": &o.Key}
}

// environmentAccess returns all but the endpoints.
func environmentAccess() (a Access, err error) {
	for name, field := range a.variables() {
		*field = os.Getenv(name)
	}
	if path := os.Getenv(trust.Variable); path != "" {
		a.Credentials, err = trust.Load(path)
	}
	return a, err
}

// Environment returns the variables by which a user's process finds an open cluster. A secured one gives
// none, because there such a process needs credentials of its own, and may not reach etcd.
func (c *Cluster) Environment() map[string]string {
	variables := map[string]string{}
	if c.Credentials() != nil {
		return variables
	}
	variables["TUSKER_ETCD"] = strings.Join(c.Endpoints(), ",")
	for name, field := range c.access.variables() {
		if *field != "" {
			variables[name] = *field
		}
	}
	return variables
}

// PrivateFiles returns the paths of the files that let this process act as what it is.
func (c *Cluster) PrivateFiles() []string {
	return slices.DeleteFunc([]string{c.Credentials().Path(), c.access.Key}, func(path string) bool { return path == "" })
}

// Connect reaches the cluster whose etcd members listen at endpoints, each a host:port. Like
// [Discover], it uses the credentials that the environment names.
func Connect(ctx context.Context, endpoints []string) (*Cluster, error) {
	access, err := environmentAccess()
	if err != nil {
		return nil, err
	}
	access.Endpoints = endpoints
	return access.Connect(ctx)
}

// Join is [Access.Join] for an open cluster.
func Join(ctx context.Context, endpoints []string) (*Cluster, error) {
	return Access{Endpoints: endpoints}.Join(ctx)
}

// Connect reaches a cluster that is running.
func (a Access) Connect(ctx context.Context) (*Cluster, error) {
	if a.throughDirectory() {
		a = Access{Endpoints: a.Credentials.Directories(), Credentials: a.Credentials}
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := anyListening(ctx, a.Endpoints); err != nil {
		return nil, a.unreachable(err)
	}
	c, err := a.open(ctx, clientv3.OpGet(clusterKey))
	if err == nil && a.throughDirectory() {
		go c.followDirectories()
	}
	return c, err
}

// Join is Connect for daemons: it waits for etcd until ctx ends, and founds a cluster if etcd holds none.
func (a Access) Join(ctx context.Context) (*Cluster, error) {
	record, err := json.Marshal(clusterRecord{versioned: currentFormat, ID: uuid.NewString()})
	if err != nil {
		return nil, err
	}
	empty := []clientv3.Cmp{absent(clusterKey), absent(unfinishedKey)}
	return a.await(ctx, clientv3.OpTxn(empty, []clientv3.Op{clientv3.OpPut(clusterKey, string(record)), putOwnLevel()}, nil))
}

func (a Access) throughDirectory() bool { return a.Credentials.Identity().Kind != trust.Node }

// prefix is empty at a directory, which adds the real one.
func (a Access) prefix() string {
	if a.throughDirectory() {
		return ""
	}
	return strings.TrimSuffix(cmp.Or(a.Prefix, defaultPrefix), "/") + "/"
}

// TLS returns the configuration for calling etcd, or nil for plain connections.
func (a Access) TLS() (*tls.Config, error) {
	if a.CA == "" {
		return a.Credentials.ClientTLS(), nil
	}
	config, err := transport.TLSInfo{TrustedCAFile: a.CA, CertFile: a.Cert, KeyFile: a.Key}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the TLS files for etcd: %w", err)
	}
	return config, nil
}

// Client returns a bare client of etcd, which knows nothing of the prefix.
func (a Access) Client() (*clientv3.Client, error) {
	secure, err := a.TLS()
	if err != nil {
		return nil, err
	}
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints:            a.Endpoints,
		TLS:                  secure,
		DialKeepAliveTime:    keepAliveTime,
		DialKeepAliveTimeout: keepAliveTimeout,
		DialOptions:          append(linkOptions(), shunHungMembers...),
		Logger:               zap.NewNop(),
	})
	if err != nil {
		return nil, a.unreachable(err)
	}
	return etcd, nil
}

// open connects, and runs found if etcd holds no cluster yet.
func (a Access) open(ctx context.Context, found clientv3.Op) (*Cluster, error) {
	return a.reach(ctx, func(ctx context.Context, c *Cluster) error { return c.identify(ctx, found) })
}

// reach connects, and makes the first calls.
func (a Access) reach(ctx context.Context, first func(context.Context, *Cluster) error) (*Cluster, error) {
	etcd, err := a.Client()
	if err != nil {
		return nil, err
	}
	etcd.KV = namespace.NewKV(etcd.KV, a.prefix())
	etcd.Watcher = namespace.NewWatcher(etcd.Watcher, a.prefix())
	c := &Cluster{etcd: etcd, access: a}
	c.quota.Store(defaultQuota)

	asking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		if wakeup.After(asking, suspicionDelay) == nil {
			if err := a.mismatch(asking); err != nil {
				stop(err)
			}
		}
	}()
	if err := first(asking, c); err != nil {
		if ctx.Err() == nil && asking.Err() != nil {
			err = context.Cause(asking)
		}
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (a Access) unreachable(cause error) error {
	where := strings.Join(a.Endpoints, ",")
	if a.throughDirectory() {
		return fmt.Errorf("%w: the daemons at %s, which %s names: %w; if they have moved, have new credentials issued", ErrUnreachable, where, a.Credentials.Path(), cause)
	}
	remedy := "check the address, or start it with `tusker up` or `tusker serve`, whichever made it"
	if len(a.Endpoints) > 1 {
		remedy = "check the addresses, and start the members that are down"
	}
	return fmt.Errorf("%w: etcd at %s: %w; %s", ErrUnreachable, where, cause, remedy)
}

// anyListening spares a command the whole timeout when the cluster is plainly not running.
func anyListening(ctx context.Context, endpoints []string) error {
	results := make(chan error, len(endpoints))
	for _, endpoint := range endpoints {
		go func() {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", endpoint)
			if err == nil {
				err = conn.Close()
			}
			results <- err
		}()
	}
	err := errors.New("no address was given")
	for range endpoints {
		if err = <-results; err == nil {
			break
		}
	}
	return err
}
