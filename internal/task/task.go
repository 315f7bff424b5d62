// Package task generates the demo's word problems: someone's stock of things changes three times,
// and the question is what they end with. Each problem has a worked solution, a step to a line.
package task

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Problem is one row of the task.
type Problem struct {
	Question string
	Solution string
	Answer   int
}

const changes = 3

var (
	names  = []string{"Ana", "Ben", "Eva", "Joe", "Kim", "Leo", "Max", "Sam"}
	things = []string{"apples", "books", "cards", "coins", "eggs", "pens", "shells", "stamps"}
	gains  = []string{"buys %d more", "finds %d more", "gets %d more"}
	losses = []string{"sells %d", "loses %d", "gives away %d"}
)

// Generate makes count problems whose given numbers are at most largest. No two have the same
// arithmetic, so however they are split, a test problem is never a reworded training problem.
func Generate(seed uint64, count, largest int) ([]Problem, error) {
	random := rand.New(rand.NewPCG(seed, uint64(largest)))
	seen := map[string]bool{}
	var problems []Problem
	for tries := 0; len(problems) < count; tries++ {
		if tries > 20*count+1000 {
			return nil, fmt.Errorf("numbers up to %d do not make %d different problems", largest, count)
		}
		if problem, arithmetic := compose(random, largest); !seen[arithmetic] {
			seen[arithmetic], problems = true, append(problems, problem)
		}
	}
	return problems, nil
}

func compose(random *rand.Rand, largest int) (_ Problem, arithmetic string) {
	oneOf := func(words []string) string { return words[random.IntN(len(words))] }
	upTo := func(most int) int { return 2 + random.IntN(most-1) }
	name, thing, stock := oneOf(names), oneOf(things), upTo(largest)
	question := fmt.Sprintf("%s has %d %s.", name, stock, thing)
	var steps []string
	for i := range changes {
		var event, sum string
		switch kind := random.IntN(5); {
		case kind == 0 && stock <= largest:
			factor := upTo(3)
			event, sum = []string{"doubles them", "triples them"}[factor-2], fmt.Sprintf("%d * %d", stock, factor)
			stock *= factor
		case kind > 2 && stock > 3:
			lost := upTo(min(stock-2, largest))
			event, sum = fmt.Sprintf(oneOf(losses), lost), fmt.Sprintf("%d - %d", stock, lost)
			stock -= lost
		default:
			gained := upTo(largest)
			event, sum = fmt.Sprintf(oneOf(gains), gained), fmt.Sprintf("%d + %d", stock, gained)
			stock += gained
		}
		question += []string{" " + name + " ", ", then ", ", then "}[i] + event
		steps = append(steps, fmt.Sprintf("Step %d: %s = %d\n", i+1, sum, stock))
	}
	arithmetic = strings.Join(steps, "")
	return Problem{
		Question: fmt.Sprintf("%s. How many %s does %s have now?", question, thing, name),
		Solution: fmt.Sprintf("%sThe answer is: %d", arithmetic, stock),
		Answer:   stock,
	}, arithmetic
}
