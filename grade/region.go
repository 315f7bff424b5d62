package grade

import (
	"cmp"
	"math"
	"slices"

	"fullstep/grade/internal/notation"
)

// An endpoint is ordered by its approximate value, but compared by its expression.
type endpoint struct {
	expression *node // nil at infinity
	at         float64
	closed     bool
}

type interval struct{ low, high endpoint }

var realLine = interval{endpoint{at: math.Inf(-1)}, endpoint{at: math.Inf(1)}}

func (i interval) empty() bool {
	return i.low.at > i.high.at || i.low.at == i.high.at && (!i.low.closed || !i.high.closed)
}

// describesRegion is true of answers that are surely about a part of the real line. (1, 2) alone may be a point.
func describesRegion(n *node) bool {
	return n.Contains(func(part *node) bool {
		return part.Kind == notation.Union || part.Kind == notation.Except ||
			slices.ContainsFunc(part.Signs, func(sign string) bool { return sign != "=" && sign != "≈" })
	})
}

// A regionReader turns inequalities, intervals and unions into sorted, disjoint intervals.
type regionReader struct {
	*comparison
	unknown *node // the one thing that every inequality, on both sides, must be about
	failed  bool
}

func (c *comparison) equalRegions(a, b *node) bool {
	r := regionReader{comparison: c}
	first, second := r.read(a), r.read(b)
	same := func(x, y endpoint) bool {
		if math.IsInf(x.at, 0) || math.IsInf(y.at, 0) {
			return x.at == y.at
		}
		return x.closed == y.closed && c.Equal(x.expression, y.expression)
	}
	return !r.failed && len(first) > 0 &&
		slices.EqualFunc(first, second, func(x, y interval) bool { return same(x.low, y.low) && same(x.high, y.high) })
}

func (r *regionReader) read(n *node) (region []interval) {
	if r.failed || !r.Spend(4) {
		r.failed = true
		return nil
	}
	n = simplify(n)
	switch {
	case n.Kind == notation.Tuple && len(n.Args) == 2:
		region = []interval{{r.endpoint(n.Args[0], n.Text[0] == '['), r.endpoint(n.Args[1], n.Text[1] == ']')}}
		r.failed = r.failed || region[0].empty()
	case n.Kind == notation.Set:
		for _, member := range members(n) {
			region = append(region, r.point(member)...)
		}
	case n.Kind == notation.Union:
		region = append(r.read(n.Args[0]), r.read(n.Args[1])...)
	case n.Kind == notation.Except:
		region = intersect(r.read(n.Args[0]), complement(r.read(n.Args[1])))
	case n.Kind == notation.List:
		region = r.read(n.Args[0])
		for _, item := range n.Args[1:] {
			// "x > 1, x < 3" means both, and "x < 1, x > 3" can only mean either.
			next := r.read(item)
			if common := intersect(region, next); n.Text != "or" && len(common) > 0 {
				region = common
			} else {
				region = merge(append(region, next...))
			}
		}
	case n.Kind == notation.Relation:
		region = r.relation(n)
	default:
		r.failed = true
	}
	return merge(region)
}

func (r *regionReader) endpoint(expression *node, closed bool) endpoint {
	at, ok := r.Real(expression)
	r.failed = r.failed || !ok
	return endpoint{expression, at, closed}
}

func (r *regionReader) point(expression *node) []interval {
	at := r.endpoint(expression, true)
	return []interval{{at, at}}
}

func (r *regionReader) relation(n *node) []interval {
	place := slices.IndexFunc(n.Args, hasVariable)
	if place < 0 || place > 1 || len(n.Args) > place+2 || !isName(n.Args[place]) || r.unknown != nil && !r.unknown.Same(n.Args[place]) {
		r.failed = true
		return nil
	}
	r.unknown = n.Args[place]
	switch sign := n.Signs[0]; {
	case len(n.Args) > 2:
	case sign == "∈" && place == 0:
		return r.read(n.Args[1])
	case sign == "=":
		return r.point(n.Args[1-place])
	case sign == "≠":
		return complement(r.read(&node{Kind: notation.Set, Args: []*node{n.Args[1-place]}}))
	}
	result := realLine
	for i, sign := range n.Signs {
		r.failed = r.failed || sign != "<" && sign != "≤"
		if i < place {
			result.low = r.endpoint(n.Args[i], sign == "≤")
		} else {
			result.high = r.endpoint(n.Args[i+1], sign == "≤")
		}
	}
	return []interval{result}
}

// merge sorts intervals and joins those that touch.
func merge(region []interval) (merged []interval) {
	slices.SortStableFunc(region, func(a, b interval) int { return cmp.Compare(a.low.at, b.low.at) })
	for _, next := range region {
		if next.empty() {
			continue
		}
		if len(merged) == 0 {
			merged = append(merged, next)
			continue
		}
		last := &merged[len(merged)-1]
		if next.low.at > last.high.at || next.low.at == last.high.at && !next.low.closed && !last.high.closed {
			merged = append(merged, next)
			continue
		}
		last.low.closed = last.low.closed || next.low.at == last.low.at && next.low.closed
		if next.high.at > last.high.at || next.high.at == last.high.at && next.high.closed {
			last.high = next.high
		}
	}
	return merged
}

func complement(region []interval) (gaps []interval) {
	low := realLine.low
	for _, next := range region {
		gaps = append(gaps, interval{low, endpoint{next.low.expression, next.low.at, !next.low.closed && !math.IsInf(next.low.at, 0)}})
		low = endpoint{next.high.expression, next.high.at, !next.high.closed && !math.IsInf(next.high.at, 0)}
	}
	return slices.DeleteFunc(append(gaps, interval{low, realLine.high}), interval.empty)
}

func intersect(a, b []interval) []interval {
	return complement(merge(append(complement(a), complement(b)...)))
}
