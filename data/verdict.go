package data

import (
	"encoding/json"

	"fullstep/internal/stored"
)

// Verdict is what a verifier says of a sample.
type Verdict struct {
	Correct bool
	Reward  float64 // what on-policy training maximises

	Ungraded bool // it does not say whether the sample is right, so Correct is false
	Unscored bool // it does not apply to the sample, so Reward is 0

	Key         string             // what the sample votes for; "" leaves that to its final answer
	StepRewards []float64          // one for each step, paid besides Reward; may be nil
	ByName      map[string]float64 // of several rewards, each one that applies, before it is weighted
}

// BinaryVerdict is the usual verdict: a reward of 1 for a right answer, and 0 for a wrong one.
func BinaryVerdict(correct bool) Verdict {
	if correct {
		return Verdict{Correct: true, Reward: 1}
	}
	return Verdict{}
}

// IsBinary reports whether the verdict's reward says no more than Correct does.
func (v Verdict) IsBinary() bool {
	return !v.Ungraded && v.ByName == nil && v.StepRewards == nil && v.Reward == BinaryVerdict(v.Correct).Reward
}

// Total is Reward and the steps' rewards together.
func (v Verdict) Total() float64 {
	total := v.Reward
	for _, reward := range v.StepRewards {
		total += reward
	}
	return total
}

// WithVerdict writes "correct", which is null if the verdict does not say. Unless the verdict is binary,
// it also writes "reward", which is the total, and "reward_by_name".
func (r Row) WithVerdict(v Verdict) Row {
	r = r.withoutReward()
	if v.Ungraded {
		r = r.With("correct", nil)
	} else {
		r = r.With("correct", v.Correct)
	}
	if v.StepRewards != nil {
		r = r.With("step_rewards", v.StepRewards)
	}
	switch {
	case v.IsBinary(), v.Unscored && v.ByName == nil:
		return r
	case v.Unscored:
		r = r.With("reward", nil)
	default:
		r = r.With("reward", v.Total())
	}
	if v.ByName == nil {
		return r.With(stored.RewardsColumn, json.RawMessage("{}"))
	}
	return r.With(stored.RewardsColumn, v.ByName)
}

// HasReward reports whether the row's "reward" is its solution's. Beside "correct" or "answer" it could be
// one of the problem's own columns, so there it counts only as WithVerdict wrote it.
func (r Row) HasReward() bool {
	return r.Has(stored.RewardsColumn) || r.Has("reward") && !r.Has("correct") && !r.lists("answer")
}

func (r Row) withoutReward() Row {
	if !r.Has(stored.RewardsColumn) {
		return r
	}
	return r.Without("reward", stored.RewardsColumn)
}
