//go:build bench

package bench

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	vocabularySize = 1_000_000
	wordsPerLine   = 12
	sortLineBytes  = 100
	hotKeyBytes    = 10
)

// A digest stands for a multiset of lines: their order does not change it.
type digest struct{ lines, sum uint64 }

func (d *digest) add(line []byte) {
	d.lines++
	d.sum += xxh3.Hash(line)
}

// An orderedDigest also wants its lines in order of their first sortedBy bytes.
type orderedDigest struct {
	digest
	sortedBy int
	previous []byte
}

func (d *orderedDigest) read(r io.Reader) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, readBufferBytes), readBufferBytes)
	for lines.Scan() {
		key := lines.Bytes()[:d.sortedBy]
		if bytes.Compare(key, d.previous) < 0 {
			return fmt.Errorf("%q comes after %q", lines.Bytes(), d.previous)
		}
		d.previous = append(d.previous[:0], key...)
		d.add(lines.Bytes())
	}
	return lines.Err()
}

// A generator writes about size bytes of seeded input, and returns the digest
// of the right output.
type generator func(w io.Writer, size int64) (digest, error)

// zipfText writes lines of words in which the word of rank k has a frequency near 1/k.
func zipfText(w io.Writer, size int64) (digest, error) {
	random := rand.New(rand.NewPCG(1, 1))
	words := vocabulary(random)
	counts := make([]int, len(words))
	logRanks := math.Log(vocabularySize + 1)
	out := bufio.NewWriterSize(w, 1<<20)
	var line []byte
	for written := int64(0); written < size; written += int64(len(line)) {
		line = line[:0]
		for range wordsPerLine {
			rank := min(int(math.Exp(random.Float64()*logRanks)), vocabularySize) - 1
			counts[rank]++
			line = append(append(line, words[rank]...), ' ')
		}
		line[len(line)-1] = '\n'
		if _, err := out.Write(line); err != nil {
			return digest{}, err
		}
	}
	var want digest
	for rank, count := range counts {
		if count > 0 {
			want.add(fmt.Appendf(line[:0], "%s\t%d", words[rank], count))
		}
	}
	return want, out.Flush()
}

// vocabulary returns distinct words of 3 to 10 letters.
func vocabulary(random *rand.Rand) []string {
	words := make([]string, 0, vocabularySize)
	seen := make(map[string]bool, vocabularySize)
	for len(words) < vocabularySize {
		letters := make([]byte, 3+random.IntN(8))
		for i := range letters {
			letters[i] = 'a' + byte(random.IntN(26))
		}
		if word := string(letters); !seen[word] {
			seen[word] = true
			words = append(words, word)
		}
	}
	return words
}

// randomLines writes lines of sortLineBytes printable characters, the line feed included.
func randomLines(w io.Writer, size int64) (digest, error) { return writeLines(w, size, "") }

// skewedLines is randomLines with the same first hotKeyBytes in every other line.
func skewedLines(w io.Writer, size int64) (digest, error) {
	return writeLines(w, size, strings.Repeat("h", hotKeyBytes))
}

func writeLines(w io.Writer, size int64, hotPrefix string) (digest, error) {
	random := rand.NewChaCha8([32]byte{2})
	out := bufio.NewWriterSize(w, 1<<20)
	raw, line := make([]byte, sortLineBytes*3/4), make([]byte, sortLineBytes)
	var want digest
	for i := range size / sortLineBytes {
		if _, err := random.Read(raw); err != nil {
			return digest{}, err
		}
		base64.StdEncoding.Encode(line, raw)
		if i%2 == 0 {
			copy(line, hotPrefix)
		}
		line[sortLineBytes-1] = '\n'
		want.add(line[:sortLineBytes-1])
		if _, err := out.Write(line); err != nil {
			return digest{}, err
		}
	}
	return want, out.Flush()
}
