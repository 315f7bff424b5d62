package cli

import (
	"runtime/debug"
	"strings"

	"github.com/alecthomas/kong"
)

// examples has one for each verb, as its help shows it.
var examples = map[string]string{
	"run":        "--model HuggingFaceTB/SmolLM2-135M-Instruct --data problems.jsonl --out runs/first",
	"demo":       "--recipe math-shepherd",
	"sft":        "--model HuggingFaceTB/SmolLM2-135M-Instruct --data problems.jsonl --out sft",
	"sample":     "--model sft --data problems.jsonl --samples 8 --out solutions.jsonl",
	"grade":      "--data answers.csv --columns answer=gold,completion=reply",
	"label":      "--method rollout --model sft --data solutions.jsonl --out labelled.jsonl",
	"prm":        "--model sft --data labelled.jsonl --out prm",
	"score":      "--reward-model prm --data solutions.jsonl --out scored.jsonl",
	"pairs":      "--data scored.jsonl --out pairs.jsonl",
	"dpo":        "--model sft --data pairs.jsonl --loss full-step --nll-weight 10 --out dpo",
	"rft":        "--model sft --data problems.jsonl --out rft",
	"reinforce":  "--model sft --data problems.jsonl --samples 4 --passes 2 --out reinforce",
	"online-dpo": "--model sft --data problems.jsonl --nll-weight 1 --out online-dpo",
	"ppo":        "--model sft --data problems.jsonl --reward-model prm --answer-weight 1 --out ppo",
	"grpo":       "--model sft --data problems.jsonl --out grpo",
	"prime":      "--model sft --data problems.jsonl --out prime",
	"tree-rl":    "--model sft --data problems.jsonl --samples 3 --forks 2 --out tree-rl",
	"distill":    "--model HuggingFaceTB/SmolLM2-135M-Instruct --teacher-model tuned-360m --data problems.jsonl --out distill",
	"chat":       `--model runs/first --reward-model runs/first "How many feet are in 3 yards?"`,
	"solve":      "--model dpo --reward-model prm --data questions.jsonl --samples 16",
	"eval":       "--model dpo --data openai/gsm8k:main:test --strategy vote",
	"index":      "notes/ --out index",
	"ask":        `--model run --index index "Who founded the company that built the Aurora?"`,
	"questions":  "--index index --teacher http://127.0.0.1:8000 --out questions.jsonl",
	"logprobs":   "--model sft --data pairs.jsonl",
	"inspect":    "--model sft --data pairs.jsonl",
	"export":     "--model dpo --out merged",
	"report":     "runs/first runs/second --out report.html",
	"doctor":     "--model HuggingFaceTB/SmolLM2-360M-Instruct --devices all",
	"completion": "bash >> ~/.bashrc",
	"bench":      "sample --samples 64",
}

func addExamples(k *kong.Kong) error {
	for _, verb := range k.Model.Children {
		example, builtIn := examples[verb.Name]
		if !builtIn { // an algorithm that an extension added
			example = "--model sft --data problems.jsonl --out " + verb.Name
		}
		verb.Detail = "Example:\n\n  fullstep " + verb.Name + " " + example
	}
	return nil
}

// version names the commit that the program was built from, except under "go run", which does not record it.
func version() string {
	words := []string{"fullstep"}
	if info, known := debug.ReadBuildInfo(); known {
		words = append(words, info.Main.Version, "built with", info.GoVersion)
	}
	return strings.Join(words, " ")
}
