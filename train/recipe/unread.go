package recipe

import (
	"fmt"
	"slices"
	"strings"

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
	read := slices.Concat(commonGroups, p.recipe.reads(p.Settings))
	var unread []string
	defaultFlags := settings.Flags(&defaults)
	for i, flag := range settings.Flags(&given) {
		isDefault := fmt.Sprint(flag.Target) == fmt.Sprint(defaultFlags[i].Target)
		isRead := slices.Contains(read, flag.Tag.Group) || slices.Contains(read, "--"+flag.Name)
		if !isDefault && !isRead {
			unread = append(unread, "--"+flag.Name)
		}
	}
	if unread != nil {
		progress.Warnf("%s does not read %s with these settings; \"fullstep run --help\" says which stage each flag is for", p.recipe.Name, strings.Join(unread, ", "))
	}
}
