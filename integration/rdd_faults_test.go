package integration

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tusker/blockstore"
	"tusker/coord"
	"tusker/integration/internal/harness"
)

func TestRDDApplications(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Masters: 3, Nodes: 3, Prepare: func(p *harness.Process) {
		if p.Name == "master-1" {
			p.Roles = []coord.Role{coord.NameNode, coord.ResourceManager}
		} else if strings.HasPrefix(p.Name, "master-") {
			p.Roles = []coord.Role{coord.SparkMaster}
		}
	}})
	c.store(t, "/words", heldInput, blockstore.CreateOptions{})

	t.Run("P1 actions run lazy graphs in stages", func(t *testing.T) {
		shipped := filepath.Join(t.TempDir(), "number")
		harness.Must(t, os.WriteFile(shipped, []byte("7\n"), 0o600))
		a := c.startOrdered(t, map[string]string{"ids": onEveryNode}, "--file", shipped)
		a.do("ids = ids 1000", "plus = increment ids", "dealt = round-robin plus", "tripled = triple dealt")
		requireSame(t, "tasks and executors before an action", len(a.runs("ids"))+len(a.app.status().Containers), 0)

		a.begin("sum dealt")
		a.arrival("ids", 3)
		var nodes []string
		for _, container := range a.app.status().Containers {
			nodes = append(nodes, container.Node)
		}
		requireSame(t, "the executors' nodes", slices.Sorted(slices.Values(nodes)), slices.Sorted(slices.Values([]string{c.Nodes[0].Node, c.Nodes[1].Node, c.Nodes[2].Node})))
		requireSame(t, "tasks beyond an unfinished shuffle", len(a.runs("dealt")), 0)
		a.open("ids")
		a.requireAnswer(sumBelow(1001))
		requireSame(t, "shuffles", a.shuffles(), 1)
		for _, run := range a.runs("ids") {
			if !slices.Contains(a.runs("plus"), run) {
				t.Errorf("partition %d changed executors between two narrow steps", run.partition)
			}
		}

		a.expect("sum tripled", 3*sumBelow(1001))
		a.requireComputed("ids")
		requireSame(t, "shuffles after PartitionBy, ReduceByKey and Join", a.shuffles(), 2)
		a.do("file = shipped number")
		a.expect("sum file", 7*rddPartitions)
		a.finish()
	})

	t.Run("P1 a MapReduce job shares the cluster", func(t *testing.T) {
		a := c.startOrdered(t, map[string]string{"ids": "wait wait"}, "-Dspark.executor.instances=2")
		a.do("ids = ids 1000")
		a.begin("sum ids")
		a.arrival("ids", 2)
		c.Tusker("example", "mr-wordcount", "/words", "/mr/out").OK(t)
		requireSame(t, "its output", strings.Join(sortedLines(c.parts(t, "/mr/out")...), ""), heldOutput)
		a.open("ids")
		a.requireAnswer(sumBelow(1000))
		a.requireComputed("ids")
		a.finish()
	})

	t.Run("P1 the tusker binary is a supervised program", func(t *testing.T) {
		c.Tusker("spark", "submit", "--supervise", harness.Binary(t), "example", "wordcount", "/words", "/counted").OK(t)
		requireSame(t, "its output", strings.Join(sortedLines(c.savedText(t, "/counted")), ""), heldOutput)
	})

	t.Run("P2 eviction only costs recomputation", func(t *testing.T) {
		const count = 2_500_000 // The executor has room for one such RDD.
		a := c.startOrdered(t, nil, "-Dspark.executor.memory=128m", "-Dspark.executor.instances=1")
		a.do(fmt.Sprint("first = ids ", count), fmt.Sprint("second = ids ", count), "persist first memory", "persist second memory")
		for _, step := range []string{"first", "first", "second", "second"} {
			a.expect("sum "+step, sumBelow(count))
			a.requireComputed(step)
		}
		a.expect("sum first", sumBelow(count))
		runs := a.runs("first")
		if len(runs) == rddPartitions || runs[0].pid != runs[len(runs)-1].pid {
			t.Errorf("want the same executor to compute some partitions again, but the runs are %v", runs)
		}
		a.finish()
	})

	t.Run("P4 accumulators count each partition once", func(t *testing.T) {
		a := c.startOrdered(t, map[string]string{"ids-0": "error panic", "ids-1": "vanish"})
		a.do("ids = ids 1000", "persist ids memory")
		a.expect("sum ids", sumBelow(1000))
		a.expect("accumulated", 1000)
		runs := a.runs("ids")
		a.kill(runs[len(runs)-1].pid)
		a.expect("sum ids", sumBelow(1000))
		if again := len(a.runs("ids")); len(runs) < rddPartitions+3 || again == len(runs) {
			t.Fatalf("want retries and then recomputation, but there were %d runs and then %d", len(runs), again)
		}
		a.expect("accumulated", 1000)
		a.finish()
	})

	t.Run("P4 a cached partition that differs", func(t *testing.T) {
		// The second reader takes the executor with it, after the first has succeeded.
		a := c.startOrdered(t, map[string]string{"both-1": "vanish"})
		a.do("nonce = nonce", "persist nonce memory", "both = twice nonce")
		a.begin("collect both")
		if both := strings.Fields(strings.Trim(a.answer(), "[]")); len(both) != 2 || both[0] != both[1] {
			t.Fatalf("want one number twice, but got %s", a.answer())
		}
		requireSame(t, "runs of the cached partition", len(a.runs("nonce")), 2)
		a.kill(a.runs("nonce")[1].pid)
		a.expectError("collect both", "gave different records", "have been handed out", "checkpoint it")
		a.finish()
	})

	t.Run("mistakes fail an action and not the application", func(t *testing.T) {
		c.store(t, "/table/bad.csv", "id,name\n1,ann\nx2,bob\n", blockstore.CreateOptions{})
		a := c.startOrdered(t, nil, "-Dspark.task.maxFailures=1", "-Dspark.driver.maxResultSize=100k")
		a.do("table = csv /table", "ids = ids 100000", "inverse = invert ids")
		a.expectError("sum table", "/table/bad.csv", "line 3", `"x2"`)
		a.expectError("sum inverse", "divide by zero", "main.invert", "rddjob/graphs.go:")
		a.expectError("collect ids", "larger than the limit of 100 KiB", "spark.driver.maxResultSize")
		a.expect("sum ids", sumBelow(100_000))
		a.finish()
	})

	t.Run("a quota on the home folder does not limit an output elsewhere", func(t *testing.T) {
		a := c.startOrdered(t, nil)
		a.do("ids = ids 1000")
		a.expect("sum ids", sumBelow(1000))
		scratch := path.Join(c.files.Home(), ".tusker/spark", a.app.id)
		held, err := c.files.Summary(t.Context(), scratch)
		harness.Must(t, err)
		harness.Must(t, c.files.SetNameQuota(t.Context(), scratch, held.Files+held.Directories+2))
		a.expect("save ids "+a.dir+"/out", 1000)
		requireSame(t, "the saved lines", strings.Count(c.savedText(t, a.dir+"/out"), "\n"), 1000)
		requireSame(t, "what is left", c.names(t, a.dir), []string{"out"})
		a.finish()
	})

	t.Run("a failed clean-up is no failure", func(t *testing.T) {
		a := c.startOrdered(t, nil)
		a.do("ids = ids 1000")
		a.expect("sum ids", sumBelow(1000))
		scratch := path.Join(c.files.Home(), ".tusker/spark", a.app.id)
		harness.Must(t, c.files.RemoveAll(t.Context(), scratch))
		c.store(t, scratch, "not a folder", blockstore.CreateOptions{})
		a.finish()
	})

	for name, end := range map[string]func(*rddApp){
		"Ctrl-C":   func(a *rddApp) { a.Signal(os.Interrupt) },
		"app kill": func(a *rddApp) { c.Tusker("app", "kill", a.app.id).OK(a.t) },
	} {
		t.Run(name+" leaves nothing", func(t *testing.T) {
			a := c.startOrdered(t, map[string]string{"ids": "pass pass pass wait wait wait"})
			a.do("ids = ids 1000")
			a.begin("save ids " + a.dir + "/out")
			a.arrival("ids", 6)
			requireSame(t, "staging folders", len(c.names(t, a.dir)), 1)
			end(a)
			if result := a.Wait(); result.Code <= 0 {
				t.Errorf("want a failure, but %v", result)
			}
			a.app.awaitForgotten()
			requireSame(t, "the result", a.app.status().Result, "killed")
			requireSame(t, "what is left", c.names(t, a.dir), nil)
		})
	}

	t.Run("P5 the active spark-master dies", func(t *testing.T) {
		a := c.startOrdered(t, map[string]string{"dealt": "wait"}, "-Dspark.executor.instances=2")
		a.do("ids = ids 1000", "dealt = round-robin ids")
		a.begin("sum dealt")
		a.arrival("dealt", 1)
		c.Active(coord.SparkMaster).Kill()
		c.Tusker("example", "wordcount", "/words", "/after").OK(t)
		requireSame(t, "the new application's output", strings.Join(sortedLines(c.savedText(t, "/after")), ""), heldOutput)
		a.open("dealt")
		a.requireAnswer(sumBelow(1000))
		a.requireComputed("ids")
		a.requireComputed("dealt")
		a.finish()
	})
}

// Nothing expires here: the driver finds out by itself.
func TestRDDLosses(t *testing.T) {
	t.Parallel()
	c := startJobCluster(t, harness.Options{Nodes: 3})

	t.Run("P2 persisted partitions are reused", func(t *testing.T) {
		a := c.startOrdered(t, map[string]string{"memory": onEveryNode, "two-copies": onEveryNode})
		requireReuse := func(levels ...string) {
			t.Helper()
			for _, level := range levels {
				a.expect("sum "+level, sumBelow(1000))
				a.requireComputed(level)
			}
		}
		levels := []string{"memory", "disk", "both", "two-copies"}
		for _, level := range levels {
			a.do(level+" = ids 1000", "persist "+level+" "+level)
			if a.begin("sum " + level); level == "memory" || level == "two-copies" {
				a.spread(level)
			}
			a.requireAnswer(sumBelow(1000))
			requireReuse(level, level)
		}
		for n := 1; n <= 3; n++ {
			a.kill(a.arrival("memory", n))
		}
		requireReuse(levels[1:]...)
		a.killNode(a.runs("two-copies")[0].node)
		requireReuse("two-copies")
		a.finish()
	})

	t.Run("P3 only lost partitions are computed again", func(t *testing.T) {
		a := c.startOrdered(t, map[string]string{"mapped": onEveryNode, "cached": onEveryNode})
		a.do("stored = ids 1000", "checkpoint stored", "mapped = increment stored", "cached = round-robin mapped", "persist cached memory")
		a.begin("sum cached")
		a.spread("mapped")
		a.spread("cached")
		a.requireAnswer(sumBelow(1001))

		t.Log("an executor takes its cache with it, but not its shuffle's output")
		executor, node := a.arrival("cached", 1), a.nodeOf(a.arrival("cached", 2))
		lost := a.heldBy("cached", inProcess(executor))
		a.kill(executor)
		a.expect("sum cached", sumBelow(1001))
		a.requireComputed("cached", lost...)
		a.requireComputed("mapped")

		t.Log("a node takes both, but not the checkpoint")
		lost, lostOutput := append(lost, a.heldBy("cached", onNode(node))...), a.heldBy("mapped", onNode(node))
		a.killNode(node)
		a.expect("sum cached", sumBelow(1001))
		a.requireComputed("cached", lost...)
		a.requireComputed("mapped", lostOutput...)
		a.requireComputed("stored")
		a.expect("accumulated", 3*1000)
		a.finish()
	})

	for _, way := range []string{"round-robin", "random"} {
		t.Run("P3 P4 a million ids by "+way+" key", func(t *testing.T) {
			const count = 1_000_000
			// Killed attempts must not count, so one failure would end it.
			a := c.startOrdered(t, map[string]string{"ids": onEveryNode, "moved": "pass pass pass wait wait wait"}, "-Dspark.task.maxFailures=1")
			a.do(fmt.Sprint("ids = ids ", count), "moved = "+way+" ids")
			a.begin("save moved " + a.dir + "/out")
			a.spread("ids")
			a.arrival("moved", 6)
			node := a.nodeOf(a.arrival("moved", 6))
			lost := a.heldBy("ids", onNode(node))
			a.killNode(node)
			a.open("moved")
			a.requireAnswer(count)
			a.requireIDs(a.dir+"/out", 0, count)
			a.requireComputed("ids", lost...)
			if again := len(a.runs("moved")) - rddPartitions; way == "random" && again < 1+3 || way != "random" && again != 1 {
				t.Errorf("%d consumers ran again", again)
			}
			a.expect("accumulated", 2*count)
			a.finish()
			requireSame(t, "the output's folder", c.names(t, a.dir), []string{"out"})
		})
	}

	t.Run("P4 a shuffle that differs after its results were handed out", func(t *testing.T) {
		a := c.startOrdered(t, map[string]string{"ids": onEveryNode})
		a.do("ids = ids 1000", "moved = random ids")
		a.begin("sum moved")
		a.spread("ids")
		a.requireAnswer(sumBelow(1000))
		a.killNode(a.runs("ids")[0].node)
		a.expectError("sum moved", "gave different output", "have been handed out", "checkpoint it")
		a.expect("sum ids", sumBelow(1000))
		a.finish()
	})
}
