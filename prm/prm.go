// Package prm is reward models, from the labels that they learn to the pairs that their scores choose.
//
// Its functions take [data.Sample] values, in the order of a recipe:
//
//	label     label_*.go    RolloutLabeller (Math-Shepherd), LabelByOutcome, LabelByTeacher, LabelByEvidence
//	train     dataset.go    Design.Datasets encodes labelled rows for a trainer, a data set for each fold
//	measure   report.go     Report, on held-out problems; its Concern says if the rewards may be noise
//	score     model.go      Open finds a trained or published model, and Score sets samples' StepRewards
//	pair      pairing*.go   Pairing writes the rows for DPO, Step-DPO and pairwise reward models
//
// There are five kinds of reward model. Each has a file, with both how it is trained and how it is read:
//
//	kind_step.go         a scalar head's logit at the end of each step
//	kind_outcome.go      the same head, at the last step alone
//	kind_implicit.go     how much likelier DPO on outcomes has made each step
//	kind_generative.go   a rationale and then a label, for each step (PRO-Step)
//	kind_pairwise.go     Yes or No: is the first of two solutions the better? (LLaMA-Berry)
//
// Search and on-policy training see only a [Scorer], which gives each step a reward from 0 to 1, or a
// [Comparer]. Implement one of those to use rewards of your own.
//
// The formulas need no model: [RolloutLabels], [BisectLabels], [Pairs], [AUC] and [MeasureErrors] work
// on plain texts and numbers.
package prm

import (
	"cmp"
	"math"
	"slices"

	"fullstep/data"
	"fullstep/internal/stats"
)

// Rewards turns a reward model's step logits into probabilities.
func Rewards(logits []float64) []float64 {
	rewards := make([]float64, len(logits))
	for i, logit := range logits {
		rewards[i] = 1 / (1 + math.Exp(-logit))
	}
	return rewards
}

// Candidate is a scored solution to a problem.
type Candidate struct {
	Text    string
	Correct bool
	Rewards []float64 // one a step
	Steps   []string  // needed only to select Late pairs
}

// Pair is two indexes into one problem's candidates.
type Pair struct{ Chosen, Rejected int }

// rank splits the distinct candidates into the correct ones, best first by mean step reward, and
// the wrong ones, worst first.
func rank(candidates []Candidate) (correct, wrong []int) {
	seen := map[string]bool{}
	for i, candidate := range candidates {
		switch {
		case seen[candidate.Text]:
		case candidate.Correct:
			correct = append(correct, i)
		default:
			wrong = append(wrong, i)
		}
		seen[candidate.Text] = true
	}
	ascending := func(a, b int) int {
		return cmp.Compare(stats.Mean(candidates[a].Rewards), stats.Mean(candidates[b].Rewards))
	}
	slices.SortStableFunc(wrong, ascending)
	slices.SortStableFunc(correct, func(a, b int) int { return ascending(b, a) })
	return correct, wrong
}

// Selection is a rule for choosing a problem's pairs. Every rule gives as many.
type Selection string

// The rules.
const (
	Extremes Selection = "extremes" // the best right solutions crossed with the worst wrong ones
	Hard     Selection = "hard"     // the same with the wrong ones that score best
	Late     Selection = "late"     // the pairs that share the most steps, which also cost least as trees
)

// Pairs chooses up to top × top pairs of a right and a wrong solution. One that was sampled twice counts once.
func Pairs(candidates []Candidate, top int, rule Selection) (pairs []Pair) {
	correct, wrong := rank(candidates)
	count := min(top, len(correct)) * min(top, len(wrong))
	if rule == Hard {
		slices.Reverse(wrong)
	}
	if rule == Late {
		steps := func(i int) []string { return candidates[i].Steps }
		compare := func(a, b int) int { return cmp.Compare(candidates[a].outcome(), candidates[b].outcome()) }
		return latestToPart(slices.Concat(correct, wrong), steps, compare, count)
	}
	for _, chosen := range correct[:min(top, len(correct))] {
		for _, rejected := range wrong[:min(top, len(wrong))] {
			pairs = append(pairs, Pair{chosen, rejected})
		}
	}
	return pairs
}

func (c Candidate) outcome() float64 { return data.BinaryVerdict(c.Correct).Reward }

// AUC is the chance that a correct solution has a higher mean step reward than a wrong one to the
// same problem, averaged over the problems that have both. Across problems, a model could do well
// just by knowing which are hard, and that would choose no better pairs.
func AUC(problems [][]Candidate) (auc float64, counted int) {
	var each []float64
	for _, candidates := range problems {
		scores := func(indexes []int) (means []float64) {
			for _, i := range indexes {
				means = append(means, stats.Mean(candidates[i].Rewards))
			}
			return means
		}
		if correct, wrong := rank(candidates); len(correct) > 0 && len(wrong) > 0 {
			each = append(each, stats.AUC(scores(correct), scores(wrong)))
		}
	}
	return stats.Mean(each), len(each)
}
