// Command precision measures how far int16 and bf16 matmuls take a real model's results from those in f32.
//
//	go run ./bench/precision -data pairs.jsonl
//
// It compares each token's log-probability, and the gradient of DPO's first step with respect to all weights.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"slices"

	"fullstep/data"
	"fullstep/model"
	"fullstep/policy"
)

func main() {
	name := flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a hub name or a folder")
	path := flag.String("data", "", "a file of pairs")
	limit := flag.Int("limit", 12, "how many of them to use")
	flag.Parse()
	if err := run(context.Background(), *name, data.Input{Data: *path, Limit: *limit}); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, name string, input data.Input) error {
	pairs, _, err := data.Read(ctx, input, data.ParsePair)
	if err != nil {
		return err
	}
	exact, err := measure(ctx, name, "f32", pairs)
	if err != nil {
		return err
	}
	fmt.Printf("| Matmuls | RMS error of %d log-probabilities | Largest | Relative error of the gradient |\n|---|---|---|---|\n", len(exact.logProbs))
	for _, dtype := range []string{"int16", "bf16"} {
		found, err := measure(ctx, name, dtype, pairs)
		if err != nil {
			return err
		}
		logProbs := errorsOf(found.logProbs, exact.logProbs)
		gradient := errorsOf(found.gradient, exact.gradient)
		fmt.Printf("| %s | %.2g | %.2g | %.2f%% |\n", dtype, logProbs.rootMeanSquare, logProbs.largest, 100*gradient.relative)
	}
	return nil
}

type results struct {
	logProbs, gradient []float64
}

func measure(ctx context.Context, name, dtype string, pairs []data.Pair) (found results, err error) {
	machine := policy.DefaultMachine()
	machine.Device = "cpu"
	machine.DType = dtype
	defer machine.Close()
	opened, err := policy.OpenModel(ctx, machine, policy.Source{Model: name})
	if err != nil {
		return found, err
	}
	if err := opened.Download(ctx); err != nil {
		return found, err
	}
	trained, err := model.Load(opened.Device, opened.Files, &model.Tuning{})
	if err != nil {
		return found, err
	}
	defer trained.Close()

	for _, pair := range pairs {
		sides, err := opened.Encode(pair.Row, pair.Prompt, pair.Chosen, pair.Rejected)
		if err != nil {
			return found, err
		}
		// At its first step, DPO's gradient is in proportion to that of log p(chosen) − log p(rejected).
		err = trained.Backpropagate(sides, func(outputs []model.Output) (gradients []model.Output, _ error) {
			for side, sign := range []float64{1, -1} {
				found.logProbs = append(found.logProbs, outputs[side].LogProbs...)
				gradients = append(gradients, model.Output{LogProbs: slices.Repeat([]float64{sign}, len(outputs[side].LogProbs))})
			}
			return gradients, nil
		})
		if err != nil {
			return found, err
		}
	}
	for _, parameter := range slices.Concat(trained.Trainable()...) {
		found.gradient = append(found.gradient, parameter.Gradient.Floats()...)
	}
	return found, nil
}

type errorSizes struct {
	rootMeanSquare, largest float64
	relative                float64 // the errors' length, over that of the exact values
}

func errorsOf(found, exact []float64) (sizes errorSizes) {
	var errorSquares, exactSquares float64
	for i, value := range exact {
		difference := found[i] - value
		sizes.largest = max(sizes.largest, math.Abs(difference))
		errorSquares += difference * difference
		exactSquares += value * value
	}
	sizes.rootMeanSquare = math.Sqrt(errorSquares / float64(len(exact)))
	sizes.relative = math.Sqrt(errorSquares / exactSquares)
	return sizes
}
