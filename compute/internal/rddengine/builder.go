package rddengine

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"tusker/compute/internal/codec"
	"tusker/compute/internal/store"
	"tusker/coord/settings"
)

// maxInlineArgs is the most that travels with every task. More goes by file.
const maxInlineArgs = 16 << 10

// call is all that an executor needs to repeat an invocation.
type call struct {
	Name        string
	FirstID     int // of its nodes
	Args        []byte
	ArgsBlob    blobID
	Parallelism int
	Sources     []int // partitions of each, as the driver found them
	Fingerprint uint64
}

// invocation is one run of a builder in the driver.
type invocation struct {
	call
	blobs    []*blob // kept from being removed
	counters map[int]*counter
}

// Builder collects the nodes of one invocation.
type Builder struct {
	invocation *invocation // not embedded, or rdd.Builder would show its fields
	ctx        context.Context
	driver     *Driver // or else
	executor   *executor
	given      map[int]*Node // to the driver's builder, as arguments
	nodes      []*Node
	sources    int
	sealed     bool
}

// builders maps names to functions that decode arguments and build.
var builders sync.Map

var definitions atomic.Int64

// Definition is a builder under its name.
type Definition[A, R any] struct {
	name   string
	number int64
	build  func(*Builder, A) R
}

// Define makes a builder known to this process. It panics if the name is taken.
func Define[A, R any](name string, build func(*Builder, A) R) *Definition[A, R] {
	d := &Definition[A, R]{name, definitions.Add(1), build}
	replay := func(b *Builder, args []byte) error {
		_, err := d.run(b, args)
		return err
	}
	if _, taken := builders.LoadOrStore(name, replay); taken {
		panic(fmt.Sprintf("rdd: %q is defined twice; give each definition a name of its own, at package level", name))
	}
	return d
}

// refusal is the panic that ends a builder.
type refusal struct{ error }

// Refuse ends the running builder, because an operator was misused.
func Refuse(operator string, err error) {
	panic(refusal{fmt.Errorf("%s: %w", (&Node{Operator: operator, site: callSite()}).name(), err)})
}

// run builds from the encoded arguments, so the driver sees what executors see.
func (d *Definition[A, R]) run(b *Builder, encoded []byte) (result R, err error) {
	defer func() {
		b.sealed = true
		switch value := recover().(type) {
		case nil:
		case refusal:
			err = value.error
		default:
			err = describePanic(value)
		}
	}()
	c, err := codec.With[A](b.arguments)
	if err != nil {
		return result, err
	}
	args, err := c.Decode(slices.Clone(encoded))
	if err != nil {
		return result, err
	}
	return d.build(b, args), nil
}

// Apply runs the builder in the driver.
func (d *Definition[A, R]) Apply(ctx context.Context, driver *Driver, args A) (result R, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", d.name, err)
		}
	}()
	if d.number > driver.defined {
		return result, errors.New("it was defined after the application began, so executors do not know it; call Define to initialize a package-level variable")
	}
	b := &Builder{invocation: &invocation{call: call{Name: d.name, Parallelism: driver.Parallelism()}}, ctx: ctx, driver: driver}
	encoded, err := encode(b.arguments, args)
	if err != nil {
		return result, fmt.Errorf("its arguments: %w", err)
	}
	if b.invocation.Args = encoded; len(encoded) > maxInlineArgs {
		stored, err := driver.newBlob(ctx, encoded)
		if err != nil {
			return result, fmt.Errorf("its arguments: %w", err)
		}
		b.invocation.Args, b.invocation.ArgsBlob, b.invocation.blobs = nil, stored.blobID, append(b.invocation.blobs, stored)
	}
	driver.building.Lock()
	defer driver.building.Unlock()
	b.invocation.FirstID = driver.lastID + 1
	result, err = d.run(b, encoded)
	driver.lastID += len(b.nodes)
	b.invocation.Fingerprint = b.fingerprint()
	for _, n := range b.nodes {
		n.Code = Code{} // Its closures would keep the whole lineage reachable.
	}
	b.ctx, b.nodes, b.given = nil, nil, nil
	return result, err
}

// encode also returns the refusals of proxies.
func encode[T any](proxies codec.Proxies, value T) (encoded []byte, err error) {
	defer func() {
		if value := recover(); value != nil {
			refused, ok := value.(refusal)
			if !ok {
				panic(value)
			}
			err = refused.error
		}
	}()
	c, err := codec.With[T](proxies)
	if err != nil {
		return nil, err
	}
	return slices.Clone(c.Encode(value)), nil
}

func (b *Builder) fingerprint() uint64 {
	var outline []byte
	for _, n := range b.nodes {
		outline = fmt.Appendln(outline, n.name(), n.Detail, n.Partitions, n.Layout)
		for _, parent := range n.Parents {
			outline = fmt.Appendln(outline, parent.ID)
		}
	}
	return xxh3.Hash(outline)
}

// replay repeats an invocation in an executor.
func (e *executor) replay(ctx context.Context, c call) (*Builder, error) {
	build, known := builders.Load(c.Name)
	if !known {
		return nil, fmt.Errorf("the executor does not know %q; call Define when a package-level variable is initialized", c.Name)
	}
	args, err := c.Args, error(nil)
	if c.ArgsBlob.ID != 0 {
		if args, err = store.ReadFile(ctx, e.store, c.ArgsBlob.path(e.scratch)); err != nil {
			return nil, err
		}
	}
	b := &Builder{invocation: &invocation{call: c}, executor: e}
	if err := build.(func(*Builder, []byte) error)(b, args); err != nil {
		return nil, fmt.Errorf("%s, when the executor built it again: %w", c.Name, err)
	}
	if b.fingerprint() != c.Fingerprint {
		return nil, fmt.Errorf("%s built another graph in the executor than in the driver; a builder must depend on its arguments alone, and not range over a map", c.Name)
	}
	return b, nil
}

var errOutside = errors.New("RDDs can be transformed only inside a function given to rdd.Define; pass them to it as arguments")

// Add enters a node, whose parents are given as handles.
func (b *Builder) Add(n Node, parents ...Ref) Ref {
	if b == nil || b.sealed {
		Refuse(n.Operator, errOutside)
	}
	for _, parent := range parents {
		if parent.Builder(n.Operator) != b {
			Refuse(n.Operator, errOutside)
		}
		n.Parents = append(n.Parents, parent.node)
	}
	if n.Partitions < 1 || n.Partitions > MaxPartitions {
		Refuse(n.Operator, fmt.Errorf("it would have %d partitions; use 1 to %d", n.Partitions, MaxPartitions))
	}
	if n.ID, n.site = b.invocation.FirstID+len(b.nodes), callSite(); b.driver != nil {
		n.driver, n.invocation = b.driver, b.invocation
	}
	b.nodes = append(b.nodes, &n)
	return Ref{&n, b}
}

// DefaultPartitions is the driver's parallelism, as it was for this invocation.
func (b *Builder) DefaultPartitions(operator string) int {
	if b == nil || b.sealed {
		Refuse(operator, errOutside)
	}
	return b.invocation.Parallelism
}

// Survey is what a source may use to find its partitions.
type Survey struct {
	Context     context.Context
	Store       store.Store
	Settings    *settings.Settings
	Parallelism int
}

// Source adds an RDD without parents. find runs in the driver only. If it finds
// nothing, there is one empty partition.
func Source[T any](b *Builder, operator, detail string, find func(Survey) ([]Input, error), read func(t *Task, description []byte, emit func(T))) RDD[T] {
	var inputs []Input
	switch {
	case b == nil || b.sealed:
		Refuse(operator, errOutside)
	case b.driver != nil:
		var err error
		if inputs, err = find(Survey{b.ctx, b.driver.store, b.driver.settings, b.invocation.Parallelism}); err != nil {
			Refuse(operator, err)
		}
		b.invocation.Sources = append(b.invocation.Sources, len(inputs))
	case b.sources == len(b.invocation.Sources):
		Refuse(operator, errors.New("the driver's builder had no such source; a builder must depend on its arguments alone"))
	}
	found := b.invocation.Sources[b.sources]
	b.sources++
	var r RDD[T]
	r = New(b, Node{Operator: operator, Detail: detail, Partitions: max(found, 1), inputs: inputs}, func(t *Task, p int, emit func(T)) {
		if found > 0 {
			read(t, t.steps[part{r.ref.node.ID, p}].Input, emit)
		}
	})
	return r
}

func (id blobID) path(scratch string) string { return path.Join(scratch, fmt.Sprint("value-", id.ID)) }
