package policy

import (
	"cmp"
	"context"
	"slices"

	"fullstep/data"
	"fullstep/grade"
)

// Sampler generates solutions to problems, cuts them into steps and verifies them.
type Sampler struct {
	Policy   *Policy
	Decoding Decoding
	Verifier grade.Verifier // nil for grade.Math
	Steps    data.StepRule

	// FirstSamples, if not 0, stops after that many samples of a problem if they are all right or
	// all wrong. Such a problem is unlikely to give a pair.
	FirstSamples int

	// MaxSamples, if above a request's Samples, goes on with a problem that has no right sample. It doubles
	// the samples until one is right, or there are that many.
	MaxSamples int

	// Fallback adds the reference solution to a problem that has one, if no sample is right.
	Fallback bool
	// NoAnswerLine leaves that solution as it was written, even if the prompt asks for a last line with the answer.
	NoAnswerLine bool
}

// Sample returns a group of verified samples for each request.
func (s Sampler) Sample(ctx context.Context, requests []Request) ([][]data.Sample, error) {
	if err := cmp.Or(s.Decoding.Check(), s.Steps.Check()); err != nil {
		return nil, err
	}
	atMost := slices.Clone(requests)
	for i := range atMost {
		atMost[i].Samples = max(requests[i].Samples, s.MaxSamples)
	}
	groups, err := s.Policy.GenerateAdaptively(ctx, atMost, s.Decoding, func(groups [][]data.Sample) ([]int, error) {
		for _, group := range groups {
			for i := range group {
				if group[i].Verdict == nil {
					group[i].Response = group[i].Response.Resplit(s.Steps)
				}
			}
		}
		if err := grade.Verify(ctx, s.Verifier, groups...); err != nil {
			return nil, err
		}
		wanted := make([]int, len(groups))
		for i, group := range groups {
			wanted[i] = s.further(group, requests[i].Samples)
		}
		return wanted, nil
	})
	if err != nil {
		return nil, err
	}
	for i, request := range requests {
		if s.Fallback && allWrong(groups[i]) {
			groups[i] = append(groups[i], s.fallback(request.Problem)...)
		}
	}
	return groups, nil
}

// further is how many more samples a problem gets, after those in its group.
func (s Sampler) further(group []data.Sample, usual int) int {
	switch {
	case group == nil:
		return min(usual, cmp.Or(s.FirstSamples, usual))
	case s.MaxSamples > usual && allWrong(group):
		return len(group)
	case verdictsDiffer(group):
		return usual - len(group)
	}
	return 0
}

// allWrong is false for samples that rewards have only scored.
func allWrong(group []data.Sample) bool {
	return !slices.ContainsFunc(group, data.Sample.Correct) && slices.ContainsFunc(group, data.Sample.Graded)
}

func verdictsDiffer(group []data.Sample) bool {
	first := group[0].Verdict
	return slices.ContainsFunc(group, func(s data.Sample) bool { return s.Correct() != first.Correct || s.Verdict.Total() != first.Total() })
}

// fallback is the problem's reference solution, or nothing if it has none.
func (s Sampler) fallback(problem data.Problem) []data.Sample {
	var format data.Format
	if s.Policy.Checkpoint != nil {
		format = s.Policy.Format
	}
	solution := problem.ReferenceSolution(!s.NoAnswerLine && format.AsksForAnswerLine(problem.Prompt))
	if solution == "" {
		return nil
	}
	response := data.Response{Steps: []string{solution}, Finished: true}
	sample := problem.Sample(response.Resplit(s.Steps))
	sample.Verdict = new(data.BinaryVerdict(true))
	sample.Fallback = true
	return []data.Sample{sample}
}

// SampleCounts describes verified samples. A reference solution counts only as a fallback.
type SampleCounts struct {
	Solutions int `json:"solutions"`
	Correct   int `json:"correct"`
	Truncated int `json:"cut_off"`
	Fallbacks int `json:"stand_ins"`
	Ungraded  int `json:"ungraded,omitempty"` // that no reward called right or wrong
}

// CountSamples counts the samples by their outcome.
func CountSamples(samples []data.Sample) SampleCounts {
	var c SampleCounts
	c.Add(samples)
	return c
}

// Add counts more samples.
func (c *SampleCounts) Add(samples []data.Sample) {
	for _, sample := range samples {
		switch {
		case sample.Fallback:
			c.Fallbacks++
			continue
		case sample.Correct():
			c.Correct++
		case !sample.Response.Finished:
			c.Truncated++
		}
		c.Solutions++
		if !sample.Graded() {
			c.Ungraded++
		}
	}
}
