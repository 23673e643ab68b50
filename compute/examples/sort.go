package examples

import "tusker/compute/rdd"

var sortLines = rdd.Define("sort", func(b *rdd.Builder, p paths) rdd.Action[int64] {
	return rdd.Save(rdd.Sort(rdd.TextFile(b, p.in)), rdd.Text(), p.out)
})
