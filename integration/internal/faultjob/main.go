// Faultjob is a user's MapReduce program that misbehaves on request. It counts
// lines, and prints the job's events and its result to standard output as JSON.
//
//	faultjob IN OUT [KEY=VALUE]...
//
// Its processes pass named points, at which files in the folder $FAULTS decide
// what happens; see package points. The points are:
//
//   - node-NODE and then map-NAME, when a map on that node reads the line "!NAME";
//   - reduce, at a reducer's first key;
//   - reduced, after the key "*";
//   - each message that a master or worker logs, with "-" for spaces.
//
// The line "?" counts as many lines "?NUMBER NONCE", where the nonce differs in
// every attempt. The line "*COUNT" sends COUNT kilobytes of values to the key "*".
// With the setting faultjob.ids it runs another job; see shuffleIDs.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"tusker/compute/mapreduce"
	"tusker/coord/settings"
	"tusker/integration/internal/points"
)

type paths struct{ in, out string }

type tally struct {
	Count   int
	Padding string
}

// everyReducer is enough keys to reach each of a few partitions.
const everyReducer = 100

var countLines = mapreduce.Define("count-lines", func(p paths) mapreduce.Job[string, tally] {
	return mapreduce.Job[string, tally]{Inputs: []string{p.in}, Output: p.out, Map: mapLine, Reduce: reducer()}
})

func mapLine(line mapreduce.Line, emit func(string, tally)) error {
	mapreduce.Count("Lines", "Read", 1)
	emit(line.Text, tally{Count: 1})
	if name, ok := strings.CutPrefix(line.Text, "!"); ok {
		return reachMap(name)
	}
	if line.Text == "?" {
		nonce := rand.Text()
		for i := range everyReducer {
			emit(fmt.Sprintf("?%d %s", i, nonce), tally{Count: 1})
		}
	}
	if count, ok := strings.CutPrefix(line.Text, "*"); ok {
		n, err := strconv.Atoi(count)
		padding := strings.Repeat("x", 1<<10)
		for range n {
			emit("*", tally{1, padding})
		}
		return err
	}
	return nil
}

func reachMap(name string) error {
	if err := points.Reach("node-" + os.Getenv("TUSKER_NODE")); err != nil {
		return err
	}
	return points.Count("map-" + name)
}

// reduceGate reaches its point once in each task, which it knows by its writer.
type reduceGate struct{ current *bufio.Writer }

func (g *reduceGate) pass(out *bufio.Writer) error {
	if out == g.current {
		return nil
	}
	g.current = out
	return points.Count("reduce")
}

func reducer() func(string, *mapreduce.Values[tally], *bufio.Writer) error {
	var gate reduceGate
	return func(line string, tallies *mapreduce.Values[tally], out *bufio.Writer) error {
		if err := gate.pass(out); err != nil {
			return err
		}
		mapreduce.Count("Lines", "Written", 1)
		total := 0
		for t := range tallies.All() {
			total += t.Count
		}
		fmt.Fprintf(out, "%s\t%d\n", line, total)
		if line == "*" {
			return points.Reach("reduced")
		}
		return nil
	}
}

func main() {
	slog.SetDefault(slog.New(points.Logged{Handler: slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})}))
	mapreduce.Main()
	if err := submit(paths{os.Args[1], os.Args[2]}, os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func submit(p paths, defines []string) error {
	s, err := settings.Load("", defines)
	if err != nil {
		return err
	}
	options := mapreduce.Options{
		Settings: s,
		Progress: os.Stderr,
		Watch: func(e mapreduce.Event) {
			if err := json.NewEncoder(os.Stdout).Encode(e); err != nil {
				panic(err)
			}
		},
	}
	var result mapreduce.Result
	if key := s.Map()["faultjob.ids"]; key != "" {
		result, err = shuffleIDs.Run(context.Background(), idArgs{p, key}, options)
	} else {
		result, err = countLines.Run(context.Background(), p, options)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(struct{ Result mapreduce.Result }{result})
}
