package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"tusker/compute/rdd"
	"tusker/integration/internal/points"
)

var levels = map[string]rdd.Level{"memory": rdd.Memory, "disk": rdd.Disk, "both": rdd.Memory | rdd.Disk, "two-copies": rdd.TwoCopies}

// obey carries out each line of standard input, and notes its outcome under "answers":
//
//	NAME = OPERATOR ARGUMENT    see step; the argument may name a parent
//	persist NAME LEVEL
//	save NAME PATH
//	checkpoint NAME, sum NAME, collect NAME
//	accumulated
func obey(ctx context.Context, app *rdd.App) error {
	s := session{app, map[string]numbers{}, rdd.NewAccumulator[int64](app)}
	orders := make(chan string)
	go func() {
		defer close(orders)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- lines.Text()
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case order, more := <-orders:
			if !more {
				return nil
			}
			answer, err := s.carryOut(ctx, append(strings.Fields(order), "", "", ""))
			if err != nil {
				answer = "error: " + strings.ReplaceAll(err.Error(), "\n", " ")
			}
			if err := points.Note("answers", fmt.Sprint(answer)); err != nil {
				return err
			}
		}
	}
}

type session struct {
	app     *rdd.App
	named   map[string]numbers
	records rdd.Accumulator[int64]
}

func (s session) carryOut(ctx context.Context, words []string) (answer any, err error) {
	if words[1] == "=" {
		s.named[words[0]], err = define.Apply(ctx, s.app, step{words[2], words[0], words[3], s.named[words[3]], s.records})
		return "done", err
	}
	switch r := s.named[words[1]]; words[0] {
	case "persist":
		r.Persist(levels[words[2]])
		return "done", nil
	case "checkpoint":
		return "done", r.Checkpoint(ctx)
	case "sum":
		return rdd.Run(ctx, s.app, sum, r)
	case "collect":
		return r.Collect(ctx)
	case "save":
		return rdd.Run(ctx, s.app, save, output{r, words[2]})
	case "accumulated":
		return s.records.Value(), nil
	}
	return nil, fmt.Errorf("unknown order %q", words)
}
