package prm

import (
	"slices"
	"strings"
)

// latestToPart gives at most so many pairs of a better and a worse solution: those that share the most steps, and
// of equals the first in the order of members. Compare is positive if its first solution is the better.
//
// It never lists all the pairs, of which ten thousand solutions have millions.
func latestToPart(members []int, steps func(int) []string, compare func(a, b int) int, most int) (pairs []Pair) {
	taken := map[Pair]bool{}
	for _, level := range slices.Backward(prefixesByLength(members, steps, compare)) {
		for _, better := range level {
			if compare(better.member, better.prefix.worst) <= 0 {
				continue
			}
			for _, worse := range better.prefix.members {
				if len(pairs) >= most {
					return pairs
				}
				pair := Pair{better.member, worse}
				if !taken[pair] && compare(better.member, worse) > 0 {
					taken[pair] = true
					pairs = append(pairs, pair)
				}
			}
		}
	}
	return pairs
}

// sharedPrefix is the solutions that start with the same steps.
type sharedPrefix struct {
	members []int
	worst   int
}

type memberPrefix struct {
	member int
	prefix *sharedPrefix
}

// prefixesByLength lists, for each number of steps from 0, the members that have so many, each with that prefix.
func prefixesByLength(members []int, steps func(int) []string, compare func(a, b int) int) (levels [][]memberPrefix) {
	type edge struct {
		from *sharedPrefix
		step string
	}
	prefixes := map[edge]*sharedPrefix{}
	for _, member := range members {
		var prefix *sharedPrefix
		for length, step := range slices.Concat([]string{""}, steps(member)) {
			next := edge{prefix, strings.TrimSpace(step)}
			if prefixes[next] == nil {
				prefixes[next] = &sharedPrefix{worst: member}
			}
			prefix = prefixes[next]
			prefix.members = append(prefix.members, member)
			if compare(member, prefix.worst) < 0 {
				prefix.worst = member
			}
			if length == len(levels) {
				levels = append(levels, nil)
			}
			levels[length] = append(levels[length], memberPrefix{member, prefix})
		}
	}
	return levels
}
