package recipe

import "context"

// fullStepDPO is Full-Step-DPO (arXiv 2502.14356). A reward model learns steps' rewards from the samples'
// outcomes alone, and DPO then weights each step of a pair by its reward. With --loss dpo there is no reward model.
//
// Unlike the paper, it adds the chosen side's negative log-likelihood to the loss by default.
func fullStepDPO() Recipe {
	return Recipe{
		Name:      "full-step-dpo",
		Help:      "DPO with steps weighted by a reward model",
		Repeats:   true,
		Configure: func(r *Run) error { return r.requireStepScores() },
		Train: func(ctx context.Context, p *Pipeline) error {
			samples, err := p.Sample(ctx, "sample")
			if err != nil {
				return err
			}
			pairs, err := p.Pairs(ctx, samples)
			if err != nil {
				return err
			}
			return p.DPO(ctx, "dpo", pairs)
		},
	}
}
