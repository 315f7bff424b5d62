package rl

import (
	"maps"
	"slices"

	"fullstep/internal/lists"
	"fullstep/internal/stats"
	"fullstep/train/loop"
)

// describe gives the figures that every algorithm logs, under TRL's names. Accuracy is of the roll-outs that were graded.
func describe(groups [][]Rollout) loop.Metrics {
	rollouts := slices.Concat(groups...)
	graded := lists.Filter(rollouts, Rollout.Graded)
	accuracy := stats.NewMeans(len(graded))
	for _, rollout := range graded {
		accuracy.AddIf("accuracy", rollout.Correct())
	}
	means := stats.NewMeans(len(rollouts))
	byName := map[string][]float64{}
	var entropies []float64
	for _, rollout := range rollouts {
		entropies = append(entropies, rollout.Tokens.Entropies...)
		means.AddIf("completions/clipped_ratio", !rollout.Response.Finished)
		means.Add("completions/mean_length", float64(rollout.Length()))
		means.Add("completions/mean_steps", float64(len(rollout.Response.Steps)))
		for name, reward := range rollout.Verdict.ByName {
			byName[name] = append(byName[name], reward)
		}
	}

	metrics := loop.Metrics(means.ByName)
	maps.Copy(metrics, accuracy.ByName)
	for name, rewards := range byName {
		metrics["rewards/"+name+"/mean"] = stats.Mean(rewards)
		metrics["rewards/"+name+"/std"] = stats.Deviation(rewards)
	}
	if len(entropies) > 0 {
		metrics["entropy"] = stats.Mean(entropies)
	}
	if len(byName) > 0 {
		metrics["reward"] = meanReward(groups)
	}
	return metrics
}

// meanReward is of the roll-outs that any reward applies to.
func meanReward(groups [][]Rollout) float64 {
	scored := lists.Filter(slices.Concat(groups...), Rollout.scored)
	mean := stats.NewMeans(len(scored))
	for _, rollout := range scored {
		mean.Add("reward", rollout.Reward())
	}
	return mean.ByName["reward"]
}

// describeRewards gives the figures of an algorithm that compares a problem's samples.
func describeRewards(groups [][]Rollout) loop.Metrics {
	means := stats.NewMeans(countRollouts(groups))
	for _, group := range groups {
		deviation := stats.Deviation(lists.Map(lists.Filter(group, Rollout.scored), Rollout.Reward))
		alike := !rewardsDiffer(group)
		for range group {
			means.Add("reward_std", deviation)
			means.AddIf("frac_reward_zero_std", alike)
		}
	}
	means.ByName["reward"] = meanReward(groups)
	return means.ByName
}

func countRollouts(groups [][]Rollout) (count int) {
	for _, group := range groups {
		count += len(group)
	}
	return count
}
