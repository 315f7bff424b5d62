package loop_test

import (
	"context"
	"log"

	"fullstep/data"
	"fullstep/model"
	"fullstep/train/loop"
)

// SFT on token ids, for a model that model.Load has made trainable. The first two tokens are the prompt.
func ExampleTrain() {
	var weights *model.Model
	row := data.Sequence{IDs: []int32{5, 6, 7, 8}, Start: 2, StepEnds: []int{4}}
	examples := []loop.Example{loop.NewExample(data.Example{row}, "the first row")}
	settings := loop.Settings{Epochs: 3, BatchSize: 8, MicroBatchTokens: 1024, LearningRate: 1e-4, MaxGradNorm: 1}
	if err := loop.Train(context.Background(), weights, loop.SFT(), examples, settings, "runs/sft"); err != nil {
		log.Fatal(err)
	}
}
