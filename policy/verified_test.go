package policy_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/lists"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
)

// sampleScripts samples each script, which is a problem's question with its samples between bars. The gold answer is 1.
func sampleScripts(t *testing.T, sampler policy.Sampler, worked string, scripts ...string) [][]data.Sample {
	sampler.Policy, _ = testpolicy.New(t, func(request policy.Request, n int) string {
		return strings.Split(request.Problem.Prompt.Question, "|")[n]
	})
	sampler.Steps = data.LineSteps
	var problems []data.Problem
	for _, script := range scripts {
		problem := testpolicy.Problem(script, "1")
		problem.Worked = worked
		problems = append(problems, problem)
	}
	requests, err := sampler.Policy.Requests(problems, sampler.Decoding, 0)
	require.NoError(t, err)
	groups, err := sampler.Sample(t.Context(), requests)
	require.NoError(t, err)
	return groups
}

func TestSamplesAreCutAndVerifiedAndATruncatedOneIsWrong(t *testing.T) {
	sampler := policy.Sampler{Decoding: decodingOf(3), Verifier: grade.Math}
	group := sampleScripts(t, sampler, "", "so\n#### 1|#### 2|#### 1"+testpolicy.Truncated)[0]
	assert.Equal(t, []string{"so\n", "#### 1"}, group[0].Response.Steps)
	assert.Equal(t, []bool{true, false, false}, lists.Map(group, data.Sample.Correct))
	assert.Equal(t, policy.SampleCounts{Solutions: 3, Correct: 1, Truncated: 1}, policy.CountSamples(group))
}

func TestOnlyAProblemWithBothOutcomesGetsMoreThanItsFirstSamples(t *testing.T) {
	verified := 0
	verifier := grade.Func("counting", func(s data.Sample) data.Verdict {
		verified++
		return data.BinaryVerdict(s.Response.Text() == s.Answer)
	})
	groups := sampleScripts(t, policy.Sampler{Decoding: decodingOf(4), Verifier: verifier, FirstSamples: 2}, "", "1|1|2|2", "2|3|1|1", "2|1|3|1")
	assert.Equal(t, [][]string{{"1", "1"}, {"2", "3"}, {"2", "1", "3", "1"}}, lists.Map(groups, textsOf))
	assert.Equal(t, 8, verified, "each sample is verified once")
}

func TestTheReferenceSolutionIsAddedOnlyWhereNoSampleIsRight(t *testing.T) {
	const worked = "Think.\nThe answer is: 1"
	sampler := policy.Sampler{Decoding: decodingOf(2), Verifier: grade.Math}
	assert.Len(t, sampleScripts(t, sampler, worked, "2|3")[0], 2, "it was not asked for")
	sampler.Fallback = true
	assert.Len(t, sampleScripts(t, sampler, "", "2|3")[0], 2, "there is none")

	groups := sampleScripts(t, sampler, worked, "2|1", "2|3")
	assert.Len(t, groups[0], 2)
	assert.Equal(t, policy.SampleCounts{Solutions: 2, Fallbacks: 1}, policy.CountSamples(groups[1]))
	assert.True(t, groups[1][2].Correct())
	assert.Equal(t, []string{"Think.\n", "The answer is: 1"}, groups[1][2].Response.Steps)
}

func TestAnUnsolvedProblemsSamplesDoubleUntilOneIsRight(t *testing.T) {
	sampler := policy.Sampler{Decoding: decodingOf(2), Verifier: grade.Math, MaxSamples: 7}
	groups := sampleScripts(t, sampler, "", "1|1", "2|1", "2|3|1|4", "2|3|4|5|6|7|8")
	assert.Equal(t, []int{2, 2, 4, 7}, lists.Map(groups, func(group []data.Sample) int { return len(group) }))
}
