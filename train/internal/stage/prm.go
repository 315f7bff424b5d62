package stage

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/hub"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/model"
	"fullstep/prm"
	"fullstep/train/loop"
)

// PRM trains a step reward model on labelled solutions.
type PRM struct {
	Trainer
	EvalData string `free:"" placeholder:"FILE" help:"Labelled solutions to other problems (default: a tenth of --data's problems, if it has 20)."`
	RewardDesign
}

// RewardDesign is the choices that make a reward model.
type RewardDesign struct {
	Head  string `enum:"likelihood,plain" default:"likelihood" help:"likelihood adds the solution's log-probability so far to the head's logit; plain does not."`
	Folds int    `min:"1" default:"1" help:"Train this many models, so that score gives each problem one that never saw it."`
}

var prmDefaults = defaults{
	lora:       Schedule{LR: 1e-4, BatchSize: 16},
	allWeights: Schedule{LR: 1e-5, BatchSize: 16},
}

const (
	rewardFormat = 1
	rewardFile   = "results.json"
)

// RewardReport is a reward model's AUC within held-out problems; see prm.AUC.
type RewardReport struct {
	Format    int     `json:"format"`
	Folds     int     `json:"folds"`
	Problems  int     `json:"problems"` // those with both a right and a wrong sample; with none the AUCs mean nothing
	AUCBefore float64 `json:"auc_before"`
	AUC       float64 `json:"auc"`
}

// labelled is a solution with a label for each step.
type labelled struct {
	data.Solution
	labels  []float64
	example loop.Example
}

func parseLabelled(row data.Row) (l labelled, err error) {
	if l.Solution, err = data.ParseSolution(row); err == nil {
		l.labels, err = data.ParseLabels(row, len(l.Response.Steps))
	}
	return l, err
}

// foldOf assigns a problem to one of several folds, by its prompt alone.
func foldOf(prompt data.Prompt, folds int) int {
	id, _ := strconv.ParseUint(ProblemID(prompt), 16, 64)
	return int(id % uint64(folds))
}

func foldDir(dir string, fold int) string { return filepath.Join(dir, fmt.Sprintf("fold-%d", fold)) }

// Run trains, and leaves the model in Out/final, or one in Out/fold-N/final for each fold.
func (s PRM) Run(ctx context.Context, machine *Machine) (report RewardReport, err error) {
	solutions, digest, err := ReadAs(s.Input, parseLabelled)
	if err != nil {
		return report, err
	}
	heldOut, heldOutDigest := []labelled(nil), "none"
	if s.EvalData != "" {
		if heldOut, heldOutDigest, err = ReadAs(Input{Data: s.EvalData}, parseLabelled); err != nil {
			return report, err
		}
	}
	source, err := s.locate(ctx, hub.WithWeights)
	if err != nil {
		return report, err
	}
	if err := s.resolve(source, prmDefaults); err != nil {
		return report, err
	}
	if solutions, err = s.prepare(source, solutions); err != nil {
		return report, err
	}
	if heldOut, err = s.prepare(source, heldOut); err != nil {
		return report, err
	}

	c := course{verb: "prm", source: source, digest: digest, facts: facts{"eval-data": heldOutDigest}, head: model.Head(s.Head), objective: loop.StepLabels()}
	if s.Folds > 1 {
		report, err = s.trainFolds(ctx, machine, c, solutions, heldOut)
	} else {
		const fewestProblems, parts = 20, 10
		if s.EvalData == "" && len(byProblem(solutions, promptOfLabelled)) >= fewestProblems {
			heldOut, solutions = partition(solutions, func(l labelled) bool { return foldOf(l.Prompt, parts) == 0 })
		}
		report, err = s.trainOne(ctx, machine, c, solutions, heldOut)
	}
	if err == nil {
		report.announce()
	}
	return report, err
}

func promptOfLabelled(l labelled) data.Prompt { return l.Prompt }

// prepare encodes the solutions. One that was sampled twice would only be memorised twice as fast.
func (s PRM) prepare(source *located, solutions []labelled) (kept []labelled, err error) {
	var dropped tally
	seen, repeats := map[string]bool{}, 0
	for _, solution := range solutions {
		key := fmt.Sprintf("%q %q %v", solution.Prompt.Key(), solution.Response.Steps, solution.labels)
		if seen[key] {
			repeats++
			continue
		}
		seen[key] = true
		example, err := s.encode(source, solution.Row, &dropped, solution.Prompt, solution.Response)
		if err != nil {
			return nil, err
		} else if example != nil {
			example.Targets[0].Labels, solution.example = solution.labels, *example
			kept = append(kept, solution)
		}
	}
	if repeats > 0 {
		progress.Printf("prm: %d of %d rows repeat an earlier one, and count once", repeats, len(solutions))
	}
	if len(solutions) == 0 {
		return nil, nil
	}
	return kept, dropped.report(len(seen))
}

func (s PRM) trainOne(ctx context.Context, machine *Machine, c course, solutions, heldOut []labelled) (report RewardReport, err error) {
	var labels []float64
	for _, solution := range solutions {
		c.examples, labels = append(c.examples, solution.example), append(labels, solution.labels...)
	}
	if len(labels) == 0 || slices.Min(labels) == slices.Max(labels) {
		return report, input.Errorf("%s: all %d labels to train on are the same, so there is nothing to learn; "+
			"sample more solutions, use problems that the model sometimes solves, or lower --folds", s.Data, len(labels))
	}
	path := filepath.Join(s.Out, rewardFile)
	c.stage, report = &s, RewardReport{Format: rewardFormat, Folds: 1}
	c.before = func(m *model.Model, settings loop.Settings) (err error) {
		report.AUCBefore, _, err = heldOutAUC(ctx, m, heldOut, settings.MicroBatchTokens)
		return err
	}
	c.after = func(m *model.Model, settings loop.Settings) (err error) {
		if report.AUC, report.Problems, err = heldOutAUC(ctx, m, heldOut, settings.MicroBatchTokens); err != nil {
			return err
		}
		return disk.WriteJSON(path, report)
	}
	if err := s.train(ctx, machine, c); err != nil {
		return report, err
	}
	err = disk.ReadJSON(path, &report)
	return report, err
}

// trainFolds judges each fold's model on the fold that it did not see, and on heldOut.
func (s PRM) trainFolds(ctx context.Context, machine *Machine, c course, solutions, heldOut []labelled) (RewardReport, error) {
	total := RewardReport{Format: rewardFormat, Folds: s.Folds}
	_, release, err := claim(s.Out, newRecord(&s.RewardDesign, facts{"verb": "prm"}))
	if err != nil {
		return total, err
	}
	defer release()
	for fold := range s.Folds {
		one := s
		one.Out = foldDir(s.Out, fold)
		unseen, seen := partition(solutions, func(l labelled) bool { return foldOf(l.Prompt, s.Folds) == fold })
		report, err := one.trainOne(ctx, machine, c, seen, append(unseen, heldOut...))
		if err != nil {
			return total, err
		}
		total.Problems += report.Problems
		share := float64(report.Problems) / float64(max(1, total.Problems))
		total.AUC += share * (report.AUC - total.AUC)
		total.AUCBefore += share * (report.AUCBefore - total.AUCBefore)
	}
	return total, disk.WriteJSON(filepath.Join(s.Out, rewardFile), total)
}

// heldOutAUC takes a solution's last label as its outcome. Stand-ins are left out: telling a
// person's writing from a model's is no measure of checking steps.
func heldOutAUC(ctx context.Context, m *model.Model, solutions []labelled, treeSize int) (auc float64, problems int, err error) {
	_, solutions = partition(solutions, func(l labelled) bool { return l.Row.Has(standInColumn) })
	groups := byProblem(solutions, promptOfLabelled)
	var examples []data.Example
	for _, solution := range slices.Concat(groups...) {
		examples = append(examples, solution.example.Rows)
	}
	bar := progress.Start("validate", "solutions", len(examples))
	defer bar.Done()
	outputs, err := evaluate(ctx, m, examples, treeSize, bar)
	if err != nil {
		return 0, 0, err
	}
	candidates := make([][]prm.Candidate, len(groups))
	for g, group := range groups {
		for _, solution := range group {
			candidates[g] = append(candidates[g], prm.Candidate{Text: solution.Response.Text(),
				Correct: solution.labels[len(solution.labels)-1] >= 0.5, Rewards: prm.Rewards(outputs[0][0].StepLogits)})
			outputs = outputs[1:]
		}
	}
	auc, problems = prm.AUC(candidates)
	return auc, problems, nil
}

func (r RewardReport) announce() {
	if r.Problems > 0 {
		progress.Printf("prm: AUC within %d held-out problems is %.3f, from %.3f before training", r.Problems, r.AUC, r.AUCBefore)
	}
	if concern := r.Concern(); concern != "" {
		progress.Warnf("%s", concern)
	}
}

// Concern says what is wrong with the reward model, or "" if nothing is known to be.
func (r RewardReport) Concern() string {
	const nearChance = 0.55
	switch {
	case r.Problems == 0:
		return "the reward model is unchecked: no held-out problem has both a right and a wrong sample"
	case r.AUC < nearChance:
		return fmt.Sprintf("the reward model is no better than chance (AUC %.3f), so its step weights are noise; sample more problems", r.AUC)
	case r.AUC < r.AUCBefore:
		return fmt.Sprintf("training hurt the reward model: its AUC fell from %.3f to %.3f; lower its rate, or sample more problems", r.AUCBefore, r.AUC)
	}
	return ""
}

func partition[T any](all []T, test func(T) bool) (passed, failed []T) {
	for _, element := range all {
		if test(element) {
			passed = append(passed, element)
		} else {
			failed = append(failed, element)
		}
	}
	return passed, failed
}
