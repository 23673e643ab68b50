//go:build bench

package bench

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"tusker/blockstore"
	"tusker/integration/internal/harness"
	"tusker/integration/internal/peers"
)

const datanodes = 3

// A side is one of the two systems, with a client in each language.
type side struct {
	name     string
	fs       *blockstore.Client
	tcp      *blockstore.Client // like fs, but it borrows no replica's file
	java     *peers.Client      // nil if Hadoop is missing
	javaRoot string             // the file system's URL, if it is not java's default
	daemons  []int              // process ids; their descendants count too
	dataDirs []string
	pprofDir string // where Tusker's daemons say how to reach their profilers
}

// A rig is both systems, started once and shared by the rows.
type rig struct {
	cluster *harness.Cluster
	tusker  *side

	// All three are nil if Hadoop is not wanted, or could not be installed.
	hadoop *peers.Hadoop
	hdfs   *peers.Cluster
	peer   *side
}

// startAlone returns a rig without Hadoop.
func startAlone(t *testing.T) *rig { return startPrepared(t, datanodes, nil) }

// startPrepared is startAlone with a say in the number of nodes, and in how each process starts.
func startPrepared(t *testing.T, datanodes int, prepare func(*harness.Process)) *rig {
	r := &rig{tusker: &side{name: "Tusker", pprofDir: t.TempDir()}}
	t.Setenv("TUSKER_PPROF_DIR", r.tusker.pprofDir)
	r.cluster = harness.Start(t, harness.Options{Etcds: 1, Masters: 1, Nodes: datanodes, Racks: 1, Prepare: prepare})
	r.tusker.fs, r.tusker.tcp = r.cluster.FS(), r.cluster.FSOverTCP("")
	r.tusker.daemons = []int{r.cluster.Etcds[0].PID(), r.cluster.Masters[0].PID()}
	for _, node := range r.cluster.Nodes {
		r.tusker.daemons = append(r.tusker.daemons, node.PID())
		r.tusker.dataDirs = append(r.tusker.dataDirs, node.Dir)
	}
	return r
}

func startRig(t *testing.T) *rig { return startRigOf(t, datanodes, nil) }

func startRigOf(t *testing.T, datanodes int, prepare func(*harness.Process)) *rig {
	r := startPrepared(t, datanodes, prepare)
	if os.Getenv("ALONE") == "1" {
		return r
	}
	installed, err := peers.InstallHadoop(t.Context())
	if err != nil {
		t.Logf("Hadoop is missing: %v", err)
		return r
	}
	r.hadoop = installed.AtFullSpeed()
	r.hdfs = r.hadoop.StartHDFS(t, datanodes, peers.Properties{
		"dfs.datanode.synconclose":   "true",
		"dfs.namenode.handler.count": "32",
	})
	client, err := blockstore.NewClientAt([]string{r.hdfs.RPC}, blockstore.Options{})
	harness.Must(t, err)
	t.Cleanup(func() { client.Close() })
	r.peer = &side{name: "Hadoop", fs: client, daemons: r.hdfs.PIDs, dataDirs: []string{r.hdfs.Dir}}
	r.peer.java = r.hadoop.StartClient(t, r.hdfs.Conf)
	r.tusker.java = r.hadoop.StartClient(t, r.cluster.HadoopConf())
	return r
}

// sides returns the systems that are present.
func (r *rig) sides() []*side {
	if r.peer == nil {
		return []*side{r.tusker}
	}
	return []*side{r.tusker, r.peer}
}

// A contender is a system together with the client that drives it.
type contender struct {
	*side
	language string
	client   int // the client's process id
}

func (s *side) byGo() contender   { return contender{s, "Go", os.Getpid()} }
func (s *side) byJava() contender { return contender{s, "Java", s.java.PID()} }

const goOverTCP = "Go (over TCP)"

// overTCP is byGo as if the datanodes were on other machines.
func (s *side) overTCP() contender {
	remote := *s
	remote.fs = s.tcp
	return contender{&remote, goOverTCP, os.Getpid()}
}

// dataContenders returns who moves file data: each system with its own client,
// and Tusker with Hadoop's.
func (r *rig) dataContenders() []contender {
	if r.peer == nil {
		return []contender{r.tusker.byGo()}
	}
	return []contender{r.tusker.byGo(), r.tusker.byJava(), r.peer.byJava()}
}

// discard removes a path and waits until its replicas are gone, so that their
// deletion does not run during the next measurement.
func (s *side) discard(t *testing.T, path string) {
	summary, err := s.fs.Summary(t.Context(), path)
	harness.Must(t, err)
	before, err := s.storedBytes()
	harness.Must(t, err)
	harness.Must(t, s.fs.RemoveAll(t.Context(), path))
	// Logs and journals grow meanwhile, and may hide a little of what is freed.
	const slack = 8 << 20
	harness.Eventually(t, s.name+" deletes the replicas of "+path, func() error {
		now, err := s.storedBytes()
		if err == nil && before-now < summary.SpaceConsumed-slack {
			return fmt.Errorf("freed %d of %d bytes", before-now, summary.SpaceConsumed)
		}
		return err
	})
	syscall.Sync()
}

func (s *side) storedBytes() (total int64, err error) {
	for _, dir := range s.dataDirs {
		err = errors.Join(err, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				total += info.Size()
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		}))
	}
	return total, err
}
