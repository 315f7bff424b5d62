package grade

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/lists"
)

// Verifier decides whether samples are right, and what they earn. Call it through [Verify].
type Verifier interface {
	// Verify returns one verdict for each sample.
	Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error)
	// ID is recorded with the results. Stored work is reused only under the same ID.
	ID() string
}

// Math is the built-in verifier. It compares a sample's final answer with the gold one by [Correct].
var Math Verifier = &function{"math", func(s data.Sample) data.Verdict {
	return data.BinaryVerdict(Correct(s.Answer, fullText(s)))
}}

// Func makes a verifier of a Go function.
func Func(id string, verify func(data.Sample) data.Verdict) Verifier { return &function{id, verify} }

// RewardFunc is Func for a reward that does not say whether a sample is right. NaN means that it does not apply.
func RewardFunc(id string, reward func(data.Sample) float64) Verifier {
	return Func(id, func(s data.Sample) data.Verdict {
		value := reward(s)
		if math.IsNaN(value) {
			return notApplicable
		}
		return data.Verdict{Reward: value, Ungraded: true}
	})
}

var notApplicable = data.Verdict{Ungraded: true, Unscored: true}

type function struct {
	id     string
	verify func(data.Sample) data.Verdict
}

func (f *function) ID() string { return f.id }

func (f *function) Verify(_ context.Context, samples []data.Sample) ([]data.Verdict, error) {
	return lists.MapErr(samples, func(s data.Sample) (data.Verdict, error) {
		verdict := f.verify(s)
		if verdict.Correct && verdict.Reward == 0 {
			return verdict, s.Row.Errorf("the verifier %s found a sample right and gave it no reward; set Reward too, as data.BinaryVerdict does", f.id)
		}
		return verdict, nil
	})
}

// fullText includes the steps that a roll-out continued from.
func fullText(s data.Sample) string { return s.Response.Prefix + s.Response.Text() }

// IsRewards reports whether a verifier is a [Rewards], or wraps one and has an Unwrap method.
func IsRewards(verifier Verifier) bool {
	_, are := unwrapped(verifier).(Rewards)
	return are
}

func unwrapped(verifier Verifier) Verifier {
	if wrapper, wraps := verifier.(interface{ Unwrap() Verifier }); wraps {
		return unwrapped(wrapper.Unwrap())
	}
	return verifier
}

// Verify sets the Verdict of every sample that has none, with one call to the verifier. A nil verifier is Math.
//
// [Rewards] see every sample. Any other verifier sees only the finished ones that have a gold answer, and the
// rest earn nothing. A truncated sample is never right.
func Verify(ctx context.Context, verifier Verifier, groups ...[]data.Sample) error {
	if verifier == nil {
		verifier = Math
	}
	seesAll := IsRewards(verifier)
	var pending []*data.Sample
	for _, group := range groups {
		for i := range group {
			sample := &group[i]
			switch {
			case sample.Verdict != nil:
			case seesAll || sample.Response.Finished && sample.Answer != "":
				pending = append(pending, sample)
			case sample.Answer == "":
				sample.Verdict = new(notApplicable)
			default:
				sample.Verdict = new(data.BinaryVerdict(false))
			}
		}
	}
	if len(pending) == 0 {
		return nil
	}
	verdicts, err := checkedVerdicts(ctx, verifier, lists.Map(pending, func(s *data.Sample) data.Sample { return *s }))
	if err != nil {
		return err
	}
	for i, sample := range pending {
		sample.Verdict = &verdicts[i]
	}
	return nil
}

// checkedVerdicts calls a verifier, and holds it to its contract.
func checkedVerdicts(ctx context.Context, verifier Verifier, samples []data.Sample) ([]data.Verdict, error) {
	verdicts, err := verifier.Verify(ctx, samples)
	if err != nil {
		return nil, err
	}
	if len(verdicts) != len(samples) {
		return nil, fmt.Errorf("the verifier %s gave %d verdicts for %d samples; have it give one for each", verifier.ID(), len(verdicts), len(samples))
	}
	for i, verdict := range verdicts {
		row, steps := samples[i].Row, len(samples[i].Response.Steps)
		if total := verdict.Total(); math.IsNaN(total) || math.IsInf(total, 0) {
			return nil, row.Errorf("the verifier %s gave a sample the reward %v; have it give a finite number", verifier.ID(), total)
		}
		if verdict.StepRewards != nil && len(verdict.StepRewards) != steps {
			return nil, row.Errorf(`the verifier %s gave %d step rewards for a sample of %d steps; have it give one for each of the "completions" that --reward sends`,
				verifier.ID(), len(verdict.StepRewards), steps)
		}
	}
	return verdicts, nil
}

// FinalAnswer is what a response votes for, or "" if it is truncated or gives no answer. In a task with its own
// verifier, such as code, the last number need not be the answer. There an unmarked response votes for its whole text.
func FinalAnswer(verifier Verifier, response data.Response) string {
	if !response.Finished {
		return ""
	}
	answer, foundBy := extract(response.Text())
	if (answer == "" || foundBy == byLastValue) && !includesMath(verifier) {
		return strings.TrimSpace(response.Text())
	}
	return answer
}

func includesMath(verifier Verifier) bool {
	if rewards, are := unwrapped(verifier).(Rewards); are {
		return slices.ContainsFunc(rewards, func(r Reward) bool { return r.Verifier.ID() == accuracyName })
	}
	return verifier == nil || unwrapped(verifier) == Math
}
