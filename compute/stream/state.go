package stream

import (
	"fmt"

	"tusker/compute/internal/rddengine"
	"tusker/compute/rdd"
)

// memory is what batches pass on. A name that the program no longer uses is kept as it is.
type memory struct {
	States  map[string]held
	Windows map[string]window
}

// held is an RDD whose type is checked when it is next used.
type held struct {
	Shape string
	Ref   rddengine.Ref
}

func refOf[T any](r rdd.RDD[T]) rddengine.Ref { return rddengine.RDD[T](r).Ref() }

func typed[T any](ref rddengine.Ref) rdd.RDD[T] { return rdd.RDD[T](rddengine.Typed[T](ref)) }

// claim returns T's shape, which must be the stored one unless that is empty.
func claim[T any](b *Batch, operator, name, stored string) string {
	if b.used[name] {
		rddengine.Refuse(operator, fmt.Errorf("the name %q is used twice; give each state and window its own", name))
	}
	b.used[name] = true
	c, err := rddengine.Codec[T]()
	if err != nil {
		rddengine.Refuse(operator, err)
	}
	if stored != "" && stored != c.Shape() {
		rddengine.Refuse(operator, fmt.Errorf("the checkpoint holds %q as %s, but the program asks for %s; go back to that type, or use a new name", name, stored, c.Shape()))
	}
	return c.Shape()
}

// keepForBatch lets the sinks and the checkpoint share one computation of r.
func keepForBatch[T any](b *Batch, r rdd.RDD[T]) rdd.RDD[T] {
	b.cached = append(b.cached, refOf(r))
	return r.Persist(rdd.Memory)
}

// UpdateState keeps a state for each key, under a name. In every batch, update is
// called for each key that has values or a state. It returns the new state, and
// whether to keep it. It must not change the old one in place.
//
// The state keeps the number of partitions that it began with, unless an option
// sets another. all has every state that is kept, and touched those that got values in this batch.
func UpdateState[K, V, S any](
	b *Batch, name string, r rdd.RDD[rdd.Pair[K, V]],
	update func(key K, values rdd.Values[V], old rdd.Optional[S]) (state S, keep bool), options ...rdd.Option,
) (all, touched rdd.RDD[rdd.Pair[K, S]]) {
	stored := b.memory.States[name]
	shape := claim[rdd.Pair[K, S]](b, "UpdateState", name, stored.Shape)
	old := typed[rdd.Pair[K, S]](stored.Ref)
	if old.IsZero() {
		old = rdd.Parallelize[rdd.Pair[K, S]](b.builder, nil)
	}
	type outcome struct {
		State   S
		Touched bool
	}
	grouped := rdd.CoGroup(old, r, append([]rdd.Option{rdd.Partitions(old.Partitions())}, options...)...)
	updated := keepForBatch(b, rdd.FlatMapValues(grouped, func(key K, both rdd.Joined[rdd.Values[S], rdd.Values[V]], emit func(outcome)) {
		var before rdd.Optional[S]
		for state := range both.Left.All() {
			before = rdd.Optional[S]{Value: state, OK: true}
		}
		if state, keep := update(key, both.Right, before); keep {
			emit(outcome{state, both.Right.Len() > 0})
		}
	}))
	state := func(o outcome) S { return o.State }
	all = rdd.MapValues(updated, state)
	b.memory.States[name] = held{shape, refOf(all)}
	return all, rdd.MapValues(rdd.Filter(updated, func(pair rdd.Pair[K, outcome]) bool { return pair.Value.Touched }), state)
}
