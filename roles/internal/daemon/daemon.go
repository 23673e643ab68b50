// Package daemon runs any set of roles from one folder. It locks the folder, binds the ports,
// starts the embedded etcd member if there is one, joins the cluster and runs the roles. If one
// role fails, all stop.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tusker/coord"
	"tusker/coord/etcdserver"
	"tusker/coord/freeport"
	"tusker/coord/settings"
	"tusker/coord/trust"
	"tusker/roles/internal/backup"
	"tusker/roles/internal/monitor"
	"tusker/roles/internal/role"
)

// quorumWait is how long an etcd member waits for the others, which someone may be starting by hand.
const quorumWait = 30 * time.Minute

// Run serves until ctx ends, and then returns nil.
func Run(ctx context.Context, config Config) error {
	if err := config.Check(); err != nil {
		return err
	}
	folder, err := OpenFolder(config.Dir)
	if err != nil {
		return err
	}
	defer folder.Close()

	d := daemon{binder: binder{Config: &config, picked: folder.Ports}, folder: folder}
	if err := errors.Join(d.run(ctx), freeport.Release(d.listeners)); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

const killTimeout = 30 * time.Second

// KillContainers ends the containers and workers of the stopped daemon whose folder is dir. They are
// made to outlive it, so this is how a whole machine is stopped.
func KillContainers(dir string) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	for _, r := range known {
		if r.Kill != nil {
			err = errors.Join(err, r.Kill(ctx, filepath.Join(dir, string(r.Name))))
		}
	}
	return err
}

type daemon struct {
	binder
	folder    *Folder
	instances []instance

	credentials    *trust.Credentials
	web, directory bound
	etcd           *etcdserver.Server // nil without that role
}

type instance struct {
	role.Role
	coord.Instance
}

func (d *daemon) run(ctx context.Context) error {
	if err := coord.CheckLevel(d.folder.Level); err != nil {
		return err
	}
	if err := d.loadSecret(); err != nil {
		return err
	}
	if err := d.bindOwn(); err != nil {
		return err
	}
	for _, r := range known {
		if d.has(r.Name) {
			if err := d.bindRole(r); err != nil {
				return err
			}
		}
	}
	wait := settings.EtcdWait.Get(d.Settings)
	if d.has(coord.Etcd) || backup.Staged(d.folder.Path) {
		wait = quorumWait
	}
	joining, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	self, err := d.chooseEndpoints()
	if err != nil {
		return err
	}
	if d.has(coord.Etcd) {
		if err := d.startEtcd(joining, self); err != nil {
			return err
		}
		defer d.etcd.Close() // last, so that the roles can give up their leases
		if err := d.awaitVote(joining); err != nil {
			return err
		}
	}
	if err := backup.RestoreStaged(joining, d.folder.Path, d.access(d.Endpoints)); err != nil {
		return err
	}
	cluster, err := d.folder.Join(joining, d.access(d.Endpoints))
	if err != nil {
		return err
	}
	defer cluster.Close()
	if err := d.admit(joining, cluster); err != nil {
		return err
	}
	d.folder.OutsideEtcd = d.Outside
	if err := d.folder.Bind(cluster); err != nil {
		return err
	}
	if err := d.endForgottenWork(cluster); err != nil {
		return err
	}
	return d.serve(ctx, cluster)
}

func (d *daemon) access(endpoints []string) coord.Access {
	return coord.Access{Endpoints: endpoints, OutsideEtcd: d.Outside, Credentials: d.credentials}
}

// admit refuses a cluster that this daemon must not touch.
func (d *daemon) admit(ctx context.Context, cluster *coord.Cluster) error {
	if err := d.folder.checkCluster(cluster); err != nil {
		return err
	}
	if err := cluster.Admit(ctx, d.folder.Node); err != nil {
		return err
	}
	return d.checkSecret(ctx, cluster)
}

// bindOwn binds the ports that belong to no role.
func (d *daemon) bindOwn() (err error) {
	if d.web.listener, d.web.address, err = d.bindWeb(); err == nil && d.credentials != nil {
		d.directory.listener, d.directory.address, err = d.bind("directory", directoryPort, 1)
	}
	return err
}

func (d *daemon) bindRole(r role.Role) error {
	in := instance{Role: r}
	for _, slot := range []struct {
		name     string
		port     role.Port
		listener *net.Listener
		address  *string
	}{
		{"rpc", r.RPC, &in.Instance.RPC, &in.Member.RPC},
		{"http", r.HTTP, &in.Instance.HTTP, &in.Member.HTTP},
		{"control", r.Control, &in.Instance.Control, &in.Member.Control},
		{"data", r.Data, &in.Instance.Data, &in.Member.Data},
	} {
		if slot.port == (role.Port{}) {
			continue
		}
		var err error
		if *slot.listener, *slot.address, err = d.bind(string(r.Name)+" "+slot.name, slot.port, 1); err != nil {
			return err
		}
	}
	d.instances = append(d.instances, in)
	return nil
}

func (d *daemon) roleDir(r coord.Role) string { return filepath.Join(d.folder.Path, string(r)) }

// serve runs the roles until one fails, which stops all at once, or until asked ends, when leadership goes first.
func (d *daemon) serve(asked context.Context, cluster *coord.Cluster) error {
	running, stop := context.WithCancel(context.WithoutCancel(asked))
	defer stop()
	group, ctx := errgroup.WithContext(running)
	leading, resign := context.WithCancel(ctx)
	defer resign()
	var masters sync.WaitGroup
	stopEarly := context.AfterFunc(asked, stop)
	if err := d.guard(ctx, group, cluster); err != nil {
		return err
	}
	own := &monitor.Daemon{Cluster: cluster, Settings: d.Settings, Log: slog.Default()}
	for _, in := range d.instances {
		m := &in.Member
		m.Role, m.Node, m.ID = in.Name, d.folder.Node, fmt.Sprintf("%s-%.13s", in.Name, d.folder.Node)
		m.PID, m.Host, m.Rack, m.Dir = os.Getpid(), d.Advertise, d.Rack, d.roleDir(in.Name)
		m.Platform = runtime.GOOS + "/" + runtime.GOARCH
		m.Web, m.Directory, m.Trust = d.web.address, d.directory.address, d.credentials.Fingerprint()
		m.Stamp()
		in.Cluster, in.Settings = cluster, d.Settings
		in.Log, in.Vitals = own.Enrol(*m)
		ctx, done := ctx, func() {}
		if slices.Contains(MasterRoles, in.Name) {
			masters.Add(1)
			ctx, done = leading, masters.Done
		}
		group.Go(func() error {
			defer done()
			err := os.MkdirAll(in.Member.Dir, 0o755)
			if err == nil {
				err = in.Run(ctx, in.Instance, d.Plugins)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", in.Name, err)
			}
			return nil
		})
	}
	runs := func(roles ...coord.Role) bool {
		return slices.ContainsFunc(own.Members, func(m coord.Member) bool { return slices.Contains(roles, m.Role) })
	}
	if runs(MasterRoles...) && !runs(coord.NameNode) {
		// Every master refuses growth near etcd's quota. A namenode measures that by itself.
		group.Go(func() error { cluster.Upkeep(ctx, false); return nil })
	}
	group.Go(func() error { return monitor.Serve(ctx, d.web.listener, own) })
	group.Go(func() error { return d.announce(leading, cluster, own.Members) })
	group.Go(func() error { return d.forgetPredecessors(ctx, cluster) })
	group.Go(func() error { return d.follow(ctx, cluster) })
	stopEarly()
	select {
	case <-ctx.Done():
	case <-asked.Done():
		if d.Stopping != nil {
			d.Stopping()
		}
		if d.etcd != nil {
			d.etcd.HandOver()
		}
		resign()
		masters.Wait()
		if err := d.awaitSuccessors(ctx, cluster); err != nil {
			slog.Warn("cannot tell whether the standbys have taken over", "error", err)
		}
		stop()
	}
	return group.Wait()
}
