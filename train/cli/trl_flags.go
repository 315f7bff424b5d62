package cli

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"fullstep/internal/input"
	"fullstep/internal/lists"
)

// forTRLs has our flags for those of TRL that differ by more than their dashes; see docs/trl.md.
var forTRLs = map[string]string{
	"model-name-or-path":          "model",
	"dataset-name":                "data",
	"output-dir":                  "out",
	"resume-from-checkpoint":      "out",
	"learning-rate":               "lr sft-lr dpo-lr online-lr ppo-lr",
	"lr-scheduler-type":           "lr-schedule",
	"warmup-ratio":                "lr-warmup",
	"warmup-steps":                "lr-warmup",
	"per-device-train-batch-size": "batch-size",
	"gradient-accumulation-steps": "batch-size",
	"num-train-epochs":            "epochs",
	"bf16":                        "dtype",
	"gradient-checkpointing":      "recompute",
	"use-peft":                    "lora-rank",
	"lora-r":                      "lora-rank",
	"load-in-4bit":                "quantize",
	"load-in-8bit":                "quantize",
	"load-best-model-at-end":      "keep",
	"loss-type":                   "loss-type loss",
	"num-generations":             "samples",
	"max-completion-length":       "max-new-tokens",
	"num-iterations":              "passes ppo-passes",
	"epsilon":                     "clip ppo-clip",
	"reward-funcs":                "reward",
	"reward-model-name-or-path":   "reward-model",
	"shuffle-dataset":             "shuffle",
}

var unknownFlag = regexp.MustCompile(`unknown flag --([\w-]+)`)

// ourFlagFor names those of the flags that stand for a name that is not ours. It is "" if none does.
func ourFlagFor(name string, flags []*kong.Flag) string {
	name = strings.ReplaceAll(name, "_", "-")
	candidates := strings.Fields(cmp.Or(forTRLs[name], name))
	ours := lists.Filter(flags, func(flag *kong.Flag) bool { return !flag.Hidden && slices.Contains(candidates, flag.Name) })
	return strings.Join(lists.Map(ours, func(flag *kong.Flag) string { return "--" + flag.Name }), " or ")
}

// explainParseError suggests our flag where the error is about TRL's.
func explainParseError(err error) error {
	failure, hasContext := errors.AsType[*kong.ParseError](err)
	if unknown := unknownFlag.FindStringSubmatch(err.Error()); unknown != nil && hasContext {
		app := failure.Context.Model
		verb := cmp.Or(failure.Context.Selected(), app.DefaultCmd)
		if ours := ourFlagFor(unknown[1], slices.Concat(app.Flags, verb.Flags)); ours != "" {
			return input.Errorf("%s; here that is %s. docs/trl.md has the flag for each of TRL's", unknown[0], ours)
		}
	}
	return input.Errorf(`%w; see "fullstep --help" or "fullstep VERB --help"`, err)
}
