package stage

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/model"
	"fullstep/prm"
)

// Score gives solutions' steps their rewards.
type Score struct {
	RewardModel string `required:"" free:"" placeholder:"DIR" help:"The folder that prm wrote, or the model in it."`
	Input
	Output
	Batching
}

// scored is a solution encoded for the reward model of its fold.
type scored struct {
	encoded
	fold int
}

// Run adds "step_rewards" to every row. It is null where a row is longer than the model's context,
// since a step that was never read must not pass for a good one.
func (s Score) Run(ctx context.Context, machine *Machine) error {
	solutions, digest, err := ReadAs(s.Input, data.ParseSolution)
	if err != nil {
		return err
	}
	judges, known, err := s.judges(ctx, machine, digest)
	if err != nil {
		return err
	}
	defer func() {
		for _, judge := range judges {
			judge.close()
		}
	}()
	var records []scored
	var unread tally
	for _, solution := range solutions {
		fold := foldOf(solution.Prompt, len(judges))
		example, err := judges[fold].encodeAll(solution.Row, solution.Prompt, solution.Response)
		if err != nil {
			return err
		}
		if limit := judges[fold].config.MaxPositions; len(example[0].IDs) > limit {
			unread.add(solution.Row, fmt.Sprintf(`longer than the reward model's context of %d tokens, whose "step_rewards" is null`, limit))
			example = nil
		}
		records = append(records, scored{encoded{withSteps(solution), example}, fold})
	}
	if err := unread.report(len(solutions)); err != nil {
		return err
	}
	_, err = job[scored]{record: newRecord(&s, known), records: records, pieceSize: rowsPerPiece * len(judges), label: "score", unit: "solutions", units: 1,
		do: func(_ int, piece []scored, bar *progress.Bar) ([]data.Row, error) {
			rows := make([]data.Row, len(piece))
			for fold, judge := range judges {
				if err := s.scoreFold(ctx, judge, fold, piece, rows, bar); err != nil {
					return nil, err
				}
				if len(judges) > 1 {
					judge.close() // one model in memory at a time
				}
			}
			return rows, nil
		}}.run(s.Output, machine.Stdout)
	return err
}

// judges finds the reward model, or one for each fold.
func (s Score) judges(ctx context.Context, machine *Machine, digest string) (judges []*frozen, known facts, err error) {
	dirs := []string{s.RewardModel}
	if Exists(foldDir(s.RewardModel, 0)) {
		var report RewardReport
		if err := disk.ReadJSON(filepath.Join(s.RewardModel, rewardFile), &report); err != nil {
			return nil, nil, input.Errorf("%s has folds but is unfinished (%w); run prm again", s.RewardModel, err)
		}
		dirs = nil
		for fold := range max(1, report.Folds) {
			dirs = append(dirs, foldDir(s.RewardModel, fold))
		}
	}
	known = facts{"verb": "score", "data": digest}
	for _, dir := range dirs {
		judge, err := Source{Model: dir}.freeze(ctx, machine)
		if err != nil {
			return nil, nil, err
		}
		if !judge.isRewardModel() {
			return nil, nil, input.Errorf("--reward-model %s has no reward head; train one with prm", s.RewardModel)
		}
		own, err := judge.facts(judge.device, "score", digest)
		if err != nil {
			return nil, nil, err
		}
		known["dtype"] = own["dtype"]
		known["reward-model"] += fmt.Sprintf("[%s, adapter %s]", own["model"], own["adapter"])
		judges = append(judges, judge)
	}
	return judges, known, nil
}

// scoreFold fills in the rows of the piece's solutions that belong to a fold.
func (s Score) scoreFold(ctx context.Context, judge *frozen, fold int, piece []scored, rows []data.Row, bar *progress.Bar) error {
	var indexes []int
	var examples []data.Example
	for i, solution := range piece {
		if solution.example == nil {
			rows[i] = solution.row.With("step_rewards", nil)
		} else if solution.fold == fold {
			indexes, examples = append(indexes, i), append(examples, solution.example)
		}
	}
	m, err := judge.model()
	if err != nil {
		return err
	}
	outputs, err := evaluate(ctx, m, examples, cmp.Or(s.MicroBatchTokens, model.MicroBatchTokens(judge.device)), bar)
	for n, output := range slices.Concat(outputs...) {
		rows[indexes[n]] = piece[indexes[n]].row.With("step_rewards", prm.Rewards(output.StepLogits))
	}
	return err
}
