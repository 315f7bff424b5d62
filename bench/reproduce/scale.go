package main

// scale is the size of a comparison. Flags are words for fullstep.
type scale struct {
	title   string
	model   string // "" trains tinyConfig from scratch
	largest int    // number in a problem
	seeds   int

	sftData, sampled, validation, test int // problems
	harder, labelled, decoded          int // problems of the out-of-domain test, and of the other two tables

	extra int      // further problems to sample, generated last so that the other files stay the same
	only  []string // the arms to run, with no other table; nil is everything

	sftSteps, ppoSteps, prmBatch int
	sft, prompts                 string
	generative                   string // the generative reward model's flags
	refine                       string

	sftRate, dpoRate, ppoRate float64 // the learning rates that tuning starts from
	mostRates                 int     // that an arm may try
	prmRate                   float64
}

const tinyConfig = `{"model_type": "llama", "vocab_size": 448, "hidden_size": 96, "intermediate_size": 192, "num_hidden_layers": 3,
	"num_attention_heads": 3, "max_position_embeddings": 256, "tie_word_embeddings": true, "initializer_range": 0.05, "eos_token_id": 0}`

var tiny = scale{
	title: "A model of 0.3M weights, trained from scratch", largest: 42, seeds: 5,
	sftData: 4000, sampled: 2500, validation: 1000, test: 1000, harder: 200, labelled: 500, decoded: 200,
	sftSteps: 1040, ppoSteps: 30, prmBatch: 64, sft: "--batch-size 32 --prompt-template {question}", prompts: "--critique-prompt ? --rewrite-prompt !",
	generative: "--verdict-prompt {question}|{steps} --lr 1e-3 --batch-size 64 --max-steps 300", refine: "--lr 3e-4 --batch-size 64 --max-steps 300",
	sftRate: 3e-4, dpoRate: 1e-4, ppoRate: 1e-5, mostRates: 3, prmRate: 2e-5,
}

// withMoreProblems keeps tiny's SFT and held-out problems, and runs the main arms on four times the data.
func withMoreProblems() scale {
	s := tiny
	s.title = "The tiny model, with 10,000 problems to sample"
	s.extra = 7500
	s.only = []string{rejectionArm, anchoredArm, fullStepArm, oracleArm}
	return s
}

var scales = map[string]scale{
	"tiny":     tiny,
	"tiny-10k": withMoreProblems(),
	"smollm2": {
		title: "SmolLM2-135M-Instruct, with LoRA", model: "HuggingFaceTB/SmolLM2-135M-Instruct", largest: 12, seeds: 3,
		sftData: 96, sampled: 128, validation: 200, test: 1000, harder: 200, labelled: 64, decoded: 200,
		sftSteps: 12, ppoSteps: 8, prmBatch: 16, sft: "--batch-size 8",
		generative: "--lr 1e-3 --max-steps 60", refine: "--batch-size 16 --max-steps 50",
		sftRate: 1.5e-4, dpoRate: 5e-5, ppoRate: 1e-4, mostRates: 5, prmRate: 1e-4,
	},
}

// tuning is the flag that keeps a model from scratch training all its weights.
func (s scale) tuning() string {
	if s.model == "" {
		return "--lora-rank 0"
	}
	return ""
}
