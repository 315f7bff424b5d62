package prm

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/model"
	"fullstep/policy"
)

// SelfScorer is a policy that rates its own solutions from 0 to 9. The score is the expected digit over 9.
type SelfScorer struct {
	Policy           *policy.Model
	Prompt           string // the user's turn that asks for the digit
	MicroBatchTokens int    // 0 chooses by the device
}

// ID implements Scorer.
func (s SelfScorer) ID() string { return "the policy, asked " + s.Prompt }

// ScoresSteps implements Scorer.
func (SelfScorer) ScoresSteps() bool { return false }

// StepRule implements Scorer.
func (SelfScorer) StepRule() data.StepRule { return data.AutoSteps }

// Length implements ContextLimited.
func (s SelfScorer) Length(sample data.Sample) (tokens, context int, err error) {
	example, err := s.encode(sample)
	if err != nil {
		return 0, 0, err
	}
	return len(example[0].IDs), s.Policy.Config.MaxPositions, nil
}

func (s SelfScorer) encode(sample data.Sample) (data.Example, error) {
	asked := s.Policy.Encoder.Follow(sample.Prompt, sample.Response.Text(), s.Prompt).WithoutThought()
	return encodeChoice(s.Policy.Checkpoint, sample.Solution, asked, "", strings.Split("0123456789", "")...)
}

// Score implements Scorer.
func (s SelfScorer) Score(ctx context.Context, samples []data.Sample) ([][]float64, error) {
	examples, err := lists.MapErr(samples, s.encode)
	if err != nil {
		return nil, err
	}
	weights, err := s.Policy.Load(ctx)
	if err != nil {
		return nil, err
	}
	run := inference{weights: weights, microBatchTokens: cmp.Or(s.MicroBatchTokens, model.MicroBatchTokens(s.Policy.Device))}
	probabilities, err := run.choose(ctx, examples)
	if err != nil {
		return nil, err
	}
	var rewards [][]float64
	for i, sample := range samples {
		score := 0.0
		for digit, probability := range probabilities[i] {
			score += probability * float64(digit) / 9
		}
		rewards = append(rewards, slices.Repeat([]float64{score}, len(sample.Response.Steps)))
	}
	return rewards, nil
}
