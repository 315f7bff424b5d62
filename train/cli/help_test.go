package cli

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/train/recipe"
)

func helpOf(t *testing.T, arguments ...string) string {
	t.Setenv("COLUMNS", "1000")
	var text strings.Builder
	parser, err := new(commandLine).newParser(t.Context(), &text)
	require.NoError(t, err)
	parser.Exit = func(int) { panic("exit") }
	assert.PanicsWithValue(t, "exit", func() { _, _ = parser.Parse(arguments) })
	return text.String()
}

var flagLine = regexp.MustCompile(`(?m)^ +(?:-h, )?--(?:\[no-\])?([\w-]+)`)

func TestARunsHelpHasAtMostFortyFlagsAndTheyAreItsRecipes(t *testing.T) {
	for verb, own := range verbsFlags {
		for _, r := range recipe.Recipes() {
			require.NotEmpty(t, recipesFlags[r.Name])
			var shown []string
			for _, match := range flagLine.FindAllStringSubmatch(helpOf(t, verb, "--recipe", r.Name, "--help"), -1) {
				shown = append(shown, match[1])
			}
			assert.LessOrEqual(t, len(shown), 40, r.Name)
			assert.ElementsMatch(t, strings.Fields(everyRecipesFlags+" "+own+" "+recipesFlags[r.Name]), shown, r.Name)
		}
	}
	assert.Contains(t, helpOf(t, "run", "--help"), "--nll-weight")
	assert.Greater(t, len(flagLine.FindAllString(helpOf(t, "run", "--help-all"), -1)), 140)
}

func TestARunsHelpIsOfTheRecipeInItsConfig(t *testing.T) {
	config := filepath.Join(t.TempDir(), "run.yaml")
	require.NoError(t, os.WriteFile(config, []byte("recipe: pro-step\n"), 0o600))
	assert.Contains(t, helpOf(t, "run", "--config", config, "--help"), "main flags of pro-step")
	assert.Contains(t, helpOf(t, "run", "--config", config, "--recipe", "rft", "--help"), "main flags of rft")
	assert.Contains(t, helpOf(t, "run", "--config", config+".missing", "--help"), "main flags of full-step-dpo")
}

func TestASharedFlagIsDescribedForItsVerb(t *testing.T) {
	assert.Regexp(t, `--batch-size=N +Pairs to a step of DPO, over all devices \(default 16\)`, helpOf(t, "dpo", "--help"))
	assert.Regexp(t, `--lr=RATE +The peak learning rate of on-policy training \(default 0.0001 with LoRA`, helpOf(t, "rft", "--help"))
	assert.Regexp(t, `--sft-batch-size=N +Solutions .* \(default 8\)`, helpOf(t, "run", "--help-all"))
	assert.Regexp(t, `--\[no-\]shuffle .* \(default on\)`, helpOf(t, "sft", "--help"))

	options := map[string]option{}
	listOptions(options, "", parserOf(t, new(commandLine)).Model.Node)
	for key := range ownHelp {
		_, flag, _ := strings.Cut(key, " ")
		assert.True(t, options[key].Name != "" || options[flag].Name != "", "%s is no flag", key)
	}
}

func TestAStagesFlagTakesItsPrefix(t *testing.T) {
	var line commandLine
	_, err := parserOf(t, &line).Parse(strings.Fields("--out o --dpo-beta 0.3 --prm-kind outcome --grpo-beta 0.2 --grpo-loss-type dr_grpo"))
	require.NoError(t, err)
	r := line.Recipe
	assert.Equal(t, []any{0.3, "outcome", 0.2, "dr_grpo"}, []any{r.Preference.Beta, r.Design.Kind, r.Reinforcing.Beta, r.Variants.LossType})
}

func TestTRLsFlagsGetOursSuggested(t *testing.T) {
	for command, wanted := range map[string]string{
		"dpo --learning_rate 1e-5":   "here that is --lr.",
		"dpo --loss_type=ipo":        "here that is --loss.",
		"grpo --loss_type dr_grpo":   "here that is --loss-type.",
		"grpo --num_generations 4":   "here that is --samples.",
		"sft --weight_decay 0.1":     "here that is --weight-decay.",
		"run --learning_rate 1e-5":   "here that is --sft-lr or --dpo-lr or",
		"run --loss_type ipo":        "here that is --loss or --loss-type.",
		"--output_dir o":             "here that is --out.",
		"export --num_generations 4": "fullstep VERB --help",
	} {
		assert.ErrorContains(t, Run(t.Context(), strings.Fields(command), io.Discard), wanted, command)
	}
}
