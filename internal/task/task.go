// Package task generates the demos' problems. Each has a reference solution, a step to a line.
package task

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// Problem is one row of the task.
type Problem struct {
	Question string
	Solution string
	Answer   string
}

const changes = 3

var (
	names  = []string{"Ana", "Ben", "Eva", "Joe", "Kim", "Leo", "Max", "Sam"}
	things = []string{"apples", "books", "cards", "coins", "eggs", "pens", "shells", "stamps"}
	gains  = []string{"buys %d more", "finds %d more", "gets %d more"}
	losses = []string{"sells %d", "loses %d", "gives away %d"}
)

// Generate makes count word problems, in which someone's stock of things changes three times by at
// most largest. No two have the same arithmetic, so a test problem is never a reworded training problem.
func Generate(seed uint64, count, largest int) ([]Problem, error) {
	problems := distinct(rand.New(rand.NewPCG(seed, uint64(largest))), count, func(random *rand.Rand) (Problem, string) { return compose(random, largest) })
	if len(problems) < count {
		return nil, fmt.Errorf("numbers up to %d do not make %d different problems", largest, count)
	}
	return problems, nil
}

// distinct generates up to count problems with different keys.
func distinct(random *rand.Rand, count int, generate func(*rand.Rand) (_ Problem, key string)) (problems []Problem) {
	seen := map[string]bool{}
	for tries := 0; len(problems) < count && tries <= 20*count+1000; tries++ {
		if problem, key := generate(random); !seen[key] {
			seen[key] = true
			problems = append(problems, problem)
		}
	}
	return problems
}

func compose(random *rand.Rand, largest int) (_ Problem, arithmetic string) {
	oneOf := func(words []string) string { return words[random.IntN(len(words))] }
	upTo := func(most int) int { return 2 + random.IntN(most-1) }
	name := oneOf(names)
	thing := oneOf(things)
	stock := upTo(largest)
	question := fmt.Sprintf("%s has %d %s.", name, stock, thing)
	var steps []string
	for i := range changes {
		var event, operation string
		switch kind := random.IntN(5); {
		case kind == 0 && stock <= largest:
			factor := upTo(3)
			event = "doubles them"
			if factor == 3 {
				event = "triples them"
			}
			operation = fmt.Sprintf("%d * %d", stock, factor)
			stock *= factor
		case kind > 2 && stock > 3:
			lost := upTo(min(stock-2, largest))
			event = fmt.Sprintf(oneOf(losses), lost)
			operation = fmt.Sprintf("%d - %d", stock, lost)
			stock -= lost
		default:
			gained := upTo(largest)
			event = fmt.Sprintf(oneOf(gains), gained)
			operation = fmt.Sprintf("%d + %d", stock, gained)
			stock += gained
		}
		if i == 0 {
			question += " " + name + " " + event
		} else {
			question += ", then " + event
		}
		steps = append(steps, fmt.Sprintf("Step %d: %s = %d\n", i+1, operation, stock))
	}
	arithmetic = strings.Join(steps, "")
	return Problem{
		Question: fmt.Sprintf("%s. How many %s does %s have now?", question, thing, name),
		Solution: fmt.Sprintf("%sThe answer is: %d", arithmetic, stock),
		Answer:   strconv.Itoa(stock),
	}, arithmetic
}
