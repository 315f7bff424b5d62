package solve_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/solve"
)

// emptyIndex finds nothing.
type emptyIndex struct{}

func (emptyIndex) Retrieve(_ context.Context, queries []string, _ int) ([][]rag.Passage, error) {
	return make([][]rag.Passage, len(queries)), nil
}

// answererOf searches once, and then gives three different answers.
func answererOf(t *testing.T, strategy string, scorer prm.Scorer) *solve.Answerer {
	p, _ := testpolicy.New(t, func(request policy.Request, n int) string {
		if request.Prefix == "" {
			return "<search>capital"
		}
		return "<answer>" + []string{"Lyon", "Paris France", "paris", "Paris"}[n]
	})
	environment := rag.Environment{Retriever: emptyIndex{}, Passages: 1, MaxSearches: 2}
	return &solve.Answerer{
		Strategy: strategy,
		Mode:     rag.MultiStep,
		Scorer:   scorer,
		Sampler:  rag.Sampler{Policy: p, Environment: environment, Decoding: configOf("", 4).Decoding},
	}
}

func TestAnAnswererSelectsATrajectoryAndReportsItsF1(t *testing.T) {
	likesFrance := testpolicy.Scorer(func(step string) float64 {
		if strings.Contains(step, "<answer>") && !strings.Contains(step, "France") {
			return 0.1
		}
		return 0.9
	})
	question, err := rag.ParseQuestion(testpolicy.Problem("Capital?", "Paris").Row)
	require.NoError(t, err)
	for _, c := range []struct {
		answerer     *solve.Answerer
		answer       string
		accuracy, f1 float64
	}{
		{answererOf(t, solve.Auto, nil), "Lyon", 0, 0},
		{answererOf(t, "vote", nil), "paris", 1, 1},
		{answererOf(t, solve.Auto, likesFrance), "Paris France", 0, 2.0 / 3}, // precision ½, recall 1
	} {
		require.NoError(t, c.answerer.Prepare())
		rows, err := c.answerer.Answer(t.Context(), []rag.Question{question}, "")
		require.NoError(t, err)
		assert.Equal(t, c.answer, column[string](t, rows[0], "final_answer"))
		e, err := c.answerer.Evaluate(rows)
		require.NoError(t, err)
		assert.Equal(t, c.accuracy, e.Accuracy.Value)
		assert.InDelta(t, c.f1, e.Answers.F1, 1e-12)
		assert.Equal(t, solve.Endings{Answered: 1, Searches: 1, EmptySearches: 1}, e.Answers.Endings)
	}
}

func TestAnAnswererRefusesWhatItCannotDo(t *testing.T) {
	for strategy, want := range map[string]string{"": "--strategy", "beam": "cannot search", "borda": "cannot search", "best-of-n": "--reward-model"} {
		assert.ErrorContains(t, answererOf(t, strategy, nil).Prepare(), want)
	}
	_, err := new(solve.Answerer).Answer(t.Context(), nil, "")
	assert.ErrorContains(t, err, "call Prepare")
}

func TestAnAnswererThatFailedToPrepareDoesNotAnswer(t *testing.T) {
	answerer := answererOf(t, "best-of-n", nil)
	require.Error(t, answerer.Prepare())
	_, err := answerer.Answer(t.Context(), nil, "")
	assert.ErrorContains(t, err, "call Prepare")
}
