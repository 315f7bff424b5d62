package diag

import (
	"fullstep/data"
	"fullstep/internal/skipped"
	"fullstep/policy"
	"fullstep/rag"
	"fullstep/train/trainer"
)

// anyRow is a row of any kind, as what would be trained on in it.
type anyRow struct {
	row     data.Row
	isPair  bool
	names   []string
	targets []trainer.Demonstration

	answer  string // of a problem without a reference solution, which has nothing to imitate
	leftOut string // why sft would leave it out, or ""
}

func parseAnyRow(row data.Row, targets trainer.Targets, format data.Format) (anyRow, error) {
	if row.Has("chosen") || row.Has("rejected") {
		// The rewards are left aside: a wrong count of them is one of the reasons to be here.
		pair, err := data.ParsePair(row.Without("chosen_step_rewards", "rejected_step_rewards"))
		side := func(response data.Response) trainer.Demonstration {
			return trainer.Demonstration{Solution: data.Solution{Row: row, Prompt: pair.Prompt, Response: response}}
		}
		return anyRow{row: row, isPair: true, names: []string{"chosen", "rejected"}, targets: []trainer.Demonstration{side(pair.Chosen), side(pair.Rejected)}}, err
	}
	shown := row.Without("correct") // wrong samples are shown too
	trajectory, err := rag.ParseTrajectory(row)
	if err != nil || len(trajectory.Steps) == 0 { // a plain solution, which may have a column of that name
		shown = shown.Without("trajectory")
		trajectory = rag.Trajectory{}
	}
	parsed := anyRow{row: row}
	if parsed.targets, err = targets.Demonstrations(shown, format); err != nil {
		return parsed, err
	}
	for i, d := range parsed.targets {
		name := "solution"
		if i < len(trajectory.Steps) {
			name = string(trajectory.Steps[i].Action)
		}
		if len(d.Response.Steps) == 0 {
			name = "prompt"
			parsed.targets[i].Response = data.Response{}
		}
		parsed.names = append(parsed.names, name)
	}

	var correct bool
	if row.Get("correct", &correct) == nil && !correct {
		parsed.leftOut = "that is marked wrong, which sft does not imitate"
	}
	if parsed.targets[0].Skipped != "" { // a problem with nothing to imitate
		parsed.answer, _ = data.ParseAnswer(row) // one that cannot be read is none
		if parsed.answer == "" {
			parsed.leftOut = skipped.NoAnswer
		}
	}
	return parsed, nil
}

func (r anyRow) encode(checkpoint *policy.Checkpoint) (example data.Example, err error) {
	for _, target := range r.targets {
		own, err := checkpoint.Encode(r.row, target.Prompt, target.ResponseFor(checkpoint.Encoder))
		if err != nil {
			return nil, err
		}
		example = append(example, own...)
	}
	return example, nil
}

// whyLeftOut is "" for a row that would be used.
func (r anyRow) whyLeftOut(example data.Example, maxLength int) string {
	switch {
	case r.leftOut != "" || r.answer != "" && len(example[0].IDs) < maxLength:
		return r.leftOut
	case r.isPair:
		return policy.Untrainable(example, maxLength)
	}
	return policy.Untrainable(example[len(example)-1:], maxLength)
}
