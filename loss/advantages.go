package loss

import (
	"slices"

	"fullstep/data"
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

// Whiten normalizes the numbers of all the lists, taken together, to mean 0 and standard deviation 1.
func Whiten(lists [][]float64) {
	const epsilon = 1e-4 // so that equal numbers give zeros
	all := slices.Concat(lists...)
	mean, deviation := stats.Mean(all), stats.Deviation(all)
	for _, list := range lists {
		for i := range list {
			list[i] = (list[i] - mean) / (deviation + epsilon)
		}
	}
}

// GroupAdvantages gives GRPO's advantages for the episodes of one problem. Their rewards are whitened together,
// and a token's advantage is the sum of those at or after it.
func GroupAdvantages(group []Episode) (advantages [][]float64) {
	var rewards [][]float64
	for _, episode := range group {
		rewards = append(rewards, slices.Clone(episode.Rewards))
	}
	Whiten(rewards)
	for i, episode := range group {
		tokens := Episode{episode.Row, rewards[i]}.TokenRewards()
		rewardsToGo, _ := GAE(tokens, make([]float64, len(tokens)), 1, 1)
		advantages = append(advantages, rewardsToGo)
	}
	return advantages
}
