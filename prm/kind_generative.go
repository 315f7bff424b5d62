package prm

// The generative reward model of PRO-Step: a language model writes a rationale for a step, and then
// its label. The step's reward is P(1) / (P(1) + P(0)) at the label's place. Trained without
// rationales it learns the label alone, and scoring then needs no sampling.

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/placeholder"
	"fullstep/internal/prefixes"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
	"fullstep/internal/stored"
	"fullstep/model"
	"fullstep/policy"
)

const (
	labelLead            = "Label:"
	defaultVerdictPrompt = "Judge the last step. End with \"" + labelLead + " 1\" if it is good, or 0 if not.\n\nQuestion: {question}\n\n{steps}"
)

func generativeKind() Kind {
	return Kind{
		Name:        "generative",
		Help:        "writes a rationale and then a label for each step",
		ScoresSteps: true,
		datasets:    generativeDatasets,
		newReader:   func(c *policy.Checkpoint) reader { return newGenerativeReader(c, *c.Reward) },
	}
}

type generativeReader struct {
	checkpoint *policy.Checkpoint
	info       policy.RewardInfo
	cache      map[string]float64 // rewards by prompt: a search meets the same first steps again and again
}

func newGenerativeReader(c *policy.Checkpoint, info policy.RewardInfo) generativeReader {
	return generativeReader{c, info, map[string]float64{}}
}

// verdictPrompt asks about the last of a sample's first steps.
func verdictPrompt(template string, sample data.Sample, steps int) data.Prompt {
	var lines []string
	for i, step := range sample.Response.Steps[:steps] {
		lines = append(lines, fmt.Sprintf("[%d] %s", i+1, strings.TrimSpace(step)))
	}
	return data.UserTurn(placeholder.Fill(template, "{question}", sample.Prompt.String(), "{steps}", strings.Join(lines, "\n")))
}

// beforeLabel is a reply up to its label.
func beforeLabel(rationale string) string {
	return strings.TrimLeft(strings.TrimSpace(rationale)+"\n", "\n") + labelLead
}

func (r generativeReader) encodeLabel(sample data.Sample, asked data.Prompt, rationale string) (data.Example, error) {
	return encodeChoice(r.checkpoint, sample.Solution, asked, beforeLabel(rationale), " 1", " 0")
}

// encode leaves room for the longest rationale after the last step.
func (r generativeReader) encode(sample data.Sample) (data.Sequence, error) {
	example, err := r.encodeLabel(sample, verdictPrompt(r.info.Prompt, sample, len(sample.Response.Steps)), "")
	if err != nil {
		return data.Sequence{}, err
	}
	return data.Sequence{IDs: append(example[0].IDs, make([]int32, r.info.RationaleTokens)...)}, nil
}

func (r generativeReader) score(ctx context.Context, run inference, samples []data.Sample, _ []data.Example) ([][]float64, error) {
	const mostCached = 1 << 16
	if len(r.cache) > mostCached {
		clear(r.cache)
	}
	keys := make([][]string, len(samples)) // of each step in the cache
	var turns []policy.Turn
	var subjects []data.Sample // of each turn
	pending := map[string]bool{}
	for i, sample := range samples {
		for step := range sample.Response.Steps {
			asked := verdictPrompt(r.info.Prompt, sample, step+1)
			key := asked.ID()
			keys[i] = append(keys[i], key)
			if _, cached := r.cache[key]; !cached && !pending[key] {
				pending[key] = true
				turns = append(turns, policy.Turn{Row: sample.Row, Prompt: asked})
				subjects = append(subjects, sample)
			}
		}
	}
	if err := r.fillCache(ctx, run, turns, subjects); err != nil {
		return nil, err
	}
	rewards := make([][]float64, len(samples))
	for i := range samples {
		rewards[i] = make([]float64, len(keys[i]))
		for step, key := range keys[i] {
			rewards[i][step] = r.cache[key]
		}
	}
	if run.onDone != nil {
		run.onDone(len(samples))
	}
	return rewards, nil
}

// fillCache generates a rationale for each turn, greedily, and reads the label after it.
func (r generativeReader) fillCache(ctx context.Context, run inference, turns []policy.Turn, subjects []data.Sample) (err error) {
	rationales := make([]data.Sample, len(turns))
	if r.info.RationaleTokens > 0 {
		ctx = prefixes.Keep(ctx) // each prompt is read for the rationale, and again for the label
		greedy := policy.Decoding{MaxNewTokens: r.info.RationaleTokens, Stop: []string{labelLead}}
		if rationales, err = policy.Loaded(r.checkpoint, run.weights).Policy().Reply(ctx, turns, greedy); err != nil {
			return err
		}
	}
	examples := make([]data.Example, len(turns))
	for i, turn := range turns {
		if examples[i], err = r.encodeLabel(subjects[i], turn.Prompt, rationales[i].Response.Text()); err != nil {
			return err
		}
	}
	run.onDone = nil // it counts samples, not steps
	probabilities, err := run.choose(ctx, examples)
	if err != nil {
		return err
	}
	for i, turn := range turns {
		r.cache[turn.Prompt.ID()] = probabilities[i][0]
	}
	return nil
}

// parseRationales reads a labelled sample with a rationale for each step, which may be empty.
func (d Design) parseRationales(row data.Row) (data.Sample, error) {
	const column = stored.RationalesColumn
	sample, err := data.ParseLabelled(row)
	if err != nil {
		return sample, err
	}
	d.harden(sample.StepLabels)
	sample.Rationales = make([]string, len(sample.StepLabels))
	if !row.Has(column) {
		return sample, nil
	}
	if err := row.GetAs(column, &sample.Rationales, "a list with a string for each step"); err != nil {
		return sample, err
	}
	if len(sample.Rationales) != len(sample.StepLabels) {
		return sample, row.Errorf(`%q has %d values but "labels" has %d; give one for each step`, column, len(sample.Rationales), len(sample.StepLabels))
	}
	return sample, nil
}

func generativeDatasets(d *Design, in TrainingInput) ([]Dataset, error) {
	training, heldOut, err := parseBoth(in, d.parseRationales)
	if err != nil {
		return nil, err
	}
	d.VerdictPrompt = cmp.Or(d.VerdictPrompt, savedPrompt(in.Base, d.Kind), defaultVerdictPrompt)
	if err := placeholder.Require("--verdict-prompt", d.VerdictPrompt, "{question}", "{steps}"); err != nil {
		return nil, err
	}
	if in.HeldOut == nil {
		training, heldOut = holdOut(training, func(s data.Sample) data.Prompt { return s.Prompt })
	}
	verdicts, err := encodeVerdicts(in, d.VerdictPrompt, training)
	if err != nil {
		return nil, err
	}
	if slices.Contains(verdicts.byLabel[:], 0) {
		return nil, in.oneLabel(len(verdicts.examples))
	}
	responses := lists.Map(training, func(s data.Sample) data.Response { return s.Response })
	info := policy.RewardInfo{Kind: d.Kind, Steps: data.RuleOf(responses), Prompt: d.VerdictPrompt, RationaleTokens: verdicts.longestRationale}
	dataset := Dataset{Info: info, Loss: TokenLoss, Examples: verdicts.examples}
	if in.Validates {
		validation, err := encodeVerdicts(in, d.VerdictPrompt, heldOut)
		if err != nil {
			return nil, err
		}
		dataset.Validation = validation.examples
	}
	dataset.Measure = func(ctx context.Context, weights *model.Model, microBatchTokens int) (Report, error) {
		return newGenerativeReader(in.Base, info).measure(ctx, inference{weights: weights, microBatchTokens: microBatchTokens}, heldOut)
	}
	return []Dataset{dataset}, nil
}

type encodedVerdicts struct {
	examples         []Example
	byLabel          [2]int
	longestRationale int // in tokens, with its label
}

// encodeVerdicts makes an SFT example of each different labelled step.
func encodeVerdicts(in TrainingInput, template string, samples []data.Sample) (encodedVerdicts, error) {
	var v encodedVerdicts
	var leftOut skipped.Rows
	seen := map[string]bool{}
	for _, sample := range samples {
		for step, label := range sample.StepLabels {
			if math.IsNaN(label) {
				continue
			}
			asked := verdictPrompt(template, sample, step+1)
			digit := int(math.Round(label))
			reply := fmt.Sprintf("%s %d", beforeLabel(sample.Rationales[step]), digit)
			if seen[asked.ID()+reply] {
				continue
			}
			seen[asked.ID()+reply] = true
			rows, reason, err := in.Base.EncodeForTraining(sample.Row, in.MaxLength, asked, data.Response{Steps: []string{reply}, Finished: true})
			if err != nil {
				return v, err
			}
			if reason != "" {
				leftOut.Add(sample.Row, reason)
				continue
			}
			rows[0].Group = sample.Prompt.Key()
			v.examples = append(v.examples, Example{Rows: rows, Problem: sample.Prompt, Place: sample.Row.Place()})
			v.byLabel[digit]++
			if sample.Rationales[step] != "" {
				v.longestRationale = max(v.longestRationale, len(rows[0].IDs)-rows[0].Start)
			}
		}
	}
	return v, leftOut.Report(len(seen))
}

func (r generativeReader) measure(ctx context.Context, run inference, heldOut []data.Sample) (Report, error) {
	var samples []data.Sample
	var tooLong skipped.Rows
	for _, sample := range heldOut {
		longest, err := r.encode(sample)
		switch {
		case err != nil:
			return Report{}, err
		case len(longest.IDs) > r.checkpoint.Config.MaxPositions:
			tooLong.Add(sample.Row, "that are held out, and longer than the model's context")
		case len(sample.StepLabels) > 0 && !sample.Fallback:
			samples = append(samples, sample)
		}
	}
	tooLong.Warn(len(heldOut)) // with none left the model is still saved, and reported as unchecked
	bar := progress.Start("validate", "solutions", len(samples))
	defer bar.Done()
	run.onDone = bar.Add
	rewards, err := r.score(ctx, run, samples, nil)
	if err != nil {
		return Report{}, err
	}
	judged := make([]Judged, len(samples))
	for i, sample := range samples {
		judged[i] = Judged{Labels: sample.StepLabels, Rewards: rewards[i]}
	}
	return reportOn(samples, judged), nil
}
