package data_test

import (
	"os"

	"fullstep/data"
)

// A row becomes a problem, a response to it a sample, and the sample a row again, with the user's columns kept.
func Example() {
	row := data.NewRow().With("question", "What is 2+2?").With("answer", 4).With("level", "easy")
	problem, err := data.ParseProblem(row)
	if err != nil {
		panic(err)
	}
	sample := problem.Sample(data.Response{Steps: data.SplitSteps("Add.\n#### 4"), Finished: true})
	sample.Verdict = new(data.BinaryVerdict(true))
	if err := data.WriteRows(os.Stdout, []data.Row{sample.VerifiedRow().Without("completion", "problem_id")}); err != nil {
		panic(err)
	}
	// Output:
	// {"question":"What is 2+2?","answer":4,"level":"easy","completions":["Add.\n","#### 4"],"finish_reason":"stop","correct":true}
}
