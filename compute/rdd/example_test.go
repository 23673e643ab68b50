package rdd_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"tusker/compute/rdd"
)

var countWords = rdd.Define("count-words", func(b *rdd.Builder, lines []string) rdd.RDD[rdd.Pair[string, int]] {
	words := rdd.FlatMap(rdd.Parallelize(b, lines), func(line string, emit func(rdd.Pair[string, int])) {
		for word := range strings.FieldsSeq(line) {
			emit(rdd.KV(word, 1))
		}
	})
	return rdd.Sort(rdd.ReduceByKey(words, func(a, b int) int { return a + b }))
})

func ExampleLocal() {
	root, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	err = rdd.Local(context.Background(), root, rdd.Options{}, func(ctx context.Context, app *rdd.App) error {
		counts, err := countWords.Apply(ctx, app, []string{"to be or", "not to be"})
		if err != nil {
			return err
		}
		all, err := counts.Collect(ctx)
		fmt.Println(all)
		return err
	})
	fmt.Println(err, os.Remove(root))
	// Output:
	// [{be 2} {not 1} {or 1} {to 2}]
	// <nil> <nil>
}
