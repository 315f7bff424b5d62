package recipe

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/defaults"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/server"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/loss"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/train/internal/workdir"
	"fullstep/train/trainer"
)

// Run trains, leaves the model in Out/final, and prints what each stage did to held-out accuracy.
func (r Run) Run(ctx context.Context, machine *policy.Machine) (err error) {
	r.Grading = r.grading()
	r.Preference = r.Preference.Resolved()
	p, err := newPipeline(r, machine)
	if err != nil {
		return err
	}
	s := &p.Settings
	if r.DryRun {
		if s.Out, err = os.MkdirTemp("", "fullstep-pilot-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(s.Out)) }()
	}
	if err := s.refuseOverwritingInputs(); err != nil {
		return err
	}
	if hooks := p.recipe.retrieval; hooks != nil {
		if err := hooks.gather(ctx, p); err != nil {
			return err
		}
	}
	if p.problems, err = p.split(ctx); err != nil {
		return err
	}
	if err := s.CheckFit(ctx, machine, s.Source, 2*s.Decoding.MaxNewTokens, p.recipe.OnPolicy); err != nil {
		return err
	}
	if !s.FromScratch() {
		start, err := s.Resolve(ctx)
		if err != nil {
			return err
		}
		if err := workdir.RefuseWithinModel(s.Out, start.Files); err != nil {
			return err
		}
		p.base = start.Files.Name
	}
	p.skipOnlineIfImpossible(ctx)
	if !r.sharedSettings {
		p.warnOfUnreadFlags(r)
	}
	if r.DryRun {
		return p.pilot(ctx)
	}

	release, err := p.claim(ctx)
	if err != nil {
		return err
	}
	defer release()
	r.Recipe = p.recipe.Name
	if err := workdir.WriteConfig(ctx, r.Out, &r, machine); err != nil {
		return err
	}
	if err := p.problems.write(r.Out); err != nil {
		return err
	}
	p.plan = p.newPlan()
	progress.Printf("%s", p.plan)
	progress.SetOverall(p.plan.timeLeft)
	defer progress.SetOverall(nil)
	if err := p.train(ctx); err != nil {
		return err
	}
	return p.finish(ctx, r)
}

// newPipeline checks the settings, and has the recipe adapt them.
func newPipeline(r Run, machine *policy.Machine) (*Pipeline, error) {
	// A caller may predate these fields.
	r.Keep = cmp.Or(r.Keep, auto)
	r.OnlineAlgorithm = cmp.Or(r.OnlineAlgorithm, DefaultRun().OnlineAlgorithm)
	r.Targets.AnswerLine = cmp.Or(r.Targets.AnswerLine, auto)
	r.Variants = r.Variants.OrDefaults()
	if err := settings.Check(&r); err != nil {
		return nil, err
	}
	recipe, err := r.recipe()
	if err != nil {
		return nil, err
	}
	r.Recipe = recipe.Name
	if err := r.keepVersion1(); err != nil {
		return nil, err
	}
	if err := r.check(recipe); err != nil {
		return nil, err
	}
	if _, err := r.Open(machine); err != nil {
		return nil, err
	}
	if err := r.Variants.Check(); err != nil {
		return nil, err
	}
	r.Bare = r.OwnTask()
	recipe.OnPolicy = recipe.OnPolicy || recipe.Train == nil
	if recipe.Configure != nil {
		if err := recipe.Configure(&r); err != nil {
			return nil, err
		}
	}
	r.resolveAuto()
	if err := cmp.Or(r.Design.Check(), r.Preference.Check()); err != nil {
		return nil, err
	}
	r.Online = r.Online.Or(r.PPO)
	if r.FromScratch() {
		r.adaptToScratch()
	}
	if r.LoRARank == nil || *r.LoRARank > 0 {
		r.Online.LR = cmp.Or(r.Online.LR, defaults.RoundLoRA)
	}
	return &Pipeline{
		Settings:  r,
		recipe:    recipe,
		machine:   machine,
		policy:    r.Source,
		round:     1,
		roundFile: sampledFile,
		firstSeed: r.Seed,
		started:   time.Now(),
		costs:     map[string]stageCost{},
	}, nil
}

// resolveAuto settles what the recipe has left open.
func (r *Run) resolveAuto() {
	if r.Design.Kind == auto {
		r.Design.Kind = prm.Kinds()[0].Name
	}
	if r.Preference.StepWeights == auto {
		r.Preference.StepWeights = string(loss.Scaled)
	}
}

// check has the conditions that hold for every recipe.
func (r Run) check(recipe Recipe) error {
	retrieves := recipe.retrieval != nil
	switch {
	case r.wouldReplace(r.Model) || r.wouldReplace(r.Adapter):
		return r.replacesItsModel()
	case r.Data == "" && !retrieves:
		return input.Errorf("no problems were named; pass --data with a file of them")
	case r.Generator != "" && r.FromScratch():
		return input.Errorf("--model %s has no tokenizer until SFT has trained one, so no server can have it; leave out --generator", r.Model)
	case r.DryRun && ranks.Count() > 1:
		return input.Errorf("--dry-run times a small pilot, which several ranks could not share; run it as one process")
	case r.Rounds > 1 && (!recipe.Repeats || r.Generator != ""):
		return input.Errorf("--rounds is for recipes such as full-step-dpo and math-shepherd, with a model that samples here; leave it out, or start another run from this one's model")
	case r.Paper && recipe.Name != fullStepDPOName:
		return input.Errorf("--paper is for full-step-dpo; leave it out. The page of %s in docs/ has its paper's settings", recipe.Name)
	case r.TimeBudget < 0:
		return input.Errorf("--time-budget is %v; it must be above 0", r.TimeBudget)
	case r.sizesAdaptiveRounds() && !r.adaptive(recipe):
		return input.Errorf("--time-budget, --round-size and --max-rounds are for full-step-dpo, rft and grpo, without --rounds, --paper or --generator; leave them out, and size the run with --sample-limit")
	case r.Generator != "" && recipe.Train == nil:
		return input.Errorf("%s samples the model as it trains, which a server cannot; leave out --generator", recipe.Name)
	case recipe.Train == nil && r.checkGroups(recipe) != nil:
		return r.checkGroups(recipe)
	case r.LR != 0:
		return input.Errorf("--lr does not say which stage it is for, and their learning rates differ tenfold; use --sft-lr, --prm-lr, --dpo-lr, --online-lr, --ppo-lr or --refine-lr")
	case r.Preference.Variant().SingleStep && !retrieves:
		return input.Errorf("--loss %s needs pairs of single steps, and this recipe pairs whole solutions; use full-step or dpo", r.Preference.Loss)
	case r.Teaching.Teacher != "" && r.LabelMethod != "auto":
		return input.Errorf("--teacher and --label-method %s are two ways to label; leave one out", r.LabelMethod)
	case r.Decoding.Temperature == 0:
		return input.Errorf("--temperature 0 would make a problem's samples all the same; raise it. Evaluation is greedy whatever it is")
	case r.FromScratch() && (r.Warmup == "off" || r.DryRun):
		return input.Errorf("--model %s has no weights until SFT has trained them; leave out --warmup off and --dry-run", r.Model)
	case r.FromScratch() && r.LoRARank != nil && *r.LoRARank != 0:
		return input.Errorf("--lora-rank %d: a model that starts from a configuration trains all its weights; leave the flag out", *r.LoRARank)
	case !retrieves && (r.Retrieving.Retrieves() || len(r.Documents) > 0):
		return input.Errorf("%s does not search for passages; use --recipe pro-step", r.Recipe)
	}
	if recipe.Train != nil { // on-policy rounds check their own
		if err := r.Sparing.Check(r.Decoding, retrieves); err != nil {
			return err
		}
	}
	return r.checkServers()
}

func (r Run) sizesAdaptiveRounds() bool {
	return r.TimeBudget > 0 || r.RoundSize > 0 || r.MaxRounds > 0
}

func (r Run) checkServers() error {
	addresses := map[string]string{"--generator": r.Generator, "--retriever": r.Retrieving.Retriever}
	if r.Teaching.Remote() {
		addresses["--teacher"] = r.Teaching.Teacher
	}
	for flag, address := range addresses {
		if address == "" {
			continue
		}
		if err := server.CheckURL(flag, address); err != nil {
			return err
		}
	}
	return nil
}

// topFolder is the folder of the run's that a model is in, or "" if it is elsewhere.
func (r Run) topFolder(model string) string {
	if info, err := os.Stat(model); err != nil || !info.IsDir() {
		return ""
	}
	model, _ = filepath.Abs(model) // it fails only without a working directory
	out, _ := filepath.Abs(r.Out)
	relative, err := filepath.Rel(out, model)
	if err != nil {
		return ""
	}
	top, _, _ := strings.Cut(relative, string(filepath.Separator))
	return top
}

// wouldReplace reports whether a model is in a folder that the built-in recipes write.
func (r Run) wouldReplace(model string) bool {
	written := []string{".", stored.Final, baseName, "sft", "rft", "prm", "dpo", "ppo", "grpo", "refine", "dpo-outcomes"}
	top := r.topFolder(model)
	return slices.Contains(written, top) || strings.HasPrefix(top, "round-") || strings.Contains(top, "-retry-")
}

func (r Run) replacesItsModel() error {
	return input.Errorf("--out %s holds the model that the run would start from, and would replace it; give a further round a folder of its own", r.Out)
}

// adaptToScratch sets what the later stages need, which cannot tell that their model is tiny and barely trained.
func (r *Run) adaptToScratch() {
	r.LoRARank = new(0)
	dpo := trainer.Schedule{LR: 1e-4, BatchSize: 16}
	rewardModel := trainer.Schedule{LR: 2e-5, BatchSize: 64}
	if kind, _ := prm.FindKind(r.Design.Kind); kind.HasReference { // Design.Check has found it
		rewardModel = dpo
	}
	r.PRM = r.schedule(r.PRM).Or(rewardModel)
	r.Online = r.schedule(r.Online).Or(trainer.Schedule{LR: 3e-4})
	r.Refine = r.schedule(r.Refine).Or(trainer.Schedule{LR: 1e-3, BatchSize: 64})
	r.DPO = r.schedule(r.DPO).Or(dpo)
	r.PPO = r.schedule(r.PPO).Or(trainer.Schedule{LR: 1e-5, BatchSize: 32})
}

// teachWordsFromScratch raises the learning rate of a reward model that answers in words, if its base is
// from scratch and has yet to learn those words.
func (r *Run) teachWordsFromScratch() {
	if r.FromScratch() {
		r.PRM.LR = cmp.Or(r.PRM.LR, 1e-3)
	}
}

// schedule fills in a stage's own settings with those given for all stages.
func (r Run) schedule(own trainer.Schedule) trainer.Schedule {
	return own.Or(trainer.Schedule{BatchSize: r.BatchSize, Epochs: r.Epochs, MaxSteps: r.MaxSteps})
}

// grading names any Go verifier, so that a stage records it. A recipe may set one between stages.
func (r Run) grading() grade.Grading { return r.Resolved() }

func (r Run) input() data.Input { return data.Input{Data: r.Data, Limit: r.Limit, Columns: r.Columns} }

// train measures the model, and again after SFT and after each round of the recipe.
func (p *Pipeline) train(ctx context.Context) error {
	if !p.Settings.FromScratch() {
		p.plan.enter(1, baseName, disk.Exists(p.path("eval")))
		m, err := p.measure(ctx, baseName)
		if err != nil {
			return err
		}
		if m.Validation.Ungraded && p.trainsRewardModel() {
			return input.Errorf("no --reward says which solutions are right, and %s trains a reward model on that; "+
				"have one reply true or false, or use --recipe grpo, --recipe rft or --loss dpo", p.recipe.Name)
		}
	}
	if err := p.initialSFT(ctx); err != nil {
		return err
	}
	if p.adaptive() {
		return p.trainAdaptiveRounds(ctx)
	}
	return p.trainFixedRounds(ctx)
}

func (p *Pipeline) trainsRewardModel() bool {
	return p.recipe.reads != nil && slices.Contains(p.recipe.reads(p.Settings), "prm") && p.Settings.Teaching.Teacher == ""
}

// initialSFT trains on the reference solutions. By default the result is kept only if validation improves.
func (p *Pipeline) initialSFT(ctx context.Context) error {
	s := p.Settings
	if s.Warmup == "off" {
		return nil
	}
	if len(p.problems.demonstrated) == 0 {
		progress.Printf("sft: no problem has a reference solution, so there is no SFT")
		return nil
	}
	before := p.policy
	if err := p.imitateReferences(ctx); err != nil {
		return err
	}
	m, err := p.measure(ctx, "sft")
	switch {
	case err != nil:
		return err
	case !p.keepsSFT(m):
		p.policy = before
		m.Kept = false
		p.note("SFT did not improve validation %s, so the later stages start without it; --warmup on keeps it", p.results.meritName())
	case s.Generator != "":
		p.note("--generator has not had the SFT, and generates the samples without it. To sample the tuned model, export %s and serve that, or leave the flag out", p.policy.Model)
	}
	return nil
}

func (p *Pipeline) hasSFT() bool {
	return p.Settings.Warmup != "off" && len(p.problems.demonstrated) > 0
}

func (p *Pipeline) keepsSFT(m *measurement) bool {
	return p.Settings.Warmup != "auto" || m.Validation.Gain == nil || improves(p.results.Models[0].Validation, m.Validation)
}

func (p *Pipeline) imitateReferences(ctx context.Context) (err error) {
	p.enter("sft")
	rows := p.path(demonstratedFile)
	if hooks := p.recipe.retrieval; hooks != nil {
		if rows, err = hooks.demonstrations(ctx, p); err != nil {
			return err
		}
	}
	return p.sft(ctx, "sft", demonstratedProblems, rows, &p.Settings.SFT, solving())
}

// improves also takes a model that is no more accurate, but has learned the form of a trajectory.
func improves(before, after score) bool {
	if after.Gain.Value != 0 {
		return after.Gain.Value > 0
	}
	return after.Answers != nil && after.Answers.Malformed < before.Answers.Malformed
}
