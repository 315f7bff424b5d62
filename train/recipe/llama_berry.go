package recipe

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"fullstep/internal/input"
	"fullstep/internal/stored"
	"fullstep/prm"
	"fullstep/train/internal/stage"
	"fullstep/train/trainer"
)

// llamaBerry is LLaMA-Berry (arXiv 2410.02884). A pairwise reward model learns which of two solutions is
// better, and SR-MCTS then searches a tree of rewrites, ranked by it.
//
// Unlike the paper, it first teaches the policy to critique, which a small model cannot do untaught.
func llamaBerry() Recipe {
	return Recipe{
		Name:      "llama-berry",
		Help:      "tree search over rewrites, with a pairwise reward model",
		Configure: configureLLaMABerry,
		Train:     trainLLaMABerry,
		reads:     reading("--top", "prm", "refine", "search"),
		stages:    stagesOfLLaMABerry,
	}
}

func stagesOfLLaMABerry(p *Pipeline, problems int) []plannedStage {
	nodes := float64(p.searchCount(p.problems) * p.Settings.Refining.Nodes)
	return []plannedStage{
		p.samplingStage(problems),
		{name: "pairs", does: "pair right solutions with wrong ones"},
		{name: "prm", does: "train a pairwise reward model", work: 2 * trainingWork * p.samples(problems)},
		{name: "refine", does: "train the model to critique", work: 2 * trainingWork * p.samples(problems)},
		{name: "eval/search", does: "test the tree search", work: nodes * (3 + scoringWork*float64(p.Settings.Refining.Nodes))},
	}
}

func (p *Pipeline) searchCount(problems split) int {
	return min(len(problems.test), cmp.Or(p.Settings.SearchLimit, len(problems.test)))
}

func configureLLaMABerry(r *Run) error {
	const pairwise = "pairwise"
	chosenKind := !slices.Contains([]string{auto, prm.Kinds()[0].Name, pairwise}, r.Design.Kind)
	if chosenKind || r.Design.Folds > 1 || r.Teaching.Teacher != "" {
		return input.Errorf("llama-berry trains one pairwise reward model on outcomes; leave out --folds, --kind and --teacher")
	}
	r.Design.Kind = pairwise
	r.StandIn = false
	if r.Keep == auto {
		r.Keep = "last" // only that model can critique, which greedy accuracy does not show
	}
	r.teachWordsFromScratch()
	return nil
}

func trainLLaMABerry(ctx context.Context, p *Pipeline) error {
	s := p.Settings
	samples, err := p.Sample(ctx, "sample")
	if err != nil {
		return err
	}
	if err := p.trainPairwiseModel(ctx, samples); err != nil {
		return err
	}

	// SFT goes over the right samples too, so that the policy keeps its way of solving.
	refining := trainer.SFT{Learn: []string{"solve", "refine"}, RefinePrompts: s.RefinePrompts}
	if err := p.sft(ctx, "refine", roundProblems, samples, &p.Settings.Refine, refining); err != nil {
		return err
	}

	search := p.evalWithRewardModel("sr-mcts")
	search.Solve.Limit = s.SearchLimit
	search.Solve.Trace = p.path("eval", "search", stored.Trace)
	search.Solve.Config.Refining = s.Refining
	search.Solve.Config.RefinePrompts = s.RefinePrompts
	evaluation, err := p.evaluate(ctx, "search", p.searchCount, testFile, search)
	p.results.Search = &evaluation
	return err
}

// trainPairwiseModel checks the model on comparisons of validation problems' samples.
func (p *Pipeline) trainPairwiseModel(ctx context.Context, samples string) error {
	if _, _, err := p.pairable(ctx, samples); err != nil {
		return err
	}
	compare := stage.Pairs{Pairing: p.Settings.Pairing, Kind: "pairwise"}
	comparisons, counts, err := p.pairs(ctx, "pairs", roundProblems, samples, compare)
	if err != nil {
		return err
	}
	p.results.Pairs = counts
	checks, err := p.sampleValidation(ctx)
	if err != nil {
		return err
	}
	checks, _, err = p.pairs(ctx, "pairs-validation", rewardChecks, checks, compare)
	if errors.Is(err, prm.ErrNoPairs) {
		return p.trainRewardModel(ctx, comparisons, "") // which then holds out some of its own
	}
	if err != nil {
		return err
	}
	return p.trainRewardModel(ctx, comparisons, checks)
}
