package prm

import (
	"context"
	"fmt"
	"strings"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/lists"
	"fullstep/internal/prefixes"
	"fullstep/internal/seeds"
	"fullstep/internal/skipped"
	"fullstep/internal/stored"
	"fullstep/policy"
)

// RolloutCost is what a sample's labels cost. A prefix that several samples share is charged to the first.
type RolloutCost struct {
	Continuations int `json:"continuations"`
	Truncated     int `json:"cut_off"`
	Tokens        int `json:"tokens"`
}

// RolloutLabeller labels a step by where a policy's continuations of it lead, as Math-Shepherd does.
type RolloutLabeller struct {
	Policy   *policy.Policy
	Verifier grade.Verifier
	Decoding policy.Decoding // Samples is the roll-outs from each step
	Seed     uint64

	BinarySearch bool // find the first error alone; see BisectLabels
	Soft         bool // write the share of roll-outs that end right, not whether any does
}

// KeepFitting leaves out, and warns of, the samples that are longer than the policy's context.
func (l RolloutLabeller) KeepFitting(samples []data.Sample) ([]data.Sample, error) {
	var kept []data.Sample
	var leftOut skipped.Rows
	for _, sample := range samples {
		reason, err := l.TooLong(sample)
		if err != nil {
			return nil, err
		}
		if reason != "" {
			leftOut.Add(sample.Row, reason)
			continue
		}
		kept = append(kept, sample)
	}
	return kept, leftOut.Report(len(samples))
}

// TooLong says why KeepFitting would leave a sample out, or returns "".
func (l RolloutLabeller) TooLong(sample data.Sample) (reason string, err error) {
	sequence, err := l.encode(sample)
	if err != nil || len(sequence.IDs) <= l.Policy.Config.MaxPositions {
		return "", err
	}
	return fmt.Sprintf("longer than the model's context of %d tokens", l.Policy.Config.MaxPositions), nil
}

func (l RolloutLabeller) encode(sample data.Sample) (data.Sequence, error) {
	if err := l.Policy.Check(); err != nil {
		return data.Sequence{}, err
	}
	example, err := l.Policy.Encode(sample.Row, sample.Prompt, sample.Response)
	if err != nil {
		return data.Sequence{}, err
	}
	return example[0], nil
}

// Label sets the StepLabels of verified samples, which must have their gold answers. It returns their rows,
// with the labels and what they cost.
func (l RolloutLabeller) Label(ctx context.Context, samples []data.Sample) ([]data.Row, error) {
	if err := l.Decoding.Check(); err != nil {
		return nil, err
	}
	for _, sample := range samples {
		if sample.Answer == "" && !grade.IsRewards(l.Verifier) || sample.Verdict == nil {
			return nil, sample.Row.Errorf("roll-outs need a verified sample with its gold answer; set Answer, and call grade.Verify")
		}
	}
	sequences, err := lists.MapErr(samples, l.encode)
	if err != nil {
		return nil, err
	}
	costs := make([]RolloutCost, len(samples))
	probe := func(prefixes []Prefix) ([]float64, error) {
		requests := lists.Map(prefixes, func(p Prefix) policy.Request {
			return l.request(samples[p.Solution], sequences[p.Solution], p.Steps)
		})
		groups, err := l.Policy.Generate(ctx, requests, l.Decoding)
		if err != nil {
			return nil, err
		}
		if err := grade.Verify(ctx, l.Verifier, groups...); err != nil {
			return nil, err
		}
		shares := make([]float64, len(prefixes))
		for i, prefix := range prefixes {
			if tokens := groups[i][0].Tokens; tokens.OutOfContext && tokens.Count == 0 && requests[i].Limit > 0 {
				return nil, groups[i][0].Row.Errorf("--generator has no room to go on from step %d; give the server a longer context, lower --max-new-tokens, or remove the row", prefix.Steps)
			}
			counts := policy.CountSamples(groups[i])
			shares[i] = float64(counts.Correct) / float64(counts.Solutions)
			cost := &costs[prefix.Solution]
			cost.Continuations += counts.Solutions
			cost.Truncated += counts.Truncated
			for _, rollout := range groups[i] {
				cost.Tokens += rollout.Tokens.Count
			}
		}
		return shares, nil
	}

	method := RolloutLabels
	if l.BinarySearch {
		method = BisectLabels
		ctx = prefixes.Keep(ctx) // each round goes back to the same solutions
	}
	labels, err := method(lists.Map(samples, solutionOf), probe)
	if err != nil {
		return nil, err
	}
	var rows []data.Row
	for i := range samples {
		samples[i].StepLabels = labels[i]
		rows = append(rows, labelledRow(samples[i], l.Soft).With(stored.RolloutsColumn, costs[i]))
	}
	return rows, nil
}

// solutionOf lets samples share roll-outs only if those would be judged by the same gold answer.
func solutionOf(sample data.Sample) Solution {
	return Solution{Problem: sample.Prompt.ID() + sample.Answer, Steps: sample.Response.Steps, Correct: sample.Correct()}
}

// request asks for continuations of a sample's first steps. Its ids are the whole sample's up to there,
// so a problem's prefixes share their tokens in the sampler's prefix tree.
func (l RolloutLabeller) request(sample data.Sample, sequence data.Sequence, steps int) policy.Request {
	ids := sequence.IDs[:sequence.StepEnds[steps-1]]
	return policy.Request{
		Problem: data.Problem{Row: sample.Row, Prompt: sample.Prompt, Answer: sample.Answer},
		Prefix:  strings.Join(sample.Response.Steps[:steps], ""),
		IDs:     ids,
		Samples: l.Decoding.Samples,
		Seed:    seeds.Prompt(l.Seed, ids),
		Limit:   l.Policy.Config.MaxPositions - len(ids),
	}
}
