package report

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/lists"
	"fullstep/internal/stored"
	"fullstep/prm"
	"fullstep/solve"
)

// Outcome is what a finished run came to.
type Outcome struct {
	Run, Verdict        string
	Recipe, Model, Data string
	Problems            int // that it trained on
	Measure             string
	Stages              []Measured

	Mended, Broken int       // test problems
	Changes        []Problem // some of those, each with its solution before and after
	RewardModel    []string  // how it does on held-out problems
}

// Measured is the model that a stage left. Test is nil if it was not tested.
type Measured struct {
	Stage        string
	Kept, Chosen bool
	Validation   solve.Estimate
	Test         *solve.Estimate
}

// results is the part of a recipe's results that is drawn. Those of release 5e8d889 have no Summary and no Final.
type results struct {
	Summary struct {
		Verdict, Recipe, Model, Data string
		Problems                     int `json:"training_problems"`
		Mended, Broken               int
	}
	Models []struct {
		Stage            string
		Kept             bool
		Validation, Test solve.Evaluation
	}
	RewardModel          *prm.Report `json:"reward_model"`
	Verification, Search *solve.Evaluation
	Final                struct{ Stage, Reason string }
	Notes                []string
}

func (p *Page) addResults(ctx context.Context, run string) error {
	path := filepath.Join(run, stored.Results)
	if !disk.Exists(path) {
		return nil
	}
	var r results
	if err := disk.ReadJSON(path, &r); err != nil || len(r.Models) == 0 { // prm has a file of that name too
		return err
	}
	s := r.Summary
	outcome := Outcome{Run: run, Verdict: s.Verdict, Recipe: s.Recipe, Model: s.Model, Data: s.Data, Problems: s.Problems, Mended: s.Mended, Broken: s.Broken}
	outcome.Measure = "Accuracy in %"
	if r.Models[0].Validation.Ungraded {
		outcome.Measure = "Mean reward"
	}
	for _, m := range r.Models {
		accuracy := Accuracy{Run: run, Stage: m.Stage, Validation: m.Validation.Headline(), Test: "-"}
		measured := Measured{Stage: m.Stage, Kept: m.Kept, Chosen: m.Stage == r.Final.Stage, Validation: measureOf(m.Validation)}
		if m.Test.Problems > 0 {
			accuracy.Test = m.Test.Headline()
			measured.Test = new(measureOf(m.Test))
		}
		p.Accuracies = append(p.Accuracies, accuracy)
		outcome.Stages = append(outcome.Stages, measured)
	}
	if r.RewardModel != nil {
		outcome.RewardModel = r.RewardModel.Lines()
	}
	if r.Final.Stage != "" {
		p.Notes = append(p.Notes, fmt.Sprintf("%s: the result is the %s model, because %s", run, r.Final.Stage, r.Final.Reason))
	}
	for _, note := range r.Notes {
		p.Notes = append(p.Notes, run+": "+note)
	}
	for _, e := range []*solve.Evaluation{r.Verification, r.Search} {
		if e != nil {
			p.addCurve(run, *e)
		}
	}
	if err := outcome.readChanges(ctx); err != nil {
		return err
	}
	p.Outcomes = append(p.Outcomes, outcome)
	return nil
}

func measureOf(e solve.Evaluation) solve.Estimate {
	if e.Ungraded && e.Reward != nil {
		return *e.Reward
	}
	return solve.Estimate{Value: 100 * e.Accuracy.Value, Low: 100 * e.Accuracy.Low, High: 100 * e.Accuracy.High}
}

func (o *Outcome) readChanges(ctx context.Context) error {
	path := filepath.Join(o.Run, stored.Changes)
	if o.Mended+o.Broken == 0 || !disk.Exists(path) {
		return nil
	}
	solutions, _, err := data.Read(ctx, data.Input{Data: path}, parseScoredSolution)
	for pair := range slices.Chunk(solutions[:len(solutions)/2*2], 2) {
		before, after := pair[0].Solutions[0], pair[1].Solutions[0]
		before.Name = "before: " + before.Name
		after.Name = "after: " + after.Name
		o.Changes = append(o.Changes, Problem{Question: pair[0].Question, Answer: pair[0].Answer, Solutions: []Solution{before, after}})
	}
	return err
}

// The chart of stages has a row for each, so that their names stay readable on a narrow screen.
const rowHeight, rowsTop, barsLeft, barsRight = 34, 6, 150, 410

type outcomeView struct {
	Outcome
	Rows   []stageRow
	Ticks  []tick
	Bottom float64
}

type stageRow struct {
	Measured
	Name, Remark string
	Y            float64
	Bars         []bar
}

// bar is an estimate and its interval, in pixels.
type bar struct {
	Colour           int
	Y, Low, At, High float64
}

func (m Measured) remark() string {
	var parts []string
	if round := filepath.Dir(m.Stage); round != "." {
		parts = append(parts, round)
	}
	if m.Chosen {
		parts = append(parts, "the result")
	}
	if !m.Kept {
		parts = append(parts, "not kept")
	}
	return strings.Join(parts, ", ")
}

func viewOutcome(o Outcome) outcomeView {
	view := outcomeView{Outcome: o, Bottom: float64(rowsTop + rowHeight*len(o.Stages))}
	estimatesOf := func(m Measured) []*solve.Estimate {
		return lists.Filter([]*solve.Estimate{&m.Validation, m.Test}, func(e *solve.Estimate) bool { return e != nil })
	}
	var ends []float64
	for _, stage := range o.Stages {
		for _, e := range estimatesOf(stage) {
			ends = append(ends, e.Low, e.High)
		}
	}
	if ends == nil {
		return view
	}
	across := newAxis(ends, barsLeft, barsRight, false)
	view.Ticks = across.ticks()
	for i, stage := range o.Stages {
		row := stageRow{Measured: stage, Name: filepath.Base(stage.Stage), Remark: stage.remark(), Y: rowsTop + rowHeight*(float64(i)+0.5)}
		for n, e := range estimatesOf(stage) {
			row.Bars = append(row.Bars, bar{2 * n, row.Y - 5 + 10*float64(n), across.place(e.Low), across.place(e.Value), across.place(e.High)})
		}
		view.Rows = append(view.Rows, row)
	}
	return view
}
