package prm

// The pairwise preference reward model of LLaMA-Berry: a language model answers Yes or No to whether
// the first of two solutions is better. It is trained by DPO with the true word chosen, and every pair
// is shown in both orders, which cancels a bias towards either place.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/placeholder"
	"fullstep/internal/prefixes"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
	"fullstep/model"
	"fullstep/policy"
)

// The question comes before the solutions, so that comparisons share it in the prefix tree.
const defaultComparePrompt = "{question}\n\nIs the first solution better than the second? Answer Yes or No.\n\nFirst:\n{first}\n\nSecond:\n{second}"

// Comparing is the settings of a pairwise reward model.
type Comparing struct {
	ComparePrompt string  `placeholder:"TEXT" help:"What a pairwise reward model is asked, with {question}, {first} and {second} in it. It is saved with the model."`
	JudgeBeta     float64 `above:"0" default:"0.1" help:"DPO's β in training a pairwise or an implicit reward model."`
}

const pairwiseName = "pairwise"

func pairwiseKind() Kind {
	return Kind{
		Name:      pairwiseName,
		Help:      "learns which of two solutions is better",
		Compares:  true,
		datasets:  pairwiseDatasets,
		newReader: func(c *policy.Checkpoint) reader { return pairwiseReader{c, c.Reward.Prompt} },
	}
}

func pairwiseInfo(prompt string) *policy.RewardInfo {
	return &policy.RewardInfo{Kind: pairwiseName, Steps: data.AutoSteps, Prompt: prompt}
}

type pairwiseReader struct {
	checkpoint *policy.Checkpoint
	template   string
}

// encodeOrder gives the rows for "Yes" and for "No".
func (r pairwiseReader) encodeOrder(c data.Comparison) (data.Example, error) {
	asked := placeholder.Fill(r.template, "{question}", c.Prompt.String(), "{first}", strings.TrimSpace(c.First), "{second}", strings.TrimSpace(c.Second))
	return encodeChoice(r.checkpoint, data.Solution{Row: c.Row, Prompt: c.Prompt}, data.UserTurn(asked), "", "Yes", "No")
}

// encodeBothOrders gives two examples for each comparison.
func (r pairwiseReader) encodeBothOrders(comparisons ...data.Comparison) ([]data.Example, error) {
	var orders []data.Comparison
	for _, c := range comparisons {
		orders = append(orders, c, c.Swapped())
	}
	return lists.MapErr(orders, r.encodeOrder)
}

// encode sets a solution beside itself. If each of two solutions fits so, they fit beside each other.
func (r pairwiseReader) encode(sample data.Sample) (data.Sequence, error) {
	text := sample.Response.Text()
	example, err := r.encodeOrder(data.Comparison{Row: sample.Row, Prompt: sample.Prompt, First: text, Second: text})
	if err != nil {
		return data.Sequence{}, err
	}
	return example[0], nil
}

func (pairwiseReader) score(context.Context, inference, []data.Sample, []data.Example) ([][]float64, error) {
	return nil, errors.ErrUnsupported
}

// compareBothOrders takes what encodeBothOrders gave, and judges each first solution.
func compareBothOrders(ctx context.Context, run inference, examples []data.Example) ([]BothOrders, error) {
	probabilities, err := run.choose(prefixes.OnSecondUse(ctx), examples)
	var both []BothOrders
	for orders := range slices.Chunk(probabilities, 2) {
		both = append(both, BothOrders{AsFirst: orders[0][0], AsSecond: orders[1][0]})
	}
	return both, err
}

// pairwiseModel is a Model of this kind as a Comparer.
type pairwiseModel struct{ *Model }

func (m pairwiseModel) Compare(ctx context.Context, byProblem [][]data.Comparison) ([]Compared, error) {
	run, err := m.load(ctx, 0)
	if err != nil {
		return nil, err
	}
	reader := pairwiseReader{m.folds[0].Checkpoint, m.info.Prompt}
	results := make([]Compared, len(byProblem))
	var examples []data.Example
	for i, comparisons := range byProblem {
		own, err := reader.encodeBothOrders(comparisons...)
		if err != nil {
			return nil, err
		}
		results[i].TokensRead = run.tokensRead(own)
		examples = append(examples, own...)
	}
	both, err := compareBothOrders(ctx, run, examples)
	if err != nil {
		return nil, err
	}
	for i, comparisons := range byProblem {
		results[i].Probabilities = lists.Map(both[:len(comparisons)], BothOrders.Chance)
		both = both[len(comparisons):]
	}
	return results, nil
}

func pairwiseDatasets(d *Design, in TrainingInput) ([]Dataset, error) {
	training, heldOut, err := parseBoth(in, data.ParseComparison)
	if err != nil {
		return nil, err
	}
	d.ComparePrompt = cmp.Or(d.ComparePrompt, savedPrompt(in.Base, d.Kind), defaultComparePrompt)
	if err := placeholder.Require("--compare-prompt", d.ComparePrompt, "{question}", "{first}", "{second}"); err != nil {
		return nil, err
	}
	if in.HeldOut == nil {
		training, heldOut = holdOut(training, func(c data.Comparison) data.Prompt { return c.Prompt })
	}
	reader := pairwiseReader{in.Base, d.ComparePrompt}
	examples, err := reader.encodeDistinct(training, in.MaxLength)
	if err != nil {
		return nil, err
	}
	checks, err := reader.encodeDistinct(heldOut, in.MaxLength)
	if err != nil {
		return nil, err
	}
	dataset := Dataset{Info: *pairwiseInfo(d.ComparePrompt), Loss: PreferenceLoss, Examples: trueWordFirst(examples)}
	if in.Validates {
		dataset.Validation = trueWordFirst(checks)
	}
	dataset.Measure = func(ctx context.Context, weights *model.Model, microBatchTokens int) (Report, error) {
		bar := progress.Start("validate", "comparisons", len(checks))
		defer bar.Done()
		rows := lists.Map(checks, func(e Example) data.Example { return e.Rows })
		both, err := compareBothOrders(ctx, inference{weights: weights, microBatchTokens: microBatchTokens, onDone: bar.Add}, rows)
		report := Report{Format: reportFormat, Folds: 1}
		if both != nil {
			report.Pairwise = new(MeasurePairs(both))
		}
		return report, err
	}
	return []Dataset{dataset}, nil
}

// encodeDistinct gives each different pair once in each order, the better solution first and then
// second. So a file need not have both orders, and one that has is not learned twice.
func (r pairwiseReader) encodeDistinct(comparisons []data.Comparison, maxLength int) ([]Example, error) {
	var examples []Example
	var leftOut skipped.Rows
	seen := map[string]bool{}
	for _, c := range comparisons {
		if !c.FirstBetter {
			c = c.Swapped()
		}
		key := fmt.Sprintf("%q %q %q", c.Prompt.Key(), c.First, c.Second)
		if seen[key] {
			continue
		}
		seen[key] = true
		orders, err := r.encodeBothOrders(c)
		if err != nil {
			return nil, err
		}
		yesInBoth := data.Example{orders[0][0], orders[1][0]} // the same rows if the solutions are
		reason := cmp.Or(policy.Untrainable(orders[0], maxLength), policy.Untrainable(orders[1], maxLength), policy.Untrainable(yesInBoth, maxLength))
		if reason != "" {
			leftOut.Add(c.Row, reason)
			continue
		}
		for _, rows := range orders {
			examples = append(examples, Example{Rows: rows, Problem: c.Prompt, Place: c.Row.Place()})
		}
	}
	return examples, leftOut.Report(len(seen))
}

// trueWordFirst makes preference pairs of what encodeDistinct gave: "No" is chosen in every second one.
func trueWordFirst(examples []Example) []Example {
	examples = slices.Clone(examples)
	for i := 1; i < len(examples); i += 2 {
		yes, no := examples[i].Rows[0], examples[i].Rows[1]
		no.Group = yes.Group
		examples[i].Rows = data.Example{no, yes}
	}
	return examples
}
