package examples

import (
	"strconv"

	"tusker/compute/rdd"
)

type wordTotal = rdd.Pair[string, int64]

var wordCount = rdd.Define("wordcount", func(b *rdd.Builder, p paths) rdd.Action[int64] {
	counts := rdd.ReduceByKey(rdd.FlatMap(rdd.TextFile(b, p.in), countOnce), add)
	return rdd.Save(rdd.Map(counts, showTotal), rdd.Text(), p.out)
})

func countOnce(line string, emit func(wordTotal)) {
	eachWord(line, func(word string) { emit(wordTotal{Key: word, Value: 1}) })
}

func add[N int64 | float64](a, b N) N { return a + b }

func showTotal(t wordTotal) string { return t.Key + "\t" + strconv.FormatInt(t.Value, 10) }
