package stage

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
)

// Grade checks solutions' final answers.
type Grade struct {
	Input   data.Input    `embed:""`
	Out     string        `placeholder:"FILE" help:"Where to write the rows; standard output without it."`
	Grading grade.Grading `embed:""`
	Explain bool          `help:"Add \"explanation\": the answer that the built-in grader extracted, how it found it, and why it matches or not."`
}

// Run adds "correct" to every row, and any reward. It is null where the row's answer is empty.
func (s Grade) Run(ctx context.Context, machine *policy.Machine) error {
	if s.Explain && !s.Grading.UsesMath() {
		return input.Errorf("--explain gives the built-in grader's reasons, and another takes its place; leave one out")
	}
	verifier, err := s.Grading.Open(machine)
	if err != nil {
		return err
	}
	write := func(w io.Writer) error { return s.write(ctx, verifier, w) }
	return ranks.OnRankZero(func() error {
		if s.Out != "" {
			return workdir.WriteLines(s.Out, write)
		}
		return writeWhole(machine.Stdout, write)
	})
}

// writeWhole goes by way of a file, so that a bad row leaves no half result for a pipe to take as whole.
func writeWhole(stdout io.Writer, write func(io.Writer) error) (err error) {
	spool, err := disk.TempFile()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, spool.Close()) }()
	if err := write(spool); err != nil {
		return err
	}
	_, err = io.Copy(stdout, io.NewSectionReader(spool, 0, math.MaxInt64))
	return err
}

// write holds only a batch of rows at a time.
func (s Grade) write(ctx context.Context, verifier grade.Verifier, w io.Writer) error {
	const batchSize, mostBytes = 4096, 16 << 20
	var batch []data.Sample
	batchBytes := 0
	otherSolution := slices.ContainsFunc(s.Input.Columns, func(entry string) bool { return strings.HasPrefix(entry, "completion=") })
	var graded, right, unanswered int
	var rewards rewardTally
	flush := func() error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := grade.Verify(ctx, verifier, batch); err != nil {
			return err
		}
		rewards.add(batch)
		var rows []data.Row
		for _, sample := range batch {
			if sample.Answer == "" && !sample.Graded() && !s.Grading.OwnTask() {
				unanswered++
			}
			if sample.Graded() {
				graded++
			}
			if sample.Correct() {
				right++
			}
			row := sample.Row.WithVerdict(*sample.Verdict)
			if s.Explain {
				row = row.With("explanation", explain(sample))
			}
			rows = append(rows, row)
		}
		batch = nil
		batchBytes = 0
		return data.WriteRows(w, rows)
	}
	err := replacing(s.Input, s.Out).Each(ctx, func(row data.Row) error {
		if otherSolution && row.Has("original_completion") {
			row = row.WithoutFindings()
		}
		sample, err := s.parseUngraded(row)
		if err != nil {
			return err
		}
		batch = append(batch, sample)
		batchBytes += row.Size()
		if len(batch) < batchSize && batchBytes < mostBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	if err := flush(); err != nil {
		return err
	}
	if graded > 0 || s.Grading.NeedsAnswers() {
		progress.Printf("grade: %d of %d solutions are right", right, graded)
	}
	rewards.print("grade")
	if unanswered > 0 {
		progress.Warnf(`%d rows have an empty "answer", and their "correct" is null`, unanswered)
	}
	return nil
}

func explain(sample data.Sample) grade.Explanation {
	explanation := grade.Explain(sample.Answer, sample.Response.Text())
	if !sample.Response.Finished {
		explanation.Reason = "the solution was truncated, so it is wrong whatever it says"
	}
	return explanation
}

// parseUngraded needs no prompt.
func (s Grade) parseUngraded(row data.Row) (data.Sample, error) {
	answer, err := data.ParseAnswer(row)
	if err != nil && !s.Grading.OwnTask() {
		return data.Sample{}, err
	}
	response, err := data.ParseResponse(row)
	return data.Problem{Row: row, Answer: answer}.Sample(response), err
}
