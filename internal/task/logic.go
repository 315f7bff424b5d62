package task

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Logic makes count different puzzles with no arithmetic in them: put four people in order from three
// clues, and pick the one asked for from lettered choices.
func Logic(seed uint64, count int) ([]Problem, error) {
	problems := distinct(rand.New(rand.NewPCG(seed, 0)), count, composeLogic)
	if len(problems) < count {
		return nil, fmt.Errorf("there are not %d different puzzles", count)
	}
	return problems, nil
}

func composeLogic(random *rand.Rand) (_ Problem, key string) {
	places := []string{"first", "second", "third", "last"}
	var order, clues, choices []string
	for _, i := range random.Perm(len(names))[:len(places)] {
		order = append(order, names[i])
	}
	for _, i := range random.Perm(len(order) - 1) {
		if random.IntN(2) == 0 {
			clues = append(clues, fmt.Sprintf("%s is before %s.", order[i], order[i+1]))
		} else {
			clues = append(clues, fmt.Sprintf("%s is after %s.", order[i+1], order[i]))
		}
	}
	asked := random.IntN(len(places))
	answer := ""
	for choice, i := range random.Perm(len(order)) {
		letter := string(rune('A' + choice))
		choices = append(choices, fmt.Sprintf("%s (%s)", order[i], letter))
		if i == asked {
			answer = letter
		}
	}
	puzzle := fmt.Sprintf("%s Who is %s?", strings.Join(clues, " "), places[asked])
	return Problem{
		Question: puzzle + " " + strings.Join(choices, ", "),
		Solution: fmt.Sprintf("Step 1: The order is %s\nStep 2: So %s is %s (%s)\nThe answer is: %[4]s", strings.Join(order, ", "), places[asked], order[asked], answer),
		Answer:   answer,
	}, puzzle
}
