package solve

// The first half of a rewrite: finding what is wrong with a solution.

import (
	"context"
	"fmt"
	"strings"

	"fullstep/data"
	"fullstep/internal/critique"
	"fullstep/internal/lists"
	"fullstep/search"
)

const byRewards = "rewards"

// review is what comes of critiquing a move's parent.
type review struct {
	critique string
	accepts  bool     // it finds no mistake
	next     question // asks for the new solution
}

// review has a review for each move. That of a move without a parent asks for a fresh solution.
func (t *treeSearch) review(ctx context.Context, moves []search.Move) ([]review, error) {
	reviewAll := t.reviewByPolicy
	if t.batch.solver.Config.Critique == byRewards {
		reviewAll = t.reviewByRewards
	}
	var written []review
	if rewrites := lists.Filter(moves, func(move search.Move) bool { return move.Parent != search.NoParent }); len(rewrites) > 0 {
		var err error
		if written, err = reviewAll(ctx, rewrites); err != nil {
			return nil, err
		}
	}
	reviews := make([]review, len(moves))
	for i, move := range moves {
		if move.Parent == search.NoParent {
			reviews[i].next = t.solveFrom(move, "")
			continue
		}
		reviews[i] = written[0]
		written = written[1:]
	}
	return reviews, nil
}

// solveFrom asks the problem itself, with the start of the solution given.
func (t *treeSearch) solveFrom(move search.Move, start string) question {
	return question{problem: move.Problem, prompt: t.batch.problems[move.Problem].Prompt, start: start}
}

// reviewByPolicy applies a critique in the form that SFT teaches. After any other, the policy writes the whole solution again.
func (t *treeSearch) reviewByPolicy(ctx context.Context, moves []search.Move) ([]review, error) {
	prompts, encoder := t.batch.solver.Config.RefinePrompts, t.batch.solver.Policy.Encoder
	questions := lists.Map(moves, func(move search.Move) question {
		return question{problem: move.Problem, prompt: prompts.Critique(encoder, t.batch.problems[move.Problem].Prompt, t.parentOf(move).Solution)}
	})
	replies, err := t.ask(ctx, questions, false)
	if err != nil {
		return nil, err
	}
	var reviews []review
	for i, move := range moves {
		text := replies[i].Response.Text()
		solution := t.parentOf(move).Solution
		start, quotes := critique.Apply(text, data.SplitSteps(solution))
		r := review{critique: text, accepts: critique.Accepts(text), next: t.solveFrom(move, start)}
		if !quotes && !r.accepts {
			r.next.prompt = prompts.Rewrite(encoder, r.next.prompt, solution, text)
		}
		reviews = append(reviews, r)
	}
	return reviews, nil
}

// reviewByRewards keeps the steps before the one where the reward falls most.
func (t *treeSearch) reviewByRewards(ctx context.Context, moves []search.Move) ([]review, error) {
	samples, err := t.scoreSteps(ctx, lists.Map(moves, func(move search.Move) search.Entry {
		return search.Entry{Problem: move.Problem, Solution: t.parentOf(move).Solution}
	}))
	if err != nil {
		return nil, err
	}
	var reviews []review
	for i, move := range moves {
		wrong := largestFall(samples[i].StepRewards)
		if wrong < 0 {
			reviews = append(reviews, review{critique: critique.NoMistake, accepts: true, next: t.solveFrom(move, "")})
			continue
		}
		valid := strings.Join(samples[i].Response.Steps[:wrong], "")
		reviews = append(reviews, review{critique: fmt.Sprintf("The reward falls most at step %d.", wrong+1), next: t.solveFrom(move, valid)})
	}
	return reviews, nil
}

// largestFall is the step that lowers the reward most, or -1 if none lowers it. The first step falls from one half.
func largestFall(rewards []float64) (step int) {
	step = -1
	before, largest := 0.5, 0.0
	for i, reward := range rewards {
		if before-reward > largest {
			step = i
			largest = before - reward
		}
		before = reward
	}
	return step
}
