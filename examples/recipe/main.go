// Command recipe is fullstep with one more recipe: rejection fine-tuning, and then Full-Step-DPO on fresh
// samples of the result.
//
//	go run ./examples/recipe --recipe rft-then-dpo --model HuggingFaceTB/SmolLM2-135M-Instruct --data problems.jsonl --out runs/both
package main

import (
	"context"

	"fullstep/train/cli"
	"fullstep/train/recipe"
)

var rftThenDPO = recipe.Recipe{
	Name:    "rft-then-dpo",
	Help:    "SFT on the right samples, and then DPO on new ones",
	Repeats: true,
	Train:   train,
}

// train gets the policy after any SFT on reference solutions. Each stage's name is its folder, where it
// resumes by itself, and each starts from the policy that the stage before it left.
func train(ctx context.Context, p *recipe.Pipeline) error {
	samples, err := p.Sample(ctx, "rft-sample")
	if err != nil {
		return err
	}
	if err := p.SFT(ctx, "rft", samples); err != nil {
		return err
	}

	samples, err = p.Sample(ctx, "sample")
	if err != nil {
		return err
	}
	pairs, err := p.Pairs(ctx, samples)
	if err != nil {
		return err
	}
	return p.DPO(ctx, "dpo", pairs)
}

func main() { cli.Main(cli.Recipe(rftThenDPO)) }
