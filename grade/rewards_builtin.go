package grade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fullstep/data"
	"fullstep/internal/lists"
)

const accuracyName = "accuracy"

// builtInRewards make a reward of what follows the colon in --reward NAME:ARGUMENT.
var builtInRewards = map[string]func(argument string) (Verifier, error){
	accuracyName: accuracyReward,
	"format":     formatReward,
	"length":     lengthReward,
	"repetition": repetitionReward,
}

// accuracyReward is Math, where a problem has a gold answer.
func accuracyReward(argument string) (Verifier, error) {
	if argument != "" {
		return nil, errors.New("it has no setting; leave out the colon and what follows")
	}
	return Func(accuracyName, func(s data.Sample) data.Verdict {
		if s.Answer == "" {
			return notApplicable
		}
		return data.BinaryVerdict(s.Response.Finished && Correct(s.Answer, fullText(s)))
	}), nil
}

// formatReward is 1 if the pattern matches anywhere in a response, and else 0. A dot matches a line break too.
func formatReward(pattern string) (Verifier, error) {
	if pattern == "" {
		return nil, errors.New("it has no pattern; add one, as in 'format:^<think>.*</think>'")
	}
	expression, err := regexp.Compile("(?s)" + pattern)
	if err != nil {
		return nil, fmt.Errorf("%w; write it in RE2's syntax, which has no look-ahead", err)
	}
	return RewardFunc("format:"+pattern, func(s data.Sample) float64 {
		return data.BinaryVerdict(expression.MatchString(fullText(s))).Reward
	}), nil
}

// lengthReward is DAPO's soft overlong punishment (arXiv 2503.14476): 0 up to FROM tokens, falling to −1 at TO.
func lengthReward(limits string) (Verifier, error) {
	first, second, _ := strings.Cut(limits, "-")
	from, fromErr := strconv.Atoi(first)
	to, toErr := strconv.Atoi(second)
	if fromErr != nil || toErr != nil || from >= to {
		return nil, errors.New("it needs two rising numbers of tokens, between which the reward falls from 0 to −1; write them as in length:400-512")
	}
	return tokenReward{"length:" + limits, func(ids []int32) float64 {
		return float64(from-min(to, max(from, len(ids)))) / float64(to-from)
	}}, nil
}

// repetitionReward is minus the share of a response's n-grams of tokens that repeat an earlier one (arXiv 2502.03373).
func repetitionReward(size string) (Verifier, error) {
	n, err := strconv.Atoi(cmp.Or(size, "3"))
	if err != nil || n < 1 {
		return nil, errors.New("its setting is the tokens in an n-gram; write it as in repetition:3")
	}
	return tokenReward{fmt.Sprint("repetition:", n), func(ids []int32) float64 {
		count := len(ids) - n + 1
		if count < 1 {
			return 0
		}
		distinct := map[string]bool{}
		for start := range count {
			distinct[fmt.Sprint(ids[start:start+n])] = true
		}
		return float64(len(distinct))/float64(count) - 1
	}}, nil
}

// tokenReward is a function of a response's ids.
type tokenReward struct {
	id     string
	reward func(ids []int32) float64
}

func (t tokenReward) ID() string { return t.id }

func (t tokenReward) Verify(_ context.Context, samples []data.Sample) ([]data.Verdict, error) {
	return lists.MapErr(samples, func(s data.Sample) (data.Verdict, error) {
		ids, known := generatedIDs(s)
		if !known {
			return data.Verdict{}, s.Row.Errorf("--reward %s reads token ids, and a solution from a file or a server has none; sample with a local model, or leave that reward out", t.id)
		}
		return data.Verdict{Reward: t.reward(ids), Ungraded: true}, nil
	})
}

// generatedIDs include the end token, as TRL's completion_ids do.
func generatedIDs(s data.Sample) (ids []int32, known bool) {
	if s.Tokens == nil || len(s.Tokens.Response) < s.Tokens.Count {
		return nil, false
	}
	return slices.Concat(s.Tokens.Response, s.Tokens.End), true
}
