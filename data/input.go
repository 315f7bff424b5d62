package data

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"fullstep/internal/hub"
	"fullstep/internal/input"
	"fullstep/internal/ranks"
	"fullstep/internal/skipped"
)

// Input is a file of rows, or a data set on the hub.
type Input struct {
	Data    string   `required:"" free:"" placeholder:"FILE" help:"A file of JSON Lines, JSON, CSV, TSV or Parquet; a hub data set, as OWNER/NAME:SPLIT; or - for standard input."`
	Limit   int      `free:"" min:"0" placeholder:"N" help:"Read only the first N rows."`
	Columns []string `free:"" placeholder:"OURS=THEIRS" help:"Take columns from others, as in question=body,answer=result."`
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
	count := 0
	err = Mapping(in.Columns).EachRow(path, in.Limit, func(row Row) error {
		count++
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
			if err := visit(row); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return leftOut.Report(count)
}

// Read parses every row, so that a bad one stops work before it starts. The digest identifies what
// was read, wherever the file is.
func Read[T any](ctx context.Context, in Input, parse func(Row) (T, error)) (records []T, digest string, err error) {
	hash := sha256.New()
	err = in.Each(ctx, func(row Row) error {
		record, err := parse(row)
		if err != nil {
			return err
		}
		records = append(records, record)
		return WriteRows(hash, []Row{row})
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
