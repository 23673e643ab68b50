package roles

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"tusker/compute/jobprogram"
	"tusker/compute/streaming"
)

func mapReduceCommand() *cli.Command {
	return &cli.Command{
		Name: "mapreduce", Usage: "run a MapReduce job",
		Subcommands: []*cli.Command{streamingCommand(), submitJobCommand()},
	}
}

// leaveJobOnSIGTERM makes Ctrl-C the only signal that kills a job, so that it outlives a shutdown of this machine.
func leaveJobOnSIGTERM() { signal.Reset(syscall.SIGTERM) }

func streamingCommand() *cli.Command {
	return &cli.Command{
		Name: "streaming", Usage: "run programs as mapper and reducer, as `hadoop jar hadoop-streaming.jar` does",
		CustomHelpTemplate: "Usage: {{.HelpName}} OPTION...\n\n" + streaming.Usage + "\n\nSee docs/streaming.md.\n",
		SkipFlagParsing:    true, HideHelp: true,
		Action: func(c *cli.Context) error {
			leaveJobOnSIGTERM()
			err := streaming.Run(c.Context, c.Args().Slice(), "hdfs://"+nameService, c.App.Writer, c.App.ErrWriter)
			if errors.Is(err, streaming.ErrHelp) {
				cli.HelpPrinter(c.App.Writer, c.Command.CustomHelpTemplate, c.Command)
				return nil
			}
			return err
		},
	}
}

func submitJobCommand() *cli.Command {
	return &cli.Command{
		Name: "submit", Usage: "run a Go program that uses tusker/compute/mapreduce", ArgsUsage: "PROGRAM [ARGS]",
		HideHelpCommand: true,
		Flags: append(settingsFlags(),
			&cli.BoolFlag{Name: "detach", Usage: "print the job's id and return; 'tusker app wait ID' tells how it ends"},
			&cli.StringSliceFlag{Name: "file", Usage: "put `PATH[#NAME]` in every task's working directory"},
			&cli.StringSliceFlag{Name: "archive", Usage: "unpack `PATH[#NAME]` in every task's working directory"},
		),
		Action: func(c *cli.Context) error {
			if err := wantArguments(c, 1, c.NArg()); err != nil {
				return err
			}
			if _, err := loadSettings(c); err != nil {
				return err
			}
			return jobprogram.Exec(asTyped(c.Args().Slice()), invocationOf(c))
		},
	}
}

func invocationOf(c *cli.Context) jobprogram.Invocation {
	return jobprogram.Invocation{
		ConfDir: c.String("conf-dir"), Defines: c.StringSlice("D"),
		Files: c.StringSlice("file"), Archives: c.StringSlice("archive"), Detach: c.Bool("detach"),
	}
}

// asTyped undoes splitDefines for the last arguments, which are another program's.
func asTyped(tail []string) []string {
	for i := range os.Args {
		if slices.Equal(splitDefines(os.Args[i:]), tail) {
			return os.Args[i:]
		}
	}
	return tail
}
