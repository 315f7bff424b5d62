package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/loss"
	"fullstep/train/recipe"
	"fullstep/train/rl"
	"fullstep/train/trainer"
)

var (
	myLoss     = loss.Preference{Name: "mine", Help: "costs $1 or ${more}", Value: loss.DPO}
	myVerifier = grade.Func("always", func(data.Sample) data.Verdict { return data.BinaryVerdict(true) })
	myRecipe   = recipe.Recipe{Name: "my-recipe", Train: func(context.Context, *recipe.Pipeline) error { return nil }}
)

// parsedVerb gives the settings that the verb would run with.
func parsedVerb[T any](t *testing.T, arguments ...string) *T {
	var line commandLine
	parsed, err := parserOf(t, &line, Loss(myLoss), Verifier(myVerifier), RewardModel(sureness{}), Recipe(myRecipe)).Parse(append(arguments, "--data", "d", "--out", "o"))
	require.NoError(t, err)
	verb := parsed.Selected().Target.Addr().Interface()
	line.variants.resolve(verb)
	return verb.(*T)
}

func TestAnExtensionReachesEveryVerbThatNamesIt(t *testing.T) {
	assert.Equal(t, "mine", parsedVerb[trainer.DPO](t, "dpo", "--loss", "mine").Preference.Variant().Name)
	assert.Nil(t, parsedVerb[trainer.DPO](t, "dpo").Preference.Custom)

	online := parsedVerb[rl.Trainer](t, "online-dpo", "--loss", "mine", "--grader", "always")
	assert.Equal(t, "mine", online.Algorithm.(*rl.OnlineDPO).Preference.Variant().Name)
	assert.Same(t, myVerifier, online.Config.Grading.Custom)
	assert.Nil(t, parsedVerb[rl.Trainer](t, "grpo", "--grader", "./always").Config.Grading.Custom)
	rewards, err := parsedVerb[rl.Trainer](t, "grpo", "--reward", "always").Config.Grading.Open(nil)
	require.NoError(t, err)
	assert.Equal(t, grade.Rewards{{Name: "always", Weight: 1, Verifier: myVerifier}}, rewards)

	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, []byte("recipe: my-recipe\ngrader: always\ndpo: {loss: mine}"), 0o644))
	run := parsedVerb[recipe.Demo](t, "demo", "--config", config).Settings
	assert.Equal(t, "my-recipe", run.Custom.Name)
	assert.Equal(t, "mine", run.Preference.Variant().Name)
	assert.Same(t, myVerifier, run.Grading.Custom)
}

func TestHelpListsAnExtensionAsItWasWritten(t *testing.T) {
	for _, verb := range parserOf(t, new(commandLine), Loss(myLoss)).Model.Children {
		if flag := named(verb.Flags, "loss"); flag != nil {
			assert.Contains(t, flag.Help, "; mine (costs $1 or ${more}).", verb.Name)
		}
	}
}

type clashing struct {
	rl.RejectionFineTuning
	Seed int
}

func (clashing) Name() string { return "clashing" }

func TestAnExtensionThatClashesIsRefused(t *testing.T) {
	for message, extension := range map[string]Extension{
		`a loss cannot be called "dpo"`:        Loss(loss.Preference{Name: "dpo", Value: loss.DPO}),
		`a recipe cannot be called ""`:         Recipe(recipe.Recipe{}),
		`a verifier cannot be called "my own"`: Verifier(grade.Command("my own")),
		`a verb cannot be called "grpo"`:       Algorithm(rl.DefaultGRPO(), ""),
		"duplicate flag --seed":                Algorithm(&clashing{}, ""),
		"a verifier is nil":                    Verifier(nil),
		"a reward model is nil":                RewardModel(nil),
		"an algorithm is nil":                  Algorithm(nil, ""),
	} {
		assert.ErrorContains(t, Run(t.Context(), []string{"doctor"}, io.Discard, extension), message)
	}
}

func TestGoCallersGetTheCommandsDefaults(t *testing.T) {
	dpo := trainer.DefaultDPO()
	dpo.Config.Input.Data = "d"
	dpo.Config.Out = "o"
	assert.Equal(t, &dpo, parsedVerb[trainer.DPO](t, "dpo"))

	ppo := rl.Trainer{Config: rl.DefaultConfig(), Algorithm: rl.DefaultPPO()}
	ppo.Config.Trainer = dpo.Config
	assert.Equal(t, &ppo, parsedVerb[rl.Trainer](t, "ppo"))

	run := recipe.DefaultRun()
	run.Data = "d"
	run.Out = "o"
	assert.Equal(t, &run, parsedVerb[recipe.Run](t, "run"))
}

func TestPaperSetsDefaultsThatOtherFlagsOutrank(t *testing.T) {
	config := filepath.Join(t.TempDir(), "paper.yaml")
	require.NoError(t, os.WriteFile(config, []byte("paper: true"), 0o644))
	wanted := recipe.PaperRun()
	wanted.Preference.Gamma = 3
	for _, paper := range []string{"--paper", "--config=" + config} {
		run := parsedVerb[recipe.Run](t, "run", "--out", "x", "--gamma", "3", paper)
		assert.Equal(t, wanted.Preference, run.Preference, paper)
		assert.Equal(t, 1, run.Rounds, paper)
		assert.False(t, run.StandIn, paper)
	}
}

func TestTheHabitDemoSetsItsOnPolicyRounds(t *testing.T) {
	run := parsedVerb[recipe.Demo](t, "demo", "--task", "habit").Settings
	assert.Equal(t, 1e-3, run.Online.LR)
	assert.Zero(t, run.PPO.LR)
}
