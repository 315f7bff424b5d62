package recipe

import (
	"context"

	"fullstep/loss"
	"fullstep/train/rl"
)

const fullStepDPOName = "full-step-dpo"

// fullStepDPO is Full-Step-DPO (arXiv 2502.14356). A reward model learns steps' rewards from the samples'
// outcomes alone, and DPO then weights each step of a pair by its reward. With --loss dpo there is no reward model.
//
// Unlike the paper, the reward model is an implicit one, a step's weight is its drop in reward, and the loss adds
// the chosen side's negative log-likelihood. Rounds of rejection fine-tuning follow, since fresh
// samples gain more in the same time; see docs/evidence.md. PaperRun has the paper's form.
func fullStepDPO() Recipe {
	return Recipe{
		Name:      fullStepDPOName,
		Help:      "DPO with steps weighted by a reward model, and then on-policy training while validation accuracy rises",
		Repeats:   true,
		Configure: configureFullStepDPO,
		Train:     trainFullStepDPO,
		Online:    Run.onlineAlgorithm,
		reads:     readByFullStepDPO,
		stages:    stagesOfFullStepDPO,
	}
}

func (r Run) onlineAlgorithm() rl.Algorithm {
	if r.OnlineAlgorithm == r.REINFORCE.Name() {
		return &r.REINFORCE
	}
	return rl.RejectionFineTuning{}
}

func stagesOfFullStepDPO(p *Pipeline, problems int) []plannedStage {
	stages := []plannedStage{p.samplingStage(problems)}
	if p.Settings.Preference.Variant().WeightsSteps {
		stages = append(stages, p.rewardModelStages(problems)...)
		stages = append(stages, plannedStage{name: "score", does: "score the steps", work: scoringWork * p.samples(problems)})
	}
	return append(stages,
		plannedStage{name: "pairs", does: "pair right solutions with wrong ones"},
		plannedStage{name: "dpo", does: "train on the pairs", work: trainingWork * p.samples(problems)})
}

func readByFullStepDPO(r Run) []string {
	groups := []string{"pairs", "dpo"}
	if r.Preference.Variant().WeightsSteps {
		groups = append(groups, "label", "prm")
	}
	if r.Rounds == 0 && r.Generator == "" {
		groups = append(groups, onlineFlags...)
	}
	return groups
}

func configureFullStepDPO(r *Run) error {
	labelsSteps := r.Teaching.Teacher != "" || r.LabelMethod == "rollout" || r.LabelMethod == "bisect"
	wantsHead := r.Design.Folds > 1 || r.Design.Head == "plain"
	if r.Design.Kind == auto && !labelsSteps && !wantsHead {
		r.Design.Kind = "implicit"
	}
	wantsSoftmax := r.Preference.Gamma != DefaultRun().Preference.Gamma // drop weights have no γ
	if r.Preference.StepWeights == auto && !wantsSoftmax {
		r.Preference.StepWeights = string(loss.Drop)
	}
	r.setOnPolicyDefaults()
	return r.requireStepScores("use --loss dpo for that, or --recipe math-shepherd")
}

func trainFullStepDPO(ctx context.Context, p *Pipeline) error {
	samples, err := p.Sample(ctx, "sample")
	if err != nil {
		return err
	}
	pairs, err := p.Pairs(ctx, samples)
	if err != nil {
		return err
	}
	return p.DPO(ctx, "dpo", pairs)
}

// PaperRun returns the defaults of --paper: one round of Full-Step-DPO as its authors describe it.
func PaperRun() Run {
	r := DefaultRun()
	r.Paper = true
	r.Rounds = 1
	r.StandIn = false
	r.Design.Head = "plain"
	r.Preference.StepWeights = string(loss.Unscaled)
	r.Preference.Beta = 0.05
	r.Preference.Gamma = 0.5
	r.Preference.NLLWeight = 0
	return r
}
