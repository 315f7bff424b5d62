package stage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"fullstep/data"
	"fullstep/internal/progress"
)

// rewardTally averages real rewards over a whole file, each over the samples that it applies to.
type rewardTally struct {
	total  runningMean
	byName map[string]*runningMean
	isReal bool
}

type runningMean struct{ sum, count float64 }

func (m *runningMean) add(value float64) {
	m.sum += value
	m.count++
}

func (t *rewardTally) add(samples []data.Sample) {
	for _, sample := range samples {
		verdict := sample.Verdict
		if verdict == nil || verdict.Unscored || sample.Fallback {
			continue
		}
		t.isReal = t.isReal || verdict.ByName != nil || verdict.Reward != data.BinaryVerdict(verdict.Correct).Reward
		t.total.add(verdict.Total())
		for name, reward := range verdict.ByName {
			if t.byName == nil {
				t.byName = map[string]*runningMean{}
			}
			t.byName[name] = cmp.Or(t.byName[name], &runningMean{})
			t.byName[name].add(reward)
		}
	}
}

// print says nothing of binary rewards, which accuracy tells.
func (t *rewardTally) print(verb string) {
	if !t.isReal {
		return
	}
	line := fmt.Sprintf("%s: the mean reward is %.3f", verb, t.total.sum/t.total.count)
	for _, name := range slices.Sorted(maps.Keys(t.byName)) {
		line += fmt.Sprintf(", %s %.3f", name, t.byName[name].sum/t.byName[name].count)
	}
	progress.Printf("%s", line)
}
