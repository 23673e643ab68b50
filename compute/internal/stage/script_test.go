package stage

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var testPolicy = Policy{
	TaskTimeout: time.Minute, MaxNodeFailures: 3, Quarantine: 10 * time.Second,
	Patience: 20 * time.Second, MaxFetchFailures: 2, MaxRollbacks: 1,
	Master: 1, Speculation: Speculation{Deviations: 1, MinRuntime: 5 * time.Second, MinTwins: 1},
}

// TestScripts replays the stories in testdata. A line is a comment, a command,
// or, indented, what the command before it must bring about.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := script{T: t, attempts: map[string]Attempt{}}
			for line := range strings.Lines(string(want)) {
				if strings.HasPrefix(line, "\t") {
					continue
				}
				s.out.WriteString(line)
				if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
					s.run(words[0], words[1:])
				}
			}
			if diff := cmp.Diff(string(want), s.out.String()); diff != "" {
				t.Errorf("-script +actual:\n%s", diff)
			}
		})
	}
}

type script struct {
	*testing.T
	stages    []Stage
	scheduler *Scheduler
	attempts  map[string]Attempt // by names such as map0.1
	history   []Record
	out       strings.Builder
}

func (s *script) say(format string, args ...any) { fmt.Fprintf(&s.out, "\t"+format+"\n", args...) }

func (s *script) taskName(id TaskID) string {
	return s.stages[id.Stage].Name + strconv.Itoa(id.Partition)
}
func (s *script) name(a Attempt) string { return fmt.Sprintf("%s.%d", s.taskName(a.TaskID), a.Number) }

func (s *script) attempt(name string) Attempt {
	a, ok := s.attempts[name]
	if !ok {
		s.Fatalf("attempt %s never started; so far:\n%s", name, s.out.String())
	}
	return a
}

// addStage reads a stage's name and the node of each task's input, or "-". The
// stage reads the one before it.
func (s *script) addStage(name string, inputs []string) {
	st := Stage{Name: name, MaxAttempts: 4}
	if n := len(s.stages); n > 0 {
		st.Parents = []int{n - 1}
	}
	for _, node := range inputs {
		st.Tasks = append(st.Tasks, Task{Nodes: strings.Fields(strings.Trim(node, "-"))})
	}
	s.stages = append(s.stages, st)
	s.scheduler = New(s.stages, testPolicy)
}

func (s *script) run(command string, args []string) {
	sch := s.scheduler
	switch command {
	case "stage":
		s.addStage(args[0], args[1:])
		return
	case "speculate", "tolerate": // for the last stage; tolerate allows one task to be dropped, at its first failure
		if st := &s.stages[len(s.stages)-1]; command == "speculate" {
			st.Speculative = true
		} else {
			st.MaxAttempts, st.MaxDropped = 1, 1
		}
		s.scheduler = New(s.stages, testPolicy)
		return
	case "restart":
		policy := sch.policy
		policy.Master++
		sch = New(s.stages, policy)
		s.scheduler = sch
		sch.Recover(s.history)
	case "nodes": // each on the rack that its first letter names
		for _, node := range args {
			sch.AddNode(node, node[:1])
		}
	case "assign":
		for _, node := range args {
			if a, ok := sch.Assign(node, ""); ok {
				s.attempts[s.name(a)] = a
				s.tellRecords()
			} else {
				s.say("nothing for %s", node)
			}
		}
	case "succeed": // ATTEMPT, or ATTEMPT=DIGEST
		for _, arg := range args {
			name, digest, _ := strings.Cut(arg, "=")
			n, _ := strconv.ParseUint(digest, 10, 64)
			sch.Succeeded(s.attempt(name), n)
		}
	case "fail":
		sch.Failed(s.attempt(args[0]), "boom")
	case "kill":
		sch.Killed(s.attempt(args[0]), "")
	case "progress": // ATTEMPT, or ATTEMPT=WORK
		name, work, _ := strings.Cut(args[0], "=")
		n, _ := strconv.ParseInt(work, 10, 64)
		sch.Progressed(s.attempt(name), n)
	case "unreadable", "unreachable":
		sch.FetchFailed(s.attempt(args[0]), s.attempt(args[1]), command == "unreachable", command)
	case "lose":
		sch.NodeLost(args[0], "")
	case "tick":
		elapsed, err := time.ParseDuration(args[0])
		if err != nil {
			s.Fatal(err)
		}
		for _, a := range sch.Tick(elapsed) {
			sch.Failed(a, "timed out")
		}
	case "wishes":
		for _, w := range sch.Wishes(10) {
			s.say("%s prefers %v shuns %v", s.taskName(w.TaskID), w.Nodes, w.Shunned)
		}
		s.say("avoid %v", sch.Avoided())
	default:
		s.Fatalf("unknown command %q", command)
	}
	s.tellRecords()
	if err := sch.Err(); err != nil {
		s.say("job failed: %v", err)
	} else if sch.Done() {
		var names []string
		for _, a := range sch.Outputs(len(s.stages) - 1) {
			names = append(names, s.name(a))
		}
		s.say("job done: %v", names)
	}
}

func (s *script) tellRecords() {
	for _, r := range s.scheduler.Drain() {
		if r.Lasting() {
			s.history = append(s.history, r)
		}
		s.say("%s %s on %s", s.name(r.Attempt), r.Change, r.Node)
	}
}

func TestATwinPassesTheBlockThatItsOwnTaskCauses(t *testing.T) {
	blocked := false
	s := New([]Stage{{
		Name: "map", MaxAttempts: 4, Speculative: true, Tasks: make([]Task, 2),
		Route: func(int) Route { return Route{Blocked: blocked} },
	}}, testPolicy)
	s.AddNode("a1", "a")
	s.AddNode("a2", "a")
	quick, _ := s.Assign("a1", "")
	hung, _ := s.Assign("a1", "")
	blocked = true
	s.RerouteAll()
	s.Tick(time.Second)
	s.Progressed(quick, 10)
	s.Succeeded(quick, 0)
	s.Tick(time.Minute)
	if twin, ok := s.Assign("a2", ""); !ok || twin.TaskID != hung.TaskID {
		t.Errorf("got %v, %v; want a twin of %v", twin, ok, hung)
	}
}
