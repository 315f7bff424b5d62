// Command verifier is fullstep with one more verifier: a right answer earns more, the shorter its solution is.
// For a verifier in another language, see --grader.
//
//	go run ./examples/verifier grpo --grader concise --model HuggingFaceTB/SmolLM2-135M-Instruct --data problems.jsonl --out runs/concise
package main

import (
	"fullstep/data"
	"fullstep/grade"
	"fullstep/train/cli"
)

// A right solution earns 1, less this for each character, and never under a half.
const costPerCharacter = 0.001

// concise sees only samples that are finished and have a gold answer. The sample's Row has all its problem's columns.
var concise = grade.Func("concise", func(sample data.Sample) data.Verdict {
	text := sample.Response.Prefix + sample.Response.Text() // a roll-out continues the steps in Prefix
	if !grade.Correct(sample.Answer, text) {
		return data.Verdict{}
	}
	return data.Verdict{Correct: true, Reward: max(0.5, 1-costPerCharacter*float64(len(text)))}
})

func main() { cli.Main(cli.Verifier(concise)) }
