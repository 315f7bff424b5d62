package data

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"fullstep/internal/hub"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/skipped"
)

// Input is a file of rows, or a data set on the hub.
type Input struct {
	Data    string   `required:"" free:"" placeholder:"FILE" help:"A file of JSON Lines, JSON, CSV, TSV or Parquet; a hub data set, as OWNER/NAME:SPLIT; or - for standard input."`
	Limit   int      `free:"" min:"0" placeholder:"N" help:"Read only the first N rows."`
	Columns []string `free:"" placeholder:"OURS=THEIRS" help:"Take columns from others, as in question=body,answer=reward.truth."`

	Replaced bool `kong:"-"` // the caller will write the rows over the file, so one that is left out would be lost
}

// RefuseLosing fails if so many rows are left out of a file that is to be Replaced.
func (in Input) RefuseLosing(leftOut int) error {
	if leftOut == 0 || !in.Replaced {
		return nil
	}
	return input.Errorf("--out would replace %s, and lose the rows that are left out; write to another place", in.Data)
}

// Path is where the rows are on this machine. A hub data set is downloaded if need be.
func (in Input) Path(ctx context.Context) (string, error) {
	if hub.NamesDataSet(in.Data) && !IsRowFile(in.Data) {
		return hub.ResolveDataSet(ctx, in.Data)
	}
	return in.Data, nil
}

// Each visits the rows, standardized, and holds none of them.
func (in Input) Each(ctx context.Context, visit func(Row) error) error {
	if in.Data == "-" && ranks.Count() > 1 {
		return input.Errorf("standard input reaches only one rank; save the rows as a file that all can read")
	}
	path, err := in.Path(ctx)
	if err != nil {
		return err
	}
	var leftOut skipped.Rows
	warned := map[string]bool{}
	to := &sink{limit: in.Limit, mapping: in.Columns}
	to.visit = func(row Row) error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		standard, err := Standardize(row)
		switch {
		case errors.Is(err, ErrUnaligned):
			leftOut.Add(row, "in which "+ErrUnaligned.Error())
			return nil
		case err != nil:
			return err
		case len(standard) == 0:
			leftOut.Add(row, "with no steps")
		}
		for _, row := range standard {
			if warning := unreadColumn(row); warning != "" && !warned[warning] {
				warned[warning] = true
				progress.Warnf("%s: %s", row.Place(), warning)
			}
			if err := visit(row); err != nil {
				return err
			}
		}
		return nil
	}
	if err := visitRows(ctx, path, to); err != nil {
		return err
	}
	return cmp.Or(leftOut.Report(to.rows), in.RefuseLosing(leftOut.Count()))
}

// Read parses every row, so that a bad one stops work before it starts. The digest identifies what
// was read, wherever the file is.
func Read[T any](ctx context.Context, in Input, parse func(Row) (T, error)) (records []T, digest string, err error) {
	hash := sha256.New()
	var line []byte
	err = in.Each(ctx, func(row Row) error {
		record, err := parse(row)
		if err != nil {
			return err
		}
		records = append(records, record)
		line, err = row.withoutDerived().appendLine(line[:0])
		hash.Write(line)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return records, fmt.Sprintf("%d rows, sha256 %x", len(records), hash.Sum(nil)[:8]), nil
}

// ReadProblems reads the problems that have an answer, and warns of those that do not.
func ReadProblems(ctx context.Context, in Input) (problems []Problem, digest string, err error) {
	all, digest, err := Read(ctx, in, ParseProblem)
	if err != nil {
		return nil, "", err
	}
	var leftOut skipped.Rows
	for _, problem := range all {
		if problem.Answer == "" {
			leftOut.Add(problem.Row, skipped.NoAnswer)
			continue
		}
		problems = append(problems, problem)
	}
	return problems, digest, leftOut.Report(len(all))
}
