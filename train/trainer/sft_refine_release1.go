package trainer

import (
	"fmt"
	"strings"

	"fullstep/data"
)

// release1Refinement is what release 5e8d889 taught of a sample, and what training that it began goes on with:
// a critique that counts and corrects the first wrong step, and then the whole right solution.
func (s SFT) release1Refinement(encoder *data.Encoder, sample data.Sample, right []string) []Demonstration {
	critique := "I find no mistake."
	if !sample.Correct() {
		step := min(firstError(sample, right), len(right)-1)
		critique = fmt.Sprintf("It goes wrong from step %d on. That step should be: %s", step+1, strings.TrimSpace(right[step]))
	}
	text := sample.Response.Text()
	return []Demonstration{
		replyAbout(sample, s.RefinePrompts.Critique(encoder, sample.Prompt, text), critique),
		replyAbout(sample, s.RefinePrompts.Rewrite(encoder, sample.Prompt, text, critique), right...),
	}
}
