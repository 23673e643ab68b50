package yarnclient_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
	"tusker/compute/nodemanager"
	"tusker/compute/resourcemanager"
	"tusker/coord"
	"tusker/coord/coordtest"
	"tusker/coord/settings"
	"tusker/plugins/builtin"
)

const patience = 90 * time.Second

func TestMain(m *testing.M) {
	builtin.Main()
	os.Exit(m.Run())
}

// cluster is a real etcd, two resourcemanagers and a nodemanager with its
// executor plugin. The test itself plays the application's master.
type cluster struct {
	t      testing.TB
	ctx    context.Context
	coord  *coord.Cluster
	client *yarnclient.Client
	node   coord.Member

	startNode func(id string) coord.Member
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startCluster(t testing.TB) *cluster {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	c := &cluster{t: t, ctx: ctx, coord: coordtest.Start(t)}
	config, err := settings.FromMap(map[string]string{
		"yarn.nodemanager.resource.memory-mb": "4096", "yarn.nodemanager.resource.cpu-vcores": "2",
		"yarn.log-aggregation-enable": "false", // there is no file system
	})
	must(t, err)
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		t.Cleanup(func() { listener.Close() })
		return listener
	}
	var roles sync.WaitGroup
	start := func(role coord.Role, id string, run func(context.Context, coord.Instance) error) coord.Member {
		in := coord.Instance{Cluster: c.coord, Settings: config, Log: slog.New(slog.NewTextHandler(t.Output(), nil)), RPC: listen(), Control: listen(), HTTP: listen(), Data: listen()}
		in.Member = coord.Member{Role: role, ID: id, Node: id, Host: "127.0.0.1", Rack: "/rack", Dir: t.TempDir(),
			RPC: in.RPC.Addr().String(), Control: in.Control.Addr().String(), Data: in.Data.Addr().String()}
		roles.Go(func() {
			if err := run(ctx, in); err != nil {
				t.Errorf("%s: %v", id, err)
			}
		})
		return in.Member
	}
	start(coord.ResourceManager, "rm1", resourcemanager.Run)
	start(coord.ResourceManager, "rm2", resourcemanager.Run)
	c.startNode = func(id string) coord.Member {
		node := start(coord.NodeManager, id, func(ctx context.Context, in coord.Instance) error { return nodemanager.Run(ctx, in, "") })
		t.Cleanup(func() {
			cancel()
			roles.Wait()
			must(t, nodemanager.KillContainers(context.Background(), node.Dir))
		})
		return node
	}
	c.node = c.startNode("node")
	c.client, err = yarnclient.New(c.coord)
	must(t, err)
	t.Cleanup(func() { c.client.Close() })
	c.eventually("the node", func() bool {
		nodes, err := c.client.Nodes(ctx)
		must(t, err)
		return len(nodes) == 1
	})
	return c
}

func (c *cluster) eventually(what string, done func() bool) {
	c.t.Helper()
	for !done() {
		if c.ctx.Err() != nil {
			c.t.Fatal("gave up waiting for", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (c *cluster) failOver() {
	c.t.Helper()
	c.eventually("a failover", func() bool {
		_, err := c.coord.HandOver(c.ctx, coord.ResourceManager)
		return err == nil
	})
}

func (c *cluster) report(id string) *yarnpb.Report {
	c.t.Helper()
	report, err := c.client.Report(c.ctx, id)
	must(c.t, err)
	return report
}

func shell(format string, args ...any) *yarnpb.Launch {
	return &yarnpb.Launch{Command: []string{"sh", "-c", fmt.Sprintf(format, args...)}}
}

var (
	masterSize = &yarnpb.Resources{MemoryMib: 256}
	taskSize   = &yarnpb.Resources{MemoryMib: 512, Vcores: 1}
)

// startMaster submits an application whose master only sleeps, and registers for it.
func (c *cluster) startMaster() (string, *yarnclient.Master) {
	c.t.Helper()
	submission := &yarnpb.Submission{User: "ada", Master: shell("exec sleep 600"), MasterSize: masterSize}
	must(c.t, c.client.Submit(c.ctx, submission))
	c.eventually("the master", func() bool { return c.report(submission.Id).State == yarnpb.State_STATE_RUNNING })
	master, err := yarnclient.Register(c.ctx, c.coord, yarnclient.Environment{Application: submission.Id, Attempt: 1})
	must(c.t, err)
	c.t.Cleanup(func() { master.Close() })
	return submission.Id, master
}

// next returns the master's next event, which must be an E.
func next[E yarnclient.Event](t testing.TB, master *yarnclient.Master) E {
	t.Helper()
	event := <-master.Events()
	wanted, ok := event.(E)
	if !ok {
		t.Fatalf("got %#v, want a %T (the link: %v)", event, wanted, master.Err())
	}
	return wanted
}

func run(t testing.TB, master *yarnclient.Master, launch *yarnpb.Launch) *yarnpb.Container {
	t.Helper()
	master.Ask(yarnclient.Ask{Size: taskSize})
	container := next[yarnclient.Granted](t, master).Container
	master.Start(container, launch)
	return container
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}
