package stage

import (
	"math"
	"time"
)

// pace sums up a stage's successful attempts.
type pace struct{ count, seconds, squares, work float64 }

func (p *pace) add(took time.Duration, work int64) {
	p.count++
	p.seconds += took.Seconds()
	p.squares += took.Seconds() * took.Seconds()
	p.work += float64(work)
}

// allowance is how long an attempt may take over so much work before it is
// slow. One that merely has more to do than its peers gets more time, because a
// twin would have as much.
func (p pace) allowance(work int64, policy Speculation) time.Duration {
	mean := p.seconds / p.count
	deviation := math.Sqrt(max(p.squares/p.count-mean*mean, 0))
	seconds := max(mean+policy.Deviations*deviation, 2*mean) * max(float64(work)/max(p.work/p.count, 1), 1)
	const forever = 1e9 // seconds; a Duration holds little more
	return max(time.Duration(min(seconds, forever)*float64(time.Second)), policy.MinRuntime)
}

// mayTwin gives an attempt one twin only, so that twins which fail do not use
// up the attempts of a task that is only slow.
func (st *stageState) mayTwin(t *task) bool {
	return len(t.runs) == 1 && !t.runs[0].twinned && t.failures < st.MaxAttempts && t.runs[0].slow
}

// findSlowTasks lists the tasks that should get twins, the oldest first.
func (s *Scheduler) findSlowTasks() {
	policy := s.policy.Speculation
	for _, st := range s.touched {
		if st.slow = nil; !st.Speculative || st.finished.count == 0 {
			continue
		}
		var tasks, twins int
		for _, r := range s.running {
			if r.Stage != st.id {
				continue
			}
			t := st.tasks[r.Partition]
			if r != t.runs[0] {
				twins++
				continue
			}
			tasks++
			if r.slow = s.now-r.began > st.finished.allowance(r.work, policy); st.mayTwin(t) {
				st.slow = append(st.slow, t)
			}
		}
		limit := max(policy.MinTwins, int(policy.ShareOfTasks*float64(len(st.tasks))), int(policy.ShareOfRunning*float64(tasks)))
		st.slow = st.slow[:min(len(st.slow), max(limit-twins, 0))]
	}
}
