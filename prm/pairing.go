package prm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/internal/stats"
	"fullstep/rag"
)

// Pairing says how many preference pairs a problem gives, and which. The zero value stands for the defaults.
type Pairing struct {
	Top    int    `min:"1" default:"4" help:"Pair each of a problem's T best right solutions with each of its T worst wrong ones."`
	Select string `enum:"extremes,hard,late" default:"extremes" help:"Which solutions are paired: extremes takes the best right ones and the worst wrong ones; hard takes the wrong ones that score best; late takes as many pairs, of those that share the most steps."`
}

// DefaultPairing returns the command's defaults.
func DefaultPairing() Pairing { return settings.Default[Pairing]() }

// Pairs chooses among one problem's verified samples. Those without step rewards are taken in the order they come.
// If the verdicts have real rewards, the samples above the mean take the place of the right ones.
func (p Pairing) Pairs(group []data.Sample) []Pair {
	candidates := lists.Map(group, func(s data.Sample) Candidate {
		return Candidate{Text: s.Response.Text(), Correct: s.Correct(), Rewards: s.StepRewards, Steps: s.Response.Steps}
	})
	if hasRealRewards(group) {
		rewards := lists.Map(group, func(s data.Sample) float64 { return s.Verdict.Total() })
		mean := stats.Mean(rewards)
		for i, reward := range rewards {
			candidates[i].Correct = reward > mean
			candidates[i].Rewards = []float64{reward}
		}
	}
	top := p.Top
	if top < 1 {
		top = DefaultPairing().Top
	}
	return Pairs(candidates, top, Selection(p.Select))
}

// hasRealRewards is false beside a reference solution, which is right but has no reward to compare.
func hasRealRewards(group []data.Sample) bool {
	unranked := func(s data.Sample) bool { return s.Fallback || s.Verdict == nil }
	return !slices.ContainsFunc(group, unranked) && slices.ContainsFunc(group, func(s data.Sample) bool { return !s.Verdict.IsBinary() })
}

// PairCounts describes what the problems gave.
type PairCounts struct {
	Pairs       int `json:"pairs"`
	Problems    int `json:"problems"` // that gave any
	NeverSolved int `json:"never_solved"`
	AlwaysRight int `json:"always_right"`
	Fallbacks   int `json:"stand_ins"`      // problems whose chosen side is their reference solution
	Tied        int `json:"tied,omitempty"` // problems whose samples have real rewards, all alike
}

// Add counts other problems too.
func (c *PairCounts) Add(other PairCounts) {
	c.Pairs += other.Pairs
	c.Problems += other.Problems
	c.NeverSolved += other.NeverSolved
	c.AlwaysRight += other.AlwaysRight
	c.Fallbacks += other.Fallbacks
	c.Tied += other.Tied
}

// countProblem counts a problem by whether it gave pairs, and if not, by whether it was solved.
func (c *PairCounts) countProblem(paired, solved bool) {
	switch {
	case paired:
		c.Problems++
	case solved:
		c.AlwaysRight++
	default:
		c.NeverSolved++
	}
}

// Unpaired ends a message with the problems that gave no pair, if there were any.
func (c PairCounts) Unpaired() string {
	if c.Tied > 0 {
		return fmt.Sprintf("; in %d problems no sample had a higher reward than another", c.Tied)
	}
	if c.NeverSolved+c.AlwaysRight == 0 {
		return ""
	}
	return fmt.Sprintf("; %d problems were never solved and %d always", c.NeverSolved, c.AlwaysRight)
}

// ErrNoPairs is the failure of samples among which no problem has both outcomes.
var ErrNoPairs = errors.New("no pairs")

// Require fails with ErrNoPairs if the samples in the named file gave none.
func (c PairCounts) Require(file string) error {
	if c.Pairs > 0 {
		return nil
	}
	if c.Tied > 0 {
		return input.Errorf("%s gives %w: no sample has a higher reward than another of its problem. Raise --samples or --temperature", file, ErrNoPairs)
	}
	return input.Errorf("%s gives %w: a pair needs a right and a wrong solution to one problem, and %d problems were never solved and %d always. "+
		"Raise --samples, --temperature or --max-new-tokens, add reference solutions, or use problems that the model solves some of the time",
		file, ErrNoPairs, c.NeverSolved, c.AlwaysRight)
}

// ParseScored reads a sample with its verdict, and its "step_rewards" if it has any.
func ParseScored(row data.Row) (data.Sample, error) {
	if err := rag.RefuseTrajectory(row, `pair single steps, with "sample --draw trees" and --kind steps`); err != nil {
		return data.Sample{}, err
	}
	sample, err := grade.ParseSample(row)
	if err != nil {
		return sample, err
	}
	sample.StepRewards, err = data.ParseRewards(row, len(sample.Response.Steps))
	return sample, err
}

// PreferenceRows gives the pairs of whole solutions that DPO and Full-Step-DPO train on.
func (p Pairing) PreferenceRows(samples []data.Sample) ([]data.Row, PairCounts) {
	return p.rows(samples, func(group []data.Sample, pairs []Pair) []data.Row {
		return lists.Map(pairs, func(pair Pair) data.Row { return preferenceRow(group[pair.Chosen], group[pair.Rejected]) })
	})
}

// StepDPORows cuts each pair down to the first step in which its sides differ. Repeats count once.
func (p Pairing) StepDPORows(samples []data.Sample) ([]data.Row, PairCounts) {
	return p.rows(samples, func(group []data.Sample, pairs []Pair) (rows []data.Row) {
		seen := map[[3]string]bool{}
		for _, pair := range pairs {
			chosen, rejected := group[pair.Chosen].Response.Steps, group[pair.Rejected].Response.Steps
			shared := SharedSteps(chosen, rejected)
			if shared == min(len(chosen), len(rejected)) {
				continue
			}
			prefix := strings.Join(chosen[:shared], "")
			if key := [3]string{prefix, chosen[shared], rejected[shared]}; !seen[key] {
				seen[key] = true
				rows = append(rows, group[pair.Chosen].PromptRow().With("prefix", prefix).With("chosen", chosen[shared]).With("rejected", rejected[shared]))
			}
		}
		return rows
	})
}

// Pairable gives the rows of the problems that yield pairs, however they are scored. Only those are worth scoring.
func (p Pairing) Pairable(samples []data.Sample) ([]data.Row, PairCounts) {
	pairCount := 0
	rows, counts := p.rows(samples, func(group []data.Sample, pairs []Pair) []data.Row {
		pairCount += len(pairs)
		return lists.Map(group, func(s data.Sample) data.Row { return s.Row })
	})
	counts.Pairs = pairCount
	return rows, counts
}

// rows has write make the rows of each problem that gives pairs.
func (p Pairing) rows(samples []data.Sample, write func(group []data.Sample, pairs []Pair) []data.Row) (rows []data.Row, counts PairCounts) {
	for _, group := range data.GroupByProblem(samples) {
		pairs := p.Pairs(group)
		if len(pairs) == 0 && hasRealRewards(group) && !slices.ContainsFunc(group, data.Sample.Graded) {
			counts.Tied++
			continue
		}
		counts.countProblem(len(pairs) > 0, slices.ContainsFunc(group, data.Sample.Correct))
		if len(pairs) == 0 {
			continue
		}
		if group[pairs[0].Chosen].Fallback {
			counts.Fallbacks++
		}
		rows = append(rows, write(group, pairs)...)
	}
	counts.Pairs = len(rows)
	return rows, counts
}

func preferenceRow(chosen, rejected data.Sample) data.Row {
	row := chosen.PromptRow()
	addSide := func(name string, sample data.Sample) {
		if chosen.Prompt.Messages == nil {
			row = row.With(name, sample.Response.Text())
		} else {
			row = row.With(name, []data.Message{{Role: "assistant", Content: sample.Response.Text()}})
		}
		row = row.With(name+"_steps", sample.Response.Steps)
		if sample.Verdict != nil && !sample.Verdict.IsBinary() {
			row = row.With(name+"_reward", sample.Verdict.Total())
		}
		if sample.StepRewards != nil {
			row = row.With(name+"_step_rewards", sample.StepRewards)
		}
		if !sample.Response.Finished {
			row = row.With(name+"_finish_reason", "length")
		}
	}
	addSide("chosen", chosen)
	addSide("rejected", rejected)
	return row
}
