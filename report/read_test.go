package report_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		{Title: "sft loss", Across: "step", Lines: []report.Line{{Name: dir, Points: []report.Point{{X: 1, Y: 3}}}}},
		{Title: "dpo loss", Across: "step", Lines: []report.Line{{Name: dir, Points: []report.Point{{X: 1, Y: 0.7}, {X: 2, Y: 0.6}}}}},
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
	require.Len(t, problems, 2)
	assert.Equal(t, report.Solution{Name: "ungraded", Verdict: "ungraded", Steps: []report.Step{{Text: "a"}}}, problems[0].Solutions[0])
	assert.Equal(t, report.Solution{Name: "wrong", Verdict: "wrong", Steps: []report.Step{{Text: "b", Reward: new(0.25)}}}, problems[1].Solutions[0])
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
