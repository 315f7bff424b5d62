package stage

import (
	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/progress"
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
	unanswered       bool // its "answer" is empty, so correct means nothing
}

// parseGraded takes the outcome from "correct", or else grades the row. A cut-off solution is wrong.
func parseGraded(row data.Row) (g graded, err error) {
	if g.Solution, err = data.ParseSolution(row); err != nil {
		return g, err
	}
	if row.Has("correct") {
		err = row.Get("correct", &g.correct)
	} else if _, err = data.ParseAnswer(row); err != nil && !row.Has("answer") {
		err = row.Errorf(`there is no "correct", and no "answer" to grade by; add one, or remove the row`)
	} else if err == nil {
		var known bool
		g.correct, known, err = gradeRow(row)
		g.unanswered = !known
	}
	g.correct, g.standIn = g.correct && g.Response.Finished, isStandIn(row)
	return g, err
}

// withOutcomes leaves out, and counts, the solutions whose problem has no answer.
func withOutcomes[T any](records []T, solution func(T) graded) (kept []T, err error) {
	var skipped tally
	for _, record := range records {
		if s := solution(record); s.unanswered {
			skipped.add(s.Row, noAnswer)
		} else {
			kept = append(kept, record)
		}
	}
	return kept, skipped.report(len(records))
}
