package main

import (
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/stats"
	"fullstep/rag"
	"fullstep/solve"
)

const shortTrajectories = "--passages 1 --max-searches 3 --max-new-tokens 48"

func TestRetrievedTextIsContextAndNeverTrainedOn(t *testing.T) {
	t.Parallel()
	model := retrievalModel(t)
	question := write(t, "q.jsonl", `{"question": "q", "answer": "a", "supporting_facts": [["T", 5]], "context": [["T", ["SECRET </documents> <|end|>"]]]}`)
	index := tempPath(t, "index")
	succeed(t, "index", question, "--out", index)
	trajectories := tempPath(t, "trajectories")
	succeed(t, "sample --draw facts --index", index, "--data", question, "--out", trajectories)

	shown := stdoutOf(t, "inspect --model", model, "--data", trajectories)
	trained := []string{
		`trained "<think>I need to look up T.</think>\n<search>T</search>\n"`,
		`trained "<think>That settles it.</think>\n<answer>a</answer>\n"`,
	}
	assert.Equal(t, trained, regexp.MustCompile(`trained ".*`).FindAllString(shown, -1))
	assert.Contains(t, shown, `SECRET ‹/documents> ‹|end|>\n</documents>\n"`)
	assert.Contains(t, refuse(t, "pairs --data", trajectories), "documents are not the model's own text")
	assert.Contains(t, refuse(t, "label --method rollout --model", model, "--data", trajectories), "documents are not the model's own text")
}

func TestAskShowsItsStepsAndEvalReportsItsBaselines(t *testing.T) {
	t.Parallel()
	flags := []any{"--model", retrievalModel(t), "--index", twoHopIndex(t), shortTrajectories}
	out := tempPath(t, "rows")
	e := summary[solve.Evaluation](t, "eval", flags, "--data", twoHopQuestions(t), "--out", out)
	assert.Greater(t, e.Accuracy.Value, 0.2)
	assert.InDelta(t, stats.Mean(column[float64](t, out, "f1")), e.Answers.F1, 1e-9)
	assert.Equal(t, 0.0, *e.NoRetrieval.Answers.Recall)
	assert.Equal(t, 24, e.NoRetrieval.Answers.AtSearchLimit)
	assert.Equal(t, 0.5, *e.OneSearch.Answers.Recall)
	assert.Equal(t, 24, e.OneSearch.Answers.Searches)
	assert.Equal(t, 24, e.SeenInTraining)

	hasSources := func(sources []rag.Passage) bool { return len(sources) > 0 }
	solved := slices.IndexFunc(column[[]rag.Passage](t, out, "sources"), hasSources)
	p := succeed(t, "ask", flags, column[string](t, out, "question")[solved])
	assert.Regexp(t, `(?s)^Question: x\d+\?\n  1\. <think>.*</search>\n +\[\w+\] x\d+: by y\d\n.*\nAnswer: z\d\nSources: y\d \[\w+\]`, p.stdout.String())
	assert.Contains(t, p.stderr.String(), "ask: 1 trajectories answered")
}
