package recipe

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/train/internal/stage"
)

const proStepName = "pro-step"

// proStep is PRO-Step (arXiv 2609.01658), for questions that are answered by searching. A reward model learns
// to label the steps of trajectories. It guides value trees, whose sibling steps are pairs for Step-DPO.
//
// The paper's reward model is a generative one. Here that is the default only where a teacher writes its
// rationales. From supporting facts, a small model learns more as a step reward model, and in less time.
func proStep() Recipe {
	return Recipe{
		Name:      proStepName,
		Help:      "Step-DPO on value trees, for multi-step retrieval",
		Configure: configurePROStep,
		Train:     trainPROStep,
		reads:     reading("label", "prm", "dpo", "index", "trees"),
		stages:    stagesOfPROStep,
		retrieval: &retrievalHooks{gather: gatherQuestions, hasDemonstration: hasFacts, demonstrations: trajectoriesFromFacts},
	}
}

func stagesOfPROStep(p *Pipeline, problems int) []plannedStage {
	nodes := float64(p.treeCount(p.problems) * p.Settings.Branching.Iterations)
	stages := append([]plannedStage{p.samplingStage(problems)}, p.rewardModelStages(problems)...)
	return append(stages,
		plannedStage{name: "trees", does: "grow value trees", work: nodes},
		plannedStage{name: "pairs", does: "pair better steps with worse ones"},
		plannedStage{name: "dpo", does: "train on the pairs", work: trainingWork * float64(p.treeCount(p.problems))})
}

func configurePROStep(r *Run) error {
	if err := cmp.Or(r.requireStepScores("use --kind step or generative"), r.RefuseWithRetrieval()); err != nil {
		return err
	}
	hasIndex := r.Retrieving.Index != "" || len(r.Documents) > 0
	switch {
	case r.Retrieving.Retrieves() && len(r.Documents) > 0:
		return input.Errorf("--documents would make an index, and one is named already; leave one out")
	case r.LabelMethod == "rollout" || r.LabelMethod == "bisect":
		return input.Errorf("--label-method %s would have the policy write its own documents; leave it out", r.LabelMethod)
	case r.Data == "" && (r.Teaching.Teacher == "" || !hasIndex || r.DryRun):
		return input.Errorf("pro-step needs questions: pass --data, or have them written with --teacher and either --documents or --index, without --dry-run")
	case r.Data == "-":
		return input.Errorf("pro-step reads --data more than once; save standard input as a file")
	}
	wantsRationales := r.Teaching.Teacher != "" || r.Design.VerdictPrompt != ""
	if r.version1 || r.Design.Kind == auto && wantsRationales {
		r.Design.Kind = "generative"
	}
	r.StandIn = false
	if r.LabelMethod == "auto" {
		r.LabelMethod = labelEvidence
	}
	if r.Preference.Variant().WeightsSteps { // a pair of single steps has nothing to weight
		r.Preference.Loss = "step"
		r.Preference.Custom = nil
	}
	r.teachWordsFromScratch()
	return nil
}

func trainPROStep(ctx context.Context, p *Pipeline) error {
	s := p.Settings
	trajectories, err := p.Sample(ctx, "sample")
	if err != nil {
		return err
	}
	if err := p.TrainRewardModel(ctx, trajectories); err != nil {
		return err
	}

	grow := p.sampler("trees", data.Input{Data: p.path(sampledFile), Limit: s.TreesLimit})
	grow.Draw = "trees"
	grow.Branching = s.Branching
	grow.RewardModel = p.rewardModel()
	grow.Batching = p.batching()
	if _, err := p.sample(ctx, "trees", p.treeCount, grow); err != nil {
		return err
	}
	trees := grow.Output.Out

	if s.Baselines {
		if err := p.measureBaselines(ctx, trees); err != nil {
			return err
		}
	}
	p.results.Pairs, err = p.stepDPO(ctx, "", trees, s.StepPairing)
	return err
}

func (p *Pipeline) treeCount(problems split) int {
	return min(len(problems.sampled), cmp.Or(p.Settings.TreesLimit, len(problems.sampled)))
}

// stepDPO trains on the trees' sibling pairs, under a suffix to the stages' names.
func (p *Pipeline) stepDPO(ctx context.Context, suffix, trees string, pairing prm.StepPairing) (prm.PairCounts, error) {
	pairs, counts, err := p.pairs(ctx, "pairs"+suffix, p.treeCount, trees, stage.Pairs{Kind: "steps", StepPairing: pairing})
	if err != nil {
		return counts, err
	}
	return counts, p.dpo(ctx, "dpo"+suffix, p.treeCount, pairs)
}

// measureBaselines tests the policy without searches of its own, and after pairs that ignore the reward model.
func (p *Pipeline) measureBaselines(ctx context.Context, trees string) error {
	measure := func(label, name string, mode rag.Mode) error {
		eval := evalWith("greedy")
		eval.Mode.Retrieval = string(mode)
		e, err := p.evaluate(ctx, name, testProblems, testFile, eval)
		p.results.Baselines = append(p.results.Baselines, baseline{label, e})
		return err
	}
	if err := measure("no retrieval", "no-retrieval", rag.NoRetrieval); err != nil {
		return err
	}
	if err := measure("one search", "one-search", rag.SearchOnce); err != nil {
		return err
	}

	start := p.policy
	defer func() { p.policy = start }()
	outcomesOnly := p.Settings.StepPairing
	outcomesOnly.LabelWeight = 0
	_, err := p.stepDPO(ctx, "-outcomes", trees, outcomesOnly)
	if errors.Is(err, prm.ErrNoPairs) {
		p.note("the trees give no outcome-only pairs, so that baseline is missing")
		return nil
	}
	if err != nil {
		return err
	}
	return measure("outcome-only pairs", "dpo-outcomes-test", rag.MultiStep)
}

// gatherQuestions makes the index and the questions, where they are not given.
func gatherQuestions(ctx context.Context, p *Pipeline) error {
	s := &p.Settings
	if err := s.checkQuestions(ctx); err != nil {
		return err
	}
	release, err := p.claim(ctx)
	if err != nil {
		return err
	}
	defer release()
	if !s.Retrieving.Retrieves() {
		documents, err := s.documents(ctx)
		if err != nil {
			return err
		}
		s.Retrieving.Index = p.path("index")
		if err := (stage.Index{Documents: documents, Out: s.Retrieving.Index, Chunking: s.Cutting}).Run(ctx); err != nil {
			return err
		}
	}
	if s.Data != "" {
		return nil
	}
	write := stage.Questions{Index: s.Retrieving.Index, Count: s.Questions, Teacher: s.Teaching, Output: p.output("questions"), Seed: s.Seed}
	s.Data = write.Output.Out
	return p.stage(ctx, "questions", sampledProblems, func() error { return write.Run(ctx, p.machine) })
}

// checkQuestions says at the start what the questions' file lacks.
func (r Run) checkQuestions(ctx context.Context) error {
	if r.Data == "" {
		return nil
	}
	questions, _, err := data.Read(ctx, r.input(), rag.ParseQuestion)
	switch {
	case err != nil:
		return err
	case !r.Retrieving.Retrieves() && len(r.Documents) == 0 && !rag.HasParagraphs(questions[0].Row):
		return input.Errorf("%s has no paragraphs to search; pass --documents, --index or --retriever", r.Data)
	case r.Teaching.Teacher == "" && !slices.ContainsFunc(questions, func(q rag.Question) bool { return q.Facts != nil }):
		return input.Errorf("%s has no supporting facts to label steps by; pass --teacher, which can judge them without", r.Data)
	}
	return nil
}

// documents is --documents, or else the questions' own files.
func (r Run) documents(ctx context.Context) (paths []string, err error) {
	if len(r.Documents) > 0 {
		return r.Documents, nil
	}
	for _, name := range []string{r.Data, r.EvalData} {
		if name == "" {
			continue
		}
		path, err := data.Input{Data: name}.Path(ctx)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func hasFacts(problem data.Problem) bool {
	question, _ := rag.ParseQuestion(problem.Row) // a bad row was refused at the start
	return question.Facts != nil
}

// trajectoriesFromFacts builds what SFT trains on.
func trajectoriesFromFacts(ctx context.Context, p *Pipeline) (string, error) {
	build := stage.Sample{Input: data.Input{Data: p.path(demonstratedFile)}, Output: p.output("facts"), Retrieval: p.Settings.Retrieving, Draw: "facts"}
	_, err := p.sample(ctx, "facts", demonstratedProblems, build)
	return build.Output.Out, err
}
