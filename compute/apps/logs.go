package apps

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"tusker/blockstore"
	"tusker/compute/internal/yarnclient"
	"tusker/compute/internal/yarnpb"
)

// LogOptions chooses among an application's logs.
type LogOptions struct {
	Container string // empty means all
	Stream    string // "stdout" or "stderr"; empty means both
	// Begin is called before the first byte of each log that is not empty.
	Begin func(container, node, stream string) error
	// Warn hears of nodes that may hold more, but do not answer.
	Warn func(error)
}

// Logs writes out what an application's containers have printed so far.
func (c *Client) Logs(ctx context.Context, id string, w io.Writer, o LogOptions) (err error) {
	if o.Stream != "" && !slices.Contains(yarnpb.Streams, o.Stream) {
		return fmt.Errorf("there is no stream %q: use stdout or stderr", o.Stream)
	}
	files, err := blockstore.NewClient(c.cluster, blockstore.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, files.Close()) }()
	logs, err := c.yarn.Logs(ctx, files, id, o.Warn)
	if err != nil {
		return err
	}
	if o.Container != "" {
		if logs = slices.DeleteFunc(logs, func(log yarnclient.Log) bool { return log.Container != o.Container }); len(logs) == 0 {
			return fmt.Errorf("%s has no logs of a container %q: leave out --container to see all", id, o.Container)
		}
	}
	for _, log := range logs {
		if o.Stream == "" || o.Stream == log.Stream {
			announced := &announcer{w, func() error { return o.Begin(log.Container, log.Node, log.Stream) }}
			if err := c.yarn.CopyLog(ctx, files, id, log, announced); err != nil {
				return err
			}
		}
	}
	return nil
}

// announcer calls begin before its first write.
type announcer struct {
	to    io.Writer
	begin func() error
}

func (a *announcer) Write(data []byte) (int, error) {
	if begin := a.begin; begin != nil {
		a.begin = nil
		if err := begin(); err != nil {
			return 0, err
		}
	}
	return a.to.Write(data)
}
