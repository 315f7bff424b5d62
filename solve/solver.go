package solve

import (
	"cmp"
	"context"
	"slices"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/search"
)

// Problem is a problem to solve. Without a policy, it comes with the candidates to select among.
type Problem struct {
	data.Problem
	Candidates []data.Sample
}

// Solver runs a strategy. Set its fields, call Prepare once, and then Solve.
type Solver struct {
	Config   Config
	Policy   *policy.Policy // nil if the problems come with candidates
	Scorer   prm.Scorer     // may be nil
	Comparer prm.Comparer   // may be nil
	Verifier grade.Verifier // nil for grade.Math

	// Evaluates verifies every solution, and sets a plain vote beside the strategy. It needs gold answers.
	Evaluates bool

	// Traces adds each problem's tree to its row.
	Traces bool

	// RanksTruncated lets truncated solutions take part in a tree search. A benchmark on an untrained
	// model needs that.
	RanksTruncated bool

	strategy Strategy
	scored   bool // solutions have rewards, from the scorer or from their file
	problems []Problem
	requests []policy.Request // one for each problem, if there is a policy
}

// Prepare checks the settings and the problems, and loads no weights. It replaces Config's defaults
// with the values that will be used.
func (s *Solver) Prepare(problems []Problem) error {
	err := s.prepare(problems)
	if err != nil {
		s.strategy = Strategy{} // so that Solve refuses
	}
	return err
}

func (s *Solver) prepare(problems []Problem) (err error) {
	s.problems = problems
	if s.Verifier == nil {
		s.Verifier = grade.Math
	}
	if settings.IsNil(s.Scorer) { // as prm.Open gives for no reward model
		s.Scorer = nil
	}
	s.scored = s.Scorer != nil || slices.ContainsFunc(problems, func(p Problem) bool {
		return slices.ContainsFunc(p.Candidates, func(c data.Sample) bool { return c.StepRewards != nil })
	})
	c := &s.Config
	if c.Strategy == Auto {
		c.Strategy = s.defaultStrategy().Name
	}
	if s.strategy, err = findStrategy(c.Strategy); err != nil {
		return err
	}
	if err := s.check(); err != nil {
		return err
	}
	if s.strategy.greedy {
		c.Decoding = c.Decoding.Greedy()
		c.Seed = 0
	}
	if s.Comparer != nil || s.Scorer != nil && !s.Scorer.ScoresSteps() {
		c.Aggregate = string(search.Last) // a product of one reward's repeats would punish length
	}
	if s.Policy == nil {
		return nil
	}
	if c.RefinePrompts, err = c.RefinePrompts.For(s.Policy.Checkpoint); err != nil {
		return err
	}
	s.requests, err = s.Policy.Requests(lists.Map(problems, withoutAnswer), c.Decoding, c.Seed)
	return err
}

// withoutAnswer is all that a strategy sees of a problem.
func withoutAnswer(p Problem) data.Problem {
	return data.Problem{Row: p.Row.PlaceOnly(), Prompt: p.Prompt}
}

func (s *Solver) defaultStrategy() Strategy {
	switch {
	case s.Comparer != nil:
		return borda
	case s.scored:
		return weightedVote
	case s.Policy == nil:
		return vote
	}
	return greedy
}

func (s *Solver) check() error {
	c, strategy := s.Config, s.strategy
	given := s.Policy == nil
	switch {
	case given && slices.ContainsFunc(s.problems, func(p Problem) bool { return len(p.Candidates) == 0 }):
		return input.Errorf("a problem has no candidates, and there is no policy to solve it; pass --model")
	case !slices.Contains([]search.Aggregate{search.Min, search.Product, search.Mean, search.Last}, search.Aggregate(c.Aggregate)):
		return input.Errorf("--aggregate is %q; use one of min, product, mean, last", c.Aggregate)
	case !(c.VoteConfidence >= 0 && c.VoteConfidence <= 1):
		return input.Errorf("--vote-confidence is %v; it must be from 0 to 1", c.VoteConfidence)
	case strategy.generates && given:
		return input.Errorf("--strategy %s writes its own solutions; leave out --candidates, or use vote, best-of-n, weighted-vote or borda", c.Strategy)
	case strategy.needsScores && s.Comparer != nil:
		return input.Errorf("--strategy %s needs a score for each solution, and this --reward-model only compares them; use borda or sr-mcts", c.Strategy)
	case strategy.needsScores && !s.scored:
		return input.Errorf("--strategy %s needs steps' rewards; pass --reward-model, or use vote", c.Strategy)
	}
	if strategy.check != nil {
		if err := strategy.check(s); err != nil {
			return err
		}
	}
	switch {
	case c.Refining.Summarize && (given || !strategy.ranks):
		return input.Errorf("--summarize needs ranked solutions and a policy to write; use --strategy borda or sr-mcts, with --model")
	case s.Traces && !strategy.hasTree():
		return input.Errorf("--trace saves trees, and --strategy %s has none; use borda, self-refine or sr-mcts", c.Strategy)
	case c.VoteConfidence > 0 && (given || !strategy.stopsEarly):
		return input.Errorf("--vote-confidence saves the samples of --strategy vote; use that with --model, or leave it out")
	case c.Critique == byRewards && !strategy.rewrites:
		return input.Errorf("--critique is for self-refine and sr-mcts; use one of them, or leave it out")
	case c.Refining.TokenBudget > 0 && !strategy.rewrites:
		return input.Errorf("--token-budget is for self-refine and sr-mcts; --samples and --max-new-tokens bound %s", c.Strategy)
	case !strategy.greedy && !given && c.Decoding.Temperature == 0 && (c.Decoding.Samples > 1 || strategy.rewrites):
		return input.Errorf("--temperature 0 would make a problem's samples all the same; raise it, or use --strategy greedy")
	}
	return nil
}

// Rewrites reports whether the strategy grows a tree a node at a time, and so suits smaller batches.
func (s *Solver) Rewrites() bool { return s.strategy.rewrites }

// SolutionsPerProblem is how many solutions Batch.OnSolutions counts for each problem.
func (s *Solver) SolutionsPerProblem() int {
	switch {
	case s.strategy.rewrites:
		return s.Config.Refining.Nodes
	case s.Policy != nil:
		return s.Config.Decoding.Samples
	}
	return 1
}

// Batch is a stretch of the prepared problems, which advance together. The zero value is all of them.
type Batch struct {
	From, To    int
	StateFile   string          // where unfinished trees are saved and resumed from; may be ""
	OnSolutions func(count int) // for a progress bar; may be nil
}

// batch is a Batch under way.
type batch struct {
	solver      *Solver
	problems    []data.Problem // without their answers
	requests    []policy.Request
	given       [][]data.Sample
	stateFile   string
	onSolutions func(count int)
	verify      func(ctx context.Context, groups [][]data.Sample) error // takes a group for each problem
}

// result is what a strategy made of one problem.
type result struct {
	candidates []data.Sample
	selected   data.Sample
	cost       Cost
	tree       *search.Tree // may be nil
}

// Solve returns each problem's row, with the solution that the strategy selects.
func (s *Solver) Solve(ctx context.Context, part Batch) ([]data.Row, error) {
	part.To = cmp.Or(part.To, len(s.problems))
	if s.strategy.find == nil || part.From < 0 || part.From > part.To || part.To > len(s.problems) {
		return nil, input.Errorf("the solver has not been prepared for problems %d to %d; call Prepare first", part.From, part.To)
	}
	problems := s.problems[part.From:part.To]
	b := &batch{solver: s, problems: lists.Map(problems, withoutAnswer), stateFile: part.StateFile, onSolutions: part.OnSolutions}
	b.verify = func(ctx context.Context, groups [][]data.Sample) error {
		for i, problem := range problems {
			s.showAnswer(problem, groups[i])
		}
		return grade.Verify(ctx, s.Verifier, groups...)
	}
	if b.onSolutions == nil {
		b.onSolutions = func(int) {}
	}
	if s.Policy != nil {
		b.requests = s.requests[part.From:part.To]
	} else {
		b.given = lists.Map(problems, func(p Problem) []data.Sample { return slices.Clone(p.Candidates) })
	}
	results, err := s.strategy.find(ctx, b)
	if err != nil {
		return nil, err
	}

	// An evaluation compares the strategy with a vote among independent samples.
	voters := lists.Map(results, func(r result) []data.Sample { return r.candidates })
	if s.Evaluates && s.strategy.searches {
		if voters, err = b.sampleAsManyTokens(ctx, results); err != nil {
			return nil, err
		}
	}
	if err := s.verify(ctx, problems, results, voters); err != nil {
		return nil, err
	}
	var rows []data.Row
	for i, r := range results {
		if s.Evaluates {
			r.cost.Curve = curve(s.pool(voters[i]), voters[i], s.scored)
			r.cost.AnyRight = slices.ContainsFunc(r.candidates, data.Sample.Correct)
		}
		if s.Evaluates && r.tree != nil {
			r.cost.Tree.countRewrites(r.tree, r.candidates)
		}
		rows = append(rows, s.row(r))
	}
	return rows, nil
}

// verify shows the solutions their gold answers, now that the strategy is done, and has the selected
// ones verified. An evaluation needs verdicts on all the others too.
func (s *Solver) verify(ctx context.Context, problems []Problem, results []result, voters [][]data.Sample) error {
	selected := lists.Map(results, func(r result) data.Sample { return r.selected })
	var groups [][]data.Sample
	for i, problem := range problems {
		own := [][]data.Sample{selected[i : i+1]}
		if s.Evaluates {
			own = append(own, results[i].candidates)
		}
		if s.Evaluates && s.strategy.searches {
			own = append(own, voters[i])
		}
		for _, group := range own {
			s.showAnswer(problem, group)
		}
		groups = append(groups, own...)
	}
	err := grade.Verify(ctx, s.Verifier, groups...)
	for i := range results {
		results[i].selected = selected[i]
	}
	return err
}

func (s *Solver) showAnswer(problem Problem, samples []data.Sample) {
	for i := range samples {
		samples[i].Answer = problem.Answer
		if s.Policy != nil { // a given candidate has a row of its own
			samples[i].Row = problem.Row
		}
	}
}

func hasKey(sample data.Sample) bool { return sample.Verdict != nil && sample.Verdict.Key != "" }

func (s *Solver) finalAnswer(sample data.Sample) string {
	if hasKey(sample) && sample.Response.Finished {
		return sample.Verdict.Key
	}
	return grade.FinalAnswer(s.Verifier, sample.Response)
}

func (s *Solver) score(sample data.Sample) float64 {
	return search.Aggregate(s.Config.Aggregate).Score(sample.StepRewards)
}

// pool groups the samples by their answers, for a vote. Where a reward gives keys, a sample without one abstains.
func (s *Solver) pool(samples []data.Sample) search.Pool {
	answers := lists.Map(samples, s.finalAnswer)
	if !slices.ContainsFunc(samples, hasKey) {
		return search.NewPool(answers, lists.Map(samples, s.score), grade.Equal)
	}
	for i, sample := range samples {
		if !hasKey(sample) {
			answers[i] = ""
		}
	}
	return search.NewPool(answers, lists.Map(samples, s.score), func(a, b string) bool { return a == b })
}

// split cuts generated samples into the steps that the reward model reads.
func (s *Solver) split(samples []data.Sample) {
	for i := range samples {
		samples[i].Response = samples[i].Response.Resplit(prm.StepRuleOf(s.Scorer))
	}
}

func (s *Solver) row(r result) data.Row {
	row := r.selected.CompletionRow().With("final_answer", s.finalAnswer(r.selected))
	if r.selected.Answer != "" || grade.IsRewards(s.Verifier) {
		row = row.WithVerdict(*r.selected.Verdict)
	}
	if s.scored && (r.tree == nil || r.selected.StepRewards != nil) {
		row = row.With("step_rewards", r.selected.StepRewards)
		r.cost.Score = new(s.score(r.selected))
	}
	row = row.With(stored.SearchColumn, r.cost)
	if s.Traces {
		row = row.With(stored.TreeColumn, savedTree{treeFormat, r.tree})
	}
	return row
}
