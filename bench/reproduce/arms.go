package main

import (
	"fullstep/train/cli"
	"fullstep/train/recipe"
	"fullstep/train/rl"
)

// arm is one way of training the SFT model.
type arm struct {
	name     string
	flags    string
	control  string  // the arm that it is compared with
	oneRound bool    // on a fixed number of problems; the others have a time budget
	rate     float64 // where its tuning starts, if not at the scale's

	verb        string               // that it runs in place of a recipe, with the scale's perVerb
	rewardModel func(trial) artifact // of that verb; may be nil
}

// fourSamplesTwoPasses is what the default and rejection fine-tuning do unasked.
const fourSamplesTwoPasses = " --online-samples 4 --online-passes 2"

// recipeArms set the default beside the baselines.
var recipeArms = []arm{
	{name: "default"},
	{name: "default, with REINFORCE", flags: "--online-algorithm reinforce", control: "default"},
	{name: "rejection fine-tuning", flags: "--recipe rft", control: "default"},
	{name: "GRPO", flags: "--recipe grpo", control: "default"},
	{name: "GRPO, 4 samples and 2 passes", flags: "--recipe grpo" + fourSamplesTwoPasses, control: "default"},
}

// stepCreditArms set each kind of step credit beside the same training without it.
var stepCreditArms = []arm{
	{name: "PRIME", flags: "--recipe prime", control: "PRIME on outcomes alone"},
	{name: "PRIME on outcomes alone", flags: "--recipe prime-control"},
	{name: "trees, with step advantages", flags: "--recipe trees --samples 3", control: "trees, with GRPO's advantages"},
	{name: "trees, with GRPO's advantages", flags: "--recipe trees-control --samples 3"},
	{name: "one round, drop weights", control: "one round, no step weights", oneRound: true, rate: 2e-3},
	{name: "one round, no step weights", flags: "--loss dpo", oneRound: true, rate: 2e-3},
	{name: "one round, the paper's form", flags: "--paper", control: "one round, no step weights", oneRound: true, rate: 2.5e-4},
}

const outcomePPO = "outcome PPO"

// stepPPOArms all pay for a right answer. They differ in what a reward model adds to that.
var stepPPOArms = []arm{
	{name: outcomePPO, verb: "ppo"},
	stepPPO("perfect reward model, every step", "steps", trial.perfect),
	stepPPO("perfect reward model, lowest step", "lowest", trial.perfect),
	stepPPO("learned reward model, every step", "steps", trial.learned),
	stepPPO("learned reward model, lowest step", "lowest", trial.learned),
	stepPPO("learned reward model, last step", "outcome", trial.learned),
}

func stepPPO(name, rewards string, rewardModel func(trial) artifact) arm {
	return arm{name: name, verb: "ppo", flags: "--answer-weight 1 --rewards " + rewards, rewardModel: rewardModel, control: outcomePPO}
}

// stepCreditRecipes give the algorithms that are verbs the adaptive rounds and the time budget of the other arms.
func stepCreditRecipes() []cli.Extension {
	primeControl := rl.DefaultPRIME()
	primeControl.ProcessWeight = 0
	treesControl := rl.DefaultTreeRL()
	treesControl.Advantage = "outcome"
	online := func(name string, algorithm rl.Algorithm) cli.Extension {
		return cli.Recipe(recipe.Recipe{Name: name, Online: func(recipe.Run) rl.Algorithm { return algorithm }})
	}
	return []cli.Extension{
		online("prime", rl.DefaultPRIME()),
		online("prime-control", primeControl),
		online("trees", rl.DefaultTreeRL()),
		online("trees-control", treesControl),
	}
}
