// Package recipe chains stages into whole methods: problems in, tuned model out.
//
// [Run] is the settings of the verb run. It holds out validation and test problems, measures the model,
// runs SFT on any reference solutions, and hands a [Pipeline] to a [Recipe]. After that it saves the
// model that did best on validation, with a report.
//
// A recipe is a plain sequence of calls on the pipeline, such as Sample, TrainRewardModel and DPO. Every
// stage keeps its own folder and resumes by itself, so run again, a recipe passes over what is finished,
// and redoes only what a changed setting affects. Each built-in recipe is a file:
//
//	full_step_dpo.go   math_shepherd.go   llama_berry.go   pro_step.go   baselines.go
package recipe

import (
	"context"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/settings"
	"fullstep/prm"
	"fullstep/train/rl"
)

// Recipe is a method: one choice of --recipe.
type Recipe struct {
	Name string
	Help string // a phrase for --help

	// Configure, if not nil, refuses settings that do not suit the recipe, and replaces defaults with its own.
	Configure func(*Run) error

	// Train runs the stages that come after SFT. The last one to train the policy gives the round's model.
	Train func(context.Context, *Pipeline) error

	// Online, if not nil, is the algorithm of the rounds that follow Train, which may then be nil. It learns from
	// the verifier's rewards. Those rounds adapt to validation accuracy and to --time-budget; see rounds.go.
	Online func(Run) rl.Algorithm

	Repeats  bool // --rounds may call Train again, on the last round's model
	OnPolicy bool // it calls Pipeline.RL, which holds a reference and a reward model beside the policy

	reads     func(Run) []string                             // the groups of flags, and single flags, that it reads besides commonGroups; nil for any
	stages    func(p *Pipeline, problems int) []plannedStage // those of Train; nil makes it one stage of the plan
	retrieval *retrievalHooks                                // nil unless its problems are answered by searching
}

// retrievalHooks is what a recipe with retrieval does otherwise before Train.
type retrievalHooks struct {
	gather           func(context.Context, *Pipeline) error // makes the index and the questions
	hasDemonstration func(data.Problem) bool
	demonstrations   func(context.Context, *Pipeline) (rows string, err error)
}

// Recipes lists the built-in recipes. The first is the default.
func Recipes() []Recipe {
	return []Recipe{fullStepDPO(), mathShepherd(), llamaBerry(), proStep(), rejectionFineTuning(), grpo()}
}

// recipe is Custom, or else the built-in one that Recipe names.
func (r Run) recipe() (Recipe, error) {
	if r.Custom == nil {
		return settings.Find("recipe", r.Recipe, Recipes(), func(r Recipe) string { return r.Name })
	}
	if r.Custom.Name == "" || r.Custom.Train == nil && r.Custom.Online == nil {
		return Recipe{}, input.Errorf("the recipe %q lacks a Name or Train; set both", r.Custom.Name)
	}
	return *r.Custom, nil
}

// requireScores refuses a kind of reward model that only compares.
func (r Run) requireScores() (prm.Kind, error) {
	kind, err := prm.FindKind(r.Design.Kind)
	if err == nil && kind.Compares {
		err = input.Errorf("--kind %s gives no scores, which %s needs; use --recipe llama-berry", kind.Name, r.Recipe)
	}
	return kind, err
}

// requireStepScores also refuses one that scores only whole solutions.
func (r Run) requireStepScores(remedy string) error {
	kind, err := r.requireScores()
	if err == nil && !kind.ScoresSteps {
		err = input.Errorf("--kind %s would weight all steps alike; %s", kind.Name, remedy)
	}
	return err
}
