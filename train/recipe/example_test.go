package recipe_test

import (
	"context"
	"fmt"
	"log"

	"fullstep/policy"
	"fullstep/train/recipe"
	"fullstep/train/rl"
)

func ExampleRecipes() {
	for _, r := range recipe.Recipes() {
		fmt.Println(r.Name)
	}
	// Output:
	// full-step-dpo
	// math-shepherd
	// llama-berry
	// pro-step
	// rft
	// grpo
}

// A recipe of one stage: GRPO on the verifier's rewards, between the usual SFT and evaluations.
func ExampleRun_Run() {
	machine := policy.DefaultMachine()
	defer machine.Close()

	run := recipe.DefaultRun()
	run.Model = "HuggingFaceTB/SmolLM2-135M-Instruct"
	run.Data = "problems.jsonl"
	run.Out = "runs/grpo"
	run.Custom = &recipe.Recipe{
		Name:     "plain-grpo",
		OnPolicy: true,
		Train:    func(ctx context.Context, p *recipe.Pipeline) error { return p.RL(ctx, rl.DefaultGRPO()) },
	}
	if err := run.Run(context.Background(), machine); err != nil {
		log.Fatal(err)
	}
}
