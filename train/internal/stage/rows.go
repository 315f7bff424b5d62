package stage

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
)

// A verb holds only the rows of its input, and parses each again when its piece comes. Parsed, a short row
// takes several times the memory.

// dataIs is the fingerprint of --data.
func dataIs(digest string) policy.Fingerprint { return policy.Fingerprint{"data": digest} }

func readRows(ctx context.Context, in data.Input) ([]data.Row, string, error) {
	return data.Read(ctx, in, func(row data.Row) (data.Row, error) { return row, nil })
}

// keepRows parses every row, so that a bad one stops work before it starts. It leaves out, and warns of,
// those for which leaveOut gives a reason. That sees them in order. The result shares the memory of rows.
func keepRows[T any](ctx context.Context, rows []data.Row, parse func(data.Row) (T, error), leaveOut func(T) (reason string)) ([]data.Row, error) {
	var leftOut skipped.Rows
	kept := rows[:0]
	bar := progress.Start("checking", "rows", len(rows))
	defer bar.Done()
	parseAt := func(i int) (T, error) { return parse(rows[i]) }
	err := lists.InParallel(ctx, len(rows), parseAt, func(i int, record T) error {
		bar.Add(1)
		if reason := leaveOut(record); reason != "" {
			leftOut.Add(rows[i], reason)
		} else {
			kept = append(kept, rows[i])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return kept, leftOut.Report(len(rows))
}

func leaveNone[T any](T) (reason string) { return "" }

// parseAll is lists.MapErr on several cores.
func parseAll[T any](ctx context.Context, rows []data.Row, parse func(data.Row) (T, error)) ([]T, error) {
	records := make([]T, len(rows))
	parseAt := func(i int) (T, error) { return parse(rows[i]) }
	return records, lists.InParallel(ctx, len(rows), parseAt, func(i int, record T) error {
		records[i] = record
		return nil
	})
}

// rowsOf lists the rows of some groups of indexes.
func rowsOf(groups [][]int, rows []data.Row) []data.Row {
	return lists.Map(slices.Concat(groups...), func(i int) data.Row { return rows[i] })
}

// replacing marks an input that the output is to replace, so that no row of it is left out.
func replacing(in data.Input, out string) data.Input {
	in.Replaced = workdir.SameFile(out, in.Data)
	return in
}
