package roles

import (
	"errors"

	"github.com/urfave/cli/v2"

	"tusker/compute/jobprogram"
	"tusker/coord/settings"
)

func sparkCommand() *cli.Command {
	return &cli.Command{
		Name: "spark", Usage: "run an RDD application",
		Subcommands: []*cli.Command{{
			Name: "submit", Usage: "run a Go program that uses tusker/compute/rdd (not a Spark jar)", ArgsUsage: "PROGRAM [ARGS]",
			HideHelpCommand: true,
			Flags: append(settingsFlags(),
				&cli.BoolFlag{Name: "supervise", Usage: "run the driver in the cluster, and restart it when it fails"},
				&cli.BoolFlag{Name: "detach", Usage: "with --supervise, print the application's id and return"},
				&cli.StringFlag{Name: "name", Usage: "the application's `NAME` in listings"},
				&cli.StringFlag{Name: "queue", Usage: "the `QUEUE` to run in", DefaultText: settings.DefaultQueue},
				&cli.StringSliceFlag{Name: "file", Usage: "put `PATH[#NAME]` in every container's working directory"},
				&cli.StringSliceFlag{Name: "archive", Usage: "unpack `PATH[#NAME]` in every container's working directory"},
			),
			Action: submitDriver,
		}},
	}
}

func submitDriver(c *cli.Context) error {
	if err := wantArguments(c, 1, c.NArg()); err != nil {
		return err
	}
	if _, err := loadSettings(c); err != nil {
		return err
	}
	command, i := asTyped(c.Args().Slice()), invocationOf(c)
	if c.IsSet("name") {
		i.Defines = append(i.Defines, settings.SparkAppName.Key()+"="+c.String("name"))
	}
	if c.IsSet("queue") {
		i.Defines = append(i.Defines, settings.SparkQueue.Key()+"="+c.String("queue"))
	}
	switch {
	case c.Bool("supervise"):
		leaveJobOnSIGTERM()
		return jobprogram.Supervise(c.Context, command, i, c.App.Writer, c.App.ErrWriter)
	case i.Detach:
		return usageError(c, errors.New("--detach needs --supervise, since the driver otherwise runs in this terminal"), false)
	}
	return jobprogram.ExecDriver(command, i)
}
