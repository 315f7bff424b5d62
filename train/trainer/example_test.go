package trainer_test

import (
	"context"
	"fmt"
	"log"

	"fullstep/policy"
	"fullstep/train/trainer"
)

// DPO on a file of pairs. The same program resumes the run, and the result is in runs/dpo/final.
func ExampleDPO() {
	machine := policy.DefaultMachine()
	defer machine.Close()

	dpo := trainer.DefaultDPO()
	dpo.Config.Source.Model = "HuggingFaceTB/SmolLM2-135M-Instruct"
	dpo.Config.Input.Data = "pairs.jsonl"
	dpo.Config.Out = "runs/dpo"
	dpo.Preference.NLLWeight = 1
	if err := dpo.Run(context.Background(), machine); err != nil {
		log.Fatal(err)
	}
}

// Settings start from the command's defaults, and are checked as its flags are.
func ExampleDefaultDPO() {
	dpo := trainer.DefaultDPO()
	fmt.Println(dpo.Preference.Loss, dpo.Preference.Beta, dpo.Config.Training.LRSchedule)

	dpo.Config.Input.Data = "pairs.jsonl"
	dpo.Config.Out = "runs/dpo"
	dpo.Preference.Beta = -1
	fmt.Println(dpo.Run(context.Background(), policy.DefaultMachine()))
	// Output:
	// dpo 0.1 linear
	// --beta is -1; it must be above 0
}
