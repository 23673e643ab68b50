// Package harness runs clusters of real Tusker processes on loopback for tests.
//
// Every process is the built binary under `tusker serve`, and nothing restarts one unless the test
// does. When the test ends the harness kills them all, and fails the test if any process is left
// behind. A failed test keeps its logs and says where.
//
// Methods fail the test that started the cluster, so call them from that test's goroutine or its subtests'.
package harness

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tusker/blockstore"
	"tusker/coord"
	"tusker/coord/porttest"
	"tusker/coord/settings"
)

const loopback = "127.0.0.1"

// The roles of a master process and of a node process, unless Options says otherwise.
var (
	masterRoles = []coord.Role{coord.NameNode, coord.ResourceManager, coord.SparkMaster, coord.Nimbus}
	nodeRoles   = []coord.Role{coord.DataNode, coord.NodeManager, coord.Supervisor}
)

// Options describes a cluster.
type Options struct {
	Etcds, Masters, Racks int // 0 means 1
	Nodes                 int
	// StorageOnly leaves out every role but the namenode and the datanode.
	StorageOnly bool
	// Secured gives the daemons a secret. Commands and Coord hold it too, unless the test uses [Cluster.Issue].
	Secured bool
	// Settings go to every daemon with -D, and to the client that FS returns.
	Settings map[string]string
	// Prepare, if set, may change each process's Args, Env or Endpoints before it first starts.
	Prepare func(*Process)
}

// Cluster is a running cluster.
type Cluster struct {
	*Sandbox
	Coord                 *coord.Cluster
	Etcds, Masters, Nodes []*Process
	Secret                string // the path of the secret, if the cluster is secured

	options   Options
	endpoints []string
}

// Start returns a cluster in which every role serves. Nodes go to racks /rack-1, /rack-2, ... in turn.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{Sandbox: NewSandbox(t), options: options}
	t.Cleanup(c.stop)
	if options.Secured {
		c.makeSecret()
	}
	c.startEtcds(max(options.Etcds, 1))
	for range max(options.Masters, 1) {
		c.newMaster().Start()
	}
	for i := range options.Nodes {
		c.newNode(fmt.Sprint("/rack-", i%max(options.Racks, 1)+1)).Start()
	}
	for _, p := range c.Processes() {
		p.AwaitListed()
	}
	for _, role := range c.Masters[0].Roles {
		c.Active(role)
	}
	return c
}

func (c *Cluster) startEtcds(count int) {
	c.t.Helper()
	for range count { // A member's port is also its daemon's port base.
		c.endpoints = append(c.endpoints, porttest.Reserve(c.t, loopback).Address(0))
	}
	c.Setenv("TUSKER_ETCD", strings.Join(c.endpoints, ","))
	for i, endpoint := range c.endpoints {
		p := c.newProcess(fmt.Sprint("etcd-", i+1), "", []coord.Role{coord.Etcd})
		p.portBase = strings.TrimPrefix(endpoint, loopback+":")
		c.Etcds = append(c.Etcds, p)
		p.Start()
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	var err error
	c.Coord, err = coord.Access{Endpoints: c.endpoints, Credentials: c.load(c.Secret)}.Join(ctx)
	Must(c.t, err)
}

func (c *Cluster) newMaster() *Process {
	p := c.newProcess(fmt.Sprint("master-", len(c.Masters)+1), "", c.roles(masterRoles))
	c.Masters = append(c.Masters, p)
	return p
}

func (c *Cluster) newNode(rack string) *Process {
	p := c.newProcess(fmt.Sprint("node-", len(c.Nodes)+1), rack, c.roles(nodeRoles))
	c.Nodes = append(c.Nodes, p)
	return p
}

func (c *Cluster) roles(all []coord.Role) []coord.Role {
	if c.options.StorageOnly {
		return all[:1]
	}
	return all
}

func (c *Cluster) newProcess(name, rack string, roles []coord.Role) *Process {
	p := &Process{
		Name: name, Dir: filepath.Join(c.Dir, name), Rack: cmp.Or(rack, "/default-rack"), Roles: roles,
		Endpoints: slices.Clone(c.endpoints), cluster: c, portBase: "0",
	}
	if c.options.Prepare != nil {
		c.options.Prepare(p)
	}
	return p
}

// AddMaster starts one more master process with an empty folder.
func (c *Cluster) AddMaster() *Process {
	c.t.Helper()
	p := c.newMaster()
	p.Restart()
	return p
}

// AddNode starts one more node process, in that rack, with an empty folder.
func (c *Cluster) AddNode(rack string) *Process {
	c.t.Helper()
	p := c.newNode(rack)
	p.Restart()
	return p
}

// Processes returns every process, running or not.
func (c *Cluster) Processes() []*Process { return slices.Concat(c.Etcds, c.Masters, c.Nodes) }

// Members returns the members of role, or of all roles if it is empty.
func (c *Cluster) Members(role coord.Role) []coord.Member {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	members, err := c.Coord.Members(ctx, role)
	Must(c.t, err)
	return members
}

// Active waits until a master that is neither dead nor paused leads role, and returns it.
func (c *Cluster) Active(role coord.Role) (active *Process) {
	c.t.Helper()
	Eventually(c.t, "an active "+string(role), func() error {
		members := c.Members(role)
		for _, m := range members {
			for _, p := range c.Masters {
				if m.State == coord.Active && m.PID == p.PID() && p.Running() && !p.paused {
					active = p
					return nil
				}
			}
		}
		return fmt.Errorf("members: %+v", members)
	})
	return active
}

// NodeByID returns the process whose folder has that identity, or nil.
func (c *Cluster) NodeByID(node string) *Process {
	for _, p := range c.Processes() {
		if p.Node == node {
			return p
		}
	}
	return nil
}

// Settings returns the settings that the daemons were given.
func (c *Cluster) Settings() *settings.Settings {
	c.t.Helper()
	s, err := settings.FromMap(c.options.Settings)
	Must(c.t, err)
	return s
}

// FS returns a new file system client, which is closed when the test ends.
func (c *Cluster) FS() *blockstore.Client {
	c.t.Helper()
	return c.FSWith(blockstore.Options{Settings: c.Settings()})
}

// FSOverTCP returns a client at a node, or at none, that reads as if the datanodes were on other machines.
func (c *Cluster) FSOverTCP(node string) *blockstore.Client {
	c.t.Helper()
	s, err := c.Settings().With(map[string]string{settings.ShortCircuit.Key(): "false"})
	Must(c.t, err)
	return c.FSWith(blockstore.Options{Node: node, Settings: s})
}

// FSWith is FS with options of the test's own.
func (c *Cluster) FSWith(options blockstore.Options) *blockstore.Client {
	c.t.Helper()
	client, err := blockstore.NewClient(c.Coord, options)
	Must(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() }) // The test may have closed it, or broken the cluster.
	return client
}

// HadoopConf returns a folder that `tusker conf hadoop` has just written.
func (c *Cluster) HadoopConf() string {
	c.t.Helper()
	dir := filepath.Join(c.Dir, "hadoop-conf")
	c.Tusker("conf", "hadoop", dir).OK(c.t)
	return dir
}

func (c *Cluster) stop() {
	for _, p := range slices.Backward(c.Processes()) {
		if p.command != nil && !p.Running() && !p.ended {
			c.t.Errorf("%s ended by itself: %v", p.Name, p.command.ProcessState)
		}
		p.Kill()
	}
	for _, p := range c.Nodes {
		p.killContainers()
	}
	if c.Coord != nil {
		Must(c.t, c.Coord.Close())
	}
}
