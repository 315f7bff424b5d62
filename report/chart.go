package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Chart is lines over one axis.
type Chart struct {
	Title, Across string
	Logarithmic   bool // along that axis
	Lines         []Line
	Caption       string // what it shows
	Minor         bool   // it is folded away
}

// Line is one run's, or one strategy's, points in order.
type Line struct {
	Name   string
	Points []Point
}

// Point is a place on a line.
type Point struct{ X, Y float64 }

// The drawing area within a chart's view box.
const left, right, top, bottom = 52, 340, 10, 170

type chartView struct {
	Chart
	Paths          []path
	XTicks, YTicks []tick
}

type path struct {
	Name, Points string
	Colour       int
	Few          bool // its points get marks
}

type tick struct {
	At    float64
	Label string
}

// thinned averages neighbours, so that a long run's page stays small.
func thinned(points []Point) (kept []Point) {
	const most = 300
	for group := range slices.Chunk(points, 1+len(points)/most) {
		var mean Point
		for _, p := range group {
			mean.X += p.X / float64(len(group))
			mean.Y += p.Y / float64(len(group))
		}
		kept = append(kept, mean)
	}
	return kept
}

// axis maps values to pixels.
type axis struct {
	low, high, from, to float64
	logarithmic         bool
}

func newAxis(values []float64, from, to float64, logarithmic bool) axis {
	a := axis{slices.Min(values), slices.Max(values), from, to, logarithmic && slices.Min(values) > 0}
	if a.high-a.low <= 1e-9*math.Abs(a.high) {
		a.low--
		a.high++
		a.logarithmic = false
	}
	return a
}

func (a axis) place(value float64) float64 {
	share := (value - a.low) / (a.high - a.low)
	if a.logarithmic {
		share = math.Log(value/a.low) / math.Log(a.high/a.low)
	}
	return math.Round(10*(a.from+share*(a.to-a.from))) / 10
}

// ticks fall on multiples of 1, 2 or 5 times a power of ten, or on doublings.
func (a axis) ticks() (ticks []tick) {
	const wanted = 5
	rough := (a.high - a.low) / wanted
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{2, 2.5, 2} {
		if step < rough {
			step *= factor
		}
	}
	for n := 0.0; n <= wanted; n++ {
		value := (math.Ceil(a.low/step) + n) * step
		if a.logarithmic {
			value = a.low * math.Pow(2, n*math.Ceil(math.Log2(a.high/a.low)/wanted))
		}
		if value <= a.high+step/1e6 {
			ticks = append(ticks, tick{a.place(value), strings.Replace(fmt.Sprintf("%.6g", value+0), "e+0", "e", 1)})
		}
	}
	return ticks
}

// viewChart colours each line by its name's place in names, which it adds to, so that a run keeps its colour.
func viewChart(c Chart, names *[]string) chartView {
	const colours, few = 6, 12
	view := chartView{Chart: c}
	var xs, ys []float64
	for _, line := range c.Lines {
		for _, p := range thinned(line.Points) {
			xs = append(xs, p.X)
			ys = append(ys, p.Y)
		}
	}
	if xs == nil {
		return view
	}
	xAxis := newAxis(xs, left, right, c.Logarithmic)
	yAxis := newAxis(ys, bottom, top, false)
	view.XTicks, view.YTicks = xAxis.ticks(), yAxis.ticks()
	for _, line := range c.Lines {
		if !slices.Contains(*names, line.Name) {
			*names = append(*names, line.Name)
		}
		var points []string
		for _, p := range thinned(line.Points) {
			points = append(points, fmt.Sprint(xAxis.place(p.X), ",", yAxis.place(p.Y)))
		}
		view.Paths = append(view.Paths, path{line.Name, strings.Join(points, " "), slices.Index(*names, line.Name) % colours, len(points) <= few})
	}
	return view
}
