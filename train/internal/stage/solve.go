package stage

import (
	"context"
	"fmt"
	"io"
	"slices"

	"fullstep/data"
	"fullstep/device"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/search"
)

// Solve answers problems, which need have no answer.
type Solve struct {
	Source
	Data       string `free:"" placeholder:"FILE" help:"Problems, as JSON Lines or a JSON array; - is standard input."`
	Candidates string `free:"" placeholder:"FILE" help:"Select among these solutions, a row each or a list to a problem, and load no policy."`
	Limit      int    `free:"" min:"0" placeholder:"N" help:"Take only the first N problems."`
	Output
	Strategy  string `enum:"auto,greedy,vote,best-of-n,weighted-vote,beam" default:"auto" help:"One of ${enum}. auto is weighted-vote where there are rewards, vote among --candidates, and else greedy."`
	Aggregate string `enum:"min,product,mean,last" default:"min" help:"How steps' rewards make a solution's score: ${enum}."`
	BeamWidth int    `min:"1" default:"2" help:"Paths that beam keeps, of the --samples next steps that it draws."`
	BeamDepth int    `min:"1" default:"40" help:"The step at which beam writes its paths to their end."`
	Judging
	Decoding
	Seeded
	Batching
}

const searchColumn = "search"

// searched is the column that says how a problem's solution was found.
type searched struct {
	Score  *float64 `json:"score,omitempty"`
	CutOff int      `json:"cut_off"`
	Tokens *int     `json:"tokens"` // null where --candidates does not say
	Curve  []point  `json:"curve,omitempty"`
}

// solver is a Solve with its files read and its models found.
type solver struct {
	Solve
	verb      string // eval also grades every way of selecting
	questions []question
	policy    *frozen // nil with --candidates
	judge     *judge
	scored    bool // candidates have rewards
	facts     facts
}

// Run writes each problem's row with the solution that the strategy selects.
func (s Solve) Run(ctx context.Context, machine *Machine) error {
	solver, err := s.prepare(ctx, machine, "solve")
	if err != nil {
		return err
	}
	_, err = solver.write(ctx, machine.Stdout)
	return err
}

func (s Solve) prepare(ctx context.Context, machine *Machine, verb string) (_ *solver, err error) {
	switch {
	case s.Data == "" && s.Candidates == "":
		return nil, input.Errorf("no problems were named; pass --data, or --candidates")
	case s.Candidates != "" && s.Model+s.Adapter != "":
		progress.Warnf("--candidates takes the place of a policy, so --model is not loaded")
	}
	v := &solver{Solve: s, verb: verb, facts: facts{"verb": verb, "model": "none", "candidates": "none"}}
	if v.judge, err = s.open(ctx, machine, s.MicroBatchTokens); err != nil {
		return nil, err
	}
	if err := v.read(); err != nil {
		return nil, err
	}
	if err := v.chooseStrategy(); err != nil || s.Candidates != "" {
		return v, err
	}
	if v.policy, err = s.freezePolicy(ctx, machine); err != nil {
		return nil, err
	}
	prompts, err := v.pose(v.policy.located, v.problems())
	if err != nil {
		return nil, err
	}
	for i, prompt := range prompts {
		v.questions[i].posed = prompt
	}
	v.facts, err = v.policy.facts(v.policy.device, verb, v.facts["data"])
	return v, err
}

func (v *solver) problems() (problems []data.Problem) {
	for _, q := range v.questions {
		problems = append(problems, q.Problem)
	}
	return problems
}

func (v *solver) read() (err error) {
	var problems []data.Problem
	if in := (Input{v.Data, v.Limit}); v.Data != "" && v.verb == "eval" {
		problems, v.facts["data"], err = ReadProblems(in)
	} else if v.Data != "" {
		problems, v.facts["data"], err = ReadAs(in, data.ParseQuestion)
	}
	if err != nil || v.Candidates == "" {
		for _, problem := range problems {
			v.questions = append(v.questions, question{posed: posed{Problem: problem}})
		}
		return err
	}
	if v.questions, v.facts["candidates"], err = readCandidates(v.Candidates, v.judge); err != nil {
		return err
	}
	if v.Data != "" {
		v.questions, err = join(problems, v.questions)
		return err
	}
	if v.Limit > 0 {
		v.questions = v.questions[:min(v.Limit, len(v.questions))]
	}
	v.facts["data"] = fmt.Sprintf("the first %d problems of --candidates", len(v.questions))
	var skipped tally
	all := len(v.questions)
	v.questions = slices.DeleteFunc(v.questions, func(q question) bool {
		if v.verb == "eval" && q.Answer == "" {
			skipped.add(q.Row, `with no "answer", here or in a --data file`)
		}
		return v.verb == "eval" && q.Answer == ""
	})
	return skipped.report(all)
}

// chooseStrategy replaces "auto", and the settings that the strategy has no use for.
func (v *solver) chooseStrategy() error {
	v.scored = v.judge != nil || slices.ContainsFunc(v.questions, func(q question) bool {
		return slices.ContainsFunc(q.given, func(c candidate) bool { return c.rewards != nil })
	})
	switch {
	case v.Strategy != "auto":
	case v.scored:
		v.Strategy = "weighted-vote"
	case v.Candidates != "":
		v.Strategy = "vote"
	default:
		v.Strategy = "greedy"
	}
	switch writes := v.Strategy == "greedy" || v.Strategy == "beam"; {
	case writes && v.Candidates != "":
		return input.Errorf("--strategy %s writes its own solutions; leave out --candidates, or use vote, best-of-n or weighted-vote", v.Strategy)
	case v.Strategy != "greedy" && v.Strategy != "vote" && !v.scored:
		return input.Errorf("--strategy %s needs steps' rewards; pass --reward-model, or use vote", v.Strategy)
	case v.Strategy == "beam" && !v.judge.scoresSteps():
		return input.Errorf("--strategy beam needs a reward for unfinished solutions, and %s is an outcome model; use best-of-n or weighted-vote", v.RewardModel)
	case v.Strategy == "beam" && v.BeamWidth > v.Samples:
		return input.Errorf("--beam-width %d keeps more paths than --samples %d draws; lower the one or raise the other", v.BeamWidth, v.Samples)
	case v.Strategy == "greedy":
		v.Decoding, v.Seed = Decoding{Samples: 1, MaxNewTokens: v.MaxNewTokens, Stop: v.Stop, DecodeRows: v.DecodeRows}, 0
	case v.Candidates == "" && v.Temperature == 0 && v.Samples > 1:
		return input.Errorf("--temperature 0 would make a problem's samples all the same; raise it, or use --strategy greedy")
	}
	if v.judge != nil && !v.judge.scoresSteps() {
		v.Aggregate = string(search.Last) // a product of its repeats would punish length
	}
	return nil
}

func (v *solver) write(ctx context.Context, stdout io.Writer) ([]data.Row, error) {
	defer v.policy.close()
	defer v.judge.close()
	var d *device.Device
	units := 1
	if v.policy != nil {
		d, units = v.policy.device, v.Samples
	}
	return job[question]{record: newRecord(&v.Solve, v.facts, v.judge.known()), records: v.questions, pieceSize: max(1, samplesPerPiece(d)/v.Samples),
		label: v.verb, unit: "solutions", units: units,
		do: func(first int, piece []question, bar *progress.Bar) ([]data.Row, error) {
			return v.answer(ctx, first, piece, bar)
		},
	}.run(v.Output, stdout)
}

func (v *solver) answer(ctx context.Context, first int, questions []question, bar *progress.Bar) (rows []data.Row, err error) {
	if v.policy != nil {
		m, err := v.policy.model()
		if err != nil {
			return nil, err
		}
		v.judge.beside(m)
	}
	// eval draws independent samples for beam too, to show what a plain vote would have given.
	var samples [][]candidate
	if v.Strategy != "beam" || v.verb == "eval" {
		if samples, err = v.sample(ctx, first, questions, bar); err != nil {
			return nil, err
		}
	} else {
		defer bar.Add(len(questions) * v.Samples)
	}
	pools, costs := samples, make([]searched, len(questions))
	if v.Strategy == "beam" {
		if pools, costs, err = v.beam(ctx, questions); err != nil {
			return nil, err
		}
	}
	for i, q := range questions {
		if v.Strategy != "beam" {
			costs[i] = costOf(pools[i])
		}
		if v.verb == "eval" {
			costs[i].Curve = v.curve(q.Answer, samples[i])
		}
		rows = append(rows, v.row(q, pools[i][selectBy(v.Strategy, v.pool(pools[i]))], costs[i]))
	}
	return rows, nil
}

// sample gives each question's candidates, with rewards if there is a judge.
func (v *solver) sample(ctx context.Context, first int, questions []question, bar *progress.Bar) (samples [][]candidate, err error) {
	var prompts []posed
	for _, q := range questions {
		prompts, samples = append(prompts, q.posed), append(samples, slices.Clone(q.given))
	}
	if v.policy == nil {
		defer bar.Add(len(questions))
	} else {
		w, err := v.policy.writer(v.Decoding, bar)
		if err != nil {
			return nil, err
		}
		attempts, err := w.draw(ctx, v.requests(v.Seed, first, prompts))
		if err != nil {
			return nil, err
		}
		for i := range attempts {
			for _, a := range attempts[i] {
				samples[i] = append(samples[i], candidate{Response: a.response(v.judge.rule()), tokens: new(len(a.IDs))})
			}
		}
	}
	if v.judge == nil {
		return samples, nil
	}
	var solutions []data.Solution
	for i, q := range questions {
		for _, c := range samples[i] {
			solutions = append(solutions, data.Solution{Row: q.Row, Prompt: q.Prompt, Response: c.Response})
		}
	}
	rewards, err := v.judge.score(ctx, solutions, nil)
	if err != nil {
		return nil, err
	}
	for i := range samples {
		for n := range samples[i] {
			samples[i][n].rewards, rewards = rewards[0], rewards[1:]
		}
	}
	return samples, nil
}

func (v *solver) pool(candidates []candidate) search.Pool {
	var answers []string
	var scores []float64
	for _, c := range candidates {
		answers, scores = append(answers, c.answer()), append(scores, search.Aggregate(v.Aggregate).Score(c.rewards))
	}
	return search.NewPool(answers, scores, grade.Equal)
}

func selectBy(strategy string, pool search.Pool) int {
	switch strategy {
	case "best-of-n":
		return pool.Best()
	case "weighted-vote", "beam":
		return pool.WeightedVote()
	}
	return pool.Vote()
}

func costOf(candidates []candidate) searched {
	cost := searched{Tokens: new(0)}
	for _, c := range candidates {
		if cost.Tokens = sumKnown(cost.Tokens, c.tokens); !c.Finished {
			cost.CutOff++
		}
	}
	return cost
}

// sumKnown is nil if either count is.
func sumKnown(a, b *int) *int {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

func (v *solver) row(q question, selected candidate, cost searched) data.Row {
	if selected.row != nil {
		q.Row = *selected.row // for the columns that describe this sample
	}
	row := solutionRow(q.Problem, selected.Response).With("final_answer", selected.answer())
	if q.Answer != "" {
		row = row.With("correct", selected.correct(q.Answer))
	}
	if v.scored {
		row, cost.Score = row.With("step_rewards", selected.rewards), new(search.Aggregate(v.Aggregate).Score(selected.rewards))
	}
	return row.With(searchColumn, cost)
}
