package integration

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"tusker/blockstore"
	"tusker/integration/internal/harness"
)

func TestSourcesOnTheCluster(t *testing.T) {
	t.Parallel()
	driver := harness.Build(t, "tusker/compute/internal/feed/testdata/driver")
	c := harness.Start(t, harness.Options{Nodes: 3, StorageOnly: true})
	ctx, files := t.Context(), c.FS()

	t.Run("a deposed driver acknowledges nothing more", func(t *testing.T) {
		start := func(dir string) (*harness.Command, func(string) bool) {
			command := c.Background(nil, driver, "http", dir)
			command.AwaitOutput("> listens")
			address, _, _ := strings.Cut(strings.SplitN(command.Output(), "<", 2)[1], ">")
			return command, func(line string) bool {
				response, err := http.Post("http://"+address, "text/plain", strings.NewReader(line))
				return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
			}
		}
		harness.Must(t, files.MkdirAll(ctx, "/stream/1/log", 0o755))
		first, postToFirst := start("/stream/1/log")
		if !postToFirst("one") || !postToFirst("two") {
			t.Fatal("a post failed")
		}
		first.AwaitOutput("0 one\n1 two\n")

		harness.Must(t, files.Rename(ctx, "/stream/1", "/stream/2"))
		second, postToSecond := start("/stream/2/log")
		if postToFirst("too late") || !postToSecond("three") {
			t.Fatal("the wrong driver took a post")
		}
		first.AwaitOutput("http source: write the log")

		second.Signal(syscall.SIGKILL)
		harness.Must(t, files.Rename(ctx, "/stream/2", "/stream/3"))
		third, _ := start("/stream/3/log")
		third.AwaitOutput("0 one\n1 two\n2 three\n")
	})

	t.Run("a watched file is read once it is closed", func(t *testing.T) {
		open, err := files.Create(ctx, "in/a", blockstore.CreateOptions{BlockSize: 1 << 20})
		harness.Must(t, err)
		// The namenode lists the size of full blocks even while the file is open.
		_, err = io.WriteString(open, strings.Repeat("x", 1<<20+1))
		harness.Must(t, errors.Join(err, open.Flush(), files.WriteFile(ctx, "in/b", []byte("closed\n"), blockstore.CreateOptions{})))
		watcher := c.Background(nil, driver, "directory", "in")
		watcher.AwaitOutput("0 closed\n")
		_, err = io.WriteString(open, "y\n")
		harness.Must(t, errors.Join(err, files.Rename(ctx, "in/b", "in/renamed"), open.Close()))
		watcher.AwaitOutput("y\n")
		if watcher.Output() != "0 closed\n0 "+strings.Repeat("x", 1<<20+1)+"y\n" {
			t.Errorf("printed %q", strings.ReplaceAll(watcher.Output(), strings.Repeat("x", 1<<10), ""))
		}
	})
}
