package solve

// Step-level beam search: sample next steps, keep the paths that the reward model scores best, and end
// with a weighted vote among the finished ones.

import (
	"context"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/prefixes"
	"fullstep/internal/seeds"
	"fullstep/internal/settings"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/search"
)

// Beam is the settings of beam search.
type Beam struct {
	BeamWidth int `min:"1" default:"2" help:"Paths that beam keeps, of the --samples next steps that it generates."`
	BeamDepth int `min:"1" default:"40" help:"The step at which beam writes its paths to their end."`
}

var beam = Strategy{
	Name:        "beam",
	Help:        "a beam search over steps",
	find:        beamSearch,
	pick:        search.Pool.WeightedVote,
	check:       checkBeam,
	needsScores: true,
	generates:   true,
	searches:    true,
}

func checkBeam(s *Solver) error {
	c := s.Config
	switch {
	case s.Scorer == nil || !s.Scorer.ScoresSteps():
		return input.Errorf("--strategy beam needs a reward for unfinished solutions, and this --reward-model is an outcome model; use best-of-n or weighted-vote")
	case c.Beam.BeamWidth > c.Decoding.Samples:
		return input.Errorf("--beam-width %d keeps more paths than --samples %d generates; lower the one or raise the other", c.Beam.BeamWidth, c.Decoding.Samples)
	}
	return settings.Check(&c.Beam)
}

// beamModels is the policy and the reward model, as search.Beam sees them.
type beamModels struct {
	batch     *batch
	tokens    []int // generated for each problem
	truncated []int
}

func beamSearch(ctx context.Context, b *batch) ([]result, error) {
	c := b.solver.Config
	defer b.onSolutions(len(b.problems) * c.Decoding.Samples)
	models := beamModels{b, make([]int, len(b.problems)), make([]int, len(b.problems))}
	algorithm := search.Beam{Width: c.Beam.BeamWidth, Samples: c.Decoding.Samples, Depth: c.Beam.BeamDepth, Aggregate: search.Aggregate(c.Aggregate)}
	ended, err := algorithm.Search(prefixes.Keep(ctx), len(b.problems), models, models)
	if err != nil {
		return nil, err
	}
	results := make([]result, len(ended))
	for i, paths := range ended {
		results[i] = b.solver.selectAmong(lists.Map(paths, models.sampleOf))
		results[i].cost = Cost{Tokens: &models.tokens[i], Truncated: models.truncated[i]}
	}
	return results, nil
}

func (m beamModels) sampleOf(path search.Path) data.Sample {
	sample := m.batch.problems[path.Problem].Sample(data.Response{Steps: path.Steps, Finished: path.Ended && !path.CutOff})
	sample.StepRewards = path.Rewards
	return sample
}

// Score implements search.Judge.
func (m beamModels) Score(ctx context.Context, paths []search.Path) error {
	samples := lists.Map(paths, m.sampleOf)
	if err := prm.Score(ctx, m.batch.solver.Scorer, samples); err != nil {
		return err
	}
	for i, sample := range samples {
		paths[i].Rewards = sample.StepRewards
	}
	return nil
}

// Extend implements search.Writer. A step is known to be over when the reward model's rule sees the
// next one begin. Those few tokens are dropped, but counted as spent.
func (m beamModels) Extend(ctx context.Context, paths []search.Path, samples int, toEnd bool) ([]search.Path, error) {
	s := m.batch.solver
	rule := s.Scorer.StepRule()
	decoding := s.Config.Decoding
	if !toEnd {
		decoding.StopWhen = func(text string) bool {
			_, over := rule.FirstStep(text)
			return over && !endsWithinStop(text, s.Config.Decoding.Stop)
		}
	}
	var requests []policy.Request
	for _, path := range paths {
		request := m.batch.requests[path.Problem]
		example, err := s.Policy.Encode(request.Problem.Row, request.Problem.Prompt, m.sampleOf(path).Response)
		if err != nil {
			return nil, err
		}
		ids := example[0].IDs
		request.Limit = max(1, decoding.MaxNewTokens-(len(ids)-len(request.IDs)))
		request.Prefix = strings.Join(path.Steps, "")
		request.IDs = ids
		request.Samples = samples
		request.Seed = seeds.Prompt(s.Config.Seed, ids)
		requests = append(requests, request)
	}
	groups, err := s.Policy.Generate(ctx, requests, decoding)
	if err != nil {
		return nil, err
	}
	var extended []search.Path
	for i, path := range paths {
		for _, continuation := range groups[i] {
			m.tokens[path.Problem] += continuation.Tokens.Count
			if !continuation.Response.Finished {
				m.truncated[path.Problem]++
			}
			extended = append(extended, extend(path, continuation.Response, rule, toEnd))
		}
	}
	return extended, nil
}

// endsWithinStop reports whether text ends with the start of a stop text, which must not be cut in two.
func endsWithinStop(text string, stops []string) bool {
	for _, stop := range stops {
		for length := 1; length < len(stop); length++ {
			if strings.HasSuffix(text, stop[:length]) {
				return true
			}
		}
	}
	return false
}

// extend adds a continuation's first step to a path, or all of it if the path ends there.
func extend(path search.Path, continuation data.Response, rule data.StepRule, toEnd bool) search.Path {
	text := continuation.Text()
	step, over := rule.FirstStep(text)
	path.Steps = slices.Clone(path.Steps)
	path.Ended = toEnd || !over
	path.CutOff = path.Ended && !continuation.Finished
	switch {
	case !path.Ended:
		path.Steps = append(path.Steps, step)
	case strings.TrimSpace(text) == "" && len(path.Steps) > 0:
		path.Steps[len(path.Steps)-1] += text
	default:
		path.Steps = append(path.Steps, continuation.Resplit(rule).Steps...)
	}
	return path
}
