// Package rl is the one on-policy loop. Each step takes a batch of problems, and does five things:
//
//	sample   generate a group of solutions to each problem, from the policy as it is
//	verify   ask the verifier which are right, and what they earn
//	score    ask the reward model, if there is one, for each step's reward
//	credit   turn the groups into training examples
//	update   minimise the objective on those
//
// An [Algorithm] is the last two. Its Credit is a pure function, so it can be tested by hand.
//
//	rft.go          RejectionFineTuning   keep the right samples             SFT
//	reinforce.go    REINFORCE             a right and a wrong sample         weighted likelihood
//	online_dpo.go   OnlineDPO             pairs, and step weights            a preference loss
//	grpo.go         GRPO                  advantages within a group          clipped policy, KL
//	ppo.go          PPO                   KL in the reward, and GAE          clipped policy, value
//	prime.go        PRIME                 implicit rewards for each token    clipped policy, KL
//	tree_rl.go      TreeRL                a step's change in value           clipped policy, KL
//	distill.go      Distill               a teacher's log-probabilities      reverse KL
//
// [Trainer] runs any of them from a file of problems, with resuming and saving as in package trainer.
package rl

import (
	"slices"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/stats"
	"fullstep/loss"
	"fullstep/train/loop"
)

// Algorithm says what is learned from a step's roll-outs. If it is a pointer to a struct, the exported
// fields are its settings: they become flags, and the run's folder records them. If it has a method
// Check() error, that is called before any work.
type Algorithm interface {
	// Name is the verb that runs it.
	Name() string

	Needs() Needs

	// Credit takes a group of roll-outs for each problem. It returns the examples to train on, and figures
	// to log. A step without examples is logged and skipped.
	Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error)

	Objective() loop.Objective
}

// Needs is what the loop must provide for an algorithm.
type Needs struct {
	// Reference keeps a frozen copy of the policy that training starts from. The loss reads Row.Reference.
	Reference bool

	// PolicyGradient takes log-probabilities at the sampling temperature. The loss reads Row.Old.
	PolicyGradient bool

	// LogProbs fills in the roll-outs' LogProbs, Reference and Values, for Credit to read.
	LogProbs bool

	ValueHead   bool // adds a critic to the policy
	Verdicts    bool // Credit asks which samples are right, so the problems need answers even with a reward model
	StepRewards bool // it needs a step reward model
	Group       bool // it compares a problem's samples, so there must be at least two

	Passes int // the default of --passes (PPO epochs); 0 for 1

	// Implicit, if not nil, trains an implicit reward model, which fills in the roll-outs' ImplicitRewards.
	Implicit *ImplicitConfig

	// Forking, if not zero, makes each group the leaves of a tree.
	Forking Forking

	// Teacher, if not "", names a model that takes the reference's place. The problems then need no answers.
	Teacher string
	// Resamples is how often a step may sample further problems, in place of those whose samples all have one reward.
	Resamples int
}

func (n Needs) holdsReference() bool { return n.Reference || n.Implicit != nil }

// Rollout is a sample of the policy, verified and rewarded.
type Rollout struct {
	data.Sample
	Sequence data.Sequence // its ids as they were generated, and where its steps end
	Episode  loss.Episode  // the same ids, with each reward on its token

	MaxLength int // the most tokens that it could have had

	// For each generated token; see Needs.LogProbs.
	LogProbs, Reference, Values []float64

	ImplicitRewards []float64 // for each generated token; see Needs.Implicit

	unscored bool
}

// Reward is the sum of the episode's rewards.
func (r Rollout) Reward() float64 { return stats.Sum(r.Episode.Rewards) }

// scored is false if no reward applies to the roll-out. It has then been given the mean of its group's others.
func (r Rollout) scored() bool { return !r.unscored }

// Length is the number of generated tokens, with any end token.
func (r Rollout) Length() int { return len(r.Sequence.IDs) - r.Sequence.Start }

// Example trains on the roll-out, with an advantage for each generated token if the objective reads any.
func (r Rollout) Example(advantages []float64) loop.Example {
	example := loop.NewExample(data.Example{r.Episode.Row}, r.Row.Place())
	example.Targets[0] = loop.Targets{Advantages: advantages, Reference: r.Reference, Old: r.LogProbs, OldValues: r.Values}
	if r.ImplicitRewards != nil {
		example.Targets[0].Labels = []float64{data.BinaryVerdict(r.Correct()).Reward}
	}
	return example
}

// Clipping keeps a policy-gradient update close to the policy that it started from.
type Clipping struct {
	Beta float64 `min:"0" default:"0.04" help:"The weight of the KL divergence from the model that training starts from; 0 needs no reference."`
	Clip float64 `above:"0" default:"0.2" help:"PPO's ε: how far a token's probability ratio may move from 1 before it stops gaining."`
}

// rewardsDiffer is false for a group in which no sample has an advantage over another.
func rewardsDiffer(group []Rollout) bool {
	group = lists.Filter(group, Rollout.scored)
	return slices.ContainsFunc(group, func(r Rollout) bool { return r.Reward() != group[0].Reward() })
}
