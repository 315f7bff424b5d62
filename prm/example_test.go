package prm_test

import (
	"context"
	"fmt"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/prm"
)

// Verified and scored samples become preference pairs. A Scorer, such as the Model that Open gives, would
// set StepRewards through Score.
func Example() {
	problem := data.Problem{Prompt: data.Prompt{Question: "What is 2 + 3 × 4?"}, Answer: "14"}
	sample := func(rewards []float64, steps ...string) data.Sample {
		s := problem.Sample(data.Response{Steps: steps, Finished: true})
		s.StepRewards = rewards
		return s
	}
	samples := []data.Sample{
		sample([]float64{0.9, 0.3}, "3 × 4 = 12. ", "The answer is: 12"),
		sample([]float64{0.9, 0.9}, "3 × 4 = 12. ", "The answer is: 14"),
		sample([]float64{0.2, 0.1}, "2 + 3 = 5. ", "The answer is: 20"),
	}
	if err := grade.Verify(context.Background(), grade.Math, samples); err != nil {
		panic(err)
	}

	for _, pair := range (prm.Pairing{Top: 1, Select: "extremes"}).Pairs(samples) {
		fmt.Println("chosen:  ", samples[pair.Chosen].Response.Text())
		fmt.Println("rejected:", samples[pair.Rejected].Response.Text())
	}
	// Output:
	// chosen:   3 × 4 = 12. The answer is: 14
	// rejected: 2 + 3 = 5. The answer is: 20
}
