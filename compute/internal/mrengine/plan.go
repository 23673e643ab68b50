package mrengine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"tusker/blockstore"
	"tusker/compute/internal/commit"
	"tusker/compute/internal/shuffle"
	"tusker/compute/internal/textinput"
	"tusker/compute/internal/yarnpb"
	"tusker/coord/settings"
)

const (
	planVersion = 1
	planFile    = "plan.json"

	// A job is not cut finer than this for the sake of idle cores.
	minSplitBytes = 8 << 20
	// bytesPerReducer of input is the most that the default gives one reducer.
	bytesPerReducer = 1 << 30
	chooseReducers  = -1
	maxReducers     = 100_000
	maxMaps         = 1_000_000

	samplesPerReducer = 8
	minSamples        = 32
	maxSamples        = 1024
	sampleBytes       = 16 << 10
	keysPerSample     = 512
	// A key's start bounds a range as well as the key would.
	maxBoundBytes = 256
)

// plan is what the submitter decides, stored as JSON in the staging folder.
type plan struct {
	Version  int
	Name     string
	Args     []byte
	Settings map[string]string
	Staging  commit.Staging
	Shipped  []string `json:",omitempty"`
	Parts    partFormat
	Reducers int               // zero for a map-only job
	Bounds   [][]byte          `json:",omitempty"` // none means hash partitioning
	Splits   []textinput.Split `json:",omitempty"` // left out for workers
}

func decodePlan(data []byte) (*plan, *settings.Settings, error) {
	var p plan
	if err := json.Unmarshal(data, &p); err != nil {
		return nil, nil, fmt.Errorf("the job's plan is damaged: %w", err)
	}
	if p.Version != planVersion {
		return nil, nil, fmt.Errorf("the job's plan has format %d, but this program reads format %d", p.Version, planVersion)
	}
	s, err := settings.FromMap(p.Settings)
	return &p, s, err
}

// lastStage is the one whose tasks write the part files.
func (p *plan) lastStage() int {
	if p.Reducers == 0 {
		return mapStage
	}
	return reduceStage
}

func workerSize(s *settings.Settings) *yarnpb.Resources {
	return &yarnpb.Resources{
		MemoryMib: int64(max(settings.MapMemory.Get(s), settings.ReduceMemory.Get(s))),
		Vcores:    int64(max(settings.MapVcores.Get(s), settings.ReduceVcores.Get(s))),
	}
}

// divide chooses the splits and the number of reducers.
func (p *plan) divide(blocks []textinput.Block, job Job, slots int64, s *settings.Settings) error {
	weight := textinput.Weight(blocks)
	size := min(settings.SplitMaxSize.Get(s), max(weight/slots, minSplitBytes))
	if job.LikeHadoop {
		size = max(textinput.Bytes(blocks)/int64(max(settings.StreamMaps.Get(s), 1)), 1)
		if settings.SplitMaxSize.IsSet(s) {
			size = min(size, settings.SplitMaxSize.Get(s))
		}
	}
	if textinput.Bytes(blocks)/size > maxMaps {
		return fmt.Errorf("the input would need more than %d map tasks; raise %s", maxMaps, settings.SplitMaxSize.Key())
	}
	if job.LikeHadoop {
		p.Splits = textinput.CutLikeHadoop(blocks, size, settings.StreamSplitMinSize.Get(s))
	} else {
		p.Splits = textinput.Pack(blocks, size)
	}
	if job.MapOnly != nil {
		return nil
	}
	switch p.Reducers = cmp.Or(job.Reducers, settings.Reducers.Get(s)); {
	case p.Reducers == chooseReducers:
		p.Reducers = max(min(int(max(slots, weight/bytesPerReducer)), len(p.Splits), maxReducers), 1)
	case p.Reducers < 1 || p.Reducers > maxReducers:
		return fmt.Errorf("a job cannot have %d reducers; use 1 to %d, or %d to have the number chosen", p.Reducers, maxReducers, chooseReducers)
	}
	return nil
}

// sampleBounds runs the job's map function on a sample, to cut the keys into
// ranges of equal size.
func (p *plan) sampleBounds(ctx context.Context, files *blockstore.Client, job Job, blocks []textinput.Block) error {
	var keys [][]byte
	for _, piece := range textinput.Sample(blocks, min(max(samplesPerReducer*p.Reducers, minSamples), maxSamples), sampleBytes) {
		limit := len(keys) + keysPerSample
		keep := func(key []byte) {
			if len(keys) < limit {
				keys = append(keys, slices.Clone(key[:min(len(key), maxBoundBytes)]))
			}
		}
		err := textinput.ReadPiece(ctx, files, piece, func() {}, func(line textinput.Line) error { return job.Keys(line, keep) })
		if err != nil {
			return fmt.Errorf("sample the keys: %w", err)
		}
	}
	p.Bounds = shuffle.Bounds(keys, p.Reducers)
	return nil
}

func (p *plan) partitioner() shuffle.Partitioner {
	if p.Bounds != nil {
		return shuffle.ByRange(p.Bounds)
	}
	return shuffle.ByHash(p.Reducers)
}
