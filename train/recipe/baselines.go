package recipe

import (
	"fullstep/train/rl"
)

// rejectionFineTuning is SFT on the policy's own right samples (arXiv 2308.01825), which are fresh at every step.
func rejectionFineTuning() Recipe {
	return Recipe{
		Name:    "rft",
		Help:    "rejection fine-tuning: SFT on the model's own right samples",
		Repeats: true,
		Configure: func(r *Run) error {
			r.setOnPolicyDefaults()
			return nil
		},
		Online: func(Run) rl.Algorithm { return rl.RejectionFineTuning{} },
		reads:  reading(onlineFlags...),
	}
}

// grpo reinforces the samples that the verifier finds right, with no reward model (arXiv 2402.03300).
func grpo() Recipe {
	return Recipe{
		Name:    "grpo",
		Help:    "GRPO on the verifier's rewards",
		Repeats: true,
		Online:  Run.grpo,
		reads:   reading(append([]string{"variants", "--ppo-clip", "--ppo-beta"}, onlineFlags...)...),
	}
}

func (r Run) grpo() rl.Algorithm {
	return &rl.GRPO{Clipping: r.Reinforcing.Clipping, Variants: r.Variants}
}
