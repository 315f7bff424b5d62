package search

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// Path is a solution, or the start of one.
type Path struct {
	Problem int
	Steps   []string
	Rewards []float64 // one a step; nil if the reward model could not read it
	Ended   bool
	CutOff  bool // truncated: it ended at a limit, and so has no answer
}

// Writer is the generator: the policy that proposes steps.
type Writer interface {
	// Extend generates that many samples from each path, longer by one step, or to the solution's end.
	Extend(ctx context.Context, paths []Path, samples int, toEnd bool) ([]Path, error)
}

// Judge is a step reward model.
type Judge interface {
	// Score sets each path's Rewards.
	Score(ctx context.Context, paths []Path) error
}

// Beam searches a step at a time, keeping the best few paths. All problems advance together, so
// that the models see large batches.
type Beam struct {
	Width     int // paths kept; a path that has ended still counts as one
	Samples   int // next steps generated for a problem, shared among its Width paths
	Depth     int // the round in which paths are written to their end
	Aggregate Aggregate
}

// Search returns each problem's ended paths: at least one, at most Width, and no two the same.
func (b Beam) Search(ctx context.Context, problems int, writer Writer, judge Judge) ([][]Path, error) {
	live := make([]Path, problems)
	ended := make([][]Path, problems)
	for i := range live {
		live[i].Problem = i
	}
	samples := b.Samples // the first round has one path a problem, which gets them all
	for round := 1; len(live) > 0; round++ {
		candidates, err := writer.Extend(ctx, live, samples, round >= b.Depth)
		if err != nil {
			return nil, err
		}
		candidates = distinct(candidates, ended)
		if err := judge.Score(ctx, candidates); err != nil {
			return nil, err
		}
		slices.SortStableFunc(candidates, b.better)
		live = nil
		kept := make([]int, problems) // live paths only
		for _, path := range candidates {
			switch {
			case kept[path.Problem]+len(ended[path.Problem]) == b.Width:
			case path.Ended:
				ended[path.Problem] = append(ended[path.Problem], path)
			default:
				live = append(live, path)
				kept[path.Problem]++
			}
		}
		samples = max(1, b.Samples/b.Width)
	}
	return ended, nil
}

// better orders paths by problem, and then best first. Under Min, paths that share their weakest step
// tie, so the newest step decides.
func (b Beam) better(x, y Path) int {
	score := func(a Aggregate, p Path) float64 {
		if p.CutOff {
			return -1
		}
		return a.Score(p.Rewards)
	}
	return cmp.Or(x.Problem-y.Problem, cmp.Compare(score(b.Aggregate, y), score(b.Aggregate, x)), cmp.Compare(score(Last, y), score(Last, x)))
}

// distinct drops repeats, which would crowd other paths out and vote twice.
func distinct(paths []Path, earlier [][]Path) []Path {
	type key struct {
		problem int
		text    string
		ended   bool
	}
	seen := map[key]bool{}
	repeats := func(p Path) bool {
		k := key{p.Problem, strings.Join(p.Steps, ""), p.Ended}
		repeated := seen[k]
		seen[k] = true
		return repeated
	}
	for _, path := range slices.Concat(earlier...) {
		repeats(path)
	}
	return slices.DeleteFunc(paths, repeats)
}
