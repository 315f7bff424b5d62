package stage

import (
	"context"
	"fmt"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// Score gives solutions' steps their rewards.
type Score struct {
	Judging
	Input
	Output
	Batching
}

// Run adds "step_rewards" to every row. It is null where a row is longer than the model's context,
// since a step that was never read must not pass for a good one.
func (s Score) Run(ctx context.Context, machine *Machine) error {
	if s.RewardModel == "" {
		return input.Errorf("no reward model was named; pass --reward-model with the folder that prm wrote")
	}
	judge, err := s.open(ctx, machine, s.MicroBatchTokens)
	if err != nil {
		return err
	}
	defer judge.close()
	_, err = s.write(ctx, machine, judge, data.ParseSolution)
	return err
}

func (s Score) write(ctx context.Context, machine *Machine, judge *judge, parse func(data.Row) (data.Solution, error)) ([]data.Row, error) {
	solutions, digest, err := ReadAs(s.Input, parse)
	if err != nil {
		return nil, err
	}
	var unread tally
	otherwise := 0
	for i, solution := range solutions {
		if !solution.Row.Has("labels") { // those were counted by the usual rule
			solutions[i] = judge.resplit(solution)
		}
		if !slices.Equal(solutions[i].Response.Steps, solution.Response.Resplit(judge.Steps).Steps) {
			otherwise++
		}
		if _, fits, err := judge.encode(solutions[i]); err != nil {
			return nil, err
		} else if !fits {
			unread.add(solution.Row, fmt.Sprintf(`longer than the reward model's context of %d tokens, whose "step_rewards" is null`, judge.folds[0].config.MaxPositions))
		}
	}
	if err := unread.report(len(solutions)); err != nil {
		return nil, err
	}
	if 2*otherwise > len(solutions) && judge.folds[0].scoring != nil && judge.scoresSteps() {
		progress.Warnf("the reward model learned on steps cut by --steps %s, and %d of %d rows come with other steps of their own, which are kept", judge.Steps, otherwise, len(solutions))
	}
	return job[data.Solution]{record: newRecord(&s, facts{"verb": "score", "data": digest}, judge.facts), records: solutions,
		pieceSize: rowsPerPiece * len(judge.folds), label: "score", unit: "solutions", units: 1,
		do: func(_ int, piece []data.Solution, bar *progress.Bar) (rows []data.Row, err error) {
			rewards, err := judge.score(ctx, piece, bar)
			judge.unread = 0 // reported above, by place
			for i := range rewards {
				rows = append(rows, withSteps(piece[i]).With("step_rewards", rewards[i]))
			}
			return rows, err
		}}.run(s.Output, machine.Stdout)
}
