package prm

// The implicit reward model (arXiv 2412.01981) is a language model π, trained by DPO to prefer right solutions
// to wrong ones. It sees no step's label, and has no head. With π_ref the model that it started from, the
// reward after a step is
//
//	σ(β · Σ (log π(yₜ) − log π_ref(yₜ)))     over the tokens so far
//
// So rewards start at one half, and fall at a step that training has made less likely.

import (
	"context"
	"math"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
	"fullstep/internal/stats"
	"fullstep/model"
	"fullstep/policy"
)

const implicitName = "implicit"

func implicitKind() Kind {
	return Kind{
		Name:         implicitName,
		Help:         "learns from outcomes by DPO, and rewards a step by how much likelier it became",
		ScoresSteps:  true,
		HasReference: true,
		datasets:     implicitDatasets,
		newReader: func(c *policy.Checkpoint) reader {
			return implicitReader{headReader{checkpoint: c}, c.Reward.Beta}
		},
	}
}

// implicitRewards gives the reward after each step of a row, from the log-probabilities of its trained tokens.
func implicitRewards(row data.Sequence, logProbs, reference []float64, beta float64) []float64 {
	logits := make([]float64, len(row.StepEnds))
	for step, end := range row.StepEnds {
		tokens := end - row.Start
		logits[step] = beta * (stats.Sum(logProbs[:tokens]) - stats.Sum(reference[:tokens]))
	}
	return Rewards(logits)
}

// implicitReader encodes a sample as headReader does.
type implicitReader struct {
	headReader
	beta float64
}

func (r implicitReader) score(ctx context.Context, run inference, _ []data.Sample, encoded []data.Example) ([][]float64, error) {
	reference, err := inference{weights: run.reference, microBatchTokens: run.microBatchTokens}.evaluate(ctx, encoded)
	if err != nil {
		return nil, err
	}
	return implicitScores(ctx, run, encoded, reference, r.beta)
}

func implicitScores(ctx context.Context, run inference, encoded []data.Example, reference [][]model.Output, beta float64) ([][]float64, error) {
	outputs, err := run.evaluate(ctx, encoded)
	if err != nil {
		return nil, err
	}
	rewards := make([][]float64, len(encoded))
	for i, example := range encoded {
		rewards[i] = implicitRewards(example[0], outputs[i][0].LogProbs, reference[i][0].LogProbs, beta)
	}
	return rewards, nil
}

// encodedSample is a sample whose last label is its outcome.
type encodedSample struct {
	data.Sample
	row data.Sequence
}

func (s encodedSample) outcome() float64 { return s.StepLabels[len(s.StepLabels)-1] }

func implicitDatasets(d *Design, in TrainingInput) ([]Dataset, error) {
	if in.Base.IsRewardModel() {
		return nil, input.Errorf("the model is a reward model, and --kind implicit measures its rewards from a policy; start from the one that generated the samples")
	}
	samples, heldOutSamples, err := parseBoth(in, parseOutcome)
	if err != nil {
		return nil, err
	}
	training, err := encodeOutcomes(in, samples)
	if err != nil {
		return nil, err
	}
	heldOut, err := encodeOutcomes(in, heldOutSamples)
	if err != nil {
		return nil, err
	}
	if in.HeldOut == nil {
		training, heldOut = holdOut(training, func(s encodedSample) data.Prompt { return s.Prompt })
	}

	responses := lists.Map(training, func(s encodedSample) data.Response { return s.Response })
	dataset := Dataset{
		Info:     policy.RewardInfo{Kind: implicitName, Steps: data.RuleOf(responses), Beta: d.JudgeBeta},
		Loss:     PreferenceLoss,
		Examples: outcomePairs(training),
	}
	if len(dataset.Examples) == 0 {
		return nil, input.Errorf("%s: no problem to train on has both a right and a wrong solution, so %w; sample more solutions, or use problems that the model sometimes solves",
			in.Name, ErrOneLabel)
	}
	if in.Validates {
		dataset.Validation = outcomePairs(heldOut)
	}
	check := &implicitCheck{beta: d.JudgeBeta, samples: lists.Filter(heldOut, func(s encodedSample) bool { return !s.Fallback })}
	dataset.Start = check.start
	dataset.Measure = check.measure
	return []Dataset{dataset}, nil
}

func encodeOutcomes(in TrainingInput, samples []data.Sample) ([]encodedSample, error) {
	var encoded []encodedSample
	var leftOut skipped.Rows
	for _, sample := range samples {
		if len(sample.StepLabels) == 0 || math.IsNaN(sample.StepLabels[len(sample.StepLabels)-1]) {
			leftOut.Add(sample.Row, "with no outcome to learn")
			continue
		}
		rows, reason, err := in.Base.EncodeForTraining(sample.Row, in.MaxLength, sample.Prompt, asGenerated(sample))
		if err != nil {
			return nil, err
		}
		if reason != "" {
			leftOut.Add(sample.Row, reason)
			continue
		}
		encoded = append(encoded, encodedSample{sample, rows[0]})
	}
	return encoded, leftOut.Report(len(samples))
}

// outcomePairs pairs each problem's right solutions with its wrong ones, as the verb pairs does by default.
func outcomePairs(samples []encodedSample) []Example {
	top := DefaultPairing().Top
	var examples []Example
	for _, group := range lists.GroupBy(samples, func(s encodedSample) string { return s.Prompt.Key() }) {
		candidates := lists.Map(group, func(s encodedSample) Candidate {
			return Candidate{Text: s.Response.Text(), Correct: s.outcome() >= 0.5}
		})
		for _, pair := range Pairs(candidates, top, Extremes) {
			chosen, rejected := group[pair.Chosen], group[pair.Rejected]
			examples = append(examples, Example{Rows: data.Example{chosen.row, rejected.row}, Problem: chosen.Prompt, Place: chosen.Row.Place()})
		}
	}
	return examples
}

// implicitCheck measures the model on held-out samples. It takes the reference's log-probabilities before
// training, so that only one model is ever in memory.
type implicitCheck struct {
	samples   []encodedSample
	beta      float64
	reference [][]model.Output
}

func (c *implicitCheck) examples() []data.Example {
	return lists.Map(c.samples, func(s encodedSample) data.Example { return data.Example{s.row} })
}

func (c *implicitCheck) start(ctx context.Context, weights *model.Model, microBatchTokens int) (err error) {
	c.reference, err = weights.EvaluateAll(ctx, c.examples(), microBatchTokens, nil)
	return err
}

func (c *implicitCheck) measure(ctx context.Context, weights *model.Model, microBatchTokens int) (Report, error) {
	bar := progress.Start("validate", "solutions", len(c.samples))
	defer bar.Done()
	rewards, err := implicitScores(ctx, inference{weights: weights, microBatchTokens: microBatchTokens, onDone: bar.Add}, c.examples(), c.reference, c.beta)
	if err != nil {
		return Report{}, err
	}
	var samples []data.Sample
	var judged []Judged
	for i, sample := range c.samples {
		samples = append(samples, sample.Sample)
		judged = append(judged, Judged{Labels: sample.StepLabels, Rewards: rewards[i]})
	}
	return reportOn(samples, judged), nil
}
