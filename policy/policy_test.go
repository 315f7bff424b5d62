package policy_test

import (
	"fmt"
	"io"
	"math/rand"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/quick"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
)

// counting is a policy whose samples are their own indexes.
func counting(t *testing.T) (*policy.Policy, *testpolicy.Generator) {
	return testpolicy.New(t, func(_ policy.Request, n int) string { return strconv.Itoa(n) })
}

func decodingOf(samples int) policy.Decoding {
	decoding := policy.DefaultDecoding()
	decoding.Samples = samples
	decoding.MaxNewTokens = 32
	return decoding
}

func textsOf(samples []data.Sample) []string {
	return lists.Map(samples, func(s data.Sample) string { return s.Response.Text() })
}

func TestAdaptiveGenerationGivesTheFirstSamplesOfAWholeOne(t *testing.T) {
	p, _ := testpolicy.New(t, func(request policy.Request, n int) string { return fmt.Sprint(request.Seed%1000, "/", n) })
	const samples = 6
	requests, err := p.Requests([]data.Problem{testpolicy.Problem("a", "1"), testpolicy.Problem("b", "2")}, decodingOf(samples), 7)
	require.NoError(t, err)
	whole, err := p.Generate(t.Context(), requests, decodingOf(samples))
	require.NoError(t, err)

	property := func(rounds [3][2]uint8) bool {
		counted, round := 0, 0
		var total [2]int
		decoding := decodingOf(samples)
		decoding.OnSample = func() { counted++ }
		groups, err := p.GenerateAdaptively(t.Context(), requests, decoding, func([][]data.Sample) ([]int, error) {
			wanted := make([]int, 2)
			if round < len(rounds) {
				wanted = []int{1 + int(rounds[round][0]%3), int(rounds[round][1] % 2)}
			}
			round++
			total = [2]int{total[0] + wanted[0], total[1] + wanted[1]}
			return wanted, nil
		})
		return err == nil && counted == 2*samples &&
			slices.Equal(textsOf(whole[0][:min(samples, total[0])]), textsOf(groups[0])) &&
			slices.Equal(textsOf(whole[1][:total[1]]), textsOf(groups[1]))
	}
	assert.NoError(t, quick.Check(property, &quick.Config{Rand: rand.New(rand.NewSource(1))}))

	_, err = p.GenerateAdaptively(t.Context(), requests, decodingOf(1), func([][]data.Sample) ([]int, error) { return nil, io.EOF })
	assert.ErrorIs(t, err, io.EOF)
}

func TestEqualTurnsShareARequestAndGetDifferentSamples(t *testing.T) {
	p, generator := counting(t)
	a, b := data.Prompt{Question: "a"}, data.Prompt{Question: "b"}
	turns := []policy.Turn{{Prompt: a}, {Prompt: b}, {Prompt: a}, {Prompt: a, Seed: 1}, {Prompt: a, Prefix: "So"}}
	replies, err := p.Reply(t.Context(), turns, decodingOf(8))
	require.NoError(t, err)
	assert.Equal(t, []string{"0", "0", "1", "0", "0"}, textsOf(replies))
	assert.Equal(t, b, replies[1].Prompt)
	assert.Equal(t, "So", replies[4].Response.Prefix)
	require.Len(t, generator.Calls, 1)
	assert.Equal(t, []int{2, 1, 1, 1}, lists.Map(generator.Calls[0], func(r policy.Request) int { return r.Samples }))

	_, err = p.Reply(t.Context(), turns[1:2], decodingOf(8))
	require.NoError(t, err)
	assert.Equal(t, generator.Calls[0][1], generator.Calls[1][0], "a request does not depend on those beside it")
}

func TestATurnThatFillsTheContextIsTruncatedWithoutARequest(t *testing.T) {
	p, generator := counting(t)
	question := data.Prompt{Question: "q"}
	ids, err := p.Encoder.Prompt(question)
	require.NoError(t, err)
	full := strings.Repeat("x", p.Config.MaxPositions-len(ids))
	replies, err := p.Reply(t.Context(), []policy.Turn{{Prompt: question, Prefix: full}, {Prompt: question, Prefix: full[1:]}}, decodingOf(1))
	require.NoError(t, err)
	assert.True(t, replies[0].Tokens.OutOfContext)
	assert.False(t, replies[0].Response.Finished)
	assert.Equal(t, []string{"", "0"}, textsOf(replies))
	require.Len(t, generator.Calls[0], 1)
	assert.Equal(t, 1, generator.Calls[0][0].Limit)
}
