package recipe

import (
	"context"
	"path/filepath"
	"slices"

	"fullstep/internal/progress"
	"fullstep/rag"
	"fullstep/search"
	"fullstep/solve"
	"fullstep/train/internal/stage"
)

// evalWith starts an evaluation with a strategy, in which the model may search as it goes if there are passages.
func evalWith(strategy string) stage.Eval {
	var eval stage.Eval
	eval.Solve.Config.Strategy = strategy
	eval.Mode.Retrieval = string(rag.MultiStep)
	return eval
}

// evalWithRewardModel is evalWith for a strategy that samples and uses this round's reward model.
func (p *Pipeline) evalWithRewardModel(strategy string) stage.Eval {
	eval := evalWith(strategy)
	eval.Solve.RewardModel = p.rewardModel()
	eval.Solve.Config.Seed = p.Settings.Seed
	eval.Solve.Config.MicroBatchTokens = p.Settings.MicroBatchTokens
	return eval
}

// evaluate has the policy so far solve a file of the split, in the folder eval/name.
func (p *Pipeline) evaluate(ctx context.Context, name string, size problemCount, problems string, eval stage.Eval) (e solve.Evaluation, err error) {
	name = filepath.Join("eval", name)
	eval.Retrieval = p.Settings.Retrieving
	eval.Solve.Source = p.policy
	eval.Solve.Data = p.path(problems)
	eval.Solve.Output = p.output(name)
	eval.Solve.Grading = p.Settings.grading()
	eval.Solve.Config.Decoding = p.Settings.Decoding
	eval.Solve.Config.Aggregate = string(search.Min)
	err = p.stage(ctx, name, size, func() (err error) {
		e, err = eval.Evaluate(ctx, p.machine)
		return err
	})
	return e, err
}

// measure validates and tests the policy so far, which the stage of this name left.
func (p *Pipeline) measure(ctx context.Context, name string) (*measurement, error) {
	before := p.results.lastKept()
	m, err := p.validate(ctx, name)
	if err != nil {
		return nil, err
	}
	if gain := m.Validation.Gain; gain != nil && gain.Value < 0 {
		verdict := "which could be chance"
		if gain.High < 0 {
			verdict = "which is more than chance"
		}
		p.note("%s hurt: %s from the %s model's, %s", m.Stage, m.Validation.movement(), before.Stage, verdict)
	}
	return m, p.test(ctx, m)
}

// validate adds the policy so far to the results, and compares it with the last model that was kept.
func (p *Pipeline) validate(ctx context.Context, name string) (*measurement, error) {
	m := &measurement{Stage: p.inRound(name), Kept: true, name: name, round: p.round, policy: p.policy}
	var err error
	if m.Validation.Evaluation, err = p.evaluate(ctx, name+"-validation", validationProblems, validationFile, evalWith("greedy")); err != nil {
		return nil, err
	}
	if before := p.results.lastKept(); before != nil {
		m.Validation.compareWith(before.Validation)
	}
	p.results.Models = append(p.results.Models, m)
	progress.Printf("%s: validation %s", m.Stage, m.Validation.Headline())
	return m, nil
}

// test gives m, which is the policy so far, its test accuracy. It compares that with the last kept model that has one.
func (p *Pipeline) test(ctx context.Context, m *measurement) (err error) {
	if m.Test.Evaluation, err = p.evaluate(ctx, m.name+"-test", testProblems, testFile, evalWith("greedy")); err != nil {
		return err
	}
	for _, earlier := range p.results.Models[:slices.Index(p.results.Models, m)] {
		if earlier.Kept && earlier.tested() {
			m.Test.compareWith(earlier.Test)
		}
	}
	progress.Printf("%s: test %s", m.Stage, m.Test.Headline())
	return nil
}
