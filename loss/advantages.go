package loss

import (
	"slices"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/stats"
)

// Episode is a sampled response with a reward at each of its step ends.
type Episode struct {
	Row     data.Sequence
	Rewards []float64
}

// Whole is the episode with an outcome reward: one step, with the reward at its last token.
func (e Episode) Whole(reward float64) Episode {
	e.Row.StepEnds = []int{len(e.Row.IDs)}
	return Episode{e.Row, []float64{reward}}
}

// TokenRewards puts each reward on its step's last token, and 0 on the others.
func (e Episode) TokenRewards() []float64 {
	rewards := make([]float64, len(e.Row.IDs)-e.Row.Start)
	for step, end := range e.Row.StepEnds {
		rewards[end-1-e.Row.Start] += e.Rewards[step]
	}
	return rewards
}

// Drops turns step scores into step rewards. A step's reward is minus the amount by which it lowers the
// running minimum, which starts at 1. The rewards add up to the lowest score minus 1, so unlike summed
// scores they never pay for another step.
func Drops(scores []float64) []float64 {
	drops := make([]float64, len(scores))
	lowest := 1.0
	for i, score := range scores {
		drops[i] = min(0, score-lowest)
		lowest = min(lowest, score)
	}
	return drops
}

// GAE is generalised advantage estimation, from each token's reward and the value before it:
//
//	Aₜ = δₜ + γλ·Aₜ₊₁     δₜ = rₜ + γ·Vₜ₊₁ − Vₜ     Rₜ = Aₜ + Vₜ
func GAE(rewards, values []float64, discount, lambda float64) (advantages, returns []float64) {
	advantages = make([]float64, len(rewards))
	returns = make([]float64, len(rewards))
	advantage, nextValue := 0.0, 0.0
	for t, reward := range slices.Backward(rewards) {
		advantage = reward + discount*nextValue - values[t] + discount*lambda*advantage
		advantages[t] = advantage
		returns[t] = advantage + values[t]
		nextValue = values[t]
	}
	return advantages, returns
}

// leastDeviation is added to a divisor, so that equal numbers give zeros.
const leastDeviation = 1e-4

// Whiten normalizes the numbers of all the lists, taken together, to mean 0 and standard deviation 1.
func Whiten(lists [][]float64) {
	all := slices.Concat(lists...)
	mean, deviation := stats.Mean(all), stats.Deviation(all)
	for _, list := range lists {
		for i := range list {
			list[i] = (list[i] - mean) / (deviation + leastDeviation)
		}
	}
}

// GroupAdvantages gives GRPO's advantages for the episodes of one problem. Their rewards are whitened together,
// and a token's advantage is the sum of those at or after it.
func GroupAdvantages(group []Episode) (advantages [][]float64) {
	return Baseline{Scale: ScaleByGroup}.Advantages([][]Episode{group})[0]
}

// RewardScale says what rewards are divided by, once their baseline is subtracted.
type RewardScale string

// The scales, under TRL's names.
const (
	ScaleByGroup RewardScale = "group" // the standard deviation of the problem's rewards
	ScaleByBatch RewardScale = "batch" // that of all the step's rewards
	NoScale      RewardScale = "none"  // nothing, as in Dr. GRPO (arXiv 2503.20783)
)

// Baseline says how a problem's rewards become advantages.
type Baseline struct {
	LeaveOneOut bool // subtracts the mean of the other episodes' rewards, in place of the whole group's
	Scale       RewardScale
}

// Advantages gives each token of each group's episodes the sum of the normalised rewards at or after it.
func (b Baseline) Advantages(groups [][]Episode) [][][]float64 {
	batchDeviation := stats.Deviation(rewardsOf(slices.Concat(groups...)))
	return lists.Map(groups, func(group []Episode) (advantages [][]float64) {
		all := rewardsOf(group)
		divisor := 1.0
		switch b.Scale {
		case ScaleByGroup:
			divisor = stats.Deviation(all) + leastDeviation
		case ScaleByBatch:
			divisor = batchDeviation + leastDeviation
		}
		for i, episode := range group {
			baseline := stats.Mean(all)
			if b.LeaveOneOut {
				baseline = stats.Mean(rewardsOf(slices.Concat(group[:i], group[i+1:])))
			}
			if slices.Min(all) == slices.Max(all) { // a mean may be off by rounding
				baseline = all[0]
			}
			normalised := lists.Map(episode.Rewards, func(reward float64) float64 { return (reward - baseline) / divisor })
			tokens := Episode{episode.Row, normalised}.TokenRewards()
			rewardsToGo, _ := GAE(tokens, make([]float64, len(tokens)), 1, 1)
			advantages = append(advantages, rewardsToGo)
		}
		return advantages
	})
}

func rewardsOf(episodes []Episode) []float64 {
	return slices.Concat(lists.Map(episodes, func(e Episode) []float64 { return e.Rewards })...)
}
