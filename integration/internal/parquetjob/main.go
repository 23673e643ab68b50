// Command parquetjob copies the table that compat/testdata/spark_rdd.py
// describes, adding one to each id.
package main

import (
	"context"
	"errors"
	"os"
	"time"

	"tusker/compute/rdd"
)

type item struct {
	Name string
	N    *int32
}

type row struct {
	ID      int64
	Flag    *bool
	Tiny    *int8
	Ratio   *float32
	Real    float64
	Text    *string
	Data    []byte
	Day     *time.Time `parquet:"day,date"`
	At      *time.Time
	Numbers []*int64
	Counts  map[string]*int32
	Item    *item
	Items   []item
	Grid    [][]string
}

type paths struct{ In, Out string }

var job = rdd.Define("copy", func(b *rdd.Builder, p paths) rdd.Action[int64] {
	rows := rdd.Map(rdd.Read(b, rdd.Parquet[row](), p.In), func(r row) row {
		r.ID++
		return r
	})
	return rdd.Save(rows, rdd.Parquet[row](), p.Out)
})

func main() {
	rdd.Main(func(ctx context.Context, app *rdd.App) error {
		if len(os.Args) != 3 {
			return errors.New("usage: parquetjob IN OUT")
		}
		_, err := rdd.Run(ctx, app, job, paths{os.Args[1], os.Args[2]})
		return err
	})
}
