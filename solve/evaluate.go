package solve

import (
	"fmt"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/stats"
	"fullstep/internal/stored"
	"fullstep/policy"
	"fullstep/search"
)

// Estimate is a value with its 95% interval.
type Estimate = stats.Estimate

// Evaluation is a strategy's accuracy on some problems. Beside a search, the samples behind Vote, PassAtN
// and Curve have as many tokens as the search generated.
type Evaluation struct {
	Strategy       string       `json:"strategy"`
	Problems       int          `json:"problems"`
	Samples        int          `json:"samples"`
	Accuracy       Estimate     `json:"accuracy"`
	Vote           Estimate     `json:"vote"`
	GainOverVote   Estimate     `json:"gain_over_vote"`      // paired by problem
	PassAtN        Estimate     `json:"pass_at_n"`           // the share of problems with any right sample
	AnyRight       *Estimate    `json:"pass_at_k,omitempty"` // the same of a search's own solutions
	Trees          *TreeCost    `json:"trees,omitempty"`
	Truncated      int          `json:"cut_off"`
	Tokens         *int         `json:"tokens"` // that the strategy generated
	SeenInTraining int          `json:"seen_in_training"`
	Curve          []CurvePoint `json:"curve,omitempty"`

	// Only for a search whose solutions have scores: its gain over the best of the vote's samples, paired by problem.
	GainOverBestOfN *Estimate `json:"gain_over_best_of_n,omitempty"`

	// Only with real rewards. Ungraded means that none says whether a solution is right, so the shares above are empty.
	Reward   *Estimate `json:"reward,omitempty"`
	Ungraded bool      `json:"ungraded,omitempty"`

	Against *Comparison `json:"against,omitempty"`

	// Only with retrieval.
	Answers     *AnswerReport `json:"answers,omitempty"`
	NoRetrieval *Evaluation   `json:"no_retrieval,omitempty"`
	OneSearch   *Evaluation   `json:"one_search,omitempty"`

	// By problem, for paired comparisons.
	Correct []bool    `json:"-"`
	Rewards []float64 `json:"-"`
}

// CurvePoint is the accuracy of each way of selecting, on the first N samples of every problem.
type CurvePoint struct {
	N            int       `json:"n"`
	Vote         Estimate  `json:"vote"`
	BestOfN      *Estimate `json:"best_of_n,omitempty"`
	WeightedVote *Estimate `json:"weighted_vote,omitempty"`
	PassAtN      Estimate  `json:"pass_at_n"`
	Tokens       *int      `json:"tokens"`
}

// SelectionAtN is one problem's part in a CurvePoint: whether each way of selecting is right.
type SelectionAtN struct {
	N            int  `json:"n"`
	Vote         bool `json:"vote"`
	BestOfN      bool `json:"best_of_n,omitempty"`
	WeightedVote bool `json:"weighted_vote,omitempty"`
	Pass         bool `json:"pass"`
	Tokens       *int `json:"tokens"`
}

// doublings lists 1, 2, 4 and so on below most, and then most.
func doublings(most int) []int {
	var sizes []int
	for n := 1; n < most; n *= 2 {
		sizes = append(sizes, n)
	}
	return append(sizes, most)
}

// curve selects among the first 1, 2, 4, … of a problem's verified samples.
func curve(pool search.Pool, samples []data.Sample, scored bool) []SelectionAtN {
	return lists.Map(doublings(len(samples)), func(n int) SelectionAtN {
		return SelectionAtN{
			N:            n,
			Vote:         samples[pool[:n].Vote()].Correct(),
			BestOfN:      scored && samples[pool[:n].Best()].Correct(),
			WeightedVote: scored && samples[pool[:n].WeightedVote()].Correct(),
			Pass:         slices.ContainsFunc(samples[:n], data.Sample.Correct),
			Tokens:       costOf(samples[:n]).Tokens,
		}
	})
}

// Evaluate sums up the rows of a solver that Evaluates.
func (s *Solver) Evaluate(rows []data.Row) (Evaluation, error) {
	if !s.Evaluates {
		return Evaluation{}, input.Errorf("the solver has not verified its samples; set Evaluates before Solve")
	}
	return evaluate(rows, s.strategy, s.scored)
}

func evaluate(rows []data.Row, strategy Strategy, scored bool) (Evaluation, error) {
	costs, err := parseCosts(rows)
	if err != nil {
		return Evaluation{}, err
	}
	total := addCosts(costs)
	e := Evaluation{Strategy: strategy.Name, Problems: len(rows), Truncated: total.Truncated, Tokens: total.Tokens, Trees: total.Tree}
	if err := e.readVerdicts(rows); err != nil {
		return e, err
	}
	for _, cost := range costs {
		for _, selection := range cost.Curve {
			e.Samples = max(e.Samples, selection.N)
		}
	}
	e.Accuracy = stats.Share(e.Correct)
	if strategy.searches {
		e.AnyRight = new(stats.Share(lists.Map(costs, func(c Cost) bool { return c.AnyRight })))
	}

	all := selectionsAt(e.Samples, costs)
	last := curvePoint(e.Samples, all, scored)
	e.Vote = last.Vote
	e.PassAtN = last.PassAtN
	e.GainOverVote = stats.Gain(lists.Map(all, func(s SelectionAtN) bool { return s.Vote }), e.Correct)
	if strategy.searches && scored {
		e.GainOverBestOfN = new(stats.Gain(lists.Map(all, func(s SelectionAtN) bool { return s.BestOfN }), e.Correct))
	}
	if e.Samples != 1 {
		e.Curve = lists.Map(doublings(e.Samples), func(n int) CurvePoint { return curvePoint(n, selectionsAt(n, costs), scored) })
	}
	return e, nil
}

// readVerdicts counts a solution that no reward applies to as wrong, with a reward of 0.
func (e *Evaluation) readVerdicts(rows []data.Row) error {
	e.Correct = make([]bool, len(rows))
	e.Rewards = make([]float64, len(rows))
	e.Ungraded = true
	for i, row := range rows {
		if !row.IsNull("correct") {
			e.Ungraded = false
			if err := row.Get("correct", &e.Correct[i]); err != nil {
				return err
			}
		}
		e.Rewards[i] = data.BinaryVerdict(e.Correct[i]).Reward
		if row.Has(stored.RewardsColumn) && row.Has("reward") {
			if err := row.Get("reward", &e.Rewards[i]); err != nil {
				return err
			}
		}
	}
	if e.Ungraded || slices.ContainsFunc(rows, func(row data.Row) bool { return row.Has(stored.RewardsColumn) }) {
		e.Reward = new(stats.EstimateMean(e.Rewards))
	}
	return nil
}

// Headline is the accuracy, or the mean reward if the solutions were not graded.
func (e Evaluation) Headline() string {
	if e.Ungraded {
		return fmt.Sprintf("reward %.3f (%.3f to %.3f)", e.Reward.Value, e.Reward.Low, e.Reward.High)
	}
	return e.Accuracy.Percent()
}

// selectionsAt gives each problem's selection among n samples, or among all that it has if those are fewer.
func selectionsAt(n int, costs []Cost) []SelectionAtN {
	return lists.Map(costs, func(cost Cost) (largest SelectionAtN) {
		for _, selection := range cost.Curve {
			if selection.N <= n {
				largest = selection
			}
		}
		return largest
	})
}

func curvePoint(n int, selections []SelectionAtN, scored bool) CurvePoint {
	share := func(right func(SelectionAtN) bool) Estimate { return stats.Share(lists.Map(selections, right)) }
	point := CurvePoint{
		N:       n,
		Vote:    share(func(s SelectionAtN) bool { return s.Vote }),
		PassAtN: share(func(s SelectionAtN) bool { return s.Pass }),
		Tokens:  new(0),
	}
	if scored {
		point.BestOfN = new(share(func(s SelectionAtN) bool { return s.BestOfN }))
		point.WeightedVote = new(share(func(s SelectionAtN) bool { return s.WeightedVote }))
	}
	for _, selection := range selections {
		point.Tokens = addKnown(point.Tokens, selection.Tokens)
	}
	return point
}

// CountSeen warns of test problems that are in any of the training sets, and returns how many there are.
func CountSeen(problems []data.Problem, trainedOn ...policy.ProblemSet) int {
	seen := lists.Filter(problems, func(p data.Problem) bool {
		return slices.ContainsFunc(trainedOn, func(set policy.ProblemSet) bool { return set.Contains(p.Prompt) })
	})
	if len(seen) > 0 {
		progress.Warnf("%d of %d test problems are in the training data, so the result flatters the model; the first is %s", len(seen), len(problems), seen[0].Row.Place())
	}
	return len(seen)
}
