package rl

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
)

// The bounds on completions.jsonl, which so stays within about 16 MiB. No sample is cut.
const (
	mostLoggedGroups = 256
	mostGroupBytes   = 64 << 10 // a group's further samples are left out
)

// completionLog writes some of the sampled groups, a row for each sample, spread evenly over a run's steps.
type completionLog struct {
	path          string
	every         int // steps
	groupsPerStep int
	rewound       bool
}

func newCompletionLog(dir string, steps int) *completionLog {
	const mostPerStep = 4
	steps = max(1, steps)
	return &completionLog{
		path:          filepath.Join(dir, stored.Completions),
		every:         (steps-1)/mostLoggedGroups + 1,
		groupsPerStep: max(1, min(mostPerStep, mostLoggedGroups/steps)),
	}
}

// add takes a step counted from 0, and numbers it from 1 as metrics.jsonl does.
func (l *completionLog) add(step int, groups [][]Rollout) error {
	if l == nil {
		return nil
	}
	return ranks.OnRankZero(func() error {
		if !l.rewound {
			if err := l.rewind(step); err != nil {
				return err
			}
			l.rewound = true
		}
		if step%l.every != 0 {
			return nil
		}
		var text bytes.Buffer
		for _, group := range groups[:min(len(groups), l.groupsPerStep)] {
			if err := data.WriteRows(&text, loggedRows(step+1, group)); err != nil {
				return err
			}
		}
		return disk.Append(l.path, text.Bytes())
	})
}

func loggedRows(step int, group []Rollout) (rows []data.Row) {
	size := 0
	for _, rollout := range group {
		if size > mostGroupBytes {
			break
		}
		row := data.NewRow().With("step", step).With("place", rollout.Row.Place()).With("prompt", rollout.Prompt.String())
		if rollout.Answer != "" {
			row = row.With("answer", rollout.Answer)
		}
		row = row.With("completion", rollout.Response.Text()).With("finish_reason", rollout.Response.FinishReason())
		row = row.With(stored.TokensColumn, rollout.Tokens.Count).WithVerdict(*rollout.Verdict)
		if rollout.scored() { // which has any reward model's part too
			row = row.With("reward", rollout.Reward())
		}
		if rollout.StepRewards != nil {
			row = row.With("completions", rollout.Response.Steps).With("step_rewards", rollout.StepRewards)
		}
		rows = append(rows, row)
		size += row.Size()
	}
	return rows
}

// rewind drops the rows of steps that were taken after the checkpoint, and will be again.
func (l *completionLog) rewind(stepsTaken int) error {
	text, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	kept := 0
	for line := range bytes.Lines(text) {
		var logged struct{ Step int }
		if json.Unmarshal(line, &logged) != nil || logged.Step > stepsTaken {
			break
		}
		kept += len(line)
	}
	return os.Truncate(l.path, int64(kept))
}
