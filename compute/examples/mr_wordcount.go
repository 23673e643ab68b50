package examples

import (
	"bufio"
	"strconv"

	"tusker/compute/mapreduce"
)

var mrWordCount = mapreduce.Define("mr-wordcount", func(p paths) mapreduce.Job[string, int64] {
	return mapreduce.Job[string, int64]{
		Inputs:    []string{p.in},
		Recursive: true,
		Output:    p.out,
		Map:       emitWords,
		Combine:   func(a, b int64) int64 { return a + b },
		Reduce:    writeCount,
	}
})

func emitWords(line mapreduce.Line, emit func(string, int64)) error {
	eachWord(line.Text, func(word string) { emit(word, 1) })
	return nil
}

func writeCount(word string, counts *mapreduce.Values[int64], out *bufio.Writer) error {
	var total int64
	for n := range counts.All() {
		total += n
	}
	line := append(append(out.AvailableBuffer(), word...), '\t')
	_, err := out.Write(append(strconv.AppendInt(line, total, 10), '\n'))
	return err
}
