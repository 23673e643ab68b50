package peers

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

//go:embed python/requirements.txt
var requirements []byte

// Python is a virtual environment.
type Python struct{ bin string }

// InstallPython makes the environment of python/requirements.txt, unless the cache has it.
func InstallPython(ctx context.Context) (*Python, error) {
	return installPackages(ctx, "python", requirements)
}

func installPackages(ctx context.Context, name string, requirements []byte) (*Python, error) {
	dir, err := cached(ctx, name, requirements, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "requirements.txt"), requirements, 0o644); err != nil {
			return err
		}
		if err := runTool(ctx, dir, "python3", "-m", "venv", "."); err != nil {
			return err
		}
		return runTool(ctx, dir, filepath.Join(dir, "bin", "pip"), "install",
			"--quiet", "--disable-pip-version-check", "--no-compile", "--no-deps", "--requirement", "requirements.txt")
	})
	if err != nil {
		return nil, err
	}
	return &Python{bin: filepath.Join(dir, "bin")}, nil
}

// RequirePython is InstallPython for a test that cannot do without.
func RequirePython(t testing.TB) *Python {
	t.Helper()
	p, err := InstallPython(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// Command returns a command that runs a script, whose Hadoop clients find their
// cluster through the *-site.xml files in conf.
func (p *Python) Command(ctx context.Context, conf string, scriptAndArgs ...string) *exec.Cmd {
	return p.command(ctx, conf, "python", scriptAndArgs)
}

func (p *Python) command(ctx context.Context, conf, program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(p.bin, program), args...)
	cmd.Env = append(os.Environ(),
		"HADOOP_CONF_DIR="+conf,
		"AWS_EC2_METADATA_DISABLED=true", // pyarrow carries a cloud SDK
		"no_proxy=127.0.0.1,localhost",
	)
	return cmd
}
