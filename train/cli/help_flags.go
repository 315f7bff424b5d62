package cli

// Verbs share their flags' structs, so what a flag means in one verb, and its default there, is added when help is printed.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"fullstep/internal/defaults"
	"fullstep/train/rl"
)

// ownHelp has a flag's text in one verb. That of run serves demo too.
var ownHelp = map[string]string{
	"label --samples":         "Roll-outs from each step.",
	"solve --samples":         "Samples for each problem, unless the strategy is greedy.",
	"eval --samples":          "Samples for each problem, unless the strategy is greedy.",
	"ask --samples":           "Trajectories for each question, unless the strategy is greedy.",
	"prm --eval-data":         "Held-out rows like --data's, of other problems (default a tenth of its problems, if it has 20).",
	"export --dtype":          "The weights' type, unless --precision names one.",
	"eval --out":              "Also write each problem's solution here. With it, an interrupted run resumes.",
	"run --model":             "The model to start from: a hub name, a model's or an adapter's folder, or a finished run's folder.",
	"run --data":              `The problems, each with a "question", an "answer" and perhaps a "solution": JSON Lines, JSON, CSV, TSV or Parquet; a hub data set, as OWNER/NAME:SPLIT; or - for standard input.`,
	"run --batch-size":        "Examples to a step, in every training stage (default: each stage's own).",
	"run --temperature":       "The temperature of the samples that are trained on. Evaluation is greedy.",
	"run --ppo-beta":          "The weight of the KL divergence from the model that a round of PPO or GRPO starts from.",
	"run --online-lr":         fmt.Sprintf("The peak learning rate of on-policy rounds (default %g with LoRA). A round that does harm is done again with less.", defaults.RoundLoRA),
	"run --online-batch-size": "Problems to a step of an on-policy round (default an eighth of the round's, from 8 to 16).",
	"run --ppo-passes":        "Passes over each on-policy step's samples (default 4 for PPO, 1 for GRPO, and 2 in full-step-dpo and rft).",
	"run --prm-lr":            "The reward model's peak learning rate (default with LoRA: " + rewardModelRates + ").",
	"prm --lr":                "The peak learning rate (default with LoRA: " + rewardModelRates + ").",
}

// withoutServers are the verbs that call none, though every verb takes their flags.
var withoutServers = []string{"sft", "prm", "dpo", "score", "pairs", "chat", "index", "logprobs", "inspect", "export", "report", "doctor", "completion"}

var rewardModelRates = fmt.Sprintf("%g for the step and outcome kinds, %g for implicit, and else %g",
	defaults.RewardHead.LoRA, defaults.DPO.LoRA, defaults.RewardWords.LoRA)

// training is a kind of it, as its flags describe it.
type training struct {
	title, examples string
	schedule        defaults.Schedule
}

// trainings are by their verb, or by their flags' prefix in run.
var trainings = map[string]training{
	"sft":    {"SFT", "Solutions", defaults.SFT},
	"refine": {"learning to refine", "Examples", defaults.SFT},
	"prm":    {"the reward model's training", "Examples", defaults.RewardHead},
	"dpo":    {"DPO", "Pairs", defaults.DPO},
	"ppo":    {"on-policy training", "Problems", defaults.OnPolicy},
	"online": {"an on-policy round", "Problems", defaults.OnPolicy},
}

// scheduleHelp is "" for a flag that is not of a trainer.Schedule.
func scheduleHelp(verb *kong.Node, flag *kong.Flag) string {
	kind, prefix := verb.Name, flag.Tag.Prefix
	if _, isOnPolicy := verb.Target.Addr().Interface().(*rl.Trainer); isOnPolicy {
		kind = "ppo"
	}
	t, trains := trainings[cmp.Or(strings.TrimSuffix(prefix, "-"), kind)]
	if !trains {
		return ""
	}
	switch strings.TrimPrefix(flag.Name, prefix) {
	case "lr":
		return fmt.Sprintf("The peak learning rate of %s (default %g with LoRA, and %g × 1024 / the hidden size with all weights).", t.title, t.schedule.LoRA, t.schedule.AllWeights)
	case "batch-size":
		return fmt.Sprintf("%s to a step of %s, over all devices (default %d).", t.examples, t.title, t.schedule.BatchSize)
	case "epochs":
		return fmt.Sprintf("Passes over the data in %s (default 1).", t.title)
	case "max-steps":
		return fmt.Sprintf("Take exactly N steps of %s, in place of whole epochs.", t.title)
	}
	return ""
}

// describeFlags fits each flag's text to the verb, and adds any default that kong would not show.
func describeFlags(verb *kong.Node) {
	name := verb.Name
	if name == "demo" {
		name = "run"
	}
	for _, flag := range slices.Concat(verb.Parent.Flags, verb.Flags) {
		flag.Help = cmp.Or(ownHelp[name+" --"+flag.Name], scheduleHelp(verb, flag), flag.Help)
		if slices.Contains(withoutServers, name) && inGroup(flag, "servers") || name == "export" && flag.Name == "quantize" {
			flag.Hidden = true
		}
		isShown := flag.PlaceHolder == "" && !flag.IsBool() || strings.Contains(flag.Help, "(default")
		if flag.HasDefault && !isShown {
			value := cmp.Or(map[string]string{"true": "on", "false": "off"}[flag.Default], flag.Default)
			flag.Help = strings.TrimSuffix(flag.Help, ".") + " (default " + value + ")."
		}
	}
}
