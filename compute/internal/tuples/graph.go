package tuples

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"tusker/compute/internal/stormpb"
	"tusker/coord/settings"
)

// Names that start with two underscores are the system's, as in Storm.
// validName takes 4 MB to compile, which no process should pay for at its start.
var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^_?[\pL\pN][\pL\pN_.-]{0,99}$`) })

// Graph is a topology under construction. Mistakes are collected, and Finish returns them.
// It has no exported fields, because the public Builder has the same structure.
type Graph struct {
	given      *settings.Settings
	defaults   map[string]string
	position   string
	mistakes   []error
	components []*Component
	edges      []*Edge

	settings *settings.Settings // set by Finish
}

// Component is a spout or a bolt.
type Component struct {
	Name  string
	Spout bool
	Tasks int
	// Single keeps rebalancing from changing Tasks.
	Single  bool
	Streams []*StreamInfo
	Inputs  []*Edge
	// Run is a spout's loop. It is called again, after a pause, if it fails.
	Run func(context.Context, *Task) error
	// AtEnd is for a bolt that holds tuples until more arrive. A local run calls
	// it whenever its spouts have ended and nothing is queued for the bolt.
	AtEnd []func(*Task) error
	// Extend is for a bolt that extends tuples which it holds. An awake task calls it twice
	// in each ExtendInterval, even while it is blocked by a full queue. It must not emit or wait.
	Extend func(t *Task, blocked bool)
	// OwnLatency is for a bolt whose handler only passes tuples on to where the work is done. It calls AddLatency.
	OwnLatency bool

	graph    *Graph
	position string
	opens    []func(*Task) (any, error)
	ticks    []tick
	index    int
	first    int // its lowest task id
}

type tick struct {
	every  time.Duration
	handle func(*Task) error
}

// NewGraph returns an empty graph. The given settings override those of Set.
func NewGraph(given *settings.Settings) *Graph {
	return &Graph{given: given, defaults: map[string]string{}}
}

// At makes later mistakes name position, such as "file:line", and not the calling Go code.
func (g *Graph) At(position string) { g.position = position }

func (g *Graph) here() string {
	if g.position != "" {
		return g.position
	}
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for {
		frame, more := frames.Next()
		ours := strings.HasPrefix(frame.Function, "tusker/compute/topology") || strings.HasPrefix(frame.Function, "tusker/compute/internal/")
		if !ours || !more || strings.HasSuffix(frame.File, "_test.go") {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}

// Refuse records a mistake in the topology.
func (g *Graph) Refuse(format string, args ...any) { g.refuseAt(g.here(), format, args...) }

func (g *Graph) refuseAt(position, format string, args ...any) {
	g.mistakes = append(g.mistakes, fmt.Errorf("%s: %w", position, fmt.Errorf(format, args...)))
}

// Set gives a setting a value, unless the submitter gives another.
func (g *Graph) Set(key, value string) {
	if _, err := settings.FromMap(map[string]string{key: value}); err != nil {
		g.Refuse("%w", err)
		return
	}
	g.defaults[key] = value
}

// Settings returns those of Set so far, overridden by the submitter's.
func (g *Graph) Settings() *settings.Settings {
	if g.settings != nil {
		return g.settings
	}
	s, err := settings.FromMap(g.defaults)
	if err == nil {
		s, err = s.With(g.given.Map())
	}
	if err != nil {
		panic(err) // Each value has been checked.
	}
	return s
}

// Components returns them all. After Finish, each follows those that it reads from.
func (g *Graph) Components() []*Component { return g.components }

// Add adds a spout or a bolt.
func (g *Graph) Add(name string, spout bool, tasks int) *Component {
	c := &Component{Name: name, Spout: spout, Tasks: tasks, graph: g, position: g.here()}
	g.checkName("component", name)
	if tasks < 1 || tasks > stormpb.MaxTasks {
		g.Refuse("%s has %d tasks; give it 1 to %d", c, tasks, stormpb.MaxTasks)
	}
	if i := slices.IndexFunc(g.components, func(other *Component) bool { return other.Name == name }); i >= 0 {
		g.Refuse("the name %q is taken by the component at %s; choose another", name, g.components[i].position)
	}
	g.components = append(g.components, c)
	return c
}

func (g *Graph) checkName(kind, name string) {
	if !validName().MatchString(name) {
		g.Refuse("%.120q cannot name a %s: use up to 100 letters, digits and . _ -, with a letter or digit first", name, kind)
	}
}

func (c *Component) String() string {
	if c.Spout {
		return fmt.Sprintf("spout %q", c.Name)
	}
	return fmt.Sprintf("bolt %q", c.Name)
}

// Graph returns the graph that c belongs to.
func (c *Component) Graph() *Graph { return c.graph }

// TaskIDs returns the ids of c's tasks, once a worker has been made.
func (c *Component) TaskIDs() []int {
	ids := make([]int, c.Tasks)
	for i := range ids {
		ids[i] = c.first + i
	}
	return ids
}

// Every has each of a bolt's tasks call handle at an interval.
func (c *Component) Every(interval time.Duration, handle func(*Task) error) {
	if interval < time.Millisecond {
		c.graph.Refuse("%s has a tick every %v; the least is 1ms", c, interval)
	}
	c.ticks = append(c.ticks, tick{interval, handle})
}

// State has open called for each task before it runs, and returns the way to what
// it returned. A state that is an io.Closer is closed when its task stops, last opened first.
func State[S any](c *Component, open func(*Task) (S, error)) func(*Task) S {
	index := len(c.opens)
	c.opens = append(c.opens, func(t *Task) (any, error) { return open(t) })
	return func(t *Task) S {
		if t.component != c {
			panic(fmt.Sprintf("%s uses the state of %s", t.component, c))
		}
		state, _ := t.states[index].(S) // It fails only for a nil interface.
		return state
	}
}

// Finish checks the graph, and orders it by shape and name alone, so that a
// builder may add things in any order.
func (g *Graph) Finish() error {
	g.settings = g.Settings()
	tasks := 0
	for _, c := range g.components {
		unread := slices.IndexFunc(c.Streams, func(s *StreamInfo) bool { return s.BuiltIn && len(s.Edges) == 0 })
		switch tasks += c.Tasks; {
		case len(g.mistakes) > 0: // These would mostly follow from those.
		case c.Spout && c.Run == nil:
			g.refuseAt(c.position, "%s has nothing to run; call its Run method", c)
		case c.Spout && len(c.Streams) == 0:
			g.refuseAt(c.position, "%s has no output stream; declare one", c)
		case unread >= 0:
			g.refuseAt(c.position, "no bolt reads %s, so its tuples would be lost; subscribe one", c.Streams[unread])
		case !c.Spout && len(c.Inputs) == 0 && len(c.ticks) == 0:
			g.refuseAt(c.position, "%s reads no stream; subscribe it to one, or remove it", c)
		}
	}
	for _, c := range g.components {
		for _, e := range c.Inputs {
			if e.Grouping == Direct && e.From.BuiltIn {
				g.refuseAt(e.position, "%s reads %s with a direct grouping, but its tuples name no task; choose another grouping", c, e.From)
			}
		}
	}
	switch {
	case len(g.mistakes) > 0:
	case !slices.ContainsFunc(g.components, func(c *Component) bool { return c.Spout }):
		return errors.New("the topology has no spout; add one")
	case tasks > stormpb.MaxTasks:
		return fmt.Errorf("the topology has %d tasks, and the limit is %d", tasks, stormpb.MaxTasks)
	default:
		g.sort()
	}
	return errors.Join(g.mistakes...)
}

func (g *Graph) sort() {
	var sorted []*Component
	const entered, left = 1, 2
	seen := map[*Component]int{}
	var visit func(c *Component, trail []string) bool
	visit = func(c *Component, trail []string) bool {
		if seen[c] == left {
			return true
		}
		seen[c], trail = entered, append(trail, c.Name)
		slices.SortFunc(c.Inputs, func(a, b *Edge) int {
			return cmp.Or(cmp.Compare(a.From.Component.Name, b.From.Component.Name), cmp.Compare(a.From.Name, b.From.Name))
		})
		for _, e := range c.Inputs {
			if from := e.From.Component; seen[from] == entered {
				loop := append(slices.Clone(trail[slices.Index(trail, from.Name):]), from.Name)
				slices.Reverse(loop)
				g.refuseAt(e.position, "the streams form a loop (%s), in which full queues would wait for each other; "+
					"break it, or lead it through a Kafka topic", strings.Join(loop, " -> "))
				return false
			} else if !visit(from, trail) {
				return false
			}
		}
		seen[c], c.index, sorted = left, len(sorted), append(sorted, c)
		for _, e := range c.Inputs {
			e.index, g.edges = len(g.edges), append(g.edges, e)
		}
		return true
	}
	for _, c := range slices.SortedFunc(slices.Values(g.components), func(a, b *Component) int { return cmp.Compare(a.Name, b.Name) }) {
		if !visit(c, nil) {
			return
		}
	}
	g.components = sorted
}

// Describe returns what nimbus needs to know of a finished graph.
func (g *Graph) Describe() (components []*stormpb.Component, fingerprint string) {
	hash := sha256.New()
	for _, c := range g.components {
		described := &stormpb.Component{Name: c.Name, Spout: c.Spout, Tasks: int32(c.Tasks), Single: c.Single}
		components = append(components, described)
		fmt.Fprintln(hash, c)
		for _, e := range c.Inputs {
			described.Inputs = append(described.Inputs, &stormpb.Input{Component: e.From.Component.Name, Stream: e.From.Name, Grouping: string(e.Grouping)})
			fmt.Fprintf(hash, "%q %q %q %v %q\n", e.From.Component.Name, e.From.Name, e.From.shape, e.Grouping, e.Fields)
		}
	}
	return components, fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// Adopt takes the task counts of the submitted topology, which must have this finished graph.
func (g *Graph) Adopt(d *stormpb.Definition) error {
	if _, fingerprint := g.Describe(); fingerprint != d.Fingerprint || len(d.Components) != len(g.components) {
		return errors.New("the program built another topology here than it did at submission; " +
			"let its components and streams depend on nothing but its arguments and settings")
	}
	for i, c := range g.components {
		c.Tasks = int(d.Components[i].Tasks)
	}
	return nil
}

// downstream returns the components that c's tuples can lead to.
func (c *Component) downstream() []*Component {
	reached := map[*Component]bool{}
	for _, later := range c.graph.components[c.index+1:] {
		if slices.ContainsFunc(later.Inputs, func(e *Edge) bool { return e.From.Component == c || reached[e.From.Component] }) {
			reached[later] = true
		}
	}
	return slices.Collect(maps.Keys(reached))
}
