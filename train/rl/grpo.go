package rl

import (
	"cmp"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/loss"
	"fullstep/train/loop"
)

// GRPO is group relative policy optimization (arXiv 2402.03300). A problem's other samples are the baseline:
//
//	Aᵢ = (rᵢ − mean r) / (std r + 10⁻⁴)
//
// With a reward for each step, all the group's rewards are normalised together, and a token's advantage is
// the sum of those at or after it. The KL divergence from the reference is a term of the loss.
//
// Unlike the paper, it by default averages the loss over all of an update's tokens, not over each sample's first.
type GRPO struct {
	Clipping Clipping     `embed:""`
	Variants GRPOVariants `embed:"" group:"variants"`
}

// GRPOVariants are the changes that later papers made to GRPO, under TRL's names.
type GRPOVariants struct {
	ScaleRewards            string  `enum:"group,batch,none" default:"group" help:"Divide advantages by the standard deviation of the problem's rewards, of the whole step's, or by nothing (Dr. GRPO)."`
	LeaveOneOut             bool    `help:"Take the mean of a problem's other samples as the baseline. With --scale-rewards none that is RLOO."`
	LossType                string  `enum:"dapo,grpo,dr_grpo,cispo" default:"dapo" help:"dapo averages the loss over all tokens; grpo over each sample, and then over samples; dr_grpo divides by samples × --max-new-tokens. cispo is dapo with capped ratios in place of the clip."`
	EpsilonHigh             float64 `min:"0" placeholder:"X" help:"How far a ratio may rise above 1, such as DAPO's 0.28 (default: the clip). With cispo it is the largest ratio (default 5)."`
	ImportanceSamplingLevel string  `enum:"token,sequence" default:"token" help:"Take a probability ratio for each token, or one for each sample (GSPO)."`
	UseBiasCorrectionKL     bool    `name:"use-bias-correction-kl" help:"Weight the KL term by the probability ratio, which makes its gradient that of the true divergence."`
	MaskTruncated           bool    `name:"mask-truncated-completions" help:"Train on no token of a truncated sample. Its reward still counts in the baseline."`
	DynamicSampling         int     `min:"0" placeholder:"N" help:"Leave out problems whose samples all have one reward, and sample others in their place, up to N times a step (DAPO)."`
}

// OrDefaults fills in the choices that are empty.
func (v GRPOVariants) OrDefaults() GRPOVariants {
	defaults := settings.Default[GRPOVariants]()
	v.ScaleRewards = cmp.Or(v.ScaleRewards, defaults.ScaleRewards)
	v.LossType = cmp.Or(v.LossType, defaults.LossType)
	v.ImportanceSamplingLevel = cmp.Or(v.ImportanceSamplingLevel, defaults.ImportanceSamplingLevel)
	return v
}

// Check refuses a cap that would hold every ratio down.
func (v GRPOVariants) Check() error {
	if v.LossType == "cispo" && v.EpsilonHigh > 0 && v.EpsilonHigh < 1 {
		return input.Errorf("--epsilon-high is %v, and with cispo it is the largest ratio itself; make it at least 1, such as 5", v.EpsilonHigh)
	}
	return nil
}

// DefaultGRPO returns the command's defaults.
func DefaultGRPO() *GRPO { return new(settings.Default[GRPO]()) }

// Name implements Algorithm.
func (GRPO) Name() string { return "grpo" }

// Needs implements Algorithm.
func (g GRPO) Needs() Needs {
	return Needs{Reference: g.Clipping.Beta > 0, PolicyGradient: true, Group: true, Resamples: g.Variants.DynamicSampling}
}

// Check implements the optional method of Algorithm.
func (g GRPO) Check() error { return g.Variants.Check() }

// Credit gives every roll-out its advantages within its group. One that no reward applies to has none.
func (g GRPO) Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error) {
	episodes := lists.Map(groups, func(group []Rollout) []loss.Episode {
		return lists.Map(lists.Filter(group, Rollout.scored), func(r Rollout) loss.Episode { return r.Episode })
	})
	baseline := loss.Baseline{LeaveOneOut: g.Variants.LeaveOneOut, Scale: loss.RewardScale(g.Variants.ScaleRewards)}

	var examples []loop.Example
	for i, advantages := range baseline.Advantages(episodes) {
		for _, rollout := range groups[i] {
			own := make([]float64, rollout.Length())
			if rollout.scored() {
				own = advantages[0]
				advantages = advantages[1:]
			}
			examples = append(examples, g.example(rollout, own))
		}
	}
	return examples, describeRewards(groups), nil
}

// example keeps a roll-out that has no gradient, so that the loss's denominator is TRL's.
func (g GRPO) example(rollout Rollout, advantages []float64) loop.Example {
	example := rollout.Example(advantages)
	switch g.Variants.LossType {
	case "grpo":
		example.LossSize = 1
	case "dr_grpo":
		example.LossSize = rollout.MaxLength
	}
	example.NoGradient = g.Clipping.Beta == 0 && allZero(advantages)
	if g.Variants.MaskTruncated && !rollout.Response.Finished {
		prompt := rollout.Sequence.IDs[:rollout.Sequence.Start]
		example.Rows = data.Example{{IDs: prompt, Start: len(prompt)}}
		example.NoGradient = true
	}
	return example
}

// Objective is the policy gradient, with the KL term.
func (g GRPO) Objective() loop.Objective {
	const largestCISPORatio = 5 // as in ScaleRL (arXiv 2510.13786)
	v := g.Variants
	objective := loop.PolicyGradient{
		ClipLow:       g.Clipping.Clip,
		ClipHigh:      cmp.Or(v.EpsilonHigh, g.Clipping.Clip),
		CISPO:         v.LossType == "cispo",
		SequenceRatio: v.ImportanceSamplingLevel == "sequence",
		Beta:          g.Clipping.Beta,
		CorrectedKL:   v.UseBiasCorrectionKL,
		ByResponse:    v.LossType == "grpo",
	}
	if objective.CISPO {
		objective.ClipHigh = cmp.Or(v.EpsilonHigh, largestCISPORatio)
	}
	return objective.Objective()
}
