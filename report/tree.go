package report

import (
	"fmt"
	"math"
	"slices"

	"fullstep/grade"
	"fullstep/search"
)

type traceView struct {
	Name                              string
	Problems, Graded, Right, AnyRight int
	Trees                             []treeView
}

type treeView struct {
	Search
	ID, Verdict   string
	Width, Height int
	Nodes         []nodeView
	Summary       bool // the selected solution is none of the nodes
}

type nodeView struct {
	search.Node
	Index, X, Y, ParentX, ParentY int
	Verdict                       string // a class of the style sheet
	Selected                      bool
	Chances                       []cell
}

// cell is a probability, and how strongly to colour it.
type cell struct {
	Text, Class string
	Strength    int // of 100
}

func viewTrace(index int, trace Trace) traceView {
	view := traceView{Name: trace.Name, Problems: len(trace.Searches)}
	for i, s := range trace.Searches {
		tree := viewTree(fmt.Sprintf("t%d-%d", index, i), s)
		if s.Answer != "" {
			view.Graded++
		}
		if s.Right {
			view.Right++
		}
		if slices.ContainsFunc(tree.Nodes, func(n nodeView) bool { return n.Verdict == "right" }) {
			view.AnyRight++
		}
		if trace.Shown == 0 || i < trace.Shown {
			view.Trees = append(view.Trees, tree)
		}
	}
	return view
}

func verdict(answer string, right bool) string {
	switch {
	case answer == "":
		return "ungraded"
	case right:
		return "right"
	}
	return "wrong"
}

func viewTree(id string, s Search) treeView {
	view := treeView{Search: s, ID: id, Verdict: verdict(s.Answer, s.Right)}
	selected := slices.IndexFunc(s.Tree.Nodes, func(n search.Node) bool { return n.Solution == s.Selected })
	for i, chances := range s.Tree.Chances() {
		node := nodeView{Node: s.Tree.Nodes[i], Index: i, Selected: i == selected, Verdict: "failed"}
		if node.Failure == "" {
			node.Verdict = verdict(s.Answer, grade.Correct(s.Answer, node.Solution))
		}
		for j, chance := range chances {
			node.Chances = append(node.Chances, cellOf(chance, i == j))
		}
		view.Nodes = append(view.Nodes, node)
	}
	view.Summary = selected < 0
	view.place(search.NoParent, 0)
	for i, node := range view.Nodes {
		if node.Parent != search.NoParent {
			view.Nodes[i].ParentX, view.Nodes[i].ParentY = view.Nodes[node.Parent].X, view.Nodes[node.Parent].Y
		}
	}
	return view
}

func cellOf(chance float64, diagonal bool) cell {
	if diagonal || math.IsNaN(chance) {
		return cell{}
	}
	c := cell{fmt.Sprintf("%.2f", chance), "wins", int(math.Abs(chance-0.5) * 120)}
	if chance < 0.5 {
		c.Class = "loses"
	}
	return c
}

// place gives each leaf the next column, and puts a parent above the middle of its children.
func (v *treeView) place(parent, depth int) (x int) {
	const spacing = 64 // pixels
	var xs []int
	for i := range v.Nodes {
		if node := &v.Nodes[i]; node.Parent == parent {
			node.X = v.place(i, depth+1)
			node.Y = spacing/2 + depth*spacing
			v.Height = max(v.Height, (depth+1)*spacing)
			xs = append(xs, node.X)
		}
	}
	if xs == nil {
		v.Width += spacing
		return v.Width - spacing/2
	}
	return (xs[0] + xs[len(xs)-1]) / 2
}
