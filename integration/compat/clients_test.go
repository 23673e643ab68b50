//go:build compat

package compat

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"

	"tusker/blockstore"
	"tusker/coord"
	"tusker/integration/internal/harness"
)

// A foreignClient's use is given a folder that holds one file, "given", with multiBlockContent.
// It must leave "given" with its first hundred bytes appended, and a new file
// "result" with the original bytes backwards.
type foreignClient struct {
	name    string
	webOnly bool
	use     func(t *testing.T, on target, dir string)
}

// TestClients has each client read, write, append, rename, list and delete: on
// three nodes, through one forwarded port, and with one of the three dead.
func TestClients(t *testing.T) {
	t.Parallel()
	c, tusker := startRoles(t, 3, false)
	shell := newFsShell(t, tusker)
	clients := []foreignClient{
		{"FsShell", false, shell.useRPC},
		{"FsShell-webhdfs", true, shell.useWeb},
		{"hdfs-native", false, usePython("hdfs-native")},
		{"HdfsCLI", true, usePython("hdfscli")},
		{"fsspec", true, usePython("fsspec")},
		{"curl", true, useCurl},
	}

	t.Run("three-nodes", func(t *testing.T) {
		for _, client := range clients {
			t.Run(client.name, func(t *testing.T) { client.check(t, tusker, client.prepare(t, tusker, "/three-nodes")) })
		}
		t.Run("FsShell-main", shell.checkMain)
		t.Run("unsupported", func(t *testing.T) {
			checkUnsupported(t, shell.java, c.Active(coord.NameNode).Member(coord.NameNode).RPC)
		})
		checkParquet(t, tusker, "/three-nodes/table", parquetJob(t, c)...)
	})

	t.Run("forwarded-port", func(t *testing.T) {
		for _, client := range clients {
			if client.webOnly {
				t.Run(client.name, func(t *testing.T) {
					forwarded := tusker
					forwarded.web = forwardOnePort(t, tusker.web)
					client.check(t, forwarded, client.prepare(t, tusker, "/forwarded"))
				})
			}
		}
	})

	t.Run("one-node-down", func(t *testing.T) {
		// Each client reads and appends to a file that has replicas on the dead node.
		var dirs []string
		for _, client := range clients {
			dirs = append(dirs, client.prepare(t, tusker, "/one-node-down"))
		}
		t.Run("hdfs-native-in-mid-write", func(t *testing.T) { killUnderNativeWriters(t, tusker, c.Nodes[0]) })
		c.Nodes[0].Kill()
		for i, client := range clients {
			t.Run(client.name, func(t *testing.T) { client.check(t, tusker, dirs[i]) })
		}
		checkParquet(t, tusker, "/one-node-down/table")
	})
}

func (c foreignClient) prepare(t *testing.T, on target, parent string) (dir string) {
	dir = parent + "/" + c.name
	harness.Must(t, on.fs.WriteFile(t.Context(), dir+"/given", multiBlockContent(), blockstore.CreateOptions{BlockSize: blockSize}))
	return dir
}

// check has our own client judge what the foreign one leaves.
func (c foreignClient) check(t *testing.T, on target, dir string) {
	c.use(t, on, dir)
	given := multiBlockContent()
	harness.RequireFile(t, on.fs, dir+"/given", slices.Concat(given, given[:100]))
	harness.RequireFile(t, on.fs, dir+"/result", backwards(given))
}

func backwards(data []byte) []byte {
	data = slices.Clone(data)
	slices.Reverse(data)
	return data
}

// forwardOnePort returns the host:port of a forwarder to web which, like `ssh -L`, leaves the Host
// header alone. The test fails unless a whole file goes through it in each direction.
func forwardOnePort(t *testing.T, web string) string {
	var up, down atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: web})
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Body = countedBody{r.Body, &down}
		return nil
	}
	forwarder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = countedBody{r.Body, &up}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		forwarder.Close()
		if size := int64(len(multiBlockContent())); up.Load() < size || down.Load() < size {
			t.Errorf("the forwarded port carried %d bytes up and %d down, for files of %d", up.Load(), down.Load(), size)
		}
	})
	return forwarder.Listener.Addr().String()
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}
