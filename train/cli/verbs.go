package cli

import (
	"slices"

	"github.com/alecthomas/kong"

	"fullstep/internal/lists"
	"fullstep/policy"
	"fullstep/train/internal/diag"
	"fullstep/train/internal/stage"
	"fullstep/train/recipe"
	"fullstep/train/rl"
	"fullstep/train/trainer"
)

// commandLine is the flags that every verb has, and the verbs. A verb is a struct of its flags with a Run method.
type commandLine struct {
	Machine policy.Machine   `embed:""`
	Config  string           `placeholder:"FILE" help:"Read flags from a YAML file, which may have a section for each stage. The command line outranks it."`
	HelpAll helpAllFlag      `help:"Show the help with every flag."`
	Version kong.VersionFlag `help:"Print the version."`

	Recipe recipe.Run  `cmd:"" name:"run" default:"withargs" help:"Train a model on problems and their answers, by a whole recipe, and measure what it gained. The default verb."`
	Demo   recipe.Demo `cmd:"" help:"Do a whole run on a built-in task, sized for a laptop."`

	SFT    trainer.SFT  `cmd:"" name:"sft" help:"Fine-tune a policy on solutions."`
	Sample stage.Sample `cmd:"" help:"Generate solutions to problems, and grade them."`
	Grade  stage.Grade  `cmd:"" help:"Check solutions' final answers."`
	Label  stage.Label  `cmd:"" help:"Label solutions' steps: from outcomes, from roll-outs or by an LLM judge."`
	PRM    stage.PRM    `cmd:"" name:"prm" help:"Train a reward model on labelled solutions."`
	Score  stage.Score  `cmd:"" help:"Have a reward model score solutions' steps."`
	Pairs  stage.Pairs  `cmd:"" help:"Choose preference pairs from graded or scored solutions."`
	DPO    trainer.DPO  `cmd:"" name:"dpo" help:"Train a policy on pairs: DPO, Step-DPO or Full-Step-DPO."`
	// The algorithms' verbs are listed here.
	Chat  stage.Chat  `cmd:"" help:"Ask a model a question, or hold a conversation, and see each step's reward."`
	Solve stage.Solve `cmd:"" help:"Answer problems by a vote, a reward model, a beam search or a tree of rewrites."`
	Eval  stage.Eval  `cmd:"" help:"Measure a policy's accuracy, or how well a reward model finds wrong steps, with intervals."`

	Index     stage.Index     `cmd:"" help:"Make documents searchable."`
	Ask       stage.Ask       `cmd:"" help:"Answer questions by searching an index, a step at a time."`
	Questions stage.Questions `cmd:"" help:"Have a teacher model write multi-hop questions about an index's documents."`

	LogProbs stage.LogProbs `cmd:"" name:"logprobs" help:"Add a model's log-probabilities to pairs."`
	Inspect  diag.Inspect   `cmd:"" help:"Show what rows would be trained on."`
	Export   stage.Export   `cmd:"" help:"Write a model with its adapter merged in, for transformers, vLLM, llama.cpp or Ollama."`
	Report   stage.Report   `cmd:"" help:"Draw runs, scored solutions and searches as one HTML page."`
	Doctor   diag.Doctor    `cmd:"" help:"Show and check what this machine can do."`
	Bench    diag.Bench     `cmd:"" help:"Measure the speed of training, sampling, labelling, grading, search or retrieval."`

	Completion completionVerb `cmd:"" help:"Print the lines that make a shell complete verbs and flags."`

	variants variants
}

func builtInAlgorithms() []algorithmVerb {
	return []algorithmVerb{
		{rl.RejectionFineTuning{}, "Train with rejection fine-tuning: sample several solutions to each problem, and fine-tune on the right ones."},
		{&rl.REINFORCE{}, "Train with REINFORCE: sample several solutions to each problem, and make a right one more likely and a wrong one less."},
		{&rl.OnlineDPO{}, "Train with online DPO: sample several solutions to each problem, and prefer the right ones to the wrong ones."},
		{&rl.GRPO{}, "Train with GRPO: sample several solutions to each problem, and reinforce those that score above their group's mean."},
		{&rl.PPO{}, "Train with PPO: sample solutions, and reinforce the tokens that do better than a learned value expects."},
		{&rl.PRIME{}, "Train with PRIME: as GRPO, with a reward for each token from an implicit reward model that learns from the same outcomes."},
		{&rl.TreeRL{}, "Train on trees of samples: fork each solution at a few steps, and reinforce the steps that raise the chance of a right answer."},
		{&rl.Distill{}, "Train by on-policy distillation: sample solutions, and move every token towards what a teacher model would write there."},
	}
}

// placeAlgorithms lists the algorithms' verbs after dpo, where kong would put them last.
func placeAlgorithms(parser *kong.Kong) error {
	algorithms, others := lists.Partition(parser.Model.Children, func(verb *kong.Node) bool {
		_, isAlgorithm := verb.Target.Addr().Interface().(*rl.Trainer)
		return isAlgorithm
	})
	after := slices.IndexFunc(others, func(verb *kong.Node) bool { return verb.Name == "dpo" })
	parser.Model.Children = slices.Insert(others, after+1, algorithms...)
	return checkNames("verb", lists.Map(parser.Model.Children, func(verb *kong.Node) string { return verb.Name }))
}

// groups heads the flags that belong to one stage of run. The keys are also --config's sections.
var groups = []kong.Group{
	{Key: "sft", Title: "Supervised fine-tuning (sft):"},
	{Key: "sample", Title: "Sampling (sample):"},
	{Key: "label", Title: "Step labels (label):"},
	{Key: "prm", Title: "Reward model (prm):"},
	{Key: "pairs", Title: "Pairs (pairs):"},
	{Key: "dpo", Title: "Preference training, in full-step-dpo and pro-step (dpo):"},
	{Key: "online", Title: "On-policy rounds, in full-step-dpo, rft and grpo (online):"},
	{Key: "variants", Title: "GRPO's variants, in grpo and with --reinforce grpo (variants):"},
	{Key: "ppo", Title: "PPO and GRPO, in math-shepherd and grpo (ppo):"},
	{Key: "refine", Title: "Learning to refine, in llama-berry (refine):"},
	{Key: "search", Title: "Ranking and refining solutions (search):"},
	{Key: "index", Title: "Searching for passages (index):"},
	{Key: "trees", Title: "Value trees (trees):"},
	{Key: "servers", Title: "Servers (servers):"},
}
