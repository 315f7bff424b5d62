package main

import (
	"fmt"
	"math"
	"path/filepath"

	"fullstep/internal/lists"
	"fullstep/internal/stats"
	"fullstep/prm"
)

// firstErrors is the share of wrong solutions whose reward falls most at their first wrong step.
type firstErrors struct {
	Trained   float64 `json:"trained"`
	Untrained float64 `json:"untrained"`
}

// firstErrors measures a run's reward model on the SFT model's samples of the test problems.
func (t trial) firstErrors(run artifact) *firstErrors {
	solutions := t.step("test-samples", "sample --samples 1 --model", t.policy, "--data", t.problems.test, t.decoding)
	name, _ := filepath.Rel(t.dir, run.path) // it is within
	found := func(suffix, rewardModel string) float64 {
		judged := t.judged(t.step(name+suffix, "score --reward-model", rewardModel, "--data", solutions))
		wrong := lists.Filter(judged, func(j prm.Judged) bool { return j.Labels[len(j.Labels)-1] == 0 })
		if share := prm.LargestDrop(wrong); share != nil {
			return share.Value
		}
		return 0
	}
	trained := filepath.Join(run.path, "prm")
	untrained := t.step(name+"-untrained", "prm --config", filepath.Join(trained, "config.yaml"), "--max-steps 1 --lr 1e-30")
	return &firstErrors{Trained: found("-scored", trained), Untrained: found("-untrained-scored", untrained.path)}
}

// firstErrorRow has intervals over the seeds.
func firstErrorRow(name string, seeds bySeed) []any {
	estimate := func(of func(firstErrors) float64) string {
		values := lists.Map(seeds.seeds(), func(seed int) float64 { return 100 * of(*seeds[seed].FirstErrors) })
		return fmt.Sprintf("%.1f ± %.1f", stats.Mean(values), student[len(values)]*stats.Deviation(values)/math.Sqrt(float64(len(values))))
	}
	return []any{
		name,
		estimate(func(f firstErrors) float64 { return f.Trained }),
		estimate(func(f firstErrors) float64 { return f.Untrained }),
		estimate(func(f firstErrors) float64 { return f.Trained - f.Untrained }),
	}
}
