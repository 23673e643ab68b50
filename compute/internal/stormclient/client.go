// Package stormclient submits topologies to nimbus, and gives it orders about them.
//
// Every call waits out a failover and takes effect once. An order is tied to the
// topology that had the name when it was given.
package stormclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
	"google.golang.org/grpc"

	"tusker/compute/internal/stormpb"
	"tusker/compute/internal/yarnclient"
	"tusker/coord"
)

// explainAfter leaves out the waits that every order has.
const explainAfter = 2 * time.Second

// Client is a connection to whichever nimbus is active.
type Client struct {
	conn   *grpc.ClientConn
	nimbus stormpb.TopologiesClient
}

// New connects when it is first used.
func New(cluster *coord.Cluster) (*Client, error) {
	conn, err := cluster.DialLeader(coord.Nimbus)
	if err != nil {
		return nil, err
	}
	return &Client{conn, stormpb.NewTopologiesClient(conn)}, nil
}

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

func call[Request, Response any](
	ctx context.Context, method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (Response, error) {
	response, err := yarnclient.Call(ctx, method, request)
	if errors.Is(err, yarnclient.ErrUnreachable) {
		err = fmt.Errorf("nimbus: %w; if `tusker status` shows no active one, start one with `tusker serve --role nimbus`", err)
	}
	return response, err
}

// List returns the topologies that have not ended, by name.
func (c *Client) List(ctx context.Context) ([]*stormpb.Status, error) {
	response, err := call(ctx, c.nimbus.List, &stormpb.ListRequest{})
	return response.GetTopologies(), err
}

// Drained says what still depends on a node.
func (c *Client) Drained(ctx context.Context, node string) (*stormpb.DrainedResponse, error) {
	return call(ctx, c.nimbus.Drained, &stormpb.DrainedRequest{Node: node})
}

// Latest returns the topology that has the name, or else the last that had it, while that is remembered.
func (c *Client) Latest(ctx context.Context, name string) (*stormpb.Status, error) {
	if err := stormpb.CheckName(name); err != nil {
		return nil, err
	}
	response, err := call(ctx, c.nimbus.List, &stormpb.ListRequest{Name: name})
	if err != nil {
		return nil, err
	}
	if len(response.Topologies) == 0 {
		return nil, fmt.Errorf("no topology is named %s: `tusker storm list` shows those that run", name)
	}
	return response.Topologies[0], nil
}

// Find returns the topology that has the name.
func (c *Client) Find(ctx context.Context, name string) (*stormpb.Status, error) {
	found, err := c.Latest(ctx, name)
	if found.GetEnded() {
		return nil, fmt.Errorf("no topology is named %[1]s: the last one has ended (%[2]s), and `tusker storm logs %[1]s` shows what it printed", name, found.State)
	}
	return found, err
}

// Give has order carried out on the topology that has the name, and returns how many workers that
// then has. It fills in the order's request and topology, and explains long waits on progress.
func (c *Client) Give(ctx context.Context, name string, order *stormpb.Order, progress io.Writer) (workers int, err error) {
	found, err := c.Find(ctx, name)
	if err != nil {
		return 0, err
	}
	order.Request, order.Topology = uuid.NewString(), found.Id
	p, err := call(ctx, c.nimbus.Give, order)
	if errors.Is(err, yarnclient.ErrUnreachable) {
		return 0, fmt.Errorf("%s: this may yet take effect, which `tusker storm list` will show: %w", name, err)
	}
	if err != nil {
		return 0, err
	}
	return c.follow(ctx, name, order, p, progress)
}

// follow waits for the end of an order that has got as far as p. Nimbus bounds the wait.
func (c *Client) follow(ctx context.Context, name string, order *stormpb.Order, p *stormpb.Progress, progress io.Writer) (workers int, err error) {
	for began, told := time.Now(), ""; !p.Done; {
		if p.Failure != "" {
			return 0, errors.New(printable(p.Failure))
		}
		if p.Waiting != told && time.Since(began) > explainAfter {
			told = p.Waiting
			fmt.Fprintf(progress, "%s: waiting: %s\n", name, printable(told))
		}
		if p, err = call(ctx, c.nimbus.Await, order); err != nil {
			return 0, fmt.Errorf("%s: nimbus has accepted this, and `tusker storm list` will show the outcome: %w", name, err)
		}
	}
	return int(p.Workers), nil
}

// printable keeps what a worker has printed from steering the reader's terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }), "\uFFFD")
}
