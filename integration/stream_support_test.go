package integration

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"tusker/integration/internal/harness"
)

// tallyStream is a supervised `rddjob stream`.
type tallyStream struct {
	*rddApp
	sent []string
}

func (c *jobCluster) startTally(t *testing.T, plans map[string]string, source ...string) *tallyStream {
	t.Helper()
	flags := []string{"--supervise", "-Dspark.default.parallelism=2", "-Dspark.executor.instances=2"}
	return &tallyStream{rddApp: c.submitRDD(t, plans, nil, flags, append([]string{"stream", "DIR"}, source...)...)}
}

// records returns twenty new records that the stream is to count. The last one leads to the points of a name.
func (s *tallyStream) records(name string) []string {
	first := len(s.sent)
	for i := range 19 {
		s.sent = append(s.sent, fmt.Sprintf("key%d id%d", i%7, len(s.sent)))
	}
	s.sent = append(s.sent, fmt.Sprintf("!%s id%d", name, len(s.sent)))
	return s.sent[first:]
}

func asLines(records []string) string { return strings.Join(records, "\n") + "\n" }

// tryPost returns the status with which the nth driver answers.
func (s *tallyStream) tryPost(driver int, records []string) int {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+s.awaitNote("addresses", driver), strings.NewReader(asLines(records)))
	harness.Must(s.t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	harness.Must(s.t, err)
	harness.Must(s.t, response.Body.Close())
	return response.StatusCode
}

func (s *tallyStream) post(driver int, records []string) {
	s.t.Helper()
	requireSame(s.t, "the answer to a post", s.tryPost(driver, records), http.StatusOK)
}

// saved returns the sorted lines of each batch that a sink has published, by folder.
func (s *tallyStream) saved(sink string) map[string][]string {
	s.t.Helper()
	folders, err := s.cluster.files.Glob(s.t.Context(), path.Join(s.dir, sink, "batch-*"))
	if !errors.Is(err, fs.ErrNotExist) {
		harness.Must(s.t, err)
	}
	batches := map[string][]string{}
	for _, folder := range folders {
		batches[folder.Name()] = sortedLines(s.cluster.savedText(s.t, folder.Path()))
	}
	return batches
}

// windows returns the ends of the windows in which each record was saved.
func (s *tallyStream) windows() map[string][]int {
	s.t.Helper()
	ends := map[string][]int{}
	for _, lines := range s.saved("windows") {
		for _, line := range lines {
			fields := strings.Fields(line)
			record := fields[0] + " " + fields[1]
			ends[record] = append(ends[record], s.number(fields[2]))
		}
	}
	return ends
}

// deliveries returns the batch ids with which Foreach got each record.
func (s *tallyStream) deliveries() map[string][]int {
	s.t.Helper()
	batches := map[string][]int{}
	for _, line := range s.notes("foreach") {
		fields := strings.Fields(line)
		record := fields[0] + " " + fields[1]
		batches[record] = append(batches[record], s.number(fields[2]))
	}
	return batches
}

// requireExact waits until every record's windows have closed, stops the stream, and checks its sinks.
func (s *tallyStream) requireExact() {
	s.t.Helper()
	s.await("every window to close", func() error {
		ends := s.windows()
		if i := slices.IndexFunc(s.sent, func(record string) bool { return len(ends[record]) < 2 }); i >= 0 {
			return fmt.Errorf("%q is in %v", s.sent[i], ends[s.sent[i]])
		}
		return nil
	})
	s.Signal(os.Interrupt)
	s.Wait()
	s.app.awaitForgotten()

	sent, windows, deliveries := slices.Sorted(slices.Values(s.sent)), s.windows(), s.deliveries()
	requireSame(s.t, "the records in windows", slices.Sorted(maps.Keys(windows)), sent)
	requireSame(s.t, "the records given to Foreach", slices.Sorted(maps.Keys(deliveries)), sent)
	keys := map[int][]string{} // by batch
	for _, record := range sent {
		if ends := windows[record]; len(ends) != 2 || slices.Max(ends)-slices.Min(ends) != 500 {
			s.t.Fatalf("%q is in the windows that end at %v, want two neighbours", record, ends)
		}
		batches := slices.Compact(deliveries[record])
		if len(batches) != 1 {
			s.t.Fatalf("%q came with the batch ids %v", record, batches)
		}
		keys[batches[0]] = append(keys[batches[0]], strings.Fields(record)[0])
	}

	totals, want := map[string]int{}, map[string][]string{}
	for _, batch := range slices.Sorted(maps.Keys(keys)) {
		for _, key := range keys[batch] {
			totals[key]++
		}
		folder := fmt.Sprintf("batch-%010d", batch)
		for _, key := range slices.Compact(keys[batch]) {
			want[folder] = append(want[folder], fmt.Sprintln(key, totals[key]))
		}
	}
	requireSame(s.t, "the totals after each batch", s.saved("totals"), want)
	for _, sink := range []string{"totals", "windows"} {
		requireSame(s.t, "the folders in "+sink, s.cluster.names(s.t, path.Join(s.dir, sink)), slices.Sorted(maps.Keys(s.saved(sink))))
	}
}
