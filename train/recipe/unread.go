package recipe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"fullstep/internal/progress"
	"fullstep/internal/settings"
)

// commonGroups are the groups of flags that every recipe reads.
var commonGroups = []string{"", "sft", "sample"}

// onlineFlags is what a round of an Online algorithm reads. Where none of its own is set, it takes a --ppo- flag.
var onlineFlags = []string{"online", "--ppo-samples", "--ppo-passes", "--ppo-mini-batches", "--ppo-lr", "--ppo-batch-size", "--ppo-epochs", "--ppo-max-steps"}

func reading(flags ...string) func(Run) []string {
	return func(Run) []string { return flags }
}

func (p *Pipeline) reads(flag *kong.Flag) bool {
	read := slices.Concat(commonGroups, p.recipe.reads(p.Settings))
	return (slices.Contains(read, flag.Tag.Group) || slices.Contains(read, "--"+flag.Name)) && !p.switchesOff(flag)
}

// switchesOff reports whether another setting leaves a flag without effect, though the recipe reads its group.
func (p *Pipeline) switchesOff(flag *kong.Flag) bool {
	s := p.Settings
	switch flag.Name {
	case "warmup":
		return false
	case "gamma", "step-weights":
		return !s.Preference.Variant().WeightsSteps
	case "stand-in", "online-algorithm":
		return p.recipe.Name != fullStepDPOName
	case "online-baseline-weight":
		return p.recipe.Name != fullStepDPOName || s.OnlineAlgorithm != s.REINFORCE.Name()
	case "first-samples", "steps":
		return p.recipe.Train == nil
	case "teacher-model", "teacher-tokens":
		return s.Teaching.Teacher == ""
	case "generator-model":
		return s.Generator == ""
	}
	return flag.Tag.Group == "sft" && s.Warmup == "off"
}

// warnOfUnreadFlags names the settings that are not at their defaults, and that the recipe will not read.
// Given is the settings before the recipe adapted them.
func (p *Pipeline) warnOfUnreadFlags(given Run) {
	if p.recipe.reads == nil {
		return
	}
	defaults := DefaultRun()
	if given.Paper {
		defaults = PaperRun()
	}
	var unread []string
	defaultFlags := settings.Flags(&defaults)
	for i, flag := range settings.Flags(&given) {
		isDefault := fmt.Sprint(flag.Target) == fmt.Sprint(defaultFlags[i].Target)
		if !isDefault && !p.reads(flag) {
			unread = append(unread, "--"+flag.Name)
		}
	}
	if unread != nil {
		progress.Warnf("%s does not read %s with these settings; \"fullstep run --help-all\" says which stage each flag is for", p.recipe.Name, strings.Join(unread, ", "))
	}
}
