package stage

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/progress"
)

// Sample draws solutions to problems, and grades them.
type Sample struct {
	Source
	Input
	Output
	Decoding
	Seeded
	StandIn bool `help:"Where no sample is right, add the problem's worked solution, marked \"stand_in\"."`
}

const standInColumn = "stand_in"

// SampleCounts describes a file of solutions. Stand-ins count as nothing else.
type SampleCounts struct {
	Solutions int `json:"solutions"`
	Correct   int `json:"correct"`
	CutOff    int `json:"cut_off"`
	StandIns  int `json:"stand_ins"`
}

// Run writes a row for each solution.
func (s Sample) Run(ctx context.Context, machine *Machine) (counts SampleCounts, err error) {
	rows, err := generation{s.Source, s.Input, s.Output, s.Decoding, s.Seeded, "sample", &s, s.rows}.run(ctx, machine)
	if err != nil {
		return counts, err
	}
	for _, row := range rows {
		solution, err := parseGraded(row)
		if err != nil {
			return counts, err
		}
		counts.add(solution)
	}
	progress.Printf("sample: %d of %d solutions are right, %d were cut off, and %d worked solutions stand in",
		counts.Correct, counts.Solutions, counts.CutOff, counts.StandIns)
	if 5*counts.CutOff > counts.Solutions {
		progress.Warnf("over a fifth of the solutions reached --max-new-tokens %d, and count as wrong; consider raising it", s.MaxNewTokens)
	}
	return counts, nil
}

func (s Sample) rows(problem data.Problem, attempts []attempt) (rows []data.Row) {
	for _, a := range attempts {
		rows = append(rows, solutionRow(problem, a))
	}
	if s.StandIn && problem.Worked != "" && !slices.ContainsFunc(attempts, func(a attempt) bool { return a.correct }) {
		rows = append(rows, solutionRow(problem, attempt{text: problem.Worked, correct: true}).With(standInColumn, true))
	}
	return rows
}

func (c *SampleCounts) add(solution graded) {
	switch {
	case solution.standIn:
		c.StandIns++
		return
	case solution.correct:
		c.Correct++
	case !solution.Response.Finished:
		c.CutOff++
	}
	c.Solutions++
}
