package recipe

import (
	"time"

	"fullstep/grade"
	"fullstep/internal/settings"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/solve"
	"fullstep/train/internal/stage"
	"fullstep/train/rl"
	"fullstep/train/trainer"
)

// Run is the settings of a whole recipe. Its fields' names, and which are embedded, are released API.
type Run struct {
	Recipe string `choices:"recipe" default:"full-step-dpo" help:"The method to train by."`
	policy.Source
	policy.Serving
	Data  string `placeholder:"FILE" help:"A file of JSON Lines, JSON, CSV, TSV or Parquet; a hub data set, as OWNER/NAME:SPLIT; or - for standard input."`
	Limit int    `min:"0" placeholder:"N" help:"Read only the first N rows."`
	Mapped
	Out    string `required:"" placeholder:"DIR" help:"The run's folder. The same command resumes it, and a changed setting redoes only the stages that it affects."`
	DryRun bool   `help:"Try a few problems, and say how long the run would take, how often the model is right, and what to change."`
	Paper  bool   `help:"Run full-step-dpo as its paper has it: one round, a reward model with a head, softmax weights and no NLL term. Other flags outrank it."`
	Keep   string `enum:"auto,best,last" default:"auto" help:"Which model is the result: the best on validation, the untouched one included, or the last. auto is best, except in llama-berry."`

	TimeBudget time.Duration `placeholder:"TIME" help:"Size the adaptive rounds so that the run takes about this long, such as 2h or 30m."`
	Rounds     int           `min:"0" default:"0" help:"Sample all the problems and train, this many times. Without it there is one round; but full-step-dpo, rft and grpo have adaptive rounds, which go on while validation accuracy rises."`
	RoundSize  int           `min:"0" placeholder:"N" help:"The problems of an adaptive round (default a quarter of them, and at least 256)."`
	MaxRounds  int           `min:"0" max:"10000" placeholder:"N" help:"Run at most this many adaptive rounds (default 8, or with --time-budget as many as fit)."`
	HoldOut

	LR        float64 `name:"lr" hidden:""`
	BatchSize int     `min:"0" placeholder:"N" help:"Examples to a step, in every training stage."`
	Epochs    int     `min:"0" placeholder:"N" help:"Passes over the data, in every training stage (default 1)."`
	MaxSteps  int     `min:"0" placeholder:"N" help:"Take exactly N steps in every training stage."`
	trainer.Training
	grade.Grading
	Seeded

	Warmup   string           `group:"sft" enum:"auto,on,off" default:"auto" help:"Run SFT on the reference solutions first: auto keeps the result only if validation improves."`
	SFTLimit int              `group:"sft" name:"sft-limit" min:"0" placeholder:"N" help:"Run SFT on the first N training problems only."`
	SFT      trainer.Schedule `group:"sft" embed:"" prefix:"sft-"`
	Targets  trainer.Targets  `group:"sft" embed:""`

	SampleLimit int                    `group:"sample" min:"0" placeholder:"N" help:"Sample the last N training problems only."`
	StandIn     bool                   `group:"sample" negatable:"" default:"true" help:"In full-step-dpo, where no sample is right, fall back to the problem's reference solution as the chosen side."`
	Decoding    policy.Decoding        `group:"sample" embed:""`
	Sparing     stage.AdaptiveSampling `group:"sample" embed:""`
	Splitting   stage.Splitting        `group:"sample" embed:""`

	LabelMethod  string                `group:"label" enum:"auto,outcome,rollout,bisect" default:"auto" help:"How steps are labelled: ${enum}. auto asks --teacher if there is one; else it takes pro-step's labels from the supporting facts, math-shepherd's from roll-outs, and others' from outcomes."`
	LabelSamples int                   `group:"label" min:"1" max:"10000000" default:"8" help:"Roll-outs from each step."`
	Teaching     policy.TeacherOptions `group:"label" embed:""`

	PRM    trainer.Schedule `group:"prm" embed:"" prefix:"prm-"`
	Design prm.Design       `group:"prm" embed:"" set:"labels=hard" set:"kind=auto"` //nolint:staticcheck // kong reads repeated tags

	Pairing prm.Pairing `group:"pairs" embed:""`

	DPO        trainer.Schedule   `group:"dpo" embed:"" prefix:"dpo-"`
	Preference trainer.Preference `group:"dpo" embed:"" set:"loss=full-step" set:"nll=10" set:"gamma=2" set:"weights=auto"` //nolint:staticcheck // kong reads repeated tags

	OnlineAlgorithm string           `group:"online" enum:"rft,reinforce" default:"rft" help:"The algorithm of full-step-dpo's on-policy rounds: rft (rejection fine-tuning) makes the right samples more likely, and reinforce also makes a wrong one less likely."`
	Online          trainer.Schedule `group:"online" embed:"" prefix:"online-"`
	REINFORCE       rl.REINFORCE     `group:"online" embed:"" prefix:"online-"`

	Variants rl.GRPOVariants `group:"variants" embed:""`

	Reinforce   string           `group:"ppo" enum:"ppo,grpo" default:"ppo" help:"The algorithm: ${enum}. The --ppo- flags set either."`
	PPO         trainer.Schedule `group:"ppo" embed:"" prefix:"ppo-"`
	PPOSamples  int              `group:"ppo" name:"ppo-samples" min:"0" max:"10000000" placeholder:"N" help:"Samples for each problem of an on-policy step (default --samples; half as many in full-step-dpo and rft)."`
	Reinforcing Reinforcing      `group:"ppo" embed:"" prefix:"ppo-" set:"answerWeight=1"`
	Critic      rl.Critic        `group:"ppo" embed:"" prefix:"ppo-"`

	Refine trainer.Schedule `group:"refine" embed:"" prefix:"refine-"`

	SearchLimit   int                  `group:"search" min:"0" placeholder:"N" help:"Search the first N test problems only."`
	Refining      solve.Refining       `group:"search" embed:""`
	RefinePrompts policy.RefinePrompts `group:"search" embed:""`

	Documents  []string      `group:"index" sep:"none" placeholder:"PATH" help:"Index these, as the verb index does (default: the paragraphs in the questions' files). May be repeated."`
	Questions  int           `group:"index" min:"1" default:"1000" help:"Without --data, have --teacher write up to this many questions."`
	Cutting    rag.Chunking  `group:"index" embed:""`
	Retrieving rag.Retrieval `group:"index" embed:""`
	Baselines  bool          `group:"index" negatable:"" default:"true" help:"Also test with no retrieval, with one search, and after outcome-only pairs."`

	TreesLimit  int             `group:"trees" min:"0" placeholder:"N" help:"Grow trees for the first N sampled questions only."`
	Branching   rag.Branching   `group:"trees" embed:""`
	StepPairing prm.StepPairing `group:"trees" embed:""`

	Custom *Recipe `kong:"-"` // outranks Recipe

	sharedSettings bool // they are a demo's, which serve every recipe
	version1       bool // the run's folder was begun by that version; see versionKey
}

// auto is the value of a setting that is left to the recipe.
const auto = "auto"

// DefaultRun returns the command's defaults.
func DefaultRun() Run { return settings.Default[Run]() }

// Mapped names the columns of a file that has its own.
type Mapped struct {
	Columns []string `placeholder:"OURS=THEIRS" help:"Take columns from others, as in question=body,answer=result."`
}

// Seeded is the seed of everything random.
type Seeded struct {
	Seed uint64 `default:"0" help:"Seeds sampling, shuffling and new weights."`
}

// Reinforcing is the on-policy settings that PPO and GRPO share.
type Reinforcing struct {
	rl.RewardConfig
	rl.Clipping
	rl.Updates
}
