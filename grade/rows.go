package grade

import (
	"context"

	"fullstep/data"
)

// ParseSample reads a sample with its verdict: the row's "correct", or else what Math makes of its
// "answer". A truncated sample is wrong. The verdict is nil if the answer is empty.
func ParseSample(row data.Row) (data.Sample, error) {
	sample, err := data.ParseSample(row)
	if err != nil {
		return sample, err
	}
	if row.Has("correct") {
		var correct bool
		err := row.Get("correct", &correct)
		sample.Verdict = new(data.BinaryVerdict(correct && sample.Response.Finished))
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
