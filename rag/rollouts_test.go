package rag_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/lists"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/rag"
)

// echoIndex finds one passage, whose text is the query.
type echoIndex struct{}

func (echoIndex) Retrieve(_ context.Context, queries []string, _ int) ([][]rag.Passage, error) {
	return lists.Map(queries, func(query string) []rag.Passage { return []rag.Passage{{ID: "1", Text: query}} }), nil
}

func samplerOf(t *testing.T, write func(policy.Request, int) string) (rag.Sampler, *testpolicy.Generator) {
	p, generator := testpolicy.New(t, write)
	decoding := policy.DefaultDecoding()
	decoding.Samples = 2
	environment := rag.Environment{Retriever: echoIndex{}, Passages: 1, MaxSearches: 2}
	return rag.Sampler{Policy: p, Environment: environment, Decoding: decoding}, generator
}

func questionsOf(t *testing.T, texts ...string) []rag.Question {
	questions, err := lists.MapErr(texts, func(text string) (rag.Question, error) {
		return rag.ParseQuestion(testpolicy.Problem(text, "Paris").Row)
	})
	require.NoError(t, err)
	return questions
}

// searchUntilStopped answers, with its question, only when the answer is opened for it.
func searchUntilStopped(request policy.Request, _ int) string {
	if strings.HasSuffix(request.Prefix, "<answer>") {
		return request.Problem.Prompt.Question
	}
	return "<search>more"
}

func TestEachModeAllowsItsOwnSearches(t *testing.T) {
	for mode, want := range map[rag.Mode][]string{rag.MultiStep: {"more", "more", "b"}, rag.SearchOnce: {"b", "b"}, rag.NoRetrieval: {"b"}} {
		sampler, _ := samplerOf(t, searchUntilStopped)
		groups, err := sampler.RollOut(t.Context(), questionsOf(t, "a", "b"), mode, "")
		require.NoError(t, err)
		require.Len(t, groups, 2)
		require.Len(t, groups[1], 2)
		assert.Equal(t, "a", groups[0][1].Answer())
		assert.Equal(t, want, lists.Map(groups[1][0].Steps, func(s rag.Step) string { return s.Content }))
		assert.Equal(t, rag.SearchLimit, groups[1][0].Limit)
	}
	sampler, _ := samplerOf(t, searchUntilStopped)
	_, err := sampler.RollOut(t.Context(), nil, "", "")
	assert.ErrorContains(t, err, "--retrieval")
}

func TestThePolicyReadsTheDocumentsAndSavedStepsAreNotWrittenAgain(t *testing.T) {
	sampler, generator := samplerOf(t, searchUntilStopped)
	questions := questionsOf(t, "Paris")
	stateFile := filepath.Join(t.TempDir(), "state.json")
	first, err := sampler.RollOut(t.Context(), questions, rag.MultiStep, stateFile)
	require.NoError(t, err)
	assert.Equal(t, "<search>more</search>\n<documents>\nDoc 1(Title: ) more\n</documents>\n", generator.Calls[1][0].Prefix)
	assert.Equal(t, 2*len("<search>more")+len("Paris"), first[0][0].Tokens)

	again, err := sampler.RollOut(t.Context(), questions, rag.MultiStep, stateFile)
	require.NoError(t, err)
	assert.Equal(t, first, again)
	assert.Len(t, generator.Calls, 3)

	read, err := rag.ParseTrajectory(questions[0].TrajectoryRow(*first[0][0]))
	require.NoError(t, err)
	assert.Equal(t, *first[0][0], read)
}

func TestASamplerNeedsAPolicyAndARetriever(t *testing.T) {
	noPolicy, _ := samplerOf(t, searchUntilStopped)
	noRetriever := noPolicy
	noPolicy.Policy = nil
	noRetriever.Environment = rag.Environment{}
	for want, sampler := range map[string]rag.Sampler{"no policy": noPolicy, "no retriever": noRetriever} {
		_, err := sampler.RollOut(t.Context(), questionsOf(t, "q"), rag.MultiStep, "")
		assert.ErrorContains(t, err, want)
		_, err = rag.TreeSearch{Sampler: sampler, Branching: rag.DefaultBranching()}.Grow(t.Context(), questionsOf(t, "q"), "")
		assert.ErrorContains(t, err, want)
	}
}
