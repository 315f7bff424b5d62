package main

import (
	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/task"
)

// scale is the size of a comparison. Flags are words for fullstep.
type scale struct {
	title     string
	model     string
	generate  func(count int) ([]data.Row, error)
	seeds     int
	arms      []arm
	labellers []labeller

	sftData, sampled, validation, test int // problems
	extra                              int // further problems for the arms
	evaluated                          int // of the validation and test problems, by each arm
	labelled, decoded                  int // problems of the tables of labels and of decoding; 0 for no such tables

	sft, decoding      string
	everyArm           string
	adaptive, oneRound string // the size of each kind of arm
	allWeights         bool

	rate      float64 // the learning rate that tuning starts from
	mostRates int     // that an arm may try

	implicitSamples, implicit string // for the implicit reward model; "" for no table of it

	prmRate            float64
	prmBatch           int
	generative, refine string
}

// habitScale compares arms on the habit task.
func habitScale(title string, arms []arm) scale {
	return scale{
		title: title + ", on the habit task with a model of 0.14M weights", model: "train/recipe/demo/habit.json", generate: habitRows,
		seeds: 8, arms: arms,
		sftData: 14000, validation: 500, test: 1000, extra: 4000, evaluated: 1000,
		sft: "--max-steps 2600 --batch-size 16 --lr 5e-3 --prompt-template {question}", decoding: "--max-new-tokens 140",
		everyArm: "--validation-size 200 --prm-lr 3e-4", adaptive: "--time-budget 12s --round-size 256", oneRound: "--sample-limit 256", allWeights: true,
		rate: 5e-4, mostRates: 4,
	}
}

func (s scale) withImplicitRewardModel() scale {
	s.implicitSamples = "--limit 2048 --samples 4"
	s.implicit = "--lr 3e-4"
	return s
}

// generativeScale compares kinds of reward model on true labels.
func generativeScale() scale {
	s := habitScale("The generative reward model", nil)
	s.seeds = 1
	s.labellers = generativeLabellers
	s.sampled = 2000
	s.extra = 0
	s.labelled = 250
	s.prmRate = 1e-3
	s.prmBatch = 16
	s.generative = "--verdict-prompt {question}{steps} --lr 3e-3 --batch-size 64 --max-steps 2000"
	return s
}

var scales = map[string]scale{
	"habit":       habitScale("The recipes", recipeArms).withImplicitRewardModel(),
	"step-credit": habitScale("Step credit", stepCreditArms),
	"generative":  generativeScale(),
	"smollm2": {
		title: "SmolLM2-135M-Instruct, with LoRA", model: "HuggingFaceTB/SmolLM2-135M-Instruct", generate: arithmeticRows,
		seeds: 3, arms: recipeArms, labellers: everyLabeller,
		sftData: 96, sampled: 128, validation: 200, test: 1000, extra: 2000, evaluated: 400, labelled: 64, decoded: 200,
		sft: "--max-steps 12 --batch-size 8", decoding: "--max-new-tokens 80",
		everyArm: "--validation-size 100", adaptive: "--time-budget 4m --round-size 256",
		rate: 3e-4, mostRates: 1,
		prmRate: 1e-4, prmBatch: 16, generative: "--lr 1e-3 --max-steps 60", refine: "--batch-size 16 --max-steps 50",
	},
}

const problemSeed = 1

func habitRows(count int) ([]data.Row, error) {
	return lists.Map(task.Habit(problemSeed, count), func(p task.HabitProblem) data.Row {
		return problemRow(p.Problem).With("valid_solution", p.Valid)
	}), nil
}

func arithmeticRows(count int) ([]data.Row, error) {
	const largest = 12
	problems, err := task.Generate(problemSeed, count, largest)
	return lists.Map(problems, problemRow), err
}

func problemRow(p task.Problem) data.Row {
	return data.NewRow().With("question", p.Question).With("solution", p.Solution).With("answer", p.Answer)
}

// tuning is the flag that keeps a model from scratch training all its weights.
func (s scale) tuning() string {
	if s.allWeights {
		return "--lora-rank 0"
	}
	return ""
}
