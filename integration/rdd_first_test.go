package integration

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"tusker/blockstore"
	"tusker/integration/internal/harness"
)

// A newcomer runs the manual's program, on a cluster that has no room for it at first.
func TestDocumentedRDDProgram(t *testing.T) {
	t.Parallel()
	const dir = "compute/rdd/internal/wordcount"
	source, err := os.ReadFile("../" + dir + "/main.go")
	harness.Must(t, err)
	if page, err := os.ReadFile("../docs/rdd.md"); err != nil || !bytes.Contains(page, source) {
		t.Errorf("docs/rdd.md does not show %s as it is: %v", dir, err)
	}
	program := harness.Build(t, "tusker/"+dir)
	c := harness.Start(t, harness.Options{Nodes: 1, Settings: map[string]string{"yarn.nodemanager.resource.cpu-vcores": "1"}})
	harness.Must(t, c.FS().WriteFile(t.Context(), "/in", []byte("to be or\r\nnot to be"), blockstore.CreateOptions{}))
	c.Tusker("spark", "submit", "-D", "spark.executor.memory=1t", program, "/in", "/out").Refused(t, "1048576 MiB")

	occupant := strings.TrimSpace(c.Tusker("app", "submit", "--vcores", "1", "--", "sleep", "600").OK(t))
	job := c.Background(nil, harness.Binary(t), "spark", "submit", program, "/in", "/out")
	job.AwaitOutput("waiting for an executor: ")
	c.Tusker("app", "kill", occupant).OK(t)
	job.Wait().OK(t)
	harness.RequireFile(t, c.FS(), "/out/part-00000", []byte("be\t2\nnot\t1\nor\t1\nto\t2\n"))
}
