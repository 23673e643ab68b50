//go:build bench

package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"

	"tusker/integration/internal/harness"
)

// maxRoundsGrowth leaves room for the machine's noise.
const maxRoundsGrowth = 1.5

// rounds measures the row rounds: the last hundred of a thousand iterations against the second hundred.
func (b *bench) rounds(t *testing.T) {
	r, program := startAlone(t), harness.Build(t, "tusker/integration/internal/rddbench")
	var early, late, earlyHeap, lateHeap []float64
	b.repeat(func() {
		printed := map[string][]float64{}
		for text := range strings.Lines(r.cluster.Tusker("spark", "submit", program, "1000").OK(t)) {
			name, number, _ := strings.Cut(strings.TrimSpace(text), " ")
			value, err := strconv.ParseFloat(number, 64)
			harness.Must(t, err)
			printed[name] = append(printed[name], value)
		}
		early, late = append(early, mean(printed["seconds"][100:200])), append(late, mean(printed["seconds"][900:]))
		earlyHeap, lateHeap = append(earlyHeap, printed["heap"][1]), append(lateHeap, printed["heap"][9])
	})
	report := func(work string, early, late []float64, show func(float64) string) {
		growth := median(late) / median(early)
		b.report(t, line{
			row: "rounds", work: work + " at the end of 1,000 shuffles; the peer is the same after 200",
			tusker: show(median(late)), peer: show(median(early)), ratio: fmt.Sprintf("%.2f× as much", growth),
			target: fmt.Sprint("at most ", maxRoundsGrowth, "×"), verdict: verdict(growth <= maxRoundsGrowth),
		})
	}
	report("an iteration", early, late, func(seconds float64) string { return fmt.Sprintf("%.1f ms", 1000*seconds) })
	report("the driver's heap", earlyHeap, lateHeap, func(bytes float64) string { return humanize.IBytes(uint64(bytes)) })
}
