package data

import (
	"fullstep/internal/lists"
	"fullstep/internal/stored"
)

// Sample is a solution and all that is known of it. It is the one record that flows from sampling to
// the loss: a generator makes it, a verifier sets Verdict, a labeller StepLabels and a reward model StepRewards.
type Sample struct {
	Solution
	Answer   string  // the gold answer, or "" if it is not known
	Tokens   *Tokens // nil if a file does not say how it was generated
	Fallback bool    // it is the problem's reference solution, used because no sample was right

	Verdict     *Verdict  // nil until it is verified
	StepRewards []float64 // nil until it is scored, or if it is longer than the reward model's context
	StepLabels  []float64 // from 0 to 1, or NaN for a step without a label
	Rationales  []string  // the reason for each step's label, if any was given
}

// Tokens is how a sample was generated.
type Tokens struct {
	Count        int     // of the response, without its end token
	Prompt       []int32 // nil from a file
	Response     []int32 // nil from a file or a server
	End          []int32 // the end token, if the model generated one
	OutOfContext bool    // it was truncated by the end of the model's context

	// Entropies has the model's entropy at each token of Response and End, in nats.
	// It is nil unless a local model generated the sample with policy.Decoding.Entropies set.
	Entropies []float64
}

// Sample makes a sample of a response to the problem.
func (p Problem) Sample(response Response) Sample {
	return Sample{Solution: Solution{Row: p.Row, Prompt: p.Prompt, Response: response}, Answer: p.Answer}
}

// ParseSample reads what ParseSolution reads, and the gold answer if the row has a readable one.
// Labels, rewards and the verdict are left to the callers that use them.
func ParseSample(row Row) (Sample, error) {
	solution, err := ParseSolution(row)
	answer, _ := ParseAnswer(row) // those who need one parse it again, for the error
	return Sample{Solution: solution, Answer: answer, Fallback: IsFallback(row)}, err
}

// ParseLabelled is ParseSample for a row that must have "labels".
func ParseLabelled(row Row) (Sample, error) {
	sample, err := ParseSample(row)
	if err != nil {
		return sample, err
	}
	sample.StepLabels, err = ParseLabels(row, len(sample.Response.Steps))
	return sample, err
}

// IsFallback reports whether a row is a reference solution among a model's samples.
func IsFallback(row Row) bool {
	var marked bool
	return row.Get(stored.FallbackColumn, &marked) == nil && marked
}

// Correct reports whether the sample has been verified and found right.
func (s Sample) Correct() bool { return s.Verdict != nil && s.Verdict.Correct }

// Graded reports whether the sample has been verified and found either right or wrong.
func (s Sample) Graded() bool { return s.Verdict != nil && !s.Verdict.Ungraded }

// GroupByProblem gathers the samples of each problem, in order of first appearance.
func GroupByProblem(samples []Sample) [][]Sample {
	return lists.GroupBy(samples, func(s Sample) string { return s.Prompt.Key() })
}
