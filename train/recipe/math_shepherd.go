package recipe

import (
	"cmp"
	"context"
	"errors"

	"fullstep/internal/input"
	"fullstep/train/rl"
)

// mathShepherd is Math-Shepherd (arXiv 2312.08935). Roll-outs label each step, and a reward model learns
// those labels. It is then used twice: to choose among samples, and as the reward of step-by-step PPO.
func mathShepherd() Recipe {
	return Recipe{
		Name:      "math-shepherd",
		Help:      "PPO or GRPO with a reward model from roll-out labels",
		Repeats:   true,
		OnPolicy:  true,
		Configure: configureMathShepherd,
		Train:     trainMathShepherd,
		reads:     readByMathShepherd,
		stages:    stagesOfMathShepherd,
	}
}

func stagesOfMathShepherd(p *Pipeline, problems int) []plannedStage {
	stages := append([]plannedStage{p.samplingStage(problems)}, p.rewardModelStages(problems)...)
	return append(stages,
		plannedStage{name: "eval/verification", does: "test votes with the reward model", work: (1 + scoringWork) * p.samples(len(p.problems.test))},
		p.onPolicyStage(p.Settings.algorithm().Name(), problems))
}

func readByMathShepherd(r Run) []string {
	groups := []string{"label", "prm", "ppo"}
	if r.Reinforce == "grpo" {
		groups = append(groups, "variants")
	}
	return groups
}

func configureMathShepherd(r *Run) error {
	kind, err := r.requireScores()
	rewards := r.Reinforcing.Rewards
	switch {
	case err != nil:
		return err
	case !kind.ScoresSteps && rewards != "auto" && rewards != "outcome":
		return input.Errorf("--ppo-rewards %s needs a score for each step, and --kind %s gives none; leave one out", rewards, kind.Name)
	case r.algorithm().Needs().Group && cmp.Or(r.PPOSamples, r.Decoding.Samples) < 2:
		return input.Errorf("%s compares a problem's samples, and there would be one; raise --ppo-samples", r.Reinforce)
	}
	r.StandIn = false
	if r.LabelMethod == "auto" && kind.ScoresSteps && !kind.HasReference { // an implicit one learns from outcomes
		r.LabelMethod = "rollout"
	}
	return nil
}

func (r Run) algorithm() rl.Algorithm {
	if r.Reinforce == "grpo" {
		return r.grpo()
	}
	return &rl.PPO{Clipping: r.Reinforcing.Clipping, Critic: r.Critic}
}

var errOneOutcome = errors.New("the samples all have one outcome")

func trainMathShepherd(ctx context.Context, p *Pipeline) error {
	samples, err := p.Sample(ctx, "sample")
	if err != nil {
		return err
	}
	if counts := p.results.Samples; counts.Correct == 0 || counts.Correct == counts.Solutions { // stop before roll-outs are spent
		return input.Errorf("%w: %d of the %d in %s are right, so the steps' labels would be alike too. Raise --samples, --temperature or --max-new-tokens, "+
			"or use problems that the model solves some of the time", errOneOutcome, counts.Correct, counts.Solutions, samples)
	}
	if err := p.TrainRewardModel(ctx, samples); err != nil {
		return err
	}
	verification, err := p.evaluate(ctx, "verification", testProblems, testFile, p.evalWithRewardModel("weighted-vote"))
	if err != nil {
		return err
	}
	p.results.Verification = &verification
	return p.RL(ctx, p.Settings.algorithm())
}
