package grade

import (
	"cmp"
	"fmt"
	"math"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"fullstep/internal/input"
)

// A name is in lower case, which tells it from a command's VARIABLE=value.
var (
	namedReward = regexp.MustCompile(`(?s)^([a-z][a-z0-9_-]*)=(.*)$`)
	plainName   = regexp.MustCompile(`^[A-Za-z][\w-]*$`)

	lastRedirections = regexp.MustCompile(`(?: +\d?>>? ?\S+)+$`)
)

// cutName splits NAME=REWARD. The name is "" if there is none.
func cutName(flag string) (name, reward string) {
	if match := namedReward.FindStringSubmatch(flag); match != nil {
		return match[1], match[2]
	}
	return "", flag
}

// openRewards reads --reward and --reward-weights.
func (g Grading) openRewards(servers Connector) (Verifier, error) {
	var rewards Rewards
	for i, flag := range g.Reward {
		reward := Reward{Weight: 1}
		if len(g.RewardWeights) > 0 {
			reward.Weight = g.RewardWeights[i]
		}
		if math.IsNaN(reward.Weight) || math.IsInf(reward.Weight, 0) {
			return nil, input.Errorf("weight %d of --reward-weights is %v; make it a finite number", i+1, reward.Weight)
		}
		name, text := cutName(flag)
		reward.Name = cmp.Or(name, defaultName(text))
		if reward.Name == "" || name == "" && rewards.has(reward.Name) {
			reward.Name = fmt.Sprint(cmp.Or(reward.Name, "reward"), "_", i+1)
		}
		if rewards.has(reward.Name) {
			return nil, input.Errorf("two rewards are called %q; give each its own name, as in --reward NAME=…", reward.Name)
		}
		var err error
		if reward.Verifier, err = g.openReward(reward.Name, text, servers); err != nil {
			return nil, err
		}
		rewards = append(rewards, reward)
	}
	return rewards, nil
}

func (r Rewards) has(name string) bool {
	return slices.ContainsFunc(r, func(reward Reward) bool { return reward.Name == name })
}

// defaultName is a built-in reward's own, or the last word of a command or an address without its folder and
// extension. It is "" if that is no plain word.
func defaultName(reward string) string {
	if name, _, _ := strings.Cut(reward, ":"); builtInRewards[name] != nil {
		return name
	}
	reward = lastRedirections.ReplaceAllString(reward, "")
	lastWord := path.Base(reward[strings.LastIndexByte(reward, ' ')+1:])
	return plainName.FindString(strings.TrimSuffix(lastWord, path.Ext(lastWord)))
}

func (g Grading) openReward(name, reward string, servers Connector) (Verifier, error) {
	if i := slices.IndexFunc(g.Named, func(v Verifier) bool { return v.ID() == reward }); i >= 0 {
		return g.Named[i], nil
	}
	kind, argument, _ := strings.Cut(reward, ":")
	if open := builtInRewards[kind]; open != nil {
		verifier, err := open(argument)
		if err != nil {
			return nil, input.Errorf("--reward %s: %w", reward, err)
		}
		return verifier, nil
	}
	if kind == "http" || kind == "https" {
		return openServer(reward, servers)
	}
	if !strings.ContainsAny(strings.TrimSpace(reward), " \t\n$~;|") { // one word, which may well be a mistyped name
		if _, err := exec.LookPath(strings.TrimSpace(reward)); err != nil {
			return nil, input.Errorf("--reward %q is neither a built-in reward nor a program that can be run; "+
				`use accuracy, format:REGEX, length:FROM-TO, repetition, an HTTP address, or a command such as "python3 reward.py"`, reward)
		}
	}
	return g.command(reward, rewardProtocol(name)), nil
}
