package rag

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/skipped"
	"fullstep/internal/stored"
)

const trajectoryFormat = 1

type savedTrajectory struct {
	Format int `json:"format"`
	Trajectory
}

// ReadQuestions reads the questions that have an answer, and warns of those that do not.
func ReadQuestions(ctx context.Context, in data.Input) (questions []Question, digest string, err error) {
	parsed, digest, err := data.Read(ctx, in, ParseQuestion)
	if err != nil {
		return nil, "", err
	}
	var leftOut skipped.Rows
	for _, q := range parsed {
		if q.Golds == nil {
			leftOut.Add(q.Row, `with no "answer"`)
			continue
		}
		questions = append(questions, q)
	}
	return questions, digest, leftOut.Report(len(parsed))
}

// HasTrajectory reports whether a row holds one.
func HasTrajectory(row data.Row) bool { return row.Has(stored.TrajectoryColumn) }

// ParseTrajectory reads what TrajectoryRow wrote.
func ParseTrajectory(row data.Row) (Trajectory, error) {
	if !HasTrajectory(row) {
		return Trajectory{}, row.Errorf(`there is no %q; name a file that "sample --index" or ask wrote`, stored.TrajectoryColumn)
	}
	var saved savedTrajectory
	if err := row.GetAs(stored.TrajectoryColumn, &saved, "what sample or ask wrote"); err != nil {
		return Trajectory{}, err
	}
	return saved.Trajectory, checkpoints.CheckFormat(fmt.Sprintf("%s: %q", row.Place(), stored.TrajectoryColumn), saved.Format, trajectoryFormat)
}

// RefuseTrajectory stops a use of a row that would have a policy write, or learn to write, retrieved text.
func RefuseTrajectory(row data.Row, remedy string) error {
	if HasTrajectory(row) {
		return row.Errorf("this is a trajectory, whose documents are not the model's own text; %s", remedy)
	}
	return nil
}

// TrajectorySample is a trajectory as reward models read it, documents and all. If the question has
// gold answers, it is correct by exact match, and its reward is the F1 of its answer.
func (q Question) TrajectorySample(t Trajectory) data.Sample {
	steps := t.Texts()
	for i := range steps {
		steps[i] = cmp.Or(steps[i], "\n") // a malformed step may be empty, and would have no token to be scored at
	}
	answered := t.Ended() && t.Steps[len(t.Steps)-1].Action == Answer
	sample := q.Sample(data.Response{Steps: steps, Finished: answered})
	sample.Tokens = &data.Tokens{Count: t.Tokens}
	if q.Golds != nil {
		sample.Verdict = &data.Verdict{Correct: grade.ExactMatch(t.Answer(), q.Golds...), Reward: grade.F1(t.Answer(), q.Golds...)}
	}
	return sample
}

// TrajectoryRow is the question's row with a trajectory, its answer and its sources.
func (q Question) TrajectoryRow(t Trajectory) data.Row {
	sample := q.TrajectorySample(t)
	row := sample.CompletionRow().With(stored.TokensColumn, t.Tokens).With("final_answer", t.Answer()).With("sources", t.Sources())
	if sample.Verdict != nil {
		row = row.With("correct", sample.Verdict.Correct).With("f1", sample.Verdict.Reward)
	}
	return row.With(stored.TrajectoryColumn, savedTrajectory{trajectoryFormat, t})
}

// Responses gives each step's own text after its context. Trained on as a prefix tree, they are the
// whole trajectory with its documents masked.
func (t Trajectory) Responses() []data.Response {
	var responses []data.Response
	for i, step := range t.Steps {
		responses = append(responses, data.Response{Prefix: t.Before(i), Steps: []string{step.Text}})
	}
	return responses
}

// Sources lists the retrieved passages that have the answer in them. It is never nil, so a row has a list.
func (t Trajectory) Sources() []Passage {
	return slices.DeleteFunc(append([]Passage{}, t.Passages()...), func(p Passage) bool {
		return !grade.Mentions(p.Title+" "+p.Text, t.Answer())
	})
}

// Show lays the steps out for a terminal, which no byte of a passage or a model can steer.
func (t Trajectory) Show(question string) string {
	var text strings.Builder
	line := func(format string, args ...any) {
		printable := func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}
		text.WriteString(strings.Map(printable, fmt.Sprintf(format, args...)) + "\n")
	}
	line("Question: %s", question)
	for i, step := range t.Steps {
		line("%3d. %s", i+1, strings.TrimSpace(step.Text))
		for _, p := range step.Passages {
			line("       [%s] %s: %s", p.ID, p.Title, p.Text)
		}
		if step.Action == Search && step.Passages == nil {
			line("       no passage")
		}
	}
	if t.Limit != "" {
		line("     It had reached its limit of %s.", t.Limit)
	}
	var sources []string
	for _, p := range t.Sources() {
		sources = append(sources, fmt.Sprintf("%s [%s]", p.Title, p.ID))
	}
	switch {
	case len(t.Steps) > 0 && t.Steps[len(t.Steps)-1].Action == Malformed:
		line("No answer: the last step was truncated, or neither searches nor answers. A model needs SFT on trajectories to learn the tags.")
	case t.Answer() == "":
		line("No answer: it abstains.")
	case sources == nil:
		line("Answer: %s", t.Answer())
		line("Sources: no retrieved passage has these words.")
	default:
		line("Answer: %s", t.Answer())
		line("Sources: %s", strings.Join(sources, "; "))
	}
	return text.String() + "\n"
}
