package main

import (
	"strconv"
	"strings"

	"tusker/compute/rdd"
)

const shopCount, regionCount = 1_000_000, 1000

type cityDay struct {
	City string
	Day  int32
}

type shapeArgs struct{ Shape, In, Out string }

var shape = rdd.Define("shape", func(b *rdd.Builder, a shapeArgs) rdd.Action[int64] {
	in := rdd.TextFile(b, a.In)
	var lines rdd.RDD[string]
	switch a.Shape {
	case "struct-keys":
		parse := func(key string) cityDay {
			city, day, _ := strings.Cut(key, " ")
			return cityDay{city, int32(number(day))}
		}
		lines = sumByKey(amounts(in, parse), func(k cityDay) string { return k.City + " " + decimal(int64(k.Day)) })
	case "long-keys":
		same := func(key string) string { return key }
		lines = sumByKey(amounts(in, same), same)
	case "unique-keys":
		lines = sumByKey(amounts(in, number), decimal)
	case "skewed-join":
		regions := rdd.FlatMap(rdd.Parallelize(b, []int64{shopCount}), func(shops int64, emit func(rdd.Pair[int64, int64])) {
			for shop := range shops {
				emit(rdd.KV(shop, shop%regionCount))
			}
		})
		lines = sumByKey(rdd.Map(rdd.Join(amounts(in, number), regions), func(sale rdd.Pair[int64, rdd.Joined[int64, int64]]) rdd.Pair[int64, int64] {
			return rdd.KV(sale.Value.Right, sale.Value.Left)
		}), decimal)
	default:
		panic("no such shape: " + a.Shape)
	}
	return rdd.Save(lines, rdd.Text(), a.Out)
})

func amounts[K any](lines rdd.RDD[string], parseKey func(string) K) rdd.RDD[rdd.Pair[K, int64]] {
	return rdd.Map(lines, func(line string) rdd.Pair[K, int64] {
		space := strings.LastIndexByte(line, ' ')
		return rdd.KV(parseKey(line[:space]), number(line[space+1:]))
	})
}

func sumByKey[K any](amounts rdd.RDD[rdd.Pair[K, int64]], showKey func(K) string) rdd.RDD[string] {
	totals := rdd.ReduceByKey(amounts, func(a, b int64) int64 { return a + b })
	return rdd.Map(totals, func(total rdd.Pair[K, int64]) string { return showKey(total.Key) + "\t" + decimal(total.Value) })
}

func number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic(err)
	}
	return n
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
