package grade

import (
	"context"

	"fullstep/data"
	"fullstep/internal/stored"
)

// ParseSample reads a sample with its verdict: the row's "correct" and "reward", or else what Math makes of its
// "answer". A truncated sample is wrong. The verdict is nil if the answer is empty.
func ParseSample(row data.Row) (data.Sample, error) {
	sample, err := data.ParseSample(row)
	if err != nil {
		return sample, err
	}
	if row.Has("correct") || row.HasReward() {
		sample.Verdict, err = parseVerdict(row, sample.Response.Finished)
		return sample, err
	}
	sample.Answer, err = data.ParseAnswer(row)
	if err != nil && !row.Has("answer") {
		return sample, row.Errorf(`there is no "correct", and no "answer" to grade by; add one, or remove the row`)
	}
	if err != nil || sample.Answer == "" {
		return sample, err
	}
	one := []data.Sample{sample}
	err = Verify(context.Background(), Math, one) // which never waits
	return one[0], err
}

func parseVerdict(row data.Row, finished bool) (*data.Verdict, error) {
	verdict := data.Verdict{Ungraded: true}
	if row.Has("correct") {
		var correct bool
		if err := row.Get("correct", &correct); err != nil {
			return nil, err
		}
		verdict = data.BinaryVerdict(correct && finished)
	}
	if !row.HasReward() {
		return &verdict, nil
	}
	if row.IsNull("reward") {
		verdict.Unscored = true
		return &verdict, nil
	}
	if err := row.GetAs("reward", &verdict.Reward, "a number"); err != nil || !row.Has(stored.RewardsColumn) {
		return &verdict, err
	}
	err := row.GetAs(stored.RewardsColumn, &verdict.ByName, "an object of numbers")
	return &verdict, err
}
