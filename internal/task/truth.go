package task

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
)

var lastNumber = regexp.MustCompile(`(-?\d+)\D*$`)

// FirstError is the index of an arithmetic solution's first step whose result is not the reference solution's,
// or -1 if there is none. A solution that stops short errs in its last step.
func FirstError(reference string, steps []string) int {
	result := func(step string) string {
		match := lastNumber.FindStringSubmatch(step)
		if match == nil {
			return ""
		}
		return match[1]
	}
	right := strings.Split(reference, "\n")
	for i, step := range steps {
		if i == len(right) || result(step) != result(right[i]) {
			return i
		}
	}
	if len(steps) < len(right) {
		return len(steps) - 1
	}
	return -1
}

// Harder makes problems unlike Generate's: four changes, each a sentence of other words, about a shop.
func Harder(seed uint64, count, largest int) []Problem {
	return distinct(rand.New(rand.NewPCG(seed, ^uint64(largest))), count, func(random *rand.Rand) (Problem, string) {
		thing := things[random.IntN(len(things))]
		stock := 2 + random.IntN(largest-1)
		question := fmt.Sprintf("A shop opens with %d %s.", stock, thing)
		arithmetic := ""
		for step := 1; step <= changes+1; step++ {
			change := 2 + random.IntN(largest-1)
			event, sign := " A van brings %d.", "+"
			after := stock + change
			if change < stock && random.IntN(2) == 0 {
				event, sign = " Customers take %d.", "-"
				after = stock - change
			}
			question += fmt.Sprintf(event, change)
			arithmetic += fmt.Sprintf("Step %d: %d %s %d = %d\n", step, stock, sign, change, after)
			stock = after
		}
		return Problem{
			Question: fmt.Sprintf("%s What number of %s is left at closing?", question, thing),
			Solution: fmt.Sprintf("%sThe answer is: %d", arithmetic, stock),
			Answer:   strconv.Itoa(stock),
		}, arithmetic
	})
}
