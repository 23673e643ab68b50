package executor_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tusker/plugins/executor"
	"tusker/plugins/internal/process"
)

// withVariable is a backend that adds a variable to the containers of another.
// Embedding does not pass on SwitchesAccount, so it is never given an Account.
type withVariable struct {
	executor.Backend
	variable string
}

func (b withVariable) Start(ctx context.Context, spec executor.Spec) (int, error) {
	spec.Env = append(slices.Clip(spec.Env), b.variable)
	return b.Backend.Start(ctx, spec)
}

// This is the main function of a plugin. With --executor /opt/my-runner:SITE=north, the argument is "SITE=north".
func ExampleServe() {
	executor.Serve(func(ctx context.Context, argument, dir string) (executor.Backend, error) {
		backend, err := process.Open(ctx, "", dir) // Open your own backend here, with its state in dir.
		if err != nil {
			return nil, err
		}
		return withVariable{backend, argument}, nil
	})
}

func ExampleSpec_Check() {
	spec := executor.Spec{ID: "report-1", Command: []string{"./report", "--daily"}, Dir: "work", LogDir: "/var/log/report-1"}
	fmt.Println("invalid:", errors.Is(spec.Check(), executor.ErrInvalid))

	spec.Dir = "/var/lib/report-1" // It must be absolute.
	fmt.Println(spec.Check())
	// Output:
	// invalid: true
	// <nil>
}
