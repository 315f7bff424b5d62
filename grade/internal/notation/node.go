// Package notation reads a final answer, in LaTeX or plain text, into a tree.
//
// It settles what the marks mean and computes nothing: whether a comma groups thousands or separates a
// list, whether letters are a word or a product, whether a fraction after a digit is a mixed number.
// Where the meaning is in doubt it fails, because the caller then asks for identical text.
package notation

import "slices"

// A Kind is what a node stands for. The comments give the meaning of its Text and Args.
type Kind int

// The kinds of node.
const (
	Number   Kind = iota // Text: digits with an optional point, and an optional exponent
	Symbol               // Text: a name with its subscript; "pi", "e", "i" and "infty" are constants
	Words                // Text: lower-case words
	Apply                // Text: an operator or a function; Args: its operands
	Quantity             // Text: a unit's standard name, or "" for a noun; Args: the amount
	Relation             // Signs: one between each two Args
	List                 // Text: the connective, one of "," "and" "or"
	Set                  // Args: the members
	Tuple                // Text: its two brackets, for it may be an interval
	Matrix               // Args: the rows, each a Tuple
	Ratio                // Args: the terms
	Union                // Args: two sets
	Except               // Args: a set and what is taken from it
)

// A Node is a part of an answer.
type Node struct {
	Kind  Kind
	Text  string
	Args  []*Node
	Signs []string // "=", "≈", "≠", "<", "≤", ">", "≥" or "∈"
}

// Call applies an operator or a function.
func Call(name string, args ...*Node) *Node { return &Node{Kind: Apply, Text: name, Args: args} }

func number(text string) *Node { return &Node{Kind: Number, Text: text} }

// Is reports whether the node has this kind and text.
func (n *Node) Is(kind Kind, text string) bool { return n.Kind == kind && n.Text == text }

// Same reports whether two trees are identical.
func (n *Node) Same(other *Node) bool {
	return n.Is(other.Kind, other.Text) && slices.Equal(n.Signs, other.Signs) && slices.EqualFunc(n.Args, other.Args, (*Node).Same)
}

// Contains reports whether the node or any below it passes the test.
func (n *Node) Contains(test func(*Node) bool) bool {
	return test(n) || slices.ContainsFunc(n.Args, func(arg *Node) bool { return arg.Contains(test) })
}

// IsVariable reports whether the node is a symbol other than a constant.
func (n *Node) IsVariable() bool {
	return n.Kind == Symbol && n.Text != "pi" && n.Text != "e" && n.Text != "i" && n.Text != "infty"
}

// Map returns a copy of the node with change applied to each of its Args.
func (n *Node) Map(change func(*Node) *Node) *Node {
	result := *n
	result.Args = make([]*Node, len(n.Args))
	for i, arg := range n.Args {
		result.Args[i] = change(arg)
	}
	return &result
}
