package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"fullstep/train/recipe"
)

// The flags that the help of run and demo shows without --help-all.
const (
	everyRecipesFlags = "help help-all config device devices quantize recipe model out dry-run system prompt-template thinking grader reward lora-rank seed " +
		"warmup sft-lr sft-epochs samples max-new-tokens temperature sample-limit"
	roundsFlags = " time-budget rounds keep online-lr"
)

var (
	verbsFlags = map[string]string{
		"run":  "data columns eval-data",
		"demo": "tiny task problems",
	}
	recipesFlags = map[string]string{
		"full-step-dpo": "paper kind prm-lr loss beta nll-weight step-weights dpo-lr" + roundsFlags,
		"rft":           "online-batch-size max-samples" + roundsFlags,
		"grpo":          "online-batch-size ppo-beta ppo-clip scale-rewards leave-one-out loss-type epsilon-high mask-truncated-completions dynamic-sampling" + roundsFlags,
		"math-shepherd": "rounds keep label-method label-samples teacher kind prm-lr reinforce ppo-lr ppo-batch-size ppo-rewards ppo-answer-weight ppo-beta",
		"llama-berry":   "top prm-lr prm-epochs refine-lr refine-epochs search-limit nodes compare token-budget summarize",
		"pro-step":      "teacher prm-lr beta dpo-lr documents index retriever passages max-searches baselines trees-limit iterations branches",
	}
)

// helpAllFlag is --help with no flag left out.
type helpAllFlag bool

// BeforeReset prints the help before any required flag is missed.
func (helpAllFlag) BeforeReset(line *kong.Context) error {
	if err := line.PrintUsage(false); err != nil {
		return err
	}
	line.Exit(0)
	return nil
}

// printHelp changes the flags, which is safe since the program then exits.
func printHelp(options kong.HelpOptions, line *kong.Context) error {
	verb := line.Selected()
	if verb == nil {
		return kong.DefaultHelpPrinter(options, line)
	}
	describeFlags(verb)
	helpAll := named(line.Flags(), "help-all")
	if verbsFlags[verb.Name] == "" {
		helpAll.Hidden = true
		return kong.DefaultHelpPrinter(options, line)
	}
	ending := "A flag of the dpo, prm or pairs group also takes that prefix, as in --dpo-beta. GRPO's take --grpo-."
	if verb.Name == "demo" {
		verb.Detail += "\n\nThe defaults below are those of run. A demo has smaller ones, which its config.yaml records."
	}
	if line.FlagValue(helpAll) != helpAllFlag(true) {
		chosen := chosenRecipe(line)
		hidden := showOnly(line.Flags(), strings.Fields(everyRecipesFlags+" "+verbsFlags[verb.Name]+" "+recipesFlags[chosen]))
		ending = fmt.Sprintf("These are the main flags of %s. --recipe NAME --help shows another recipe's, and --help-all %d more.", chosen, hidden)
	}
	if err := kong.DefaultHelpPrinter(options, line); err != nil {
		return err
	}
	_, err := fmt.Fprintf(line.Stdout, "\n%s\n", ending)
	return err
}

// chosenRecipe reads --config itself, since kong prints the help before it resolves any flag.
func chosenRecipe(line *kong.Context) string {
	flag := named(line.Flags(), "recipe")
	chosen, _ := line.FlagValue(flag).(string)
	if !slices.ContainsFunc(line.Path, func(step *kong.Path) bool { return step.Flag == flag }) {
		path, _ := line.FlagValue(named(line.Flags(), "config")).(string)
		config, _ := readConfig(line, path) // a bad file must not withhold the help
		chosen, _ = config[flag].(string)
	}
	if !flag.EnumMap()[chosen] {
		return recipe.DefaultRun().Recipe
	}
	return chosen
}

func showOnly(flags []*kong.Flag, names []string) (hidden int) {
	for _, flag := range flags {
		if !flag.Hidden && !slices.Contains(names, flag.Name) {
			flag.Hidden = true
			hidden++
		}
	}
	return hidden
}

// addStageAliases lets every flag of a stage be spelled with its prefix, as its learning rate must be.
func addStageAliases(parser *kong.Kong) error {
	prefixes := map[string]string{"dpo": "dpo-", "prm": "prm-", "pairs": "pairs-", "variants": "grpo-"}
	for _, verb := range parser.Model.Children {
		if verbsFlags[verb.Name] == "" {
			continue
		}
		for _, flag := range verb.Flags {
			prefix := prefixes[flag.Tag.Group]
			switch {
			case flag.Name == "ppo-beta" || flag.Name == "ppo-clip":
				flag.Aliases = append(flag.Aliases, "grpo-"+strings.TrimPrefix(flag.Name, "ppo-"))
			case flag.Name == "ppo-samples" || flag.Name == "ppo-passes" || flag.Name == "ppo-mini-batches":
				flag.Aliases = append(flag.Aliases, "online-"+strings.TrimPrefix(flag.Name, "ppo-"))
			case prefix != "" && !strings.HasPrefix(flag.Name, prefix):
				flag.Aliases = append(flag.Aliases, prefix+flag.Name)
			}
		}
	}
	return nil
}
