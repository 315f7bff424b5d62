package report

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/search"
)

func TestATreeIsDrawnWithItsValuesAndItsTextStaysText(t *testing.T) {
	const hostile = `<script>alert("x")</script>`
	s := Search{Question: hostile, Answer: "4", Selected: "The answer is: 4", Right: true, Tree: &search.Tree{
		Nodes:       []search.Node{{Parent: search.NoParent, Solution: hostile, Q: 0.25}, {Critique: hostile, Solution: "The answer is: 4", Q: 0.875}, {Failure: hostile}},
		Comparisons: []search.Comparison{{First: 1, Second: 0, Chance: 0.8}},
	}}
	var page strings.Builder
	require.NoError(t, Page{Traces: []Trace{{Name: hostile, Searches: []Search{s, s}, Shown: 1}}}.Write(&page))
	assert.NotContains(t, page.String(), "<script")
	assert.NotContains(t, page.String(), "ZgotmplZ", "html/template's mark for a value that it refused")
	for _, wanted := range []string{"&lt;script&gt;", "the first 1 are drawn", "right in 2", "Q 0.88, selected", `"wins" style="--strength: 36">0.80`, ">0.20<",
		`<line x1="64" y1="32" x2="32" y2="96"/><line x1="64" y1="32" x2="96" y2="96"/>`} {
		assert.Contains(t, page.String(), wanted)
	}
}

func TestCurvesShareAChartAndStepsAreShadedByTheirRewards(t *testing.T) {
	const hostile = `"><img src=x>`
	page := Page{Notes: []string{hostile}, Accuracies: []Accuracy{{Run: hostile}}, Scored: []Scored{{Problems: []Problem{{Question: hostile,
		Solutions: []Solution{{Steps: []Step{{Text: hostile, Reward: new(0.0), Weight: new(1.5)}, {Text: "unscored"}}}}}}}}}
	loss := Chart{Title: "loss" + hostile, Across: "step"}
	page.Plot(loss, Line{"a", []Point{{0, 1}, {10, 0}}})
	page.Plot(loss, Line{hostile, []Point{{5, 0.5}}})
	page.Plot(Chart{Title: "flat", Logarithmic: true}, Line{hostile, []Point{{1, 0}}})
	var text strings.Builder
	require.NoError(t, page.Write(&text))
	for _, unwanted := range []string{"<img", "ZgotmplZ", "NaN"} {
		assert.NotContains(t, text.String(), unwanted)
	}
	assert.Equal(t, 2, strings.Count(text.String(), `"c1 few" points="196,90"`), "the middle of both charts, in one colour")
	for _, wanted := range []string{`points="52,10 340,170"`, `>0.2</text>`, `class="step loses" style="--strength: 60"`, "--weight: 1.50"} {
		assert.Contains(t, text.String(), wanted)
	}
}
