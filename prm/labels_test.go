package prm_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/prm"
)

// scripted is a model whose true step values are known. It writes each further step soundly with
// a fixed chance, and never recovers from a step that reads "slip".
type scripted struct {
	solutions []prm.Solution
	soundness float64
	samples   int
	probed    []prm.Prefix
}

func (s *scripted) probe(prefixes []prm.Prefix) (shares []float64, _ error) {
	random := rand.New(rand.NewPCG(1, uint64(len(s.probed))))
	for _, prefix := range prefixes {
		steps, right := s.solutions[prefix.Solution].Steps, 0.0
		for range s.samples {
			sound := !slices.Contains(steps[:prefix.Steps], "slip")
			for range steps[prefix.Steps:] {
				sound = sound && random.Float64() < s.soundness
			}
			if sound {
				right++
			}
		}
		shares = append(shares, right/float64(s.samples))
		s.probed = append(s.probed, prefix)
	}
	return shares, nil
}

func solution(problem string, steps ...string) prm.Solution {
	return prm.Solution{Problem: problem, Steps: steps, Correct: !slices.Contains(steps, "slip")}
}

func TestRolloutLabelsConvergeToTheTrueStepValues(t *testing.T) {
	solutions := []prm.Solution{solution("p", "a", "b", "c", "d"), solution("q", "a", "b", "slip", "d")}
	truth := []float64{0.343, 0.49, 0.7, 1, 0.343, 0.49, 0, 0} // 0.7 to the power of the steps left
	for _, samples := range []int{8, 200, 20000} {
		labels, err := prm.RolloutLabels(solutions, (&scripted{solutions: solutions, soundness: 0.7, samples: samples}).probe)
		require.NoError(t, err)
		assert.InDeltaSlice(t, truth, slices.Concat(labels...), 3*0.5/math.Sqrt(float64(samples)))
	}
}

func TestAProblemsIdenticalPrefixesAreRolledOutOnce(t *testing.T) {
	model := &scripted{soundness: 0.5, samples: 64, solutions: []prm.Solution{
		solution("p", "a", "b", "c"), solution("q", "a", "b"), solution("p", "a", "slip", "c"), solution("p", "a", "b", "c"), solution("p", "a")}}
	labels, err := prm.RolloutLabels(model.solutions, model.probe)
	require.NoError(t, err)
	assert.Equal(t, []prm.Prefix{{Steps: 1}, {Steps: 2}, {Solution: 1, Steps: 1}, {Solution: 2, Steps: 2}}, model.probed)
	assert.Equal(t, labels[0], labels[3])
	assert.Equal(t, []float64{labels[0][0], 0, 0}, labels[2])
}

func TestBinarySearchFindsEveryFirstErrorInLogarithmicProbes(t *testing.T) {
	for length := 1; length <= 17; length++ {
		for firstError := range length + 1 { // the last is a correct solution
			steps := slices.Repeat([]string{"step"}, length+1)
			steps[firstError] = "slip"
			model := &scripted{solutions: []prm.Solution{solution("p", steps[:length]...)}, soundness: 0.95, samples: 32}
			labels, err := prm.BisectLabels(model.solutions, model.probe)
			require.NoError(t, err)
			require.Equal(t, append(slices.Repeat([]float64{1}, firstError), make([]float64, length-firstError)...), labels[0])
			require.LessOrEqual(t, float64(len(model.probed)), math.Ceil(math.Log2(float64(length))))
		}
	}
}
