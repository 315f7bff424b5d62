// Package trainer trains a model from a file of rows, as the verbs sft, dpo and prm do.
//
// Each of [SFT], [DPO] and [RewardModel] is a struct of settings with a Run method. Run finds the model by
// name, encodes the rows, plans the device's memory, trains, and saves the result in Out/final, where
// transformers and peft can load it. Called again, it resumes; with other settings, it refuses.
//
//	dpo := trainer.DefaultDPO()
//	dpo.Config.Source.Model = "HuggingFaceTB/SmolLM2-135M-Instruct"
//	dpo.Config.Input.Data = "pairs.jsonl"
//	dpo.Config.Out = "runs/dpo"
//	err := dpo.Run(ctx, machine)
//
// They differ only in the [Job] that they make of their rows: examples and an objective. To train on
// something else, fill a Job and pass it to [Config.Train], as package rl does.
package trainer
