package rag

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/prefixes"
	"fullstep/internal/skipped"
	"fullstep/internal/stored"
	"fullstep/policy"
)

// Mode chooses between multi-step retrieval and its baselines.
type Mode string

// The modes.
const (
	MultiStep   Mode = "steps" // the model searches as it sees fit
	SearchOnce  Mode = "once"  // one search for the question itself, and then it must answer
	NoRetrieval Mode = "none"
)

// NoFacts is the reason for leaving out a question that has no supporting facts.
const NoFacts = `without "supporting_facts", "paragraphs" or "supporting"`

// Sampler rolls out a policy's trajectories in an environment.
type Sampler struct {
	Policy      *policy.Policy
	Environment Environment
	Decoding    policy.Decoding
	Seed        uint64
}

func (s Sampler) check() error {
	switch {
	case s.Policy == nil:
		return input.Errorf("the sampler has no policy; set Policy to what policy.Open gives")
	case s.Environment.Retriever == nil:
		return input.Errorf("the sampler has no retriever; set Environment to what Retrieval.Open gives")
	}
	return nil
}

// Agent has the policy write for trajectories, of which the i-th belongs to questions[i].
func (s Sampler) Agent(questions []Question) Agent {
	decoding := s.Decoding
	decoding.Stop = slices.Concat(decoding.Stop, Closers)
	write := func(ctx context.Context, turns []Turn) ([]Reply, error) {
		asked := lists.Map(turns, func(turn Turn) policy.Turn {
			q := questions[turn.Trajectory]
			return policy.Turn{Row: q.Row, Prompt: q.Prompt, Prefix: turn.Begun, Seed: s.Seed}
		})
		samples, err := s.Policy.Reply(ctx, asked, decoding)
		return lists.Map(samples, func(s data.Sample) Reply {
			return Reply{Text: s.Response.Text(), Tokens: s.Tokens.Count, CutOff: !s.Response.Finished, NoRoom: s.Tokens.OutOfContext}
		}), err
	}
	return Agent{Write: write, Retriever: s.Environment.Retriever, Passages: s.Environment.Passages, MaxSearches: s.Environment.MaxSearches}
}

// RollOut takes Decoding.Samples trajectories of each question to their end. It saves them to
// stateFile after every step, and resumes from there, unless that is "".
func (s Sampler) RollOut(ctx context.Context, questions []Question, mode Mode, stateFile string) (_ [][]*Trajectory, err error) {
	if err := s.Decoding.Check(); err != nil {
		return nil, err
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	var owners []Question
	for _, q := range questions {
		owners = append(owners, slices.Repeat([]Question{q}, s.Decoding.Samples)...)
	}
	agent := s.Agent(owners)
	trajectories := lists.Map(owners, func(Question) *Trajectory { return new(Trajectory) })
	switch mode {
	case MultiStep:
	case NoRetrieval:
		agent.MaxSearches = 0
	case SearchOnce:
		agent.MaxSearches = 1
		queries := lists.Map(owners, func(q Question) string { return q.Prompt.String() })
		if trajectories, err = agent.SearchOnce(ctx, queries); err != nil {
			return nil, err
		}
	default:
		return nil, input.Errorf("--retrieval is %q; use one of steps, once, none", mode)
	}
	ctx = prefixes.Keep(ctx)
	err = disk.InRounds(stateFile, &trajectories, func() (bool, error) {
		advanced, err := agent.Advance(ctx, trajectories)
		return advanced > 0, err
	})
	if err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(trajectories, s.Decoding.Samples)), nil
}

// ReferenceRows builds a trajectory from each question's supporting facts, for SFT. It needs no model.
func (e Environment) ReferenceRows(ctx context.Context, questions []Question) ([]data.Row, error) {
	trajectories, err := Agent{Retriever: e.Retriever, Passages: e.Passages}.Demonstrate(ctx, questions)
	if err != nil {
		return nil, err
	}
	var rows []data.Row
	var leftOut skipped.Rows
	for i, q := range questions {
		switch {
		case q.Facts == nil:
			leftOut.Add(q.Row, NoFacts)
		case trajectories[i] == nil:
			leftOut.Add(q.Row, "with a supporting fact that no search for it retrieves")
		default:
			rows = append(rows, q.TrajectoryRow(*trajectories[i]).With(stored.FallbackColumn, true))
		}
	}
	return rows, leftOut.Report(len(questions))
}
