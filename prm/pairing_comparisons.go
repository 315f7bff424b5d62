package prm

import (
	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
)

// ParseRated reads a sample whose labels rank it: its outcome at every step, or else its steps' own labels.
// A sample whose problem has no answer gets nil labels.
func ParseRated(row data.Row) (data.Sample, error) {
	if row.Has("labels") && !row.Has("correct") {
		return data.ParseLabelled(row)
	}
	sample, err := grade.ParseSample(row)
	if sample.Graded() {
		sample.StepLabels = outcomeLabels(sample)
	}
	return sample, err
}

// ComparisonRows gives what a pairwise reward model learns from: at most Top² pairs of each problem's
// samples from ParseRated, each in both orders. Reference solutions are left out, since the model would
// learn to tell a person's writing from a model's.
func (p Pairing) ComparisonRows(samples []data.Sample) (rows []data.Row, counts PairCounts, err error) {
	rated, unrated := lists.Partition(samples, func(s data.Sample) bool { return s.StepLabels != nil })
	var leftOut skipped.Rows
	for _, sample := range unrated {
		leftOut.Add(sample.Row, skipped.NoAnswer)
	}
	if err := leftOut.Report(len(samples)); err != nil {
		return nil, counts, err
	}
	fallbacks, rated := lists.Partition(rated, func(s data.Sample) bool { return s.Fallback })
	if len(fallbacks) > 0 {
		progress.Warnf("left out %d reference solutions, which a pairwise reward model would tell by their style", len(fallbacks))
	}

	for _, group := range data.GroupByProblem(rated) {
		top := min(p.Top, len(group))
		ratings := lists.Map(group, func(s data.Sample) Rated { return Rated{Steps: s.Response.Steps, Labels: s.StepLabels} })
		pairs := Comparisons(ratings, top*top)
		for _, pair := range pairs {
			row := group[pair.Chosen].PromptRow()
			better, worse := group[pair.Chosen].Response.Text(), group[pair.Rejected].Response.Text()
			rows = append(rows,
				row.With("first", better).With("second", worse).With("first_better", true),
				row.With("first", worse).With("second", better).With("first_better", false))
		}
		labels := group[0].StepLabels
		counts.countProblem(len(pairs) > 0, len(labels) > 0 && labels[len(labels)-1] > 0)
		counts.Pairs += len(pairs)
	}
	return rows, counts, nil
}
