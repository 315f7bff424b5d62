package search_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/search"
)

// script is a policy and a reward model. A step that nothing follows ends its path, and "…" is truncated.
type script struct {
	next    map[string][]string
	rewards map[string]float64
	scored  int
}

func (s *script) Extend(_ context.Context, paths []search.Path, samples int, toEnd bool) (candidates []search.Path, _ error) {
	for _, path := range paths {
		for sample := range samples {
			longer := search.Path{Problem: path.Problem, Steps: slices.Clone(path.Steps)}
			for first := true; first || toEnd && !longer.Ended; first = false {
				options := s.next[strings.Join(longer.Steps, "")]
				step := options[sample%len(options)]
				longer.Steps = append(longer.Steps, step)
				longer.Ended = s.next[strings.Join(longer.Steps, "")] == nil
				longer.CutOff = step == "…"
			}
			candidates = append(candidates, longer)
		}
	}
	return candidates, nil
}

func (s *script) Score(_ context.Context, paths []search.Path) error {
	for i, path := range paths {
		for _, step := range path.Steps {
			paths[i].Rewards = append(paths[i].Rewards, s.rewards[step])
		}
		s.scored++
	}
	return nil
}

func (s *script) search(t *testing.T, width, depth int) (texts []string) {
	ended, err := search.Beam{Width: width, Samples: 6, Depth: depth, Aggregate: search.Min}.Search(t.Context(), 2, s, s)
	require.NoError(t, err)
	require.Len(t, ended[1], len(ended[0]), "problems do not take each other's places")
	for _, path := range ended[0] {
		texts = append(texts, strings.Join(path.Steps, ""))
	}
	return texts
}

func trap() *script {
	return &script{next: map[string][]string{"": {"A", "B"}, "A": {"x", "y"}, "B": {"x", "z"}},
		rewards: map[string]float64{"A": 0.9, "B": 0.6, "x": 0.1, "y": 0.1, "z": 1}}
}

func TestAWiderBeamFindsWhatTheBestFirstStepHides(t *testing.T) {
	assert.Equal(t, []string{"Ax"}, trap().search(t, 1, 9))
	assert.Equal(t, []string{"Bz", "Ax"}, trap().search(t, 2, 9))
}

func TestRepeatedStepsAreScoredAndKeptOnce(t *testing.T) {
	s := trap()
	assert.Equal(t, []string{"Bz", "Ax", "Ay"}, s.search(t, 3, 9))
	assert.Equal(t, 2*(2+4), s.scored)
}

func TestDepthOneStillAnswers(t *testing.T) {
	assert.Equal(t, []string{"Bz", "Ax"}, trap().search(t, 2, 1))
}

func TestAnEndedPathKeepsItsPlaceAndATruncatedOneRanksLast(t *testing.T) {
	s := &script{next: map[string][]string{"": {"A", "B"}, "B": {"…", "x"}}, rewards: map[string]float64{"A": 0.5, "B": 0.9, "…": 1, "x": 0.2}}
	assert.Equal(t, []string{"A", "Bx"}, s.search(t, 2, 9))
}
