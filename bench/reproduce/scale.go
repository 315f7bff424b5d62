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
	decodings []decoding

	sftData, sampled, validation, test int // problems
	extra                              int // further problems for the arms
	evaluated                          int // of the validation and test problems, by each arm
	labelled, decoded                  int // problems of the tables of labels and of decoding

	sft, decoding      string
	everyArm           string
	adaptive, oneRound string // the size of each kind of arm
	perVerb            string // and of one that runs a verb
	allWeights         bool

	rate        float64 // the learning rate that tuning starts from
	mostRates   int     // that an arm may try
	tuningSeeds []int   // which are never tested

	implicitSamples, implicit string // for the implicit reward model; "" for no table of it

	prmRate                       float64
	prmBatch                      int
	stepModel, generative, refine string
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
		tuningSeeds: []int{100, 101, 102, 103}, // runs differ so widely that one or two would often choose a harmful rate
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

// withStepModel sizes the reward model that learns roll-out labels.
func (s scale) withStepModel() scale {
	s.sampled = 500
	s.prmRate = 1e-3
	s.prmBatch = 16
	s.stepModel = "--epochs 3"
	return s
}

// stepPPOScale gives every arm 200 updates.
func stepPPOScale() scale {
	s := habitScale("Step-by-step PPO", stepPPOArms).withStepModel()
	s.seeds = 4
	s.tuningSeeds = []int{100}
	s.perVerb = "--batch-size 16 --samples 2 --passes 2 --max-steps 100"
	s.rate = 3e-4
	return s
}

func searchScale() scale {
	s := habitScale("Search", nil).withStepModel()
	s.seeds = 1
	s.decodings = habitSearches
	s.decoded = 1000
	return s
}

// smolLM2Scale has only the SFT model.
func smolLM2Scale(title string) scale {
	return scale{
		title: title + ", on SmolLM2-135M-Instruct with LoRA", model: "HuggingFaceTB/SmolLM2-135M-Instruct", generate: arithmeticRows, seeds: 1,
		sftData: 96, sampled: 128, validation: 200, test: 1000, evaluated: 400, decoded: 200,
		sft: "--max-steps 12 --batch-size 8", decoding: "--max-new-tokens 80",
	}
}

func smolLM2RecipesScale() scale {
	s := smolLM2Scale("The recipes")
	s.seeds = 3
	s.arms = recipeArms
	s.labellers = everyLabeller
	s.decodings = samplingDecodings
	s.extra = 2000
	s.labelled = 64
	s.everyArm = "--validation-size 100"
	s.adaptive = "--time-budget 4m --round-size 256"
	s.rate = 3e-4
	s.mostRates = 1
	s.prmRate = 1e-4
	s.prmBatch = 16
	s.generative = "--lr 1e-3 --max-steps 60"
	return s
}

// critiquesScale searches with a policy that has learned to critique.
func critiquesScale() scale {
	s := smolLM2Scale("Critiques")
	s.decodings = refinerSearches
	s.sampled = 300
	s.refine = "--batch-size 16 --max-steps 120"
	return s
}

var scales = map[string]scale{
	"habit":       habitScale("The recipes", recipeArms).withImplicitRewardModel(),
	"step-credit": habitScale("Step credit", stepCreditArms),
	"step-ppo":    stepPPOScale(),
	"generative":  generativeScale(),
	"search":      searchScale(),
	"smollm2":     smolLM2RecipesScale(),
	"critiques":   critiquesScale(),
}

const (
	problemSeed   = 1
	largestNumber = 12 // in the arithmetic task
)

func habitRows(count int) ([]data.Row, error) {
	return lists.Map(task.Habit(problemSeed, count), func(p task.HabitProblem) data.Row {
		return problemRow(p.Problem).With("valid_solution", p.Valid)
	}), nil
}

func arithmeticRows(count int) ([]data.Row, error) {
	problems, err := task.Generate(problemSeed, count, largestNumber)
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
