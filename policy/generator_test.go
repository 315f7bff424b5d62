package policy_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
)

func TestRequestsRefuseAPromptThatLeavesNoRoom(t *testing.T) {
	checkpoint := testpolicy.Checkpoint(t)
	problems := []data.Problem{testpolicy.Problem("q", "1"), testpolicy.Problem("q", "1")}
	decoding := decodingOf(3)
	requests, err := checkpoint.Requests(problems, decoding, 0)
	require.NoError(t, err)
	assert.Equal(t, 3, requests[0].Samples)
	assert.NotEqual(t, requests[0].Seed, requests[1].Seed, "a problem asked twice is sampled afresh")

	decoding.MaxNewTokens = 512 - len(requests[0].IDs)
	_, err = checkpoint.Requests(problems, decoding, 0)
	assert.NoError(t, err)
	decoding.MaxNewTokens++
	_, err = checkpoint.Requests(problems, decoding, 0)
	assert.ErrorContains(t, err, "pass the model's context of 512")
}

func TestDecodingOutOfRangeIsRefusedByItsFlag(t *testing.T) {
	checkpoint := testpolicy.Checkpoint(t)
	for flag, decoding := range map[string]policy.Decoding{
		"--samples":        {},
		"--max-new-tokens": {Samples: 1},
		"--temperature":    {Samples: 1, MaxNewTokens: 1, Temperature: math.NaN(), TopP: 1},
		"--top-p":          {Samples: 1, MaxNewTokens: 1, Temperature: 1},
		"--top-k":          {Samples: 1, MaxNewTokens: 1, TopK: -1},
	} {
		_, err := checkpoint.Requests(nil, decoding, 0)
		assert.ErrorContains(t, err, flag)
	}
	assert.NoError(t, policy.DefaultDecoding().Greedy().Check())
}
