// Package report draws results as one HTML page that needs no script, file or network. All text goes
// through html/template, so what data or a model wrote stays text.
//
// [Read] makes a [Page] of what other verbs saved, and tells each path's kind by its contents:
//
//	a run's folder, finished or not   its verdict, accuracies, changed test problems and curves, and the sampled groups, pairs and trace in it
//	eval's summary                    accuracy against samples and against tokens
//	scored solutions or pairs         steps shaded by their rewards; a pair's have Full-Step-DPO's weights too
//	a trace                           each problem's search tree
//
// A Page is plain data, so a caller can add to it, as with [Page.Plot], before [Page.Write] renders it.
// [Draw] reads and writes in one call.
package report

import (
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"fullstep/internal/lists"
	"fullstep/search"
)

// Page is what is to be drawn.
type Page struct {
	Outcomes   []Outcome
	Accuracies []Accuracy
	Notes      []string
	Charts     []Chart
	Scored     []Scored
	Sampled    []Sampled
	Traces     []Trace
}

// Accuracy is a row of the table of results.
type Accuracy struct{ Run, Stage, Validation, Test string }

// Plot adds points to the chart with that title and axis, and there to the line of that name.
func (p *Page) Plot(chart Chart, line Line) {
	if len(line.Points) == 0 {
		return
	}
	c := slices.IndexFunc(p.Charts, func(other Chart) bool { return other.Title == chart.Title && other.Across == chart.Across })
	if c < 0 {
		c = len(p.Charts)
		p.Charts = append(p.Charts, chart)
	}
	lines := p.Charts[c].Lines
	if l := slices.IndexFunc(lines, func(other Line) bool { return other.Name == line.Name }); l >= 0 {
		lines[l].Points = append(lines[l].Points, line.Points...)
	} else {
		p.Charts[c].Lines = append(lines, line)
	}
}

// Scored is one file's solutions.
type Scored struct {
	Name     string
	Problems []Problem
}

// Sampled is some of the groups of one on-policy stage.
type Sampled struct {
	Name   string
	Groups []Group
}

// Group is a problem's samples at one step. A solution's name has its rewards.
type Group struct {
	Step int
	Problem
}

// Problem has its solutions. Answer is "" if it is not known.
type Problem struct {
	Question  string
	Answer    string
	Solutions []Solution
}

// Solution has a Verdict of "right", "wrong" or "ungraded".
type Solution struct {
	Name, Verdict string
	Steps         []Step
}

// Step is coloured by its reward, and has a bar for its weight. Either may be nil.
type Step struct {
	Text           string
	Reward, Weight *float64
}

// Trace is one file's searches.
type Trace struct {
	Name     string
	Searches []Search
	Shown    int // how many to draw; 0 for all
}

// Search is one problem's tree.
type Search struct {
	Question string
	Answer   string // "" if it is not known
	Selected string
	Right    bool
	Tree     *search.Tree
}

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"trim":  strings.TrimSpace,
	"shade": func(reward float64) cell { return cellOf(min(1, max(0, reward)), false) },
	"plus":  func(a, b float64) float64 { return a + b },
	"fixed": func(x float64) string { return fmt.Sprintf("%.2f", x) },
}).Parse(pageSource))

// Write renders the page.
func (p Page) Write(w io.Writer) error {
	view := struct {
		Page
		Runs              []outcomeView
		Plots, MinorPlots []chartView
		Trees             []traceView
	}{Page: p}
	var names []string
	for _, chart := range p.Charts {
		if chart.Minor {
			view.MinorPlots = append(view.MinorPlots, viewChart(chart, &names))
		} else {
			view.Plots = append(view.Plots, viewChart(chart, &names))
		}
	}
	view.Runs = lists.Map(p.Outcomes, viewOutcome)
	for i, trace := range p.Traces {
		view.Trees = append(view.Trees, viewTrace(i, trace))
	}
	return pageTemplate.Execute(w, view)
}
