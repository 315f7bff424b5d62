package prm_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/prm"
)

func TestConcernNamesWhatIsWrongWithARewardModel(t *testing.T) {
	steps := func(auc float64) []prm.StepReport { return []prm.StepReport{{AUC: &auc}} }
	pairs := func(count int) *prm.PairwiseReport {
		return new(prm.MeasurePairs(slices.Repeat([]prm.BothOrders{{AsFirst: 0.9, AsSecond: 0.1}}, count)))
	}
	for _, c := range []struct {
		measured prm.Report
		want     string
	}{
		{prm.Report{}, "unchecked"},
		{prm.Report{Problems: 20, AUC: 0.8, AUCBefore: 0.6}, ""},
		{prm.Report{Problems: 20, AUC: 0.54, Steps: steps(0.9)}, "no better than chance (AUC 0.540)"},
		{prm.Report{Problems: 20, AUC: 0.6, AUCBefore: 0.7}, "fell from 0.700 to 0.600"},
		{prm.Report{Problems: 3, AUC: 0.4, Steps: steps(0.9)}, ""}, // too few problems, so the steps decide
		{prm.Report{Problems: 3, AUC: 1, Steps: steps(0.5)}, "no better than chance (AUC 0.500)"},
		{prm.Report{Pairwise: pairs(3)}, "not shown to be better"}, // Wilson's lower bound for n of n is n / (n + 3.84)
		{prm.Report{Pairwise: pairs(4)}, ""},
	} {
		if c.want == "" {
			assert.Empty(t, c.measured.Concern())
		} else {
			assert.Contains(t, c.measured.Concern(), c.want)
		}
	}
}

func TestMergeFoldsWeightsEachByItsProblems(t *testing.T) {
	merged := prm.MergeFolds([]prm.Report{
		{},
		{Problems: 1, AUC: 1, AUCBefore: 0.2, Steps: []prm.StepReport{{Steps: 5}}},
		{Problems: 3, AUC: 0.6, AUCBefore: 0.6, Steps: []prm.StepReport{{Steps: 7}}},
	})
	assert.Equal(t, 3, merged.Folds)
	assert.Equal(t, []prm.StepReport{{Steps: 5}, {Steps: 7}}, merged.Steps)
	assert.Equal(t, []string{"AUC 0.700 within 4 held-out problems (0.500 untrained)"}, merged.Lines())
}
