package rl

import (
	"slices"

	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/train/loop"
)

// Distill is on-policy distillation (arXiv 2306.13649). The student samples, and a teacher scores each token:
//
//	Aₜ = log π_teacher(yₜ) − log π(yₜ)
//
// That is the policy gradient of the reverse KL divergence at each position. Rewards and answers are only logged.
//
// Unlike TRL's GKD, it reads the teacher at the sampled token alone, not over the whole vocabulary.
type Distill struct {
	TeacherModel string  `required:"" free:"" placeholder:"NAME" help:"The teacher: a hub name, a model's or an adapter's folder, or a finished run's folder. It must have the student's tokenizer, and reads the student's prompts."`
	Clip         float64 `above:"0" default:"0.2" help:"PPO's ε: how far a token's probability ratio may move from 1 before it stops gaining."`
}

// DefaultDistill returns the command's defaults.
func DefaultDistill() *Distill { return new(settings.Default[Distill]()) }

// Name implements Algorithm.
func (Distill) Name() string { return "distill" }

// Needs implements Algorithm.
func (d Distill) Needs() Needs { return Needs{PolicyGradient: true, Teacher: d.TeacherModel} }

// Credit keeps every roll-out. The objective finds the advantages, which spares the student a forward pass.
func (Distill) Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error) {
	return lists.Map(slices.Concat(groups...), func(r Rollout) loop.Example { return r.Example(nil) }), nil, nil
}

// Objective is the reverse KL divergence.
func (d Distill) Objective() loop.Objective { return loop.Distillation(d.Clip) }
