package main

import (
	"encoding/json"

	"fullstep/internal/stats"
	"fullstep/solve"
)

// decoding is one way of finding a test problem's solution.
type decoding struct {
	name, flags string
	policy      func(trial) artifact // nil for the SFT model
	rewardModel func(trial) artifact // may be nil
	compared    bool                 // with the one before it
}

var samplingDecodings = []decoding{
	{name: "greedy", flags: "--strategy greedy"},
	{name: "vote of 8", flags: "--strategy vote"},
	{name: "the same, `--vote-confidence 1`", flags: "--strategy vote --vote-confidence 1"},
	{name: "the same, `--vote-confidence 0.9`", flags: "--strategy vote --vote-confidence 0.9"},
	{name: "best of 8", flags: "--strategy best-of-n", rewardModel: trial.learned},
	{name: "weighted vote of 8", flags: "--strategy weighted-vote", rewardModel: trial.learned},
	{name: "beam", flags: "--strategy beam", rewardModel: trial.learned},
}

// The perfect reward model's lowest reward is 0 for every wrong solution. Its mean also says how far one got.
const (
	searchByRewards = "--strategy sr-mcts --critique rewards"
	byProgress      = " --aggregate mean"
)

// habitSearches leave out the policy's own critiques, since so small a model cannot quote a step.
var habitSearches = []decoding{
	{name: "greedy", flags: "--strategy greedy"},
	{name: "best of 8 by the lowest step", flags: "--strategy best-of-n --aggregate min", rewardModel: trial.learned},
	{name: "best of 8 by the last step", flags: "--strategy best-of-n --aggregate last", rewardModel: trial.learned, compared: true},
	{name: "SR-MCTS, perfect reward model, `--critique rewards`", flags: searchByRewards + byProgress, rewardModel: trial.perfect},
	{name: "SR-MCTS, learned reward model, `--critique rewards`", flags: searchByRewards, rewardModel: trial.learned},
}

var refinerSearches = []decoding{
	{name: "greedy, after SFT on right samples", flags: "--strategy greedy", policy: trial.solver},
	{name: "greedy, after SFT on those and critiques", flags: "--strategy greedy", policy: trial.refiner, compared: true},
	{name: "SR-MCTS, perfect reward model, own critiques", flags: "--strategy sr-mcts" + byProgress, policy: trial.refiner, rewardModel: trial.perfect},
	{name: "SR-MCTS, perfect reward model, `--critique rewards`", flags: searchByRewards + byProgress, policy: trial.refiner, rewardModel: trial.perfect},
}

func (t trial) refiner() artifact { return t.taught("refiner", "solve,refine") }

// solver is the refiner's control: it has had the same solutions, and no critiques.
func (t trial) solver() artifact { return t.taught("solver", "solve") }

func (t trial) taught(name, tasks string) artifact {
	return t.do(name, "sft --learn", tasks, "--model", t.policy, "--data", t.plainSolutions(), t.refine, t.tuning()).free()
}

// decodingResult is a part of what eval prints.
type decodingResult struct {
	Minutes         float64           `json:"minutes"`
	Accuracy        stats.Estimate    `json:"accuracy"`
	GainOverVote    stats.Estimate    `json:"gain_over_vote"`
	GainOverBestOfN *stats.Estimate   `json:"gain_over_best_of_n,omitempty"`
	Against         *solve.Comparison `json:"against,omitempty"`
	Trees           *solve.TreeCost   `json:"trees,omitempty"`
	Tokens          int               `json:"tokens"`
}

func (t trial) compareDecodings() {
	for i, d := range t.decodings {
		if _, done := t.results.Decodings[d.name]; done {
			continue
		}
		found := t.decode(i)
		if t.failed() {
			return
		}
		result := decodingResult{Minutes: found.total().Minutes}
		t.fail(json.Unmarshal(found.summary, &result))
		t.record(func(r *results) { r.Decodings[d.name] = result })
	}
}

func (t trial) decode(index int) artifact {
	d := t.decodings[index]
	policy := t.policy
	if d.policy != nil {
		policy = d.policy(t)
	}
	command := []any{"eval --model", policy, "--data", t.problems.test, "--limit", t.decoded, "--samples", samples, t.decoding, d.flags}
	if d.rewardModel != nil {
		command = append(command, "--reward-model", d.rewardModel(t))
	}
	if d.compared {
		command = append(command, "--against", t.decode(index-1).free())
	}
	return t.do("decoding-"+unsafeInName.ReplaceAllString(d.name, "-"), command...)
}
