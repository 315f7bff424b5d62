package stage

import (
	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/progress"
	"fullstep/prm"
)

// Grade checks solutions' final answers.
type Grade struct {
	Input
	Output
}

// Run adds "correct" to every row. It is null where the row's answer is empty.
func (s Grade) Run(machine *Machine) error {
	right, unanswered := 0, 0
	rows, digest, err := ReadAs(s.Input, func(row data.Row) (data.Row, error) {
		correct, known, err := gradeRow(row)
		if !known {
			unanswered++
			return row.With("correct", nil), err
		}
		if correct {
			right++
		}
		return row.With("correct", correct), err
	})
	if err != nil {
		return err
	}
	progress.Printf("grade: %d of %d solutions are right", right, len(rows)-unanswered)
	if unanswered > 0 {
		progress.Warnf(`%d rows have an empty "answer", and their "correct" is null`, unanswered)
	}
	return s.emit(newRecord(&s, facts{"verb": "grade", "data": digest}), rows, machine.Stdout)
}

func gradeRow(row data.Row) (correct, known bool, err error) {
	answer, err := data.ParseAnswer(row)
	if err != nil {
		return false, false, err
	}
	response, err := data.ParseResponse(row)
	return response.Finished && grade.Correct(answer, response.Text()), answer != "", err
}

// graded is a solution with its outcome.
type graded struct {
	data.Solution
	correct, standIn bool
}

// parseGraded takes the outcome from "correct", or else grades the row. A cut-off solution is wrong.
func parseGraded(row data.Row) (g graded, err error) {
	if g.Solution, err = data.ParseSolution(row); err != nil {
		return g, err
	}
	known := row.Has("correct")
	if known {
		err = row.Get("correct", &g.correct)
	} else if row.Has("answer") {
		g.correct, known, err = gradeRow(row)
	}
	if err == nil && !known {
		err = row.Errorf(`there is no "correct", and no "answer" to grade by; add one, or remove the row`)
	}
	if err == nil && row.Has(standInColumn) {
		err = row.Get(standInColumn, &g.standIn)
	}
	g.correct = g.correct && g.Response.Finished
	return g, err
}

// Label gives solutions' steps their labels.
type Label struct {
	Input
	Output
	Method string `enum:"outcome" default:"outcome" help:"outcome gives every step its solution's outcome."`
}

// Run adds "labels" to every row, with the steps that they belong to.
func (s Label) Run(machine *Machine) error {
	rows, digest, err := ReadAs(s.Input, func(row data.Row) (data.Row, error) {
		solution, err := parseGraded(row)
		return withSteps(solution.Solution).With("labels", prm.OutcomeLabels(len(solution.Response.Steps), solution.correct)), err
	})
	if err != nil {
		return err
	}
	return s.emit(newRecord(&s, facts{"verb": "label", "data": digest}), rows, machine.Stdout)
}

// withSteps writes down how a solution was split, so that a value a step keeps its meaning.
func withSteps(solution data.Solution) data.Row {
	if solution.Row.Has("completions") {
		return solution.Row
	}
	return solution.Row.With("completions", solution.Response.Steps)
}
