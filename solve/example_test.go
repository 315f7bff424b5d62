package solve_test

import (
	"context"
	"fmt"

	"fullstep/data"
	"fullstep/solve"
)

// A vote among given solutions needs no model. To generate them, set Solver.Policy and leave Candidates out.
func Example() {
	problem := solve.Problem{Problem: data.Problem{Prompt: data.Prompt{Question: "What is 3/6?"}, Answer: "0.5"}}
	for _, text := range []string{"The answer is: 2", "The answer is: 1/2", "The answer is: 0.5"} {
		problem.Candidates = append(problem.Candidates, problem.Sample(data.Response{Steps: []string{text}, Finished: true}))
	}

	solver := solve.Solver{Config: solve.DefaultConfig(), Evaluates: true}
	solver.Config.Strategy = "vote"
	if err := solver.Prepare([]solve.Problem{problem}); err != nil {
		panic(err)
	}
	rows, err := solver.Solve(context.Background(), solve.Batch{})
	if err != nil {
		panic(err)
	}
	evaluation, err := solver.Evaluate(rows)
	if err != nil {
		panic(err)
	}
	for _, point := range evaluation.Curve {
		fmt.Printf("a vote of %d: %.0f%% right\n", point.N, 100*point.Vote.Value)
	}
	// Output:
	// a vote of 1: 0% right
	// a vote of 2: 0% right
	// a vote of 3: 100% right
}
