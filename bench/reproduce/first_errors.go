package main

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"

	"fullstep/internal/lists"
	"fullstep/internal/stats"
	"fullstep/prm"
)

// firstErrors is the share of wrong solutions whose reward falls most at their first wrong step.
type firstErrors struct {
	Trained   float64 `json:"trained"`
	Untrained float64 `json:"untrained"`
}

// measureFirstErrors trains an implicit reward model on the outcomes of the SFT model's samples.
// It is measured on that model's samples of the test problems.
func (t trial) measureFirstErrors() {
	t.mutex.Lock()
	_, done := t.results.FirstErrors[t.seed]
	t.mutex.Unlock()
	if done {
		return
	}
	solutions := t.step("test-samples", "sample --samples 1 --model", t.policy, "--data", t.problems.test, t.decoding)
	found := func(rewardModel artifact) float64 {
		name, _ := filepath.Rel(t.dir, rewardModel.path) // it is within
		judged := t.judged(t.step(name+"-scored", "score --reward-model", rewardModel, "--data", solutions))
		wrong := lists.Filter(judged, func(j prm.Judged) bool { return j.Labels[len(j.Labels)-1] == 0 })
		if share := prm.LargestDrop(wrong); share != nil {
			return share.Value
		}
		return 0
	}
	sampled := t.do("implicit-samples", "sample --model", t.policy, "--data", t.problems.training, t.implicitSamples, t.decoding, t.seeded())
	training := []any{"prm --kind implicit --model", t.policy, "--data", t.labels("outcome", sampled), t.tuning(), t.seeded()}
	trained := t.do("implicit", append(training, t.implicit)...)
	untrained := t.do("implicit-untrained", append(training, "--limit 256 --max-steps 1 --lr 1e-30")...)
	measured := firstErrors{Trained: found(trained), Untrained: found(untrained)}
	t.record(func(r *results) {
		if r.FirstErrors == nil {
			r.FirstErrors = map[int]firstErrors{}
		}
		r.FirstErrors[t.seed] = measured
	})
}

// firstErrorRow has intervals over the seeds.
func firstErrorRow(bySeed map[int]firstErrors) []any {
	estimate := func(of func(firstErrors) float64) string {
		values := lists.Map(slices.Sorted(maps.Keys(bySeed)), func(seed int) float64 { return 100 * of(bySeed[seed]) })
		return fmt.Sprintf("%.1f ± %.1f", stats.Mean(values), student[len(values)]*stats.Deviation(values)/math.Sqrt(float64(len(values))))
	}
	return []any{
		len(bySeed),
		estimate(func(f firstErrors) float64 { return f.Trained }),
		estimate(func(f firstErrors) float64 { return f.Untrained }),
		estimate(func(f firstErrors) float64 { return f.Trained - f.Untrained }),
	}
}
