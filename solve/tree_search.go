package solve

// What the strategies with trees of whole solutions share: ranking the nodes, and selecting one.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/seeds"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/search"
)

// Why a node takes no part in a search. Traces store these words.
const (
	truncatedNode = "cut off"
	emptyNode     = "empty"
	tooLongNode   = "too long for the judge"
)

// treeSearch is a batch's trees, and the model that ranks their nodes.
type treeSearch struct {
	batch  *batch
	trees  []*search.Tree
	scorer prm.Scorer // the reward model, or else the policy itself; nil with a comparer, or if nothing is scored
}

func newTreeSearch(b *batch) *treeSearch {
	s := b.solver
	t := &treeSearch{batch: b, trees: lists.Map(b.problems, func(data.Problem) *search.Tree { return new(search.Tree) })}
	switch {
	case s.Comparer != nil || !s.strategy.ranks && s.Config.Critique != byRewards:
	case s.Scorer != nil:
		t.scorer = s.Scorer
	default:
		t.scorer = prm.SelfScorer{Policy: s.Policy.Local(), Prompt: s.Config.RefinePrompts.ScorePrompt, MicroBatchTokens: s.Config.MicroBatchTokens}
	}
	return t
}

func (t *treeSearch) sampleOf(problem int, solution string, finished bool) data.Sample {
	response := data.Response{Steps: []string{solution}, Finished: finished}
	return t.batch.problems[problem].Sample(response.Resplit(prm.StepRuleOf(t.batch.solver.Scorer)))
}

// length counts the tokens in which the ranking model reads a solution. Both are 0 if it does not say.
func (t *treeSearch) length(problem int, solution string) (tokens, context int, err error) {
	bounded, says := t.scorer.(prm.ContextLimited)
	if t.scorer == nil && t.batch.solver.strategy.ranks {
		bounded, says = t.batch.solver.Comparer.(prm.ContextLimited)
	}
	if !says {
		return 0, 0, nil
	}
	return bounded.Length(t.sampleOf(problem, solution, true))
}

// failureOf says why a solution cannot take part, or returns "" if it can.
func (t *treeSearch) failureOf(problem int, solution data.Response) (string, error) {
	switch {
	case !solution.Finished && !t.batch.solver.RanksTruncated:
		return truncatedNode, nil
	case strings.TrimSpace(solution.Text()) == "":
		return emptyNode, nil
	}
	tokens, context, err := t.length(problem, solution.Text())
	if tokens > context {
		return tooLongNode, err
	}
	return "", err
}

func (t *treeSearch) ranker() *search.Ranker {
	if t.scorer != nil {
		return &search.Ranker{Score: t.score}
	}
	return &search.Ranker{Compare: t.compare, Insert: t.batch.solver.Config.Refining.Compare == "insert"}
}

// scoreSteps charges what the scorer reads to each problem's tree.
func (t *treeSearch) scoreSteps(ctx context.Context, entries []search.Entry) ([]data.Sample, error) {
	var samples []data.Sample
	for _, entry := range entries {
		tokens, _, err := t.length(entry.Problem, entry.Solution)
		if err != nil {
			return nil, err
		}
		t.trees[entry.Problem].Read += tokens
		samples = append(samples, t.sampleOf(entry.Problem, entry.Solution, true))
	}
	return samples, prm.Score(ctx, t.scorer, samples)
}

func (t *treeSearch) score(ctx context.Context, entries []search.Entry) ([]float64, error) {
	samples, err := t.scoreSteps(ctx, entries)
	if err != nil {
		return nil, err
	}
	if t.scorer.ScoresSteps() {
		return lists.Map(samples, t.batch.solver.score), nil
	}
	return lists.Map(samples, func(s data.Sample) float64 { return search.Last.Score(s.StepRewards) }), nil
}

func (t *treeSearch) compare(ctx context.Context, matches []search.Match) ([]float64, error) {
	byProblem := make([][]data.Comparison, len(t.trees))
	for _, match := range matches {
		problem := t.batch.problems[match.Problem]
		comparison := data.Comparison{Row: problem.Row, Prompt: problem.Prompt, First: match.First, Second: match.Second}
		byProblem[match.Problem] = append(byProblem[match.Problem], comparison)
	}
	compared, err := t.batch.solver.Comparer.Compare(ctx, byProblem)
	if err != nil {
		return nil, err
	}
	if len(compared) != len(byProblem) {
		return nil, fmt.Errorf("the comparer gave %d results for %d problems; have it give one for each", len(compared), len(byProblem))
	}
	for i, tree := range t.trees {
		if count := len(compared[i].Probabilities); count != len(byProblem[i]) {
			return nil, t.batch.problems[i].Row.Errorf("the comparer gave %d probabilities for %d comparisons; have it give one for each", count, len(byProblem[i]))
		}
		tree.Read += compared[i].TokensRead
	}
	var probabilities []float64
	taken := make([]int, len(t.trees))
	for _, match := range matches {
		probabilities = append(probabilities, compared[match.Problem].Probabilities[taken[match.Problem]])
		taken[match.Problem]++
	}
	return probabilities, nil
}

// question is a prompt about one of the batch's problems.
type question struct {
	problem int
	prompt  data.Prompt
	start   string // of the reply
}

// ask has the policy reply, and charges each reply to its problem's tree.
func (t *treeSearch) ask(ctx context.Context, questions []question, greedily bool) ([]data.Sample, error) {
	s := t.batch.solver
	decoding := s.Config.Decoding
	if greedily {
		decoding.Temperature = 0
	}
	turns := lists.Map(questions, func(q question) policy.Turn {
		seed := seeds.Node(s.Config.Seed, len(t.trees[q.problem].Nodes))
		return policy.Turn{Row: t.batch.problems[q.problem].Row, Prompt: q.prompt, Prefix: q.start, Seed: seed}
	})
	replies, err := s.Policy.Reply(ctx, turns, decoding)
	for i, reply := range replies {
		tree := t.trees[questions[i].problem]
		tree.Written += reply.Tokens.Count
		tree.Read += len(reply.Tokens.Prompt)
	}
	return replies, err
}

// results selects each tree's best-ranked solution that has an answer. Groups has a sample for each node.
func (t *treeSearch) results(ctx context.Context, groups [][]data.Sample) ([]result, error) {
	s := t.batch.solver
	results := make([]result, len(t.trees))
	for i, tree := range t.trees {
		order := preferenceOrder(tree)
		best := slices.IndexFunc(order, func(node int) bool { return s.finalAnswer(groups[i][node]) != "" })
		results[i] = result{candidates: groups[i], selected: groups[i][order[max(0, best)]], tree: tree, cost: costOf(groups[i])}
		results[i].cost.Tree = &TreeCost{Nodes: len(tree.Nodes), Failed: len(tree.Nodes) - len(tree.Sound()), Comparisons: len(tree.Comparisons)}
	}
	if s.Config.Refining.Summarize {
		if err := t.summarize(ctx, results); err != nil {
			return nil, err
		}
	}
	for i, tree := range t.trees {
		results[i].cost.Tree.ReadTokens = tree.Read
		if s.Policy != nil {
			results[i].cost.Tokens = new(tree.Written)
		}
	}
	return results, nil
}

// preferenceOrder lists the ranked nodes, best first, and then the first one. If none is ranked it
// lists them all, since a solution that the reward model could not read may still be right.
func preferenceOrder(tree *search.Tree) []int {
	if ranked := tree.Ranked(); len(ranked) > 0 {
		return append(ranked, 0)
	}
	var order []int
	for node := range tree.Nodes {
		order = append(order, node)
	}
	return order
}

// summarize selects what the policy writes from each tree's top solutions, if that has an answer.
func (t *treeSearch) summarize(ctx context.Context, results []result) error {
	s := t.batch.solver
	var questions []question
	for i, tree := range t.trees {
		if solutions := RankedSolutions(tree); solutions != nil {
			questions = append(questions, question{problem: i, prompt: s.Config.RefinePrompts.Summary(t.batch.problems[i].Prompt, solutions)})
		}
	}
	if questions == nil {
		return nil
	}
	replies, err := t.ask(ctx, questions, true)
	for n, reply := range replies {
		i := questions[n].problem
		summary := t.sampleOf(i, reply.Response.Text(), reply.Response.Finished)
		if s.finalAnswer(summary) != "" {
			results[i].selected = summary
			results[i].cost.Tree.Summarized = 1
		}
	}
	return err
}
