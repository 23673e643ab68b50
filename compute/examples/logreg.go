package examples

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"tusker/compute/rdd"
)

type labelled struct {
	Label    float64
	Features []float64
}

var loadLabelled = rdd.Define("logreg-load", func(b *rdd.Builder, in string) rdd.RDD[labelled] {
	return readRows(b, in, parseFloat, func(row []float64) (labelled, error) {
		if len(row) < 2 || row[0] != 0 && row[0] != 1 {
			return labelled{}, errors.New("it is not a label of 0 or 1 and then features")
		}
		return labelled{row[0], slices.Clone(row[1:])}, nil
	})
})

type model struct {
	Points  rdd.RDD[labelled]
	Weights []float64
}

// total is a sum of vectors.
type total struct {
	Sum   []float64
	Count float64
}

func addTotals(a, b total) total { return total{addTo(a.Sum, b.Sum, 1), a.Count + b.Count} }

var gradient = rdd.Define("logreg-step", func(_ *rdd.Builder, m model) rdd.Action[total] {
	zero := func() total { return total{Sum: make([]float64, len(m.Weights))} }
	return rdd.Aggregate(m.Points, zero, func(t total, p labelled) total {
		requireWidth(p.Features, len(m.Weights))
		var margin float64
		for i, x := range p.Features {
			margin += m.Weights[i] * x
		}
		return total{addTo(t.Sum, p.Features, 1/(1+math.Exp(-margin))-p.Label), t.Count + 1}
	}, addTotals)
})

func runLogReg(ctx context.Context, app *rdd.App, args []string, progress io.Writer) error {
	iterations, err := count(args, 2, "ITERATIONS")
	if err != nil {
		return err
	}
	began := time.Now()
	points, err := loadLabelled.Apply(ctx, app, args[0])
	if err != nil {
		return err
	}
	// Before Persist, so that this reads one line instead of a whole partition.
	first, err := points.First(ctx)
	if err != nil {
		return err
	}
	m := model{points.Persist(rdd.Memory), make([]float64, len(first.Features))}
	for i := range iterations {
		slope, err := rdd.Run(ctx, app, gradient, m)
		if err != nil {
			return err
		}
		addTo(m.Weights, slope.Sum, -1/slope.Count)
		fmt.Fprintf(progress, "iteration %d took %v\n", i+1, time.Since(began).Round(time.Microsecond))
		began = time.Now()
	}
	result := lines{Out: args[1]}
	for i, weight := range m.Weights {
		result.Text = append(result.Text, fmt.Sprint(i, "\t", weight))
	}
	return save(ctx, app, saveLines, result, args[1], progress)
}
