package policy_test

import (
	"context"
	"fmt"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/policy"
)

// guesser is a Generator that answers 3, 4, 5 and so on.
type guesser struct{}

func (guesser) Generate(_ context.Context, requests []policy.Request, _ policy.Decoding) ([][]data.Sample, error) {
	groups := make([][]data.Sample, len(requests))
	for i, request := range requests {
		for n := range request.Samples {
			text := fmt.Sprint("The answer is: ", 3+request.First+n)
			groups[i] = append(groups[i], request.Sample(text, true, data.Tokens{}))
		}
	}
	return groups, nil
}

// A Sampler generates solutions and verifies them. With a real model, Open gives the policy, and its
// Requests method tokenizes the problems.
func Example() {
	sampler := policy.Sampler{
		Policy:   &policy.Policy{Generator: guesser{}},
		Decoding: policy.DefaultDecoding(),
		Verifier: grade.Math,
		Steps:    data.AutoSteps,
	}
	problem := data.Problem{Prompt: data.Prompt{Question: "What is 2 + 2?"}, Answer: "4"}
	groups, err := sampler.Sample(context.Background(), []policy.Request{{Problem: problem, Samples: 3}})
	if err != nil {
		panic(err)
	}
	for _, sample := range groups[0] {
		fmt.Println(sample.Response.Text(), sample.Correct())
	}
	// Output:
	// The answer is: 3 false
	// The answer is: 4 true
	// The answer is: 5 false
}
