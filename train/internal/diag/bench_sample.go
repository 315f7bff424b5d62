package diag

import (
	"context"
	"fmt"

	"fullstep/data"
	"fullstep/internal/task"
	"fullstep/kernels"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/solve"
)

// benchQuestion is also in bench/peer.py.
const benchQuestion = "A ferry carries 36 cars on each morning crossing and half as many on each evening crossing. " +
	"It crosses three times in the morning and twice in the evening, and each car pays 14 dollars. How much does the ferry take in a week?"

// benchQuestions numbers all but the first, so that they share no prefix.
func benchQuestions(count int) []string {
	questions := []string{benchQuestion}
	for len(questions) < count {
		questions = append(questions, fmt.Sprintf("%d. %s", len(questions), benchQuestion))
	}
	return questions
}

func (s Bench) sample(ctx context.Context, machine *policy.Machine) (result speed, err error) {
	p, weights, err := s.load(ctx, machine, policy.Prompting{})
	if err != nil {
		return result, err
	}
	defer p.Close()
	var requests []model.Request
	promptTokens := 0
	for _, question := range benchQuestions(max(1, s.Limit)) {
		prompt, err := p.Encoder.Prompt(data.UserTurn(question))
		if err != nil {
			return result, err
		}
		requests = append(requests, model.Request{Prompt: prompt, Samples: s.Samples})
		promptTokens += len(prompt)
	}
	watch := startWatch(weights.Device())
	endless := model.Generation{Sampling: kernels.Sampling{Temperature: 1}, MaxNewTokens: s.MaxNewTokens}
	if _, err := weights.Generate(ctx, requests, endless); err != nil {
		return result, err
	}
	result = watch.read(ctx, len(requests)*s.Samples*s.MaxNewTokens, "tokens")
	result.GFLOP = forwardGFLOP(p.Config, promptTokens+result.Count, result.Count)
	result.WeightGB = float64(weights.MatrixBytes()) / 1e9 * float64(s.MaxNewTokens)
	return result, nil
}

// search times sr-mcts on the demo's problems, with the model as its own Yes/No reward model. An
// untrained model seldom ends by itself, so here a truncated solution is still ranked.
func (s Bench) search(ctx context.Context, machine *policy.Machine) (result speed, err error) {
	generated, err := task.Generate(0, max(1, s.Limit), 12)
	if err != nil {
		return result, err
	}
	var problems []solve.Problem
	for _, problem := range generated {
		problems = append(problems, solve.Problem{Problem: data.Problem{Prompt: data.Prompt{Question: problem.Question}}})
	}
	rewardModel, err := prm.Open(ctx, machine, prm.Source{RewardModel: s.Model, RewardFormat: "yes-no"}, s.Training.MicroBatchTokens)
	if err != nil {
		return result, err
	}
	p, weights, err := s.load(ctx, machine, policy.Prompting{})
	if err != nil {
		return result, err
	}
	defer p.Close()
	defer rewardModel.Close()
	rewardModel.ShareBase(p.Local())

	solver := solve.Solver{Config: solve.DefaultConfig(), Policy: p, Comparer: rewardModel.Comparer(), RanksTruncated: true}
	solver.Config.Strategy = "sr-mcts"
	solver.Config.Decoding = s.decoding(1)
	solver.Config.Refining = s.Refining
	if err := solver.Prepare(problems); err != nil {
		return result, err
	}
	watch := startWatch(weights.Device())
	rows, err := solver.Solve(ctx, solve.Batch{})
	if err != nil {
		return result, err
	}
	result = watch.read(ctx, len(rows), "problems")
	cost, err := solve.TotalCost(rows)
	if err != nil {
		return result, err
	}
	result.Tokens = *cost.Tokens
	result.Trees = cost.Tree
	return result, nil
}
