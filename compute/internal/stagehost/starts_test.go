package stagehost

import (
	"fmt"
	"testing"
	"time"
)

func TestWhenWorkersThatDoNotStartCondemnAJob(t *testing.T) {
	const never = 1000
	for _, c := range []struct{ atFirst, now, failing, want int }{
		{1, 1, 1, maxStartFailures},
		{9, 9, 3, maxStartFailures},
		{9, 9, 2, never},
		{1, 9, 1, never},
		{3, 2, 2, int(absencePatience/time.Second) + 1},
	} {
		var f startFailures
		for now := (time.Time{}); f.count < never && !f.condemn(c.atFirst, c.now, now); {
			now = now.Add(time.Second)
			f.add(fmt.Sprint(f.count%c.failing), now)
		}
		if f.count != c.want {
			t.Errorf("%+v: it took %d failures", c, f.count)
		}
	}
}
