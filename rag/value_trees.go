package rag

import (
	"context"
	"fmt"
	"math"
	"slices"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/lists"
	"fullstep/internal/prefixes"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/search"
)

const valueTreeFormat = 1

// Branching is the size of a value tree.
type Branching struct {
	Iterations int `min:"1" default:"64" help:"Selections in a value tree. Each expands a node, or backs an answer up again."`
	Branches   int `min:"2" default:"3" help:"Next steps sampled from a node."`
	Depth      int `min:"1" default:"7" help:"A path that has not answered in this many steps scores 0."`
}

// DefaultBranching returns the command's defaults.
func DefaultBranching() Branching { return settings.Default[Branching]() }

// StepTree is a value tree whose nodes are a trajectory's steps.
type StepTree = search.ValueTree[Step]

// ValueTree is a question's tree, as it is stored in a row.
type ValueTree struct {
	Row          data.Row       `json:"-"`
	Format       int            `json:"format"`
	Conversation []data.Message `json:"conversation"` // the question as the policy was asked it
	*StepTree
}

// TreeRow is the question's row with the tree.
func (t ValueTree) TreeRow() data.Row { return t.Row.With(stored.ValueTreeColumn, t) }

// ParseValueTree reads what TreeRow wrote.
func ParseValueTree(row data.Row) (ValueTree, error) {
	const column = stored.ValueTreeColumn
	tree := ValueTree{Row: row, StepTree: new(StepTree)}
	if !row.Has(column) {
		return tree, row.Errorf(`there is no %q; name a file that "sample --draw trees" wrote`, column)
	}
	if err := row.GetAs(column, &tree, "what sample wrote"); err != nil {
		return tree, err
	}
	if err := checkpoints.CheckFormat(fmt.Sprintf("%s: %q", row.Place(), column), tree.Format, valueTreeFormat); err != nil {
		return tree, err
	}
	for i, node := range tree.Nodes {
		if node.Parent >= i || node.Parent < min(0, i-1) {
			return tree, row.Errorf("node %d has the parent %d, which is no earlier node; sample the tree again", i, node.Parent)
		}
	}
	return tree, nil
}

// TreeSearch grows PRO-Step's value trees.
type TreeSearch struct {
	Sampler   Sampler
	Branching Branching

	// Score is a reward model's, and labels each new step. Without it every label is 0. A wrong answer's is 0 either way.
	Score func(context.Context, []data.Sample) ([][]float64, error)

	OnIterations func(count int) // may be nil
}

// Grow grows a tree for each question. It saves them to stateFile after every round, and resumes from
// there, unless that is "".
func (s TreeSearch) Grow(ctx context.Context, questions []Question, stateFile string) ([]ValueTree, error) {
	const exploration, decay = 1.414, 0.9 // the paper's
	if err := settings.Check(&s.Branching); err != nil {
		return nil, err
	}
	if err := s.Sampler.check(); err != nil {
		return nil, err
	}
	trees := lists.Map(questions, func(Question) *StepTree { return search.NewValueTree[Step]() })
	valueSearch := search.ValueSearch[Step]{
		Iterations: s.Branching.Iterations,
		Depth:      s.Branching.Depth,
		C:          exploration,
		Decay:      decay,
		Expand: func(ctx context.Context, moves []search.Move) ([][]search.ValueNode[Step], error) {
			return s.expand(ctx, questions, trees, moves)
		},
	}
	ctx = prefixes.Keep(ctx)
	reported := 0
	err := disk.InRounds(stateFile, &trees, func() (bool, error) {
		grown, err := valueSearch.Grow(ctx, trees)
		done := 0
		for _, tree := range trees {
			done += tree.Iterations
		}
		if s.OnIterations != nil {
			s.OnIterations(done - reported)
		}
		reported = done
		return grown > 0, err
	})
	if err != nil {
		return nil, err
	}
	var results []ValueTree
	for i, q := range questions {
		conversation := s.Sampler.Policy.Encoder.Follow(q.Prompt).Messages
		results = append(results, ValueTree{Row: q.Row, Format: valueTreeFormat, Conversation: conversation, StepTree: trees[i]})
	}
	return results, nil
}

// expand samples the different next steps of each move's node, and labels them.
func (s TreeSearch) expand(ctx context.Context, questions []Question, trees []*StepTree, moves []search.Move) ([][]search.ValueNode[Step], error) {
	var owners []Question
	var branches []*Trajectory
	for _, move := range moves {
		for range s.Branching.Branches {
			owners = append(owners, questions[move.Problem])
			branches = append(branches, &Trajectory{Steps: trees[move.Problem].Path(move.Parent)})
		}
	}
	agent := s.Sampler.Agent(owners)
	agent.MaxSearches = math.MaxInt // the tree has its own depth
	if _, err := agent.Advance(ctx, branches); err != nil {
		return nil, err
	}

	children := make([][]search.ValueNode[Step], len(moves))
	var samples []data.Sample // one for each child, in order
	for i, branch := range branches {
		if branch.Limit != "" { // there was no room for a step
			continue
		}
		move := i / s.Branching.Branches
		step := branch.Steps[len(branch.Steps)-1]
		if slices.ContainsFunc(children[move], func(sibling search.ValueNode[Step]) bool { return sibling.Step.Text == step.Text }) {
			continue
		}
		sample := owners[i].TrajectorySample(*branch)
		sample.Row = owners[i].TrajectoryRow(*branch) // for a scorer that wants the searches and passages apart
		child := search.ValueNode[Step]{Step: step, Ended: branch.Ended()}
		if sample.Verdict != nil {
			child.F1 = sample.Verdict.Reward
		}
		children[move] = append(children[move], child)
		samples = append(samples, sample)
	}
	if s.Score == nil {
		return children, nil
	}

	rewards, err := s.Score(ctx, samples)
	if err != nil {
		return nil, err
	}
	if len(rewards) != len(samples) {
		return nil, fmt.Errorf("the tree search's Score scored %d of %d samples; have it give a list for each", len(rewards), len(samples))
	}
	for _, siblings := range children {
		for n := range siblings {
			// A wrong answer keeps 0. A weak reward model passes early ones, and their pairs would teach the policy to stop searching.
			if !siblings[n].Ended || siblings[n].F1 > 0 {
				siblings[n].Label = math.Round(search.Last.Score(rewards[0]))
			}
			rewards = rewards[1:]
		}
	}
	return children, nil
}
