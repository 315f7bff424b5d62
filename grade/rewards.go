package grade

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"fullstep/data"
	"fullstep/internal/lists"
)

// Rewards is a verifier that adds up others. They run at the same time, and each sees every sample, even a
// truncated one or one without a gold answer.
//
// A sample's reward is the weighted sum of those that apply to it. It is right if it is finished, and all
// those that say so or not say that it is. It votes for the first key that any gives.
type Rewards []Reward

// Reward is one term of a sum.
type Reward struct {
	Name     string // that it is logged under
	Weight   float64
	Verifier Verifier
}

// ID lists the terms.
func (r Rewards) ID() string {
	return strings.Join(lists.Map(r, func(term Reward) string { return fmt.Sprintf("%v × %s", term.Weight, term.Verifier.ID()) }), " + ")
}

// Verify implements Verifier. The first failure stops the other rewards.
func (r Rewards) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	byTerm := make([][]data.Verdict, len(r))
	group, ctx := errgroup.WithContext(ctx)
	for i, term := range r {
		group.Go(func() (err error) {
			byTerm[i], err = checkedVerdicts(ctx, term.Verifier, samples)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	sums := make([]data.Verdict, len(samples))
	for i, sample := range samples {
		sums[i] = notApplicable
		sums[i].ByName = map[string]float64{}
		for t, term := range r {
			term.addTo(&sums[i], byTerm[t][i])
		}
		sums[i].Correct = sums[i].Correct && sample.Response.Finished
	}
	return sums, nil
}

func (r Reward) addTo(sum *data.Verdict, own data.Verdict) {
	sum.Key = cmp.Or(sum.Key, own.Key)
	if !own.Ungraded {
		sum.Correct = own.Correct && (sum.Ungraded || sum.Correct)
		sum.Ungraded = false
	}
	if own.Unscored {
		return
	}
	sum.Unscored = false
	sum.ByName[r.Name] = own.Total()
	sum.Reward += r.Weight * own.Reward
	if own.StepRewards != nil && sum.StepRewards == nil {
		sum.StepRewards = make([]float64, len(own.StepRewards))
	}
	for step, reward := range own.StepRewards {
		sum.StepRewards[step] += r.Weight * reward
	}
}
