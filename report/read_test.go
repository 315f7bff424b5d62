package report_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/lists"
	"fullstep/report"
)

func writeFile(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func readPage(t *testing.T, options report.Options, paths ...string) report.Page {
	t.Helper()
	page, err := report.Read(t.Context(), paths, options)
	require.NoError(t, err)
	return page
}

func TestAnUnfinishedRunIsReadWithItsOwnGamma(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "stage.json", `{}`)
	writeFile(t, dir, "sft/metrics.jsonl", `{"step":1,"loss":3,"uncharted":1}`+"\n")
	writeFile(t, dir, "dpo/metrics.jsonl", `{"step":1,"loss":0.7}`+"\n"+`{"step":2,"loss":0.6}`+"\n"+`{"step":3,"lo`)
	writeFile(t, dir, "dpo/stage.json", fmt.Sprintf(`{"fixed":{"gamma":"%v"}}`, math.Log(3)))
	writeFile(t, dir, "pairs/rows.jsonl", `{"prompt":"q","chosen":"a\nb","rejected":"c\nd","chosen_step_rewards":[0,1],"rejected_step_rewards":[0,1]}`)
	page := readPage(t, report.DefaultOptions(), dir)

	assert.Equal(t, []report.Chart{
		{Title: "sft loss", Across: "step", Caption: "The training loss.", Lines: []report.Line{{Name: dir, Points: []report.Point{{X: 1, Y: 3}}}}},
		{Title: "dpo loss", Across: "step", Caption: "The training loss.", Lines: []report.Line{{Name: dir, Points: []report.Point{{X: 1, Y: 0.7}, {X: 2, Y: 0.6}}}}},
	}, page.Charts)
	require.Len(t, page.Scored, 1)
	sides := page.Scored[0].Problems[0].Solutions
	assert.InDelta(t, 3, *sides[0].Steps[1].Weight / *sides[0].Steps[0].Weight, 1e-9, "a good chosen step weighs e^γ times a bad one")
	assert.InDelta(t, 3, *sides[1].Steps[0].Weight / *sides[1].Steps[1].Weight, 1e-9, "and a bad rejected step e^γ times a good one")
}

func TestScoredSolutionsAreReadUpToTheLimit(t *testing.T) {
	path := writeFile(t, t.TempDir(), "rows.jsonl", `{"question":"q","completions":["a"],"step_rewards":null}
{"question":"q","completions":["b"],"step_rewards":[0.25],"correct":false}
{"question":"q","completions":["c"],"step_rewards":[1],"correct":true}`)
	problems := readPage(t, report.Options{Limit: 2}, path).Scored[0].Problems
	require.Len(t, problems, 1)
	require.Len(t, problems[0].Solutions, 2)
	assert.Equal(t, report.Solution{Name: "ungraded", Verdict: "ungraded", Steps: []report.Step{{Text: "a"}}}, problems[0].Solutions[0])
	assert.Equal(t, report.Solution{Name: "wrong", Verdict: "wrong", Steps: []report.Step{{Text: "b", Reward: new(0.25)}}}, problems[0].Solutions[1])
}

func TestAFinishedRunHasItsVerdictItsChangesAndItsRoundsOnOneCurve(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "stage.json", `{}`)
	writeFile(t, dir, "results.json", `{"summary": {"verdict": "Better.", "mended": 1}, "final": {"stage": "rft"}, "models": [
		{"stage": "base", "kept": true, "validation": {"accuracy": {"value": 0.25, "low": 0, "high": 0.5}}},
		{"stage": "rft", "kept": true, "validation": {"accuracy": {"value": 0.5, "low": 0.25, "high": 1}}}]}`)
	writeFile(t, dir, "changes.jsonl", `{"question":"q","answer":2,"completion":"3","correct":false}
{"question":"q","answer":2,"completion":"2","correct":true,"step_rewards":[0.75]}`)
	for round, reward := range map[string]int{"round-2": 1, "round-10": 2} {
		writeFile(t, dir, round+"/rft/metrics.jsonl", fmt.Sprintf(`{"step":3,"reward":%d}`+"\n", reward))
	}
	writeFile(t, dir, "pairs/rows.jsonl", `{"prompt":"q","stand_in":true,"chosen":"a","rejected":"b","chosen_step_rewards":[1],"rejected_step_rewards":[0]}
{"prompt":"q","stand_in":true,"chosen":"a","rejected":"c","chosen_step_rewards":[1],"rejected_step_rewards":[0]}`)
	page := readPage(t, report.DefaultOptions(), dir)

	assert.Equal(t, []report.Point{{X: 3, Y: 1}, {X: 6, Y: 2}}, page.Charts[0].Lines[0].Points)
	names := lists.Map(page.Scored[0].Problems[0].Solutions, func(s report.Solution) string { return s.Name })
	assert.Equal(t, []string{"chosen, the reference solution", "rejected", "rejected"}, names)
	var html strings.Builder
	require.NoError(t, page.Write(&html))
	assert.Regexp(t, `(?s)Better\..*<line x1="150" x2="280".*<circle cx="215".*the result.*mended</span> q.*before: wrong.*after: right.*0\.75.*Curves`, html.String())
}

func TestASummaryAndATraceAreToldApart(t *testing.T) {
	dir := t.TempDir()
	summary := writeFile(t, dir, "eval.json", `{"strategy":"beam","problems":4,"tokens":100,"accuracy":{"value":0.5,"low":0.15,"high":0.85}}`)
	trace := writeFile(t, dir, "trace.jsonl", `{"question":"q","answer":"4","completion":"#### 4","tree":{"format":1,"nodes":[{"parent":-1,"solution":"#### 4"}]}}`)
	page := readPage(t, report.DefaultOptions(), summary, trace)
	assert.Equal(t, []report.Accuracy{{Run: summary, Stage: "beam", Test: "50.0% (15.0 to 85.0)"}}, page.Accuracies)
	assert.Equal(t, []report.Line{{Name: "beam", Points: []report.Point{{X: 100 / 4, Y: 50}}}}, page.Charts[0].Lines)
	require.Len(t, page.Traces, 1)
	assert.True(t, page.Traces[0].Searches[0].Right)
}

func TestWhatCannotBeDrawnIsRefusedByName(t *testing.T) {
	dir, run := t.TempDir(), t.TempDir()
	writeFile(t, run, "stage.json", `{}`)
	writeFile(t, run, "metrics.jsonl", "{}\nnonsense\n")
	for path, want := range map[string]string{
		dir:                                  "not a run's folder",
		run:                                  "metrics.jsonl:2",
		"-":                                  "not a plain file",
		filepath.Join(dir, "absent.jsonl"):   "absent.jsonl",
		writeFile(t, dir, "empty.jsonl", ""): "empty.jsonl",
		writeFile(t, dir, "plain.jsonl", `{"question":"q"}`): "plain.jsonl:1: there is no",
	} {
		_, err := report.Read(t.Context(), []string{path}, report.DefaultOptions())
		assert.ErrorContains(t, err, want)
	}
	_, err := report.Read(t.Context(), nil, report.Options{})
	assert.ErrorContains(t, err, "--limit")
}
