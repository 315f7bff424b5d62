package loss

import (
	"slices"

	"fullstep/data"
)

// RewardShape says how a reward model's scores for the steps become an episode's rewards.
type RewardShape string

// The reward shapes.
const (
	LastScore   RewardShape = "outcome" // one reward at the end: the last step's score
	StepScores  RewardShape = "steps"   // each step's score at its end, which pays for extra steps
	LowestScore RewardShape = "lowest"  // one reward at the end: the lowest score
	ScoreDrops  RewardShape = "drops"   // the same total less 1, charged to the steps that lower it; see Drops
)

// Episode pays a row for its steps' scores, and adds bonus at its end.
//
// Missing scores, of a response that the reward model could not read, count as 0. A response without a final
// answer scores 0 at its end, and under StepScores throughout: neither rambling nor giving up may pay.
func (shape RewardShape) Episode(row data.Sequence, scores []float64, answered bool, bonus float64) Episode {
	last := len(row.StepEnds) - 1
	scores = slices.Clone(scores)
	if len(scores) == 0 || !answered && shape == StepScores {
		scores = make([]float64, last+1)
	}
	if !answered {
		scores[last] = 0
	}

	episode := Episode{Row: row, Rewards: scores}
	switch shape {
	case LastScore:
		episode = episode.Whole(scores[last])
	case LowestScore:
		episode = episode.Whole(slices.Min(scores))
	case ScoreDrops:
		episode.Rewards = Drops(scores)
	}
	episode.Rewards[len(episode.Rewards)-1] += bonus
	return episode
}

// PenalizeKL charges each token for its divergence from the reference, as PPO does:
//
//	rₜ ← rₜ − β·(log π(yₜ) − log π_ref(yₜ))
//
// It returns the sum of the log-ratios. With a nil reference it does nothing.
func PenalizeKL(rewards, logProbs, reference []float64, beta float64) (divergence float64) {
	for t := range reference {
		logRatio := logProbs[t] - reference[t]
		rewards[t] -= beta * logRatio
		divergence += logRatio
	}
	return divergence
}
