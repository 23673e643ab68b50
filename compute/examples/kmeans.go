package examples

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"tusker/compute/rdd"
)

var loadPoints = rdd.Define("kmeans-load", func(b *rdd.Builder, in string) rdd.RDD[[]float64] {
	return readRows(b, in, parseFloat, func(row []float64) ([]float64, error) { return slices.Clone(row), nil })
})

type clustering struct {
	Points  rdd.RDD[[]float64]
	Centres [][]float64
}

// gatherClusters sums up the points that are nearest to each centre.
var gatherClusters = rdd.Define("kmeans-step", func(_ *rdd.Builder, c clustering) rdd.Action[[]total] {
	zero := func() (clusters []total) {
		for _, centre := range c.Centres {
			clusters = append(clusters, total{Sum: make([]float64, len(centre))})
		}
		return clusters
	}
	return rdd.Aggregate(c.Points, zero, func(clusters []total, point []float64) []total {
		i := nearest(c.Centres, point)
		clusters[i] = addTotals(clusters[i], total{point, 1})
		return clusters
	}, func(a, b []total) []total {
		for i := range a {
			a[i] = addTotals(a[i], b[i])
		}
		return a
	})
})

func nearest(centres [][]float64, point []float64) (best int) {
	least := math.Inf(1)
	for i, centre := range centres {
		requireWidth(point, len(centre))
		var distance float64
		for j, x := range point {
			distance += (x - centre[j]) * (x - centre[j])
		}
		if distance < least {
			best, least = i, distance
		}
	}
	return best
}

// runKMeans starts from the first K points.
func runKMeans(ctx context.Context, app *rdd.App, args []string, progress io.Writer) error {
	k, badK := count(args, 2, "K")
	iterations, badIterations := count(args, 3, "ITERATIONS")
	if err := errors.Join(badK, badIterations); err != nil {
		return err
	}
	points, err := loadPoints.Apply(ctx, app, args[0])
	if err != nil {
		return err
	}
	centres, err := points.Take(ctx, k)
	if err != nil {
		return err
	}
	if len(centres) < k {
		return fmt.Errorf("%s has %d points, too few for %d clusters", args[0], len(centres), k)
	}
	points.Persist(rdd.Memory)
	for range iterations {
		clusters, err := rdd.Run(ctx, app, gatherClusters, clustering{points, centres})
		if err != nil {
			return err
		}
		for i, cluster := range clusters {
			if cluster.Count > 0 {
				centres[i] = addTo(make([]float64, len(cluster.Sum)), cluster.Sum, 1/cluster.Count)
			}
		}
	}
	result := lines{Out: args[1]}
	for _, centre := range centres {
		result.Text = append(result.Text, strings.Trim(fmt.Sprint(centre), "[]"))
	}
	return save(ctx, app, saveLines, result, args[1], progress)
}
