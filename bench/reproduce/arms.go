package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"fullstep/data"
	"fullstep/internal/task"
)

const (
	samples  = 8
	ppoBatch = 16
	decoding = "--max-new-tokens 80"
	anchored = "--nll-weight 10"
)

// trial is one seed's work. Its methods name the steps that arms share, and each is run once.
type trial struct {
	*lab
	problems *problems
	seed     int
	policy   artifact
	start    training // the SFT model's own figures
	prefix   string   // of its steps' names
}

func (t trial) do(name string, arguments ...any) artifact { return t.step(t.prefix+name, arguments...) }

func (t trial) withSeed(seed int) trial {
	t.seed = seed
	t.prefix = fmt.Sprintf("seed-%d/", seed)
	return t
}

func (t trial) seeded() string { return fmt.Sprint("--seed ", t.seed) }

func (t trial) solutions(name, flags string) artifact {
	return t.do(name, "sample --model", t.policy, "--data", t.problems.sampled, "--samples", samples, decoding, t.seeded(), flags)
}

func (t trial) plainSolutions() artifact { return t.solutions("solutions", "") }

// labels are of the kind "outcome", "rollout", "bisect", or "true", which are the generator's own.
func (t trial) labels(kind string, solutions artifact) artifact {
	name := filepath.Base(solutions.path) + "-" + kind
	switch kind {
	case "outcome":
		return t.do(name, "label --data", solutions)
	case "true":
		rows := t.rows(solutions.path)
		for i, labels := range t.truth(rows) {
			rows[i] = rows[i].With("labels", labels)
		}
		return t.write(t.prefix+name, rows, solutions)
	}
	return t.do(name, "label --samples 4 --method", kind, "--model", t.policy, "--data", solutions, decoding, t.seeded())
}

// truth calls a step good until the first error.
func (t trial) truth(rows []data.Row) (labels [][]float64) {
	for _, row := range rows {
		var s struct {
			Solution    string
			Completions []string
		}
		t.fail(row.Decode(&s))
		own := slices.Repeat([]float64{1}, len(s.Completions))
		if first := task.FirstError(s.Solution, s.Completions); first >= 0 {
			clear(own[first:])
		}
		labels = append(labels, own)
	}
	return labels
}

func (t trial) rewardModel(kind string) artifact {
	return t.do("prm-"+kind, "prm --model", t.policy, "--data", t.labels(kind, t.plainSolutions()), "--lr", t.prmRate, "--batch-size", t.prmBatch, t.tuning(), t.seeded())
}

func (t trial) scored(kind string) artifact {
	return t.do("scored-"+kind, "score --reward-model", t.rewardModel(kind), "--data", t.plainSolutions())
}

func (t trial) pairs(name string, solutions artifact, flags string) artifact {
	return t.do("pairs-"+name, "pairs --data", solutions, flags)
}

// arm is a way of training the SFT model further. It gives the verb with its flags, all but the learning rate.
type arm struct {
	name    string
	rate    func(scale) float64 // the learning rate that tuning starts from
	command func(trial) []any
	after   string // the arm whose first result it reads, if any
	control string // the arm that lacks only what this one tests; "" is the SFT model
}

func (a arm) against(control string) arm {
	a.control = control
	return a
}

func (a arm) following(other string) arm {
	a.after = other
	return a
}

const (
	rejectionArm = "rejection fine-tuning"
	plainArm     = "DPO"
	paperArm     = "Full-Step-DPO, γ 2, without NLL"
	anchoredArm  = "DPO with NLL (γ 0)"
	oracleArm    = "the same, with the true labels as rewards"
	fullStepArm  = "Full-Step-DPO, γ 2"
	outcomeArm   = "outcome PPO"
	extremesArm  = "one pair: `--select extremes`"
)

func imitation(name string, command func(trial) []any) arm {
	return arm{name: name, rate: func(s scale) float64 { return s.sftRate }, command: func(t trial) []any { return append([]any{"sft --model", t.policy, t.sft}, command(t)...) }}
}

func preference(name, flags string, pairs func(trial) artifact) arm {
	return arm{name: name, rate: func(s scale) float64 { return s.dpoRate }, command: func(t trial) []any { return []any{"dpo --model", t.policy, "--data", pairs(t), flags} }}
}

func reinforcement(name string, rewards func(trial) []any) arm {
	return arm{name: name, rate: func(s scale) float64 { return s.ppoRate }, command: func(t trial) []any {
		return append([]any{"ppo --passes 1 --logging-steps 1 --model", t.policy, "--data", t.problems.sampled, "--batch-size", ppoBatch, "--samples", samples, "--max-steps", t.ppoSteps, decoding}, rewards(t)...)
	}}
}

func unscored(t trial) artifact { return t.pairs("plain", t.plainSolutions(), "") }

func byRewards(kind string) func(trial) artifact {
	return func(t trial) artifact { return t.pairs(kind, t.scored(kind), "") }
}

// onePair makes the choice matter: of 8 samples, the default takes nearly every pair there is.
func onePair(rule string) func(trial) artifact {
	return func(t trial) artifact { return t.pairs("one-"+rule, t.scored("outcome"), "--top 1 --select "+rule) }
}

const fullStep = "--loss full-step " + anchored + " --gamma "

func (s scale) arms() []arm {
	all := []arm{
		imitation(rejectionArm, func(t trial) []any { return []any{"--data", t.plainSolutions()} }),
		preference(plainArm, "", unscored),
		preference(paperArm, "--loss full-step --gamma 2", byRewards("outcome")).against(plainArm),
		preference(anchoredArm, anchored, unscored).against(plainArm),
		preference("Step-DPO with NLL", "--loss step "+anchored, func(t trial) artifact { return t.pairs("steps", t.plainSolutions(), "--kind step-dpo") }).against(anchoredArm),
		preference("Full-Step-DPO, γ 0.5", fullStep+"0.5", byRewards("outcome")).against(anchoredArm),
		preference(fullStepArm, fullStep+"2", byRewards("outcome")).against(anchoredArm),
		preference("the same, its reward model taught true labels", fullStep+"2", byRewards("true")).against(anchoredArm),
		preference(oracleArm, fullStep+"2", trial.truePairs).against(anchoredArm),
		reinforcement(outcomeArm, func(trial) []any { return nil }),
		reinforcement("step PPO", func(t trial) []any { return []any{"--answer-weight 1 --reward-model", t.rewardModel("rollout")} }).against(outcomeArm),
		imitation("more SFT, for Full-Step-DPO's time", trial.moreSFT).following(fullStepArm),
		preference(extremesArm, fullStep+"2", onePair("extremes")).against(fullStepArm),
		preference("one pair: `--select hard`", fullStep+"2", onePair("hard")).against(extremesArm),
		preference("one pair: `--select late`", fullStep+"2", onePair("late")).against(extremesArm),
		preference("γ 0, `--first-samples 4`", anchored, func(t trial) artifact { return t.pairs("adaptive", t.solutions("adaptive", "--first-samples 4"), "") }).against(anchoredArm),
		{name: "γ 0, a second round", rate: func(s scale) float64 { return s.dpoRate }, command: trial.secondRound, after: anchoredArm, control: anchoredArm},
	}
	return slices.DeleteFunc(all, func(a arm) bool { return s.only != nil && !slices.Contains(s.only, a.name) })
}

func (t trial) truePairs() artifact {
	solutions := t.plainSolutions()
	rows := t.rows(solutions.path)
	for i, labels := range t.truth(rows) {
		rows[i] = rows[i].With("step_rewards", labels)
	}
	return t.pairs("oracle", t.write(t.prefix+"scored-oracle", rows, solutions), "")
}

func (t trial) moreSFT() []any {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	times := t.results.Trainings[fullStepArm][0].Minutes / t.results.SFT[0].Minutes
	return []any{"--data", t.problems.sftData, "--max-steps", int(math.Ceil(float64(t.sftSteps) * times))}
}

func (t trial) secondRound() []any {
	all := t.arms()
	first := all[slices.IndexFunc(all, func(a arm) bool { return a.name == anchoredArm })]
	t.policy = t.train(first, t.trainings(anchoredArm)[0].Rate)
	t.prefix += "round-2/"
	t.seed += 1000
	return first.command(t)
}
