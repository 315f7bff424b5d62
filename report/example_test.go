package report_test

import (
	"fmt"
	"strings"

	"fullstep/report"
)

// A page can be filled by hand. Read makes one of saved runs and files, to which more can be added in the same way.
func Example() {
	var page report.Page
	page.Notes = append(page.Notes, "a note with <markup>")
	for step, value := range []float64{0.69, 0.52, 0.41} {
		point := report.Point{X: float64(step + 1), Y: value}
		page.Plot(report.Chart{Title: "loss", Across: "step"}, report.Line{Name: "dpo", Points: []report.Point{point}})
	}
	fmt.Println(page.Charts[0].Lines)

	var html strings.Builder
	if err := page.Write(&html); err != nil {
		panic(err)
	}
	fmt.Println("text stays text:", strings.Contains(html.String(), "a note with &lt;markup&gt;"))
	// Output:
	// [{dpo [{1 0.69} {2 0.52} {3 0.41}]}]
	// text stays text: true
}
