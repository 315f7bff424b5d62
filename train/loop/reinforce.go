package loop

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/stats"
	"fullstep/loss"
	"fullstep/model"
)

// Episode is a rewarded sample, with what the metrics say of it.
type Episode struct {
	loss.Episode
	Steps           int
	Correct, CutOff bool
}

// Play draws episodes from the policy as it is now, a group for each problem. To make a resumed run
// exact, its random numbers must depend on the step alone.
type Play func(ctx context.Context, step int, problems []Example) ([][]Episode, error)

// Reinforcement is what PPO and GRPO share. Their examples are problems, whose row is a prompt.
// A step plays a batch of them, and then updates the weights Passes × MiniBatches times.
type Reinforcement struct {
	Policy, Reference *model.Model // Reference may be nil when Beta is 0
	Play              Play
	Beta              float64 // of the KL divergence from the reference
	Clip              float64
	Passes            int
	MiniBatches       int
}

// played is a step's episodes as examples.
type played struct {
	groups      [][]Episode
	episodes    []Episode
	examples    []Example // one for each episode
	miniBatches [][]Example
	observed    map[string]float64
}

// play fills in Reference, and with old set also Old and OldValues. It takes the trees that the
// updates will, so the first ratio is exactly 1 even in bf16.
func (r Reinforcement) play(ctx context.Context, p *plan, step int, old bool) (s played, err error) {
	problems := p.batch(step)
	if s.groups, err = r.Play(ctx, step, problems); err != nil {
		return s, err
	}
	for g, group := range s.groups {
		for _, episode := range group {
			s.examples = append(s.examples, Example{Rows: data.Example{episode.Row}, Targets: make([]Targets, 1), Place: problems[g].Place})
		}
	}
	s.episodes = slices.Concat(s.groups...)
	parts := min(r.MiniBatches, len(s.examples))
	for i := range parts {
		batch := s.examples[i*len(s.examples)/parts : (i+1)*len(s.examples)/parts]
		if s.miniBatches = append(s.miniBatches, batch); r.Reference != nil {
			err = p.evaluate(ctx, r.Reference, batch, setReference)
		}
		if old && err == nil {
			err = p.evaluate(ctx, r.Policy, batch, func(t *Targets, o model.Output) { t.Old, t.OldValues = o.LogProbs, o.Values })
		}
		if err != nil {
			return s, err
		}
	}
	s.observed = map[string]float64{}
	for _, e := range s.episodes {
		s.observe("accuracy", count(e.Correct))
		s.observe("completions/clipped_ratio", count(e.CutOff))
		s.observe("completions/mean_length", float64(len(e.Row.IDs)-e.Row.Start))
		s.observe("completions/mean_steps", float64(e.Steps))
	}
	return s, nil
}

// observe adds one episode's share to a mean.
func (s played) observe(name string, value float64) {
	s.observed[name] += value / float64(len(s.episodes))
}

func count(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

// PPO is proximal policy optimisation with a value head on the policy, as in TRL: the divergence
// from the reference is charged to each token's reward, and advantages are whitened over the step.
type PPO struct {
	Reinforcement
	Critic
}

// Critic is PPO's settings for values.
type Critic struct{ ValueClip, ValueWeight, Discount, Lambda float64 }

func (p PPO) explore(ctx context.Context, plan *plan, step int) ([][]Example, map[string]float64, error) {
	s, err := p.play(ctx, plan, step, true)
	if err != nil {
		return nil, nil, err
	}
	var advantages [][]float64
	for i, episode := range s.episodes {
		targets, rewards, divergence := &s.examples[i].Targets[0], episode.TokenRewards(), 0.0
		for t, reference := range targets.Reference {
			rewards[t] -= p.Beta * (targets.Old[t] - reference)
			divergence += targets.Old[t] - reference
		}
		targets.Advantages, targets.Returns = loss.GAE(rewards, targets.OldValues, p.Discount, p.Lambda)
		advantages = append(advantages, targets.Advantages)
		s.observe("objective/scores", stats.Sum(episode.Rewards))
		s.observe("objective/non_score_reward", -p.Beta*divergence)
		s.observe("objective/rlhf_reward", stats.Sum(rewards))
		if s.observe("objective/entropy", -stats.Sum(targets.Old)); p.Reference != nil {
			s.observe("objective/kl", divergence)
		}
	}
	loss.Whiten(advantages)
	return slices.Repeat(s.miniBatches, p.Passes), s.observed, nil
}

// GRPO is group relative policy optimisation: a problem's other samples are the baseline, and the
// divergence from the reference is a term of the loss.
type GRPO struct{ Reinforcement }

// onPolicy is true when a step has one update, whose policy is the one that drew the samples.
func (g GRPO) onPolicy() bool { return g.Passes*g.MiniBatches == 1 }

func (g GRPO) explore(ctx context.Context, plan *plan, step int) ([][]Example, map[string]float64, error) {
	s, err := g.play(ctx, plan, step, !g.onPolicy())
	if err != nil {
		return nil, nil, err
	}
	examples := s.examples
	for _, group := range s.groups {
		var episodes []loss.Episode
		var totals []float64
		for _, episode := range group {
			episodes, totals = append(episodes, episode.Episode), append(totals, stats.Sum(episode.Rewards))
		}
		for i, advantages := range loss.GroupAdvantages(episodes) {
			examples[0].Targets[0].Advantages, examples = advantages, examples[1:]
			s.observe("reward", totals[i])
			s.observe("reward_std", stats.Deviation(totals))
			s.observe("frac_reward_zero_std", count(slices.Min(totals) == slices.Max(totals)))
		}
	}
	return slices.Repeat(s.miniBatches, g.Passes), s.observed, nil
}
