package recipe

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/policy"
)

func runOf(t *testing.T, recipe string) Run {
	r := DefaultRun()
	r.Recipe = recipe
	r.Data = "problems.jsonl"
	r.Out = t.TempDir()
	return r
}

func TestEachRecipeAdaptsTheDefaults(t *testing.T) {
	type adapted struct {
		kind, labels, loss string
		fallback           bool
	}
	for recipe, wanted := range map[string]adapted{
		"full-step-dpo": {"implicit", "auto", "full-step", true},
		"math-shepherd": {"step", "rollout", "full-step", false},
		"llama-berry":   {"pairwise", "auto", "full-step", false},
		"pro-step":      {"step", "evidence", "step", false},
	} {
		p, err := newPipeline(runOf(t, recipe), nil)
		require.NoError(t, err, recipe)
		s := p.Settings
		assert.Equal(t, wanted, adapted{s.Design.Kind, s.LabelMethod, s.Preference.Loss, s.StandIn}, recipe)
	}
}

func TestPROStepsRewardModelIsGenerativeWhereATeacherWritesRationales(t *testing.T) {
	r := runOf(t, "pro-step")
	r.Teaching.Teacher = "teacher"
	p, err := newPipeline(r, nil)
	require.NoError(t, err)
	assert.Equal(t, "generative", p.Settings.Design.Kind)
}

func TestSettingsThatDoNotSuitARecipeAreRefused(t *testing.T) {
	for _, c := range []struct {
		recipe, message string
		change          func(*Run)
	}{
		{"kto", `--recipe is "kto"; use one of full-step-dpo,`, func(*Run) {}},
		{"full-step-dpo", "--out is not set", func(r *Run) { *r = Run{} }},
		{"full-step-dpo", "lacks a Name or Train", func(r *Run) { r.Custom = &Recipe{Name: "mine"} }},
		{"full-step-dpo", "gives no scores", func(r *Run) { r.Design.Kind = "pairwise" }},
		{"full-step-dpo", "would weight all steps alike", func(r *Run) { r.Design.Kind = "outcome" }},
		{"pro-step", "alike; use --kind step", func(r *Run) { r.Design.Kind = "outcome" }},
		{"full-step-dpo", "pairs whole solutions", func(r *Run) { r.Preference.Loss = "step" }},
		{"full-step-dpo", "does not search for passages", func(r *Run) { r.Retrieving.Index = "index" }},
		{"math-shepherd", "raise --ppo-samples", func(r *Run) {
			r.Reinforce = "grpo"
			r.PPOSamples = 1
		}},
		{"llama-berry", "one pairwise reward model", func(r *Run) { r.Design.Kind = "generative" }},
		{"llama-berry", "--rounds is for", func(r *Run) { r.Rounds = 2 }},
		{"math-shepherd", "--time-budget, --round-size and --max-rounds are for", func(r *Run) { r.TimeBudget = time.Hour }},
		{"math-shepherd", "--paper is for full-step-dpo", func(r *Run) { r.Paper = true }},
		{"grpo", "grpo compares a problem's samples", func(r *Run) { r.Decoding.Samples = 1 }},
		{"grpo", "leave out --generator", func(r *Run) { r.Generator = "http://127.0.0.1:1" }},
		{"pro-step", "--folds works with", func(r *Run) {
			r.Design.Kind = "generative"
			r.Design.Folds = 2
		}},
		{"pro-step", "leave out --grader", func(r *Run) { r.Grader = "true" }},
	} {
		r := runOf(t, c.recipe)
		c.change(&r)
		assert.ErrorContains(t, r.Run(t.Context(), policy.DefaultMachine()), c.message)
	}
}

func TestHeldOutProblemsDoNotDependOnTheFilesOrder(t *testing.T) {
	var rows []string
	for i := range 50 {
		rows = append(rows, fmt.Sprintf(`{"question": "%d+1?", "answer": %d}`, i, i+1))
	}
	questions := func(problems []data.Problem) []string {
		return lists.Map(problems, func(p data.Problem) string { return p.Prompt.Question })
	}
	holdOut := func() (validation, test, training []string) {
		r := runOf(t, "full-step-dpo")
		r.Data = filepath.Join(r.Out, "problems.jsonl")
		require.NoError(t, os.WriteFile(r.Data, []byte(strings.Join(rows, "\n")), 0o644))
		s, rest, err := r.holdOut(t.Context())
		require.NoError(t, err)
		return questions(s.validation), questions(s.test), questions(rest)
	}

	validation, test, training := holdOut()
	assert.Equal(t, []int{5, 5, 40}, []int{len(validation), len(test), len(training)})
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(slices.Concat(validation, test, training)))), 50)

	slices.Reverse(rows)
	rows = append(rows, rows[0])
	validationAgain, testAgain, trainingAgain := holdOut()
	assert.Equal(t, validation, validationAgain)
	assert.Equal(t, test, testAgain)
	assert.ElementsMatch(t, training, trainingAgain)
}

func TestAHeldOutProblemIsNotTrainedOnInOtherCaseOrSpacing(t *testing.T) {
	r := runOf(t, "full-step-dpo")
	r.Data = filepath.Join(r.Out, "problems.jsonl")
	r.ValidationSize, r.TestSize = 1, 1
	var rows string
	for n := range 5 {
		rows += fmt.Sprintf(`{"question": "What is %[1]d + 1?", "answer": 1}`+"\n"+`{"question": "what is %[1]d+1 ?", "answer": 1}`+"\n", n)
	}
	require.NoError(t, os.WriteFile(r.Data, []byte(rows), 0o644))
	s, training, err := r.holdOut(t.Context())
	require.NoError(t, err)
	assert.GreaterOrEqual(t, len(training), 6)
	for _, problem := range training {
		assert.NotEqual(t, s.test[0].Prompt.Normalized(), problem.Prompt.Normalized())
		assert.NotEqual(t, s.validation[0].Prompt.Normalized(), problem.Prompt.Normalized())
	}

	r.version1 = true
	_, training, err = r.holdOut(t.Context())
	require.NoError(t, err)
	assert.Len(t, training, 8, "a folder of that version keeps its split")
}

func TestAStageStaysWithinTheRunAndKeepsOffItsModel(t *testing.T) {
	r := runOf(t, "full-step-dpo")
	r.Model = filepath.Join(r.Out, "mine", "final")
	require.NoError(t, os.MkdirAll(r.Model, 0o755))
	r.Custom = &Recipe{Name: "custom", Train: func(context.Context, *Pipeline) error { return nil }}
	p, err := newPipeline(r, nil)
	require.NoError(t, err)
	for _, name := range []string{"", "..", "/elsewhere", "final"} {
		_, err := p.Sample(t.Context(), name)
		assert.ErrorContains(t, err, "a stage cannot be called", name)
	}
	assert.ErrorContains(t, p.SFT(t.Context(), "mine", "rows.jsonl"), "would replace it")
}

func TestAChangedGammaKeepsTheWeightsThatUseIt(t *testing.T) {
	for gamma, wanted := range map[float64]string{2: "drop", 0: "scaled", 5: "scaled"} {
		r := runOf(t, "full-step-dpo")
		r.Preference.Gamma = gamma
		p, err := newPipeline(r, nil)
		require.NoError(t, err)
		assert.Equal(t, wanted, p.Settings.Preference.StepWeights, gamma)
	}
}
