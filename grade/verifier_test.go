package grade_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
)

func sampleOf(gold, text string) data.Sample {
	problem := data.Problem{Row: data.NewRow().With("question", "q"), Answer: gold}
	return problem.Sample(data.Response{Steps: []string{text}, Finished: true})
}

// cannedVerifier gives the same verdicts whatever it is shown.
type cannedVerifier []data.Verdict

func (cannedVerifier) ID() string { return "canned" }

func (v cannedVerifier) Verify(context.Context, []data.Sample) ([]data.Verdict, error) { return v, nil }

func TestAVerifierSeesOnlyFinishedSamplesWithAnAnswerAndNoVerdict(t *testing.T) {
	samples := []data.Sample{sampleOf("1", "truncated"), sampleOf("", "unknown"), sampleOf("1", "verified"), sampleOf("1", "fresh")}
	samples[0].Response.Finished = false
	samples[2].Verdict = &data.Verdict{Reward: -1}
	var seen []string
	verifier := grade.Func("partial credit", func(s data.Sample) data.Verdict {
		seen = append(seen, s.Response.Text())
		return data.Verdict{Correct: true, Reward: 0.5}
	})
	require.NoError(t, grade.Verify(t.Context(), verifier, samples[:1], samples[1:]))
	assert.Equal(t, []string{"fresh"}, seen)
	for i, want := range []data.Verdict{{}, {Ungraded: true, Unscored: true}, {Reward: -1}, {Correct: true, Reward: 0.5}} {
		assert.Equal(t, &want, samples[i].Verdict)
	}
}

func TestAVerifierMustGiveOneFiniteVerdictForEachSample(t *testing.T) {
	for want, verifier := range map[string]cannedVerifier{
		"0 verdicts for 1": {},
		"2 verdicts for 1": {{}, {}},
		"reward NaN":       {{Reward: math.NaN()}},
		"reward -Inf":      {{Reward: math.Inf(-1)}},
	} {
		assert.ErrorContains(t, grade.Verify(t.Context(), verifier, []data.Sample{sampleOf("1", "1")}), want)
	}
}

func TestMathReadsTheStepsThatARolloutContinuedFrom(t *testing.T) {
	samples := []data.Sample{sampleOf("4", " Done.")}
	samples[0].Response.Prefix = `So \boxed{4}.`
	require.NoError(t, grade.Verify(t.Context(), grade.Math, samples))
	assert.Equal(t, &data.Verdict{Correct: true, Reward: 1}, samples[0].Verdict)
}

func TestWithoutAMarkedAnswerOnlyAnotherVerifiersTaskVotesForTheText(t *testing.T) {
	words := sampleOf("", " some words\n").Response
	assert.Empty(t, grade.FinalAnswer(grade.Math, words))
	assert.Equal(t, "some words", grade.FinalAnswer(cannedVerifier{}, words))
	assert.Empty(t, grade.FinalAnswer(grade.Math, data.Response{Steps: []string{"#### 4"}}), "it is truncated")
}

func TestACustomVerifierOutranksACommand(t *testing.T) {
	assert.Same(t, grade.Math, open(t, grade.Grading{}))
	assert.Equal(t, []string{"true"}, grade.Commands(open(t, grade.Grading{Grader: "true"})))
	both := grade.Grading{Grader: "true", Custom: cannedVerifier{}}
	assert.Equal(t, "canned", open(t, both).ID())
	assert.Equal(t, "canned", both.Resolved().Grader)
}

func TestANilVerifierIsMath(t *testing.T) {
	samples := []data.Sample{sampleOf("0.5", "#### 1/2")}
	require.NoError(t, grade.Verify(t.Context(), nil, samples))
	assert.True(t, samples[0].Correct())
	assert.Empty(t, grade.FinalAnswer(nil, sampleOf("", "some words").Response))
}

func TestUnmarkedCodeVotesForItsTextAndNotItsLastNumber(t *testing.T) {
	code := sampleOf("", "return x - 1").Response
	assert.Equal(t, "return x - 1", grade.FinalAnswer(cannedVerifier{}, code))
	assert.Equal(t, "1", grade.FinalAnswer(open(t, rewarding("accuracy", "repetition")), code))
}
