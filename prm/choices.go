package prm

import (
	"context"
	"math"
	"slices"

	"fullstep/data"
	"fullstep/internal/stats"
	"fullstep/policy"
)

// A reward model that answers in words is read from its logits at one position, among a few words
// alone. So no answer is ever unreadable.

// encodeChoice gives a row for each word, as the reply to a prompt about a problem.
func encodeChoice(c *policy.Checkpoint, about data.Solution, asked data.Prompt, prefix string, words ...string) (data.Example, error) {
	example, err := c.Encoder.Verdicts(asked, prefix, words...)
	if err != nil {
		return nil, about.Row.Errorf("%v", err)
	}
	example[0].Group = about.Prompt.Key() // the problem is what the examples share
	return example, nil
}

func byFirstRow(a, b data.Example) int { return slices.Compare(a[0].IDs, b[0].IDs) }

// choose gives each example's probabilities of its words.
func (run inference) choose(ctx context.Context, examples []data.Example) ([][]float64, error) {
	order := make([]int, len(examples))
	for i := range order {
		order[i] = i
	}
	// Sorted, the examples that start alike fall into one prefix tree.
	slices.SortStableFunc(order, func(a, b int) int { return byFirstRow(examples[a], examples[b]) })
	var sorted []data.Example
	for _, i := range order {
		sorted = append(sorted, examples[i])
	}
	outputs, err := run.evaluate(ctx, sorted)
	if err != nil {
		return nil, err
	}
	probabilities := make([][]float64, len(examples))
	for n, words := range outputs {
		var logProbs []float64
		for _, word := range words {
			logProbs = append(logProbs, word.LogProbs[0])
		}
		probabilities[order[n]] = softmax(logProbs)
	}
	return probabilities, nil
}

// tokensRead counts the tokens that choose computes for one problem's examples.
func (run inference) tokensRead(examples []data.Example) (tokens int) {
	examples = slices.Clone(examples)
	slices.SortFunc(examples, byFirstRow)
	for _, microBatch := range data.Pack(examples, run.microBatchTokens) {
		var rows [][]int32
		for _, i := range microBatch {
			rows = append(rows, examples[i][0].IDs)
		}
		tokens += len(data.NewTree(rows).Tokens)
	}
	return tokens
}

func softmax(logits []float64) []float64 {
	peak := slices.Max(logits)
	var probabilities []float64
	for _, logit := range logits {
		probabilities = append(probabilities, math.Exp(logit-peak))
	}
	sum := stats.Sum(probabilities)
	for i := range probabilities {
		probabilities[i] /= sum
	}
	return probabilities
}
