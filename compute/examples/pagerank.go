package examples

import (
	"context"
	"errors"
	"io"
	"strconv"

	"tusker/compute/rdd"
)

const (
	damping = 0.85
	// Each iteration builds on the last, so the lineage is cut after this many.
	checkpointEvery = 25
)

type (
	pageLinks = rdd.Pair[int64, []int64]
	pageRank  = rdd.Pair[int64, float64]
)

// web is partitioned by page, so joining its two RDDs moves nothing.
type web struct {
	Links rdd.RDD[pageLinks]
	Ranks rdd.RDD[pageRank]
}

var loadWeb = rdd.Define("pagerank-load", func(b *rdd.Builder, in string) web {
	edges := readRows(b, in, parseInt, func(row []int64) (edge rdd.Pair[int64, int64], err error) {
		if len(row) != 2 {
			return edge, errors.New("it is not two numbers")
		}
		return rdd.KV(row[0], row[1]), nil
	})
	links := rdd.MapValues(rdd.GroupByKey(edges), rdd.Values[int64].Slice).Persist(rdd.Memory)
	return web{links, rdd.MapValues(links, func([]int64) float64 { return 1 })}
})

var spreadRanks = rdd.Define("pagerank-step", func(_ *rdd.Builder, w web) web {
	shares := rdd.FlatMap(rdd.Join(w.Links, w.Ranks), func(page rdd.Pair[int64, rdd.Joined[[]int64, float64]], emit func(pageRank)) {
		share := page.Value.Right / float64(len(page.Value.Left))
		for _, target := range page.Value.Left {
			emit(pageRank{Key: target, Value: share})
		}
	})
	return web{w.Links, rdd.MapValues(rdd.ReduceByKey(shares, add), func(sum float64) float64 { return 1 - damping + damping*sum })}
})

type ranking struct {
	Ranks rdd.RDD[pageRank]
	Out   string
}

var saveRanks = rdd.Define("pagerank-save", func(_ *rdd.Builder, r ranking) rdd.Action[int64] {
	return rdd.Save(rdd.Map(r.Ranks, func(page pageRank) string {
		return strconv.FormatInt(page.Key, 10) + "\t" + strconv.FormatFloat(page.Value, 'g', -1, 64)
	}), rdd.Text(), r.Out)
})

func runPageRank(ctx context.Context, app *rdd.App, args []string, progress io.Writer) error {
	iterations, err := count(args, 2, "ITERATIONS")
	if err != nil {
		return err
	}
	w, err := loadWeb.Apply(ctx, app, args[0])
	for i := 1; i <= iterations && err == nil; i++ {
		if w, err = spreadRanks.Apply(ctx, app, w); err == nil && i%checkpointEvery == 0 {
			err = w.Ranks.Checkpoint(ctx)
		}
	}
	if err != nil {
		return err
	}
	return save(ctx, app, saveRanks, ranking{w.Ranks, args[1]}, args[1], progress)
}
