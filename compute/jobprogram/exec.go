// Package jobprogram starts users' MapReduce, RDD and topology programs, and
// writes new ones. It is exported only so that the command line can wire it.
package jobprogram

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"tusker/compute/internal/sparkapp"
	"tusker/compute/internal/submission"
)

const (
	module       = "tusker"
	buildCommand = "CGO_ENABLED=0 go build"
)

// Invocation holds the flags that override the program's own options.
type Invocation = submission.Invocation

// engine is a submit command, with its advice about programs that it cannot run.
type engine struct {
	submission.Command
	notGo, notOurs string
}

var (
	mapReduce = engine{
		submission.MapReduce,
		"run scripts and other commands with `tusker mapreduce streaming`",
		"tusker/compute/mapreduce; `tusker new job DIR` writes a program that does",
	}
	spark = engine{
		submission.Spark,
		"this command runs Go programs built on tusker/compute/rdd, not Spark jars or Python scripts; give those to `spark-submit --master yarn`, as in docs/apache-spark.md",
		"tusker/compute/rdd; docs/rdd.md shows a program that does",
	}
	storm = engine{
		submission.Storm,
		"this command runs Flux files (.yaml) and Go programs built on tusker/compute/topology, not Storm jars; see docs/topologies.md",
		"tusker/compute/topology; `tusker new topology DIR` writes a program that does",
	}
)

// Exec replaces this process with the MapReduce program that command names, so
// that signals and the exit status are the program's own. It returns only an error.
func Exec(command []string, i Invocation) error { return mapReduce.exec(command, i) }

// ExecDriver is Exec for an RDD program.
func ExecDriver(command []string, i Invocation) error { return spark.exec(command, i) }

// ExecTopology is Exec for a program that submits a topology.
func ExecTopology(command []string, i Invocation) error { return storm.exec(command, i) }

// Supervise runs an RDD program in the cluster, where it is restarted if it fails.
// Unless i.Detach is set it waits, and kills the application if ctx ends.
func Supervise(ctx context.Context, command []string, i Invocation, stdout, stderr io.Writer) error {
	program, err := spark.locate(command[0])
	if err != nil {
		return err
	}
	return sparkapp.Submit(ctx, program, command[1:], i, stdout, stderr)
}

func (e engine) exec(command []string, i Invocation) error {
	program, err := e.locate(command[0])
	if err != nil {
		return err
	}
	value, err := i.Encode()
	if err != nil {
		return err
	}
	prefix := e.Variable + "="
	environment := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, prefix) })
	err = syscall.Exec(program, command, append(environment, prefix+value))
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("run %s: %w; allow it with `chmod +x`", program, err)
	}
	return fmt.Errorf("run %s: %w", program, err)
}

// find prefers the working directory to PATH, as `hadoop jar` would.
func find(name string) (string, error) {
	info, err := os.Stat(name)
	switch {
	case err == nil && (info.IsDir() || strings.HasSuffix(name, ".go")):
		return "", fmt.Errorf("%s is not a built program; make one with `%s` and submit that", name, buildCommand)
	case err == nil && !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a file", name)
	case err == nil:
		return name, nil
	}
	if program, notInPath := exec.LookPath(name); notInPath == nil {
		return program, nil
	}
	return "", fmt.Errorf("no program to submit: %w; make one with `%s`", err, buildCommand)
}

// locate returns the path of a program that the engine can run.
func (e engine) locate(name string) (string, error) {
	program, err := find(name)
	if err != nil {
		return "", err
	}
	file, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := buildinfo.Read(file)
	if err != nil {
		return "", fmt.Errorf("%s is not a Go program; %s", program, e.notGo)
	}
	return program, e.checkBuild(program, info)
}

func (e engine) checkBuild(program string, info *debug.BuildInfo) error {
	built := map[string]string{}
	for _, setting := range info.Settings {
		built[setting.Key] = setting.Value
	}
	if built["GOOS"] != runtime.GOOS || built["GOARCH"] != runtime.GOARCH {
		return fmt.Errorf("%[1]s is built for %[2]s/%[3]s, but must run on %[4]s/%[5]s; build it again with `GOOS=%[4]s GOARCH=%[5]s %[6]s`",
			program, built["GOOS"], built["GOARCH"], runtime.GOOS, runtime.GOARCH, buildCommand)
	}
	if info.Main.Path != module && !slices.ContainsFunc(info.Deps, func(m *debug.Module) bool { return m.Path == module }) {
		return fmt.Errorf("%s does not use %s", program, e.notOurs)
	}
	return nil
}
