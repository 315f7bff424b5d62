package main

import (
	"encoding/json"
	"fmt"
)

var decodings = []struct {
	name, flags      string
	needsRewardModel bool
	refiner          bool // the policy has learned to critique and rewrite
}{
	{name: "greedy", flags: "--strategy greedy"},
	{name: "vote of 8", flags: "--strategy vote"},
	{name: "the same, `--vote-confidence 1`", flags: "--strategy vote --vote-confidence 1"},
	{name: "the same, `--vote-confidence 0.9`", flags: "--strategy vote --vote-confidence 0.9"},
	{name: "best of 8", flags: "--strategy best-of-n", needsRewardModel: true},
	{name: "weighted vote of 8", flags: "--strategy weighted-vote", needsRewardModel: true},
	{name: "beam", flags: "--strategy beam", needsRewardModel: true},
	{name: "greedy, after learning to refine", flags: "--strategy greedy", refiner: true},
	{name: "that model's best of 8", flags: "--strategy best-of-n", needsRewardModel: true, refiner: true},
	{name: "that model's SR-MCTS, 8 nodes", flags: "--strategy sr-mcts --nodes 8", needsRewardModel: true, refiner: true},
}

func (t trial) compareDecodings() {
	for i, d := range decodings {
		if _, done := t.results.Decodings[d.name]; done {
			continue
		}
		policy := t.policy
		if d.refiner {
			policy = t.do("refiner", "sft --learn solve,refine --model", t.policy, "--data", t.plainSolutions(), t.refine, t.tuning()).free()
		}
		command := []any{"eval --model", policy, "--data", t.problems.test, "--limit", t.decoded, "--samples", samples, t.decoding, d.flags}
		if d.needsRewardModel {
			command = append(command, "--reward-model", t.rewardModel("rollout").free())
		}
		found := t.do(fmt.Sprint("decoding-", i), command...)
		if t.failed() {
			return
		}
		result := decodingResult{Minutes: found.total().Minutes}
		t.fail(json.Unmarshal(found.summary, &result))
		t.record(func(r *results) { r.Decodings[d.name] = result })
	}
}
