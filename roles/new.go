package roles

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"tusker/compute/examples"
	"tusker/compute/jobprogram"
)

func newCommand() *cli.Command {
	return &cli.Command{
		Name: "new", Usage: "write a program to start from",
		Subcommands: []*cli.Command{{
			Name: "job", Usage: "a MapReduce job and its test", ArgsUsage: "DIR", HideHelpCommand: true,
			Flags:  []cli.Flag{sourceFlag()},
			Action: func(c *cli.Context) error { return newModule(c, jobprogram.New, "mapreduce") },
		}, {
			Name: "topology", Usage: "a topology and its test", ArgsUsage: "DIR", HideHelpCommand: true,
			Flags:  []cli.Flag{sourceFlag(), &cli.BoolFlag{Name: "python", Usage: "write a Flux file and Python scripts, with no Go"}},
			Action: newTopology,
		}, newPluginCommand()},
	}
}

func sourceFlag() cli.Flag {
	return &cli.StringFlag{Name: "source", Usage: "the `CLONE` of Tusker to build against; by default the one that this binary was installed from or lies in, or that you are in"}
}

func newTopology(c *cli.Context) error {
	if c.Bool("python") {
		return newPythonTopology(c)
	}
	files, err := examples.Starter("topology-go")
	if err != nil {
		return err
	}
	return newModule(c, func(dir, source string) (string, error) { return jobprogram.NewFrom(files, dir, source) }, "storm")
}

func newPythonTopology(c *cli.Context) error {
	if err := wantArguments(c, 1, 1); err != nil {
		return err
	}
	dir := c.Args().First()
	if err := jobprogram.CheckEmpty(dir); err != nil {
		return err
	}
	files, err := examples.Starter("topology-python")
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	if err == nil {
		_, err = fmt.Fprintf(c.App.Writer, "In %s, run:\n  python3 -m pip install --target resources pystorm\n"+
			"  tusker fs mkdir /inbox\n  tusker storm submit wordcount.yaml\n", dir)
	}
	return err
}

// newModule writes a program that takes IN and OUT, and says how to submit it to an engine.
func newModule(c *cli.Context, write func(dir, source string) (string, error), engine string) error {
	if err := wantArguments(c, 1, 1); err != nil {
		return err
	}
	program, err := write(c.Args().First(), c.String("source"))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.App.Writer, "In %s, run:\n  go test\n  CGO_ENABLED=0 go build\n  tusker %s submit ./%s IN OUT\n", c.Args().First(), engine, program)
	return err
}
