package rl_test

import (
	"context"
	"fmt"
	"log"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/loss"
	"fullstep/policy"
	"fullstep/train/rl"
)

// Credit is a pure function of a step's roll-outs. Here one of two samples earned a reward.
func ExampleGRPO_Credit() {
	var group []rl.Rollout
	for _, reward := range []float64{1, 0} {
		tokens := data.Sequence{IDs: []int32{7, 8, 9}, Start: 1} // a prompt of one token, and a response of two
		group = append(group, rl.Rollout{Sequence: tokens, Episode: loss.Episode{Row: tokens}.Whole(reward)})
	}
	examples, _, err := rl.DefaultGRPO().Credit([][]rl.Rollout{group})
	if err != nil {
		log.Fatal(err)
	}
	for _, example := range examples {
		fmt.Printf("%.2f\n", example.Targets[0].Advantages)
	}
	// Output:
	// [0.71 0.71]
	// [-0.71 -0.71]
}

// GRPO with a reward that is a Go function. The same program resumes the run.
func ExampleTrainer() {
	machine := policy.DefaultMachine()
	defer machine.Close()

	config := rl.DefaultConfig()
	config.Trainer.Source.Model = "HuggingFaceTB/SmolLM2-135M-Instruct"
	config.Trainer.Input.Data = "openai/gsm8k:main:train"
	config.Trainer.Out = "runs/grpo"
	config.Grading.Custom = grade.Func("few-steps", func(sample data.Sample) data.Verdict {
		return data.BinaryVerdict(grade.Correct(sample.Answer, sample.Response.Text()) && len(sample.Response.Steps) <= 4)
	})
	if err := (rl.Trainer{Config: config, Algorithm: rl.DefaultGRPO()}).Run(context.Background(), machine); err != nil {
		log.Fatal(err)
	}
}
