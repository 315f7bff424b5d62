package trainer

import (
	"context"
	"strings"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/rag"
	"fullstep/train/internal/workdir"
)

// Targets says what SFT imitates in a row.
type Targets struct {
	AnswerLine string `enum:"auto,on,off" default:"auto" help:"End each reference solution with the line \"The answer is: …\". auto does if the prompt asks for that line, as the default one does, and no verifier of your own is named."`

	asReleased bool // see beganInRelease1
}

// Demonstration is a response to imitate, or the reason why a row has none.
type Demonstration struct {
	data.Solution
	Problem data.Prompt // Prompt may be more than this, such as a request for a critique
	Skipped string

	isReference    bool // it is a problem's own solution, and no model's
	unstatedAnswer bool
}

// ResponseFor starts a reference solution as the model's own would start.
func (d Demonstration) ResponseFor(encoder *data.Encoder) data.Response {
	if d.isReference {
		return encoder.WithLead(d.Response)
	}
	return d.Response
}

// Demonstrations takes a row's completion unless it was graded wrong, or else its reference solution.
// It gives one demonstration, or one for each step of a trajectory or each assistant's turn of a conversation.
func (t Targets) Demonstrations(row data.Row, format data.Format) ([]Demonstration, error) {
	parse := parseCompletion
	if isProblem(row) {
		parse = func(row data.Row) (Demonstration, error) { return t.parseReferenceSolution(row, format) }
	}
	d, err := parse(row)
	if err != nil {
		return nil, err
	}
	d.Problem = d.Prompt
	if d.Skipped != "" {
		return []Demonstration{d}, nil
	}
	if !rag.HasTrajectory(row) {
		return t.turns(d), nil
	}
	trajectory, err := rag.ParseTrajectory(row)
	if err != nil {
		return nil, err
	}
	if len(trajectory.Steps) == 0 {
		return nil, row.Errorf("the trajectory has no steps; remove the row")
	}
	var steps []Demonstration
	for _, response := range trajectory.Responses() {
		d.Response = response
		steps = append(steps, d)
	}
	return steps, nil
}

func parseCompletion(row data.Row) (Demonstration, error) {
	solution, err := data.ParseSolution(row)
	if err != nil {
		return Demonstration{}, err
	}
	d := Demonstration{Solution: solution}
	if row.IsNull("correct") {
		d.Skipped = `whose "correct" is null`
		if row.HasReward() {
			d.Skipped = `with a "reward" but no verdict; the verb rft trains on each problem's best samples`
		}
	}
	if !row.Has("correct") {
		return d, nil
	}
	var correct bool
	err = row.Get("correct", &correct)
	if !correct {
		d.Skipped = "that were graded wrong"
	}
	return d, err
}

// turns gives each assistant's turn that is trained on. They share the last one's Problem, and so its prefix tree.
func (t Targets) turns(last Demonstration) []Demonstration {
	if t.asReleased {
		return []Demonstration{last}
	}
	earlier := lists.Map(last.EarlierTurns(), func(turn data.Solution) Demonstration { return Demonstration{Solution: turn, Problem: last.Problem} })
	if last.Untrained() {
		if len(earlier) > 0 {
			return earlier
		}
		last.Skipped = `whose every assistant's turn has "weight": 0`
	}
	return append(earlier, last)
}

// isProblem is true for a row whose only solution is its reference one.
func isProblem(row data.Row) bool {
	return (row.Has("answer") || row.IsNull("answer") || row.Has("solution")) && !row.Has("completion") && !row.Has("completions") && !row.Has("messages")
}

func (t Targets) parseReferenceSolution(row data.Row, format data.Format) (Demonstration, error) {
	problem, err := data.ParseTask(row)
	if err == nil && t.addsAnswerLine(problem, format) {
		problem, err = data.ParseQuestion(row) // whose answer must be text
	}
	solution := t.referenceSolution(problem, format)
	d := Demonstration{Solution: data.Solution{Row: row, Prompt: problem.Prompt, Response: finished(data.SplitSteps(solution)...)}}
	switch {
	case problem.Solution == "":
		d.Skipped = `with no reference solution, in "completion", "solution" or a GSM8K-style "answer"`
	case solution == "":
		d.Skipped = `with no "answer" for the solution's last line, which --answer-line off does without`
	}
	d.isReference = true
	d.unstatedAnswer = d.Skipped == "" && !strings.Contains(solution, problem.Answer)
	return d, err
}

func (t Targets) referenceSolution(problem data.Problem, format data.Format) string {
	return problem.ReferenceSolution(t.addsAnswerLine(problem, format))
}

func (t Targets) addsAnswerLine(problem data.Problem, format data.Format) bool {
	return t.asReleased || t.AnswerLine == "on" || t.AnswerLine != "off" && format.AsksForAnswerLine(problem.Prompt)
}

// beganInRelease1 reports whether 5e8d889 began a folder. It always added the answer line, and trained on a conversation's last turn alone.
func beganInRelease1(dir string) bool {
	manifest, err := workdir.ReadManifest(dir)
	_, hasFlag := manifest.Fixed["answer-line"]
	return err == nil && !hasFlag
}

// warnOfUnstatedAnswers is for a prompt that does not ask for the answer line, with solutions that relied on it.
func (s SFT) warnOfUnstatedAnswers(ctx context.Context, rows []data.Row) error {
	if s.Targets.AnswerLine == "off" {
		return nil
	}
	const enough = 1000
	warned := false
	return s.eachSolution(ctx, rows[:min(enough, len(rows))], func(d Demonstration) error {
		if d.unstatedAnswer && !warned {
			warned = true
			progress.Warnf(`%s: the reference solution does not state its answer, and the prompt does not ask for the line "The answer is: …", `+
				"so none is added; choose with --answer-line on or off", d.Row.Place())
		}
		return nil
	})
}

func finished(steps ...string) data.Response { return data.Response{Steps: steps, Finished: true} }
