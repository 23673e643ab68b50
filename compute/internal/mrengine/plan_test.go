package mrengine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"tusker/compute/internal/textinput"
	"tusker/coord/settings"
)

func TestStoredPlanIsStillWrittenAndRead(t *testing.T) {
	stored, err := os.ReadFile("testdata/plan-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	p, s, err := decodePlan(stored)
	if err != nil {
		t.Fatal(err)
	}
	if settings.MapAttempts.Get(s) != 2 || p.partitioner()([]byte("z")) != 1 {
		t.Errorf("read %+v", p)
	}
	if written, err := json.Marshal(p); err != nil || !bytes.Equal(written, bytes.TrimSpace(stored)) {
		t.Errorf("the format changed without its version: %s, %v", written, err)
	}
	if _, _, err := decodePlan([]byte(`{"Version":2}`)); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a newer format: got %v", err)
	}
}

func equalFiles(n int, size int64) (blocks []textinput.Block) {
	for i := range n {
		blocks = append(blocks, textinput.Block{Piece: textinput.Piece{File: fmt.Sprint(i), Length: size, FileSize: size}})
	}
	return blocks
}

func TestShapeFollowsInputAndCluster(t *testing.T) {
	for _, c := range []struct {
		files         int
		size, slots   int64
		maps, reduces int
	}{
		{files: 0, slots: 8, maps: 0, reduces: 1},
		{files: 1, size: 100, slots: 8, maps: 1, reduces: 1},
		{files: 1, size: 100 << 20, slots: 4, maps: 4, reduces: 4},
		{files: 8, size: 128 << 20, slots: 2, maps: 8, reduces: 2},
		{files: 80, size: 128 << 20, slots: 2, maps: 80, reduces: 10},
	} {
		var p plan
		if err := p.divide(equalFiles(c.files, c.size), Job{}, c.slots, nil); err != nil || len(p.Splits) != c.maps || p.Reducers != c.reduces {
			t.Errorf("%+v: got %d maps and %d reduces, %v", c, len(p.Splits), p.Reducers, err)
		}
	}
	if err := new(plan).divide(equalFiles(1, 1<<50), Job{}, 1, nil); err == nil || !strings.Contains(err.Error(), "split.maxsize") {
		t.Errorf("too many maps: got %v", err)
	}
}

func TestSamplesSpanTheInput(t *testing.T) {
	for _, blocks := range [][]textinput.Block{equalFiles(2, 1<<30), equalFiles(10_000, 1<<10)} {
		pieces := textinput.Sample(blocks, 32, sampleBytes)
		if len(pieces) < 32 || len(pieces) > 33 || pieces[0].File == pieces[31].File {
			t.Fatalf("samples: %v", pieces)
		}
		for _, p := range pieces {
			if p.Length == 0 || p.Offset+p.Length > p.FileSize {
				t.Errorf("sample %+v", p)
			}
		}
	}
}
