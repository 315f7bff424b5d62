package recipe

// A recipe's rounds. With --rounds, or without an Online algorithm, they are fixed: each is the recipe's Train on
// all the problems. Otherwise they are adaptive. The first is Train, and the others are on-policy training. Each
// takes a part of the problems, and they go on while validation accuracy rises and there is time.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/seeds"
	"fullstep/prm"
	"fullstep/train/trainer"
)

const (
	patience       = 3 // rounds in a row without a new best model
	usualMaxRounds = 8 // unless --time-budget is given
	roundsPerEpoch = 4
	smallestRound  = 256 // problems; fewer teach less than validation can detect
)

func (p *Pipeline) trainFixedRounds(ctx context.Context) error {
	for round := range max(1, p.Settings.Rounds) {
		if round > 0 {
			p.NextRound()
		}
		if err := p.trainRound(ctx, p.ownTrain()); err != nil {
			return err
		}
		if _, err := p.measure(ctx, p.lastTrained); err != nil {
			return err
		}
	}
	return nil
}

// ownTrain is the recipe's Train, or a round of its Online algorithm if it has only that.
func (p *Pipeline) ownTrain() func(context.Context, *Pipeline) error {
	if p.recipe.Train == nil {
		return trainOnline
	}
	return p.recipe.Train
}

func (p *Pipeline) trainRound(ctx context.Context, train func(context.Context, *Pipeline) error) error {
	p.lastTrained = ""
	p.plan.enter(p.round, p.recipe.Name, disk.Exists(p.folder("sample"))) // which is planned if the recipe lists no stages
	if err := train(ctx, p); err != nil {
		return err
	}
	if p.lastTrained == "" {
		return fmt.Errorf("the recipe %s trained no policy; have it call SFT, DPO or RL", p.recipe.Name)
	}
	return nil
}

// fitToRound replaces two defaults that suit a long run. A round has a new optimizer, and Adam's first steps
// move every weight by the whole learning rate, which can undo the model. So it needs enough steps for a warm-up.
func fitToRound(c *trainer.Config, problems int) {
	const steps, smallestBatch, largestBatch, warmup = 8, 8, 16, 0.2
	c.Schedule.BatchSize = cmp.Or(c.Schedule.BatchSize, min(largestBatch, max(smallestBatch, problems/steps)))
	if c.Training.LRWarmup == trainer.DefaultConfig().Training.LRWarmup {
		c.Training.LRWarmup = warmup
	}
}

// setOnPolicyDefaults gives on-policy steps half the samples and two passes. An algorithm that keeps one or two of
// a problem's samples learns more from further problems and updates than from further samples.
func (r *Run) setOnPolicyDefaults() {
	const fewestSamples, passes = 2, 2
	samples := r.Decoding.Samples
	r.PPOSamples = cmp.Or(r.PPOSamples, min(samples, max(fewestSamples, samples/2)))
	r.Reinforcing.Passes = cmp.Or(r.Reinforcing.Passes, passes)
}

func (r Run) onPolicySamples() int { return cmp.Or(r.PPOSamples, r.Decoding.Samples) }

// trainOnline is a round of the recipe's Online algorithm.
func trainOnline(ctx context.Context, p *Pipeline) error {
	return p.rl(ctx, p.recipe.Online(p.Settings), &p.Settings.Online, func(c *trainer.Config) { fitToRound(c, len(p.problems.inRound)) })
}

// skipOnlineIfImpossible leaves a recipe one round of its Train, if the settings allow that but no on-policy training.
func (p *Pipeline) skipOnlineIfImpossible(ctx context.Context) {
	if !p.adaptive() || p.recipe.Train == nil {
		return
	}
	s := &p.Settings
	obstacle := cmp.Or(s.checkGroups(p.recipe), s.CheckFit(ctx, p.machine, s.Source, 2*s.Decoding.MaxNewTokens, true))
	if obstacle == nil && s.MaxLength > 0 && !s.FromScratch() {
		obstacle = s.Decoding.CheckRoom(ctx, s.Source, p.problems.sampled, s.MaxLength)
	}
	if obstacle != nil {
		s.Rounds = 1
		p.note("there are no on-policy rounds, but one fixed round on all the problems: %v", obstacle)
	}
}

func (r Run) checkGroups(recipe Recipe) error {
	if algorithm := recipe.Online(r); algorithm.Needs().Group && r.onPolicySamples() < 2 {
		return input.Errorf("%s compares a problem's samples, and there would be one; raise --samples", algorithm.Name())
	}
	return nil
}

func (p *Pipeline) trainAdaptiveRounds(ctx context.Context) error {
	budget, err := p.openBudget()
	if err != nil {
		return err
	}
	p.validatesStages = true
	for withoutGain := 0; ; p.NextRound() {
		best := p.results.best().merit()
		err := p.trainOnNextProblems(ctx, budget)
		switch {
		case errors.Is(err, errOutOfTime):
			p.results.Stopped = err.Error()
			return nil
		case errors.Is(err, errOfflineTooLong):
			p.note("the run goes straight to on-policy rounds, without the first round of %s: %v", p.recipe.Name, err)
			continue
		case nothingToLearn(err) && p.problemsTaken < len(p.problems.sampled):
			p.note("round %d trained nothing, and the run goes on with other problems: %v", p.round, err)
		case err != nil:
			return err
		}
		withoutGain++
		if p.results.best().merit() > best {
			withoutGain = 0
		}
		if p.results.Stopped = p.reasonToStop(withoutGain); p.results.Stopped != "" {
			return nil
		}
	}
}

func nothingToLearn(err error) bool {
	return errors.Is(err, prm.ErrNoPairs) || errors.Is(err, prm.ErrOneLabel) || errors.Is(err, errOneOutcome)
}

// reasonToStop is "" if there is to be another round.
func (p *Pipeline) reasonToStop(roundsWithoutGain int) string {
	switch {
	case p.results.best().Validation.Accuracy.Value == 1:
		return "every validation problem is solved"
	case roundsWithoutGain == patience:
		return fmt.Sprintf("%d rounds in a row did not raise validation %s", patience, p.results.meritName())
	case p.round >= p.Settings.maxRounds():
		return fmt.Sprintf("--max-rounds is %d", p.Settings.maxRounds())
	}
	return ""
}

func (r Run) maxRounds() int {
	if r.MaxRounds == 0 && r.TimeBudget > 0 {
		return math.MaxInt
	}
	return cmp.Or(r.MaxRounds, usualMaxRounds)
}

// trainOnNextProblems runs a round on as many problems as the budget allows.
func (p *Pipeline) trainOnNextProblems(ctx context.Context, budget *budget) error {
	train := p.ownTrain()
	if p.round > 1 {
		train = trainOnline
	}
	wanted := p.roundSize(p.round)
	size, err := budget.startRound(wanted, disk.Exists(p.path(p.fileOfNextProblems(wanted))))
	if err != nil {
		return err
	}
	if budget.limit > 0 {
		p.plan.setDeadline(budget.leftAtRoundsStart())
	}
	if err := p.takeProblems(size); err != nil {
		return err
	}
	progress.Printf("round %d: %d of the %d training problems", p.round, size, len(p.problems.sampled))
	d, err := p.machine.Open(ctx)
	if err != nil {
		return err
	}
	compiled := d.CompileTime()
	if err := p.trainRound(ctx, train); err != nil {
		return err
	}
	return budget.endRound(d.CompileTime()-compiled, p.timeEvaluation())
}

// roundSize is how many problems a round takes, if there is time. A round of the recipe's Train gets fewer,
// since on-policy training gains more in the same time.
func (p *Pipeline) roundSize(round int) int {
	problems := len(p.problems.sampled)
	size := cmp.Or(p.Settings.RoundSize, max(smallestRound, (problems+roundsPerEpoch-1)/roundsPerEpoch))
	if round == 1 && p.recipe.Train != nil {
		size = max(size/4, min(size, smallestRound/4))
	}
	return min(size, problems)
}

// takeProblems makes the next few problems those that the stages sample. They come in a random order, since a
// file is often sorted by kind, and start again once all have been taken.
func (p *Pipeline) takeProblems(count int) error {
	all := p.problems.sampled
	order := seeds.Order(p.firstSeed, len(all))
	p.problems.inRound = make([]data.Problem, count)
	for i := range count {
		p.problems.inRound[i] = all[order[(p.problemsTaken+i)%len(all)]]
	}
	p.roundFile = p.fileOfNextProblems(count)
	p.problemsTaken += count
	return writeProblems(p.path(p.roundFile), p.problems.inRound)
}

func (p *Pipeline) fileOfNextProblems(count int) string {
	return fmt.Sprintf("problems/sample-%d-%d.jsonl", p.problemsTaken, p.problemsTaken+count)
}
