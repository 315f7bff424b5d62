// Package stored names the files and columns that several packages write and read. Users' folders
// hold them, so none may be renamed.
package stored

import "fmt"

// Files and folders of a run.
const (
	Manifest = "stage.json"
	Config   = "config.yaml"
	Results  = "results.json"
	Metrics  = "metrics.jsonl"
	Rows     = "rows.jsonl" // the result of a stage that turns rows into rows
	Trace    = "trace.jsonl"
	Final    = "final" // the folder of the trained model
	Best     = "best"  // and that of the best one so far

	Changes     = "changes.jsonl"     // test problems that a run mended or broke: each one's solution before, and then after
	Completions = "completions.jsonl" // some of the groups that on-policy training sampled

	ReferenceLogProbs = "reference"       // the folder of the reference model's log-probabilities
	Reference         = "reference-model" // within an implicit reward model's folder, the model that it started from
)

// WrittenAnswerColumn has a problem's "answer" as its file had it.
const WrittenAnswerColumn = "answer_as_written"

// Columns that describe a sample.
const (
	TokensColumn     = "completion_tokens"
	FallbackColumn   = "stand_in" // the row is the problem's reference solution, not a model's sample
	RewardsColumn    = "reward_by_name"
	RolloutsColumn   = "rollouts"
	RationalesColumn = "rationales"
	SearchColumn     = "search"
	TreeColumn       = "tree"
	TrajectoryColumn = "trajectory"
	ValueTreeColumn  = "value_tree"
)

// RoundDir is the folder within a run's that has a round's stages. Rounds count from 1.
func RoundDir(round int) string {
	if round == 1 {
		return "."
	}
	return fmt.Sprint("round-", round)
}
