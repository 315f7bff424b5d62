package prm

// The step reward model: a scalar head gives a logit at the end of each step, trained by cross-entropy
// against the step's label.

import (
	"context"
	"fmt"
	"math"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
	"fullstep/model"
	"fullstep/policy"
)

func stepKind() Kind {
	return Kind{
		Name:        "step",
		Help:        "learns every step's label",
		ScoresSteps: true,
		HasHead:     true,
		datasets: func(d *Design, in TrainingInput) ([]Dataset, error) {
			return d.headDatasets(in, data.ParseLabelled)
		},
		newReader: func(c *policy.Checkpoint) reader { return headReader{c} },
	}
}

// headReader reads a scalar head's logit at the end of each step.
type headReader struct {
	checkpoint *policy.Checkpoint
}

func (r headReader) encode(sample data.Sample) (data.Sequence, error) {
	c := r.checkpoint
	example, err := c.Encode(sample.Row, sample.Prompt, asGenerated(sample))
	if err != nil {
		return data.Sequence{}, err
	}
	return example[0], nil
}

// asGenerated closes an assistant's message as a generated sample is closed, so that the head always
// reads the last step at the same token.
func asGenerated(sample data.Sample) data.Response {
	response := sample.Response
	response.Chat = response.Chat && sample.Prompt.Text != ""
	return response
}

func (headReader) score(ctx context.Context, run inference, _ []data.Sample, encoded []data.Example) ([][]float64, error) {
	outputs, err := run.evaluate(ctx, encoded)
	return lists.Map(outputs, func(rows []model.Output) []float64 { return Rewards(rows[0].StepLogits) }), err
}

// headExample is a labelled sample with its encoding.
type headExample struct {
	sample data.Sample
	Example
}

func (d Design) headDatasets(in TrainingInput, parse func(data.Row) (data.Sample, error)) ([]Dataset, error) {
	samples, heldOutSamples, err := parseBoth(in, parse)
	if err != nil {
		return nil, err
	}
	training, err := d.headExamples(in, samples)
	if err != nil {
		return nil, err
	}
	heldOut, err := d.headExamples(in, heldOutSamples)
	if err != nil {
		return nil, err
	}
	responses := lists.Map(training, func(e headExample) data.Response { return e.sample.Response })
	info := policy.RewardInfo{Kind: d.Kind, Steps: data.RuleOf(responses)}

	if d.Folds <= 1 {
		if in.HeldOut == nil {
			training, heldOut = holdOut(training, func(e headExample) data.Prompt { return e.Problem })
		}
		dataset, err := d.headDataset(in, info, training, heldOut)
		return []Dataset{dataset}, err
	}
	var datasets []Dataset
	if problems := len(lists.GroupBy(training, func(e headExample) string { return e.Problem.Key() })); d.Folds > problems {
		return nil, input.Errorf("--folds is %d, and %s has %d problems to train on; lower it", d.Folds, in.Name, problems)
	}
	for fold := range d.Folds {
		unseen, seen := lists.Partition(training, func(e headExample) bool { return foldOf(e.Problem, d.Folds) == fold })
		dataset, err := d.headDataset(in, info, seen, append(unseen, heldOut...))
		if err != nil {
			return nil, err
		}
		datasets = append(datasets, dataset)
	}
	return datasets, nil
}

// harden makes any label above 0 a 1, if the design asks for hard labels.
func (d Design) harden(labels []float64) {
	if d.Labels != "hard" {
		return
	}
	for i, label := range labels {
		labels[i] = math.Ceil(label)
	}
}

// headExamples encodes each different sample once: a repeat would only be memorised twice as fast.
func (d Design) headExamples(in TrainingInput, samples []data.Sample) ([]headExample, error) {
	var examples []headExample
	var leftOut skipped.Rows
	seen := map[string]bool{}
	for _, sample := range samples {
		d.harden(sample.StepLabels)
		key := fmt.Sprintf("%q %q %v", sample.Prompt.Key(), sample.Response.Steps, sample.StepLabels)
		if seen[key] {
			continue
		}
		seen[key] = true
		if !slices.ContainsFunc(sample.StepLabels, func(label float64) bool { return !math.IsNaN(label) }) {
			leftOut.Add(sample.Row, "with no label to learn")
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
		row, labels := labelledSteps(rows[0], sample.StepLabels)
		examples = append(examples, headExample{sample, Example{data.Example{row}, labels, sample.Prompt, sample.Row.Place()}})
	}
	if repeats := len(samples) - len(seen); repeats > 0 {
		progress.Printf("prm: %d of %d rows repeat an earlier one, and count once", repeats, len(samples))
	}
	return examples, leftOut.Report(len(seen))
}

// labelledSteps has a row read at its labelled steps alone, and end with the last of them.
func labelledSteps(row data.Sequence, labels []float64) (_ data.Sequence, kept []float64) {
	var ends []int
	for step, label := range labels {
		if !math.IsNaN(label) {
			ends = append(ends, row.StepEnds[step])
			kept = append(kept, label)
		}
	}
	row.StepEnds = ends
	row.IDs = row.IDs[:ends[len(ends)-1]]
	return row, kept
}

func (d Design) headDataset(in TrainingInput, info policy.RewardInfo, training, heldOut []headExample) (Dataset, error) {
	var labels []float64
	for _, example := range training {
		labels = append(labels, example.Labels...)
	}
	if len(labels) == 0 || slices.Min(labels) == slices.Max(labels) {
		return Dataset{}, in.oneLabel(len(labels))
	}
	plain := func(e headExample) Example { return e.Example }
	dataset := Dataset{Info: info, Loss: StepLabelLoss, Head: model.Head(d.Head), Examples: lists.Map(training, plain)}
	if in.Validates {
		dataset.Validation = lists.Map(heldOut, plain)
	}
	var untrained Report
	dataset.Start = func(ctx context.Context, weights *model.Model, microBatchTokens int) (err error) {
		run := inference{weights: weights, microBatchTokens: microBatchTokens}
		if !in.Base.HasRewardHead() {
			if err := calibrateHead(ctx, run, training); err != nil {
				return err
			}
		}
		untrained, err = measureHead(ctx, run, heldOut)
		return err
	}
	dataset.Measure = func(ctx context.Context, weights *model.Model, microBatchTokens int) (Report, error) {
		report, err := measureHead(ctx, inference{weights: weights, microBatchTokens: microBatchTokens}, heldOut)
		report.AUCBefore = untrained.AUC
		return report, err
	}
	return dataset, nil
}

// calibrateHead fits a new head's scale and shift to a few of the problems. A nat of log-probability
// means far less in a long solution than in a short one, and training would move its weight too slowly.
func calibrateHead(ctx context.Context, run inference, training []headExample) error {
	const enoughSamples = 256
	problems := lists.GroupBy(training, func(e headExample) string { return e.Problem.Key() })
	var examples []data.Example
	var labels []float64
	for i := 0; i < len(problems); i += 1 + len(training)/enoughSamples {
		for _, example := range problems[i] {
			examples = append(examples, example.Rows)
			labels = append(labels, example.Labels...)
		}
	}
	outputs, err := run.evaluate(ctx, examples)
	if err != nil {
		return err
	}
	var logits []float64
	for _, rows := range outputs {
		logits = append(logits, rows[0].StepLogits...)
	}
	return run.weights.StartRewardHead(Calibrate(logits, labels))
}

// measureHead leaves reference solutions out: telling a person's writing from a model's is no measure of checking steps.
func measureHead(ctx context.Context, run inference, heldOut []headExample) (Report, error) {
	heldOut = lists.Filter(heldOut, func(e headExample) bool { return !e.sample.Fallback })
	bar := progress.Start("validate", "solutions", len(heldOut))
	defer bar.Done()
	run.onDone = bar.Add
	rewards, err := headReader{}.score(ctx, run, nil, lists.Map(heldOut, func(e headExample) data.Example { return e.Rows }))
	if err != nil {
		return Report{}, err
	}
	var samples []data.Sample
	var judged []Judged
	for i, example := range heldOut {
		samples = append(samples, example.sample)
		judged = append(judged, Judged{Labels: example.Labels, Rewards: rewards[i]})
	}
	return reportOn(samples, judged), nil
}
