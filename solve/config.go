package solve

import (
	"context"

	"fullstep/internal/settings"
	"fullstep/policy"
	"fullstep/search"
)

// Config is a strategy and its settings.
type Config struct {
	Strategy         string          `choices:"strategy" default:"auto" help:"How to find a solution. auto is borda with a pairwise reward model, weighted-vote where there are rewards, vote among --candidates, and else greedy."`
	Aggregate        string          `enum:"min,product,mean,last" default:"min" help:"How steps' rewards make a solution's score: ${enum}."`
	VoteConfidence   float64         `min:"0" max:"1" default:"0" help:"Stop a vote once its leader is this likely to be the model's commonest answer; at 1, once it cannot be caught. 0 generates all --samples."`
	Beam             Beam            `embed:""`
	Decoding         policy.Decoding `embed:""`
	Seed             uint64          `default:"0" help:"Seeds sampling."`
	MicroBatchTokens int             `free:"" min:"0" placeholder:"N" help:"Distinct tokens computed at once."`

	Critique      string               `group:"search" enum:"policy,rewards" default:"policy" help:"Who finds the mistake before a rewrite. policy writes a critique. rewards takes the step where a step reward model's score falls most, and samples again from there, which needs no training to refine."`
	Refining      Refining             `embed:"" group:"search"`
	RefinePrompts policy.RefinePrompts `embed:"" group:"search"`
}

// DefaultConfig returns the command's defaults.
func DefaultConfig() Config { return settings.Default[Config]() }

// Auto is the name that leaves the choice of strategy to the solver.
const Auto = "auto"

// Strategy is one choice of --strategy.
type Strategy struct {
	Name string
	Help string // a phrase for --help

	// find gives a result for each of the batch's problems.
	find func(ctx context.Context, b *batch) ([]result, error)

	// pick selects among scored samples. It is nil for a strategy that ranks a tree.
	pick func(search.Pool) int

	check func(s *Solver) error // its own conditions; may be nil

	greedy      bool
	needsScores bool
	generates   bool // it cannot work on given candidates
	searches    bool // its solutions depend on each other, so a plain vote needs samples of its own
	rewrites    bool // it grows a tree a node at a time
	ranks       bool // its solutions are ranked, so the top ones can be summarized
	stopsEarly  bool // --vote-confidence applies
}

// Strategies lists the strategies.
func Strategies() []Strategy {
	return []Strategy{greedy, vote, bestOfN, weightedVote, beam, borda, selfRefine, srMCTS}
}

func findStrategy(name string) (Strategy, error) {
	return settings.Find("strategy", name, Strategies(), func(s Strategy) string { return s.Name })
}

func (s Strategy) hasTree() bool { return s.rewrites || s.ranks }
