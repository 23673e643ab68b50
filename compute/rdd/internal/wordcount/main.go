// Command wordcount takes the arguments IN and OUT.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"tusker/compute/rdd"
)

type count = rdd.Pair[string, int]

var wordCount = rdd.Define("wordcount", func(b *rdd.Builder, paths []string) rdd.Action[int64] {
	words := rdd.FlatMap(rdd.TextFile(b, paths[0]), func(line string, emit func(count)) {
		for word := range strings.FieldsSeq(line) {
			emit(rdd.KV(word, 1))
		}
	})
	counts := rdd.ReduceByKey(words, func(a, b int) int { return a + b })
	return rdd.Save(rdd.Map(counts, func(c count) string { return fmt.Sprint(c.Key, "\t", c.Value) }), rdd.Text(), paths[1])
})

func main() {
	rdd.Main(func(ctx context.Context, app *rdd.App) error {
		_, err := rdd.Run(ctx, app, wordCount, os.Args[1:])
		return err
	})
}
