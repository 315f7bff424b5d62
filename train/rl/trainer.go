package rl

import (
	"cmp"
	"context"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/settings"
	"fullstep/internal/skipped"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/train/internal/workdir"
	"fullstep/train/loop"
	"fullstep/train/trainer"
)

// Trainer trains a policy on its own samples.
type Trainer struct {
	Config    Config    `embed:""`
	Algorithm Algorithm `embed:""`
}

// Run trains, and leaves the model in Config.Trainer.Out/final.
func (t Trainer) Run(ctx context.Context, machine *policy.Machine) error {
	if err := t.check(); err != nil {
		return err
	}
	c := &t.Config
	needs := t.Algorithm.Needs()
	c.Grading = c.Grading.Resolved()
	c.Updates.Passes = cmp.Or(c.Updates.Passes, needs.Passes, 1)
	c.Trainer.Source.Bare = c.Grading.OwnTask()
	verifier, err := workdir.Watch(c.Grading, machine)
	if err != nil {
		return err
	}

	rewardModel, err := prm.OpenScorer(ctx, machine, c.RewardModel, c.Trainer.Training.MicroBatchTokens)
	if err != nil {
		return err
	}
	defer rewardModel.Close()
	scorer := c.Scorer
	if settings.IsNil(scorer) {
		scorer = rewardModel.Scorer()
	}
	if err := c.RewardConfig.resolve(scorer, c.Grading); err != nil {
		return err
	}
	mayScoreSteps := scorer != nil && scorer.ScoresSteps() || scorer == nil && grade.IsRewards(verifier)
	if needs.StepRewards && !mayScoreSteps {
		return input.Errorf("%s needs a score for each step with these settings; pass --reward-model with a step reward model", t.Algorithm.Name())
	}

	step := &collector{algorithm: t.Algorithm, updates: c.Updates, seed: c.Trainer.Seed}
	step.environment = environment{
		decoding:     c.Decoding,
		maxSamples:   c.MaxSamples,
		forking:      needs.Forking,
		verifier:     verifier,
		scorer:       scorer,
		shape:        c.RewardConfig.shape(needs),
		answerWeight: c.RewardConfig.AnswerWeight,
	}
	job, err := t.newJob(ctx, step)
	if err != nil {
		return err
	}
	if folds := rewardModel.Folds(); folds != nil {
		job.Memory.RewardModel = folds[0].Checkpoint
	}
	var teacher *policy.Model
	if needs.Teacher != "" {
		if teacher, err = addTeacher(ctx, machine, &job, needs.Teacher); err != nil {
			return err
		}
	}
	job.Setup = func(ctx context.Context, session trainer.Session) (loop.Objective, error) {
		local := policy.Loaded(job.Start, session.Weights)
		rewardModel.ShareBase(local)
		step.completions = newCompletionLog(c.Trainer.Out, session.Settings.Steps(len(job.Examples)))
		objective, err := step.start(local, session.Weights)
		if err == nil && teacher != nil {
			err = step.startTeacher(ctx, teacher, local)
		}
		if err == nil && needs.Implicit != nil {
			objective.Auxiliary, err = step.startImplicit(*needs.Implicit, job.Start.Files, session.Tuning, session.Settings.LearningRate)
		}
		return objective, err
	}
	defer step.close()
	return c.Trainer.Train(ctx, machine, job)
}

func (t *Trainer) check() error {
	if settings.IsNil(t.Algorithm) {
		return input.Errorf("there is no algorithm; set one, such as rl.DefaultGRPO()")
	}
	settings.Each(t.Algorithm, func(v *GRPOVariants) { *v = v.OrDefaults() })
	if err := settings.Check(t); err != nil {
		return err
	}
	if err := checkAlgorithm(t.Algorithm); err != nil {
		return err
	}
	c := t.Config
	switch {
	case c.Decoding.Samples < 2 && t.Algorithm.Needs().Group:
		return input.Errorf("--samples is 1, and %s compares a problem's samples; raise it, or use ppo", t.Algorithm.Name())
	case c.MaxSamples > 0 && c.MaxSamples < c.Decoding.Samples:
		return input.Errorf("--max-samples must be at least --samples; raise it, or leave it out")
	case c.Decoding.Temperature == 0:
		return input.Errorf("--temperature 0 leaves the policy nothing to explore; raise it")
	case !settings.IsNil(c.Scorer) && c.RewardModel.RewardModel != "":
		return input.Errorf("Scorer and --reward-model are both set; leave one out")
	}
	return nil
}

// checkAlgorithm calls the algorithm's own Check, if it has one.
func checkAlgorithm(algorithm Algorithm) error {
	if !settings.Settable(algorithm) {
		return input.Errorf("the algorithm %s has settings, which a run's folder must record; pass a pointer to it", algorithm.Name())
	}
	settings.Each(algorithm, func(p *trainer.Preference) { *p = p.Resolved() })
	if checker, checks := algorithm.(interface{ Check() error }); checks {
		return checker.Check()
	}
	return nil
}

// newJob reads the problems, and finds the model.
func (t *Trainer) newJob(ctx context.Context, step *collector) (trainer.Job, error) {
	c := &t.Config
	needs := t.Algorithm.Needs()
	scorerID := "none"
	scorer := step.environment.scorer
	if scorer != nil {
		scorerID = scorer.ID()
	}
	read := c.Grading.ReadProblems
	answersOptional := needs.Teacher != "" || scorer != nil && c.RewardConfig.AnswerWeight == 0 && !needs.Verdicts
	if answersOptional && c.Grading.NeedsAnswers() {
		read = readQuestions
	}
	problems, err := trainer.ReadData(ctx, c.Trainer, read)
	if err != nil {
		return trainer.Job{}, err
	}
	job := trainer.Job{
		Name:     t.Algorithm.Name(),
		Flags:    t,
		Verifier: step.environment.verifier,
		Inputs:   []policy.Fingerprint{problems.Fingerprint, {"reward-model": scorerID}},
		Memory:   trainer.Memory{Reference: needs.holdsReference(), Auxiliary: needs.Implicit != nil, NewTokens: c.Decoding.MaxNewTokens},
	}
	if needs.ValueHead {
		job.Head = model.ValueHead
	}
	if job.Start, err = c.Trainer.Resolve(ctx, defaultSchedules); err != nil {
		return job, err
	}
	if job.Examples, err = step.addProblems(job.Start, problems.Training, c.Trainer.Training.MaxLength); err != nil {
		return job, err
	}
	step.training = len(step.requests)
	for _, request := range step.requests {
		job.Problems = append(job.Problems, request.Problem.Prompt)
	}
	job.HeldOut, err = step.addProblems(job.Start, problems.HeldOut, c.Trainer.Training.MaxLength)
	return job, err
}

// readQuestions reads problems that need no answer, because a reward model or a teacher is all that they are trained by.
func readQuestions(ctx context.Context, in data.Input) ([]data.Problem, string, error) {
	return data.Read(ctx, in, data.ParseQuestion)
}

// addProblems makes an example for the optimizer's loop of each problem that has room for a solution.
func (c *collector) addProblems(start *policy.Checkpoint, problems []data.Problem, maxLength int) ([]loop.Example, error) {
	decoding := c.environment.decoding
	requests, err := start.Requests(problems, decoding, 0) // each step seeds them anew
	if err != nil {
		return nil, err
	}
	var examples []loop.Example
	var leftOut skipped.Rows
	for _, request := range requests {
		if len(request.IDs)+decoding.MaxNewTokens > maxLength {
			leftOut.Add(request.Problem.Row, "that --max-new-tokens could make longer than --max-length")
			continue
		}
		prompt := data.Sequence{IDs: request.IDs, Start: len(request.IDs)}
		examples = append(examples, loop.Example{Rows: data.Example{prompt}, Place: request.Problem.Row.Place(), Index: len(c.requests)})
		c.requests = append(c.requests, request)
	}
	return examples, leftOut.Report(len(problems))
}

// start gives the collector the weights in training, and returns the objective that calls it.
func (c *collector) start(local *policy.Model, weights *model.Model) (_ loop.Objective, err error) {
	needs := c.algorithm.Needs()
	c.weights = weights
	c.environment.policy = local.Policy()
	objective := c.algorithm.Objective()
	if needs.PolicyGradient {
		weights.Temperature = c.environment.decoding.Temperature
		c.environment.decoding.Entropies = true
	}
	if needs.PolicyGradient && !needs.LogProbs && c.updates.single() {
		objective = objective.OnPolicy()
	}
	if needs.holdsReference() {
		c.reference, err = weights.Snapshot()
	}
	objective.Collector = c
	return objective, err
}

func (c *collector) close() {
	for _, m := range []*model.Model{c.reference, c.implicit} {
		if m != nil {
			m.Close()
		}
	}
}
