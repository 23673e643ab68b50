package mrengine

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"tusker/blockstore"
	"tusker/compute/internal/commit"
	"tusker/compute/internal/stagehost"
	"tusker/coord/wakeup"
)

// A master's history is the files history-MASTER-0, -1, ... in the staging
// folder. It starts with whatever the master recovered, so it stands alone, and
// a predecessor that is still writing cannot change it. Any start of a history
// is a state that the job was once in, so a missing or unreadable file costs
// only work, and the job never waits for one to be written.
const (
	historyVersion = 1
	historyName    = "history-%d-%d"
	// After each file the writer rests for a share of the master's age. That is
	// the share of work at risk, and the files grow with the age's logarithm.
	historyRestShare = 100
	historyRetry     = time.Second
	// historyTimeout gives up a file that a silent datanode holds up.
	historyTimeout = 30 * time.Second
	parallelReads  = 16
)

type historyFile struct {
	Version int
	Records []stagehost.Record
}

type historyWriter struct {
	files   *blockstore.Client
	staging commit.Staging
	master  int
	stop    context.CancelFunc // leaves a file that is under way to fail
	wake    chan struct{}

	mu        sync.Mutex
	unwritten []stagehost.Record // at most a few for each task
}

func startHistory(ctx context.Context, files *blockstore.Client, staging commit.Staging, master int, past []stagehost.Record) *historyWriter {
	w := &historyWriter{files: files, staging: staging, master: master, wake: make(chan struct{}, 1), unwritten: past}
	ctx, w.stop = context.WithCancel(ctx)
	go w.run(ctx)
	return w
}

func (w *historyWriter) add(r stagehost.Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unwritten = append(w.unwritten, r)
	wakeup.Send(w.wake)
}

func (w *historyWriter) run(ctx context.Context) {
	began := time.Now()
	var batch []stagehost.Record
	for number := 0; ctx.Err() == nil; {
		w.mu.Lock()
		batch, w.unwritten = append(batch, w.unwritten...), nil
		w.mu.Unlock()
		if len(batch) == 0 {
			select {
			case <-w.wake:
			case <-ctx.Done():
			}
			continue
		}
		rest := time.Since(began) / historyRestShare
		if err := w.write(ctx, number, batch); err == nil {
			number, batch = number+1, nil
		} else if ctx.Err() == nil {
			slog.Warn("history not written", "error", err)
			rest = max(rest, historyRetry)
		}
		_ = wakeup.After(ctx, rest) // The loop sees the end.
	}
}

func (w *historyWriter) write(ctx context.Context, number int, records []stagehost.Record) error {
	data, err := json.Marshal(historyFile{historyVersion, records})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	return w.files.WriteFile(ctx, w.staging.Path(fmt.Sprintf(historyName, w.master, number)), data, blockstore.CreateOptions{Overwrite: true, NoParents: true, Policy: blockstore.Replicated})
}

// readHistory returns what can be read of the latest history among the staged files.
func readHistory(ctx context.Context, files *blockstore.Client, staged []*blockstore.FileInfo, p *plan) []stagehost.Record {
	paths, latest := map[[2]int]string{}, 0
	for _, entry := range staged {
		var master, number int
		if _, err := fmt.Sscanf(entry.Name(), historyName, &master, &number); err == nil {
			paths[[2]int{master, number}], latest = entry.Path(), max(latest, master)
		}
	}
	for master := latest; master > 0; master-- {
		var own []string
		for paths[[2]int{master, len(own)}] != "" {
			own = append(own, paths[[2]int{master, len(own)}])
		}
		if records := readHistoryFiles(ctx, files, own, p); len(records) > 0 {
			return records
		}
	}
	return nil
}

func readHistoryFiles(ctx context.Context, files *blockstore.Client, paths []string, p *plan) []stagehost.Record {
	batches := make([][]stagehost.Record, len(paths))
	for start := 0; start < len(paths); start += parallelReads {
		errs := make([]error, min(parallelReads, len(paths)-start))
		var window sync.WaitGroup
		for i := range errs {
			window.Go(func() {
				var data []byte
				if data, errs[i] = files.ReadFile(ctx, paths[start+i]); errs[i] == nil {
					batches[start+i], errs[i] = decodeHistory(data, p)
				}
			})
		}
		window.Wait()
		if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
			slog.Warn("the history ends early, so some tasks run again", "file", paths[start+i], "error", errs[i])
			return slices.Concat(batches[:start+i]...)
		}
	}
	return slices.Concat(batches...)
}

func decodeHistory(data []byte, p *plan) ([]stagehost.Record, error) {
	var file historyFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	if file.Version != historyVersion {
		return nil, fmt.Errorf("it has format %d, but this program reads format %d", file.Version, historyVersion)
	}
	tasks := map[int]int{mapStage: len(p.Splits), reduceStage: p.Reducers}
	for _, r := range file.Records {
		if r.Partition < 0 || r.Partition >= tasks[r.Stage] {
			return nil, fmt.Errorf("the job has no task %d in stage %d", r.Partition, r.Stage)
		}
	}
	return file.Records, nil
}
