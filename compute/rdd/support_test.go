package rdd_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tusker/compute/rdd"
	"tusker/coord/settings"
)

// session is a local application under test.
type session struct {
	*testing.T
	ctx  context.Context
	app  *rdd.App
	root string
}

func local(t *testing.T, root string, values map[string]string, test func(s session)) {
	t.Helper()
	s, err := settings.FromMap(values)
	if err == nil {
		err = rdd.Local(t.Context(), root, rdd.Options{Settings: s}, func(ctx context.Context, app *rdd.App) error {
			test(session{t, ctx, app, root})
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
}

// The tests, which take turns, write their builders on the spot. That works only
// because executors share this process, and needs a definition for each type of arguments.
var (
	builders    []func(*rdd.Builder, any) any
	definitions = []any{defineFor[int](), defineFor[shared](), defineFor[outer](), defineFor[rdd.RDD[int]](), defineFor[progress]()}
)

type onTheSpot[A any] struct {
	Builder int
	Args    A
}

func defineFor[A any]() *rdd.Definition[onTheSpot[A], any] {
	return rdd.Define(fmt.Sprintf("%T", new(A)), func(b *rdd.Builder, c onTheSpot[A]) any { return builders[c.Builder](b, c.Args) })
}

func tryBuild[A, R any](s session, args A, builder func(*rdd.Builder, A) R) (result R, err error) {
	builders = append(builders, func(b *rdd.Builder, args any) any { return builder(b, args.(A)) })
	for _, candidate := range definitions {
		if d, ok := candidate.(*rdd.Definition[onTheSpot[A], any]); ok {
			built, err := d.Apply(s.ctx, s.app, onTheSpot[A]{len(builders) - 1, args})
			result, _ = built.(R)
			return result, err
		}
	}
	return result, fmt.Errorf("no definition takes a %T", args)
}

func build[R any](s session, builder func(*rdd.Builder) R) R {
	s.Helper()
	result, err := tryBuild(s, 0, func(b *rdd.Builder, _ int) R { return builder(b) })
	s.must(err)
	return result
}

func (s session) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s session) refused(err error, phrases ...string) {
	s.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			s.Errorf("got %v; want an error with %q", err, phrase)
		}
	}
}

func (s session) put(name, content string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(filepath.Join(s.root, name)), 0o755))
	s.must(os.WriteFile(filepath.Join(s.root, name), []byte(content), 0o644))
}

func (s session) list(dir string) (names []string) {
	s.Helper()
	entries, err := os.ReadDir(filepath.Join(s.root, dir))
	s.must(err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (s session) equal(got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Errorf("got %.500s, want %.500s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func collect[T any](s session, r rdd.RDD[T]) []T {
	s.Helper()
	records, err := r.Collect(s.ctx)
	s.must(err)
	return records
}

func run[R any](s session, action rdd.Action[R]) R {
	s.Helper()
	result, err := action.Run(s.ctx)
	s.must(err)
	return result
}

func numbers(b *rdd.Builder, n, partitions int) rdd.RDD[int] {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return rdd.Parallelize(b, all, rdd.Partitions(partitions))
}

func add(a, b int) int { return a + b }
