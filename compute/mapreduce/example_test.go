package mapreduce_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"testing/fstest"

	"tusker/compute/mapreduce"
)

type folders struct{ In, Out string }

var wordCount = mapreduce.Define("example-word-count", func(f folders) mapreduce.Job[string, int] {
	return mapreduce.Job[string, int]{
		Inputs: []string{f.In},
		Output: f.Out,
		Map: func(line mapreduce.Line, emit func(string, int)) error {
			mapreduce.Count("input", "lines", 1)
			for word := range strings.FieldsSeq(line.Text) {
				emit(word, 1)
			}
			return nil
		},
		Combine: func(a, b int) int { return a + b },
		Reduce: func(word string, counts *mapreduce.Values[int], out *bufio.Writer) error {
			total := 0
			for n := range counts.All() {
				total += n
			}
			_, err := fmt.Fprintln(out, word, total)
			return err
		},
	}
})

func ExampleDefinition_RunLocal() {
	input := fstest.MapFS{
		"in/a.txt": {Data: []byte("to be or\n")},
		"in/b.txt": {Data: []byte("not to be\n")},
	}
	parts, result, err := wordCount.RunLocal(context.Background(), folders{In: "/in", Out: "/out"}, input)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(parts[0])
	fmt.Println("lines:", result.Counter("input", "lines"))
	// Output:
	// be 2
	// not 1
	// or 1
	// to 2
	// lines: 2
}

// This is the main function of a program that runs the job on a cluster.
func ExampleDefinition_Run() {
	mapreduce.Main()

	result, err := wordCount.Run(context.Background(), folders{In: "/books", Out: "/counts"}, mapreduce.Options{Progress: os.Stderr})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Application, "read", result.Counter("input", "lines"), "lines")
}
