package task

// The habit task. A model that lacks a skill learns little from its own samples, whatever the method, so a
// task of skill cannot tell methods apart. Here the first model has the skill and a bad habit: it imitates
// a teacher who usually slips in certain steps. A method does well if it finds those steps.

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

const (
	fewestEvents = 6
	largestStock = 9
	largestMove  = 5
)

var (
	visitors   = []string{"Ana", "Ben", "Cal", "Dan", "Eva", "Fay", "Gus", "Hal", "Ida", "Joe", "Kim", "Leo"}
	containers = []string{"bag", "box", "jar", "tin"}
	adding     = []string{"adds", "brings", "returns"}
	removing   = []string{"takes", "borrows", "removes"}
	results    = []string{"leaves", "makes", "gives"}
)

// HabitProblem is a problem whose Solution is the teacher's, and so is often wrong. Its Answer is right.
type HabitProblem struct {
	Problem
	Valid string // the solution without slips, for FirstError
}

// Habit makes count word problems of 6 to 12 steps, in which visitors add things to a container or take
// them out. No two have the same arithmetic. The teacher is the same for every seed.
func Habit(seed uint64, count int) []HabitProblem {
	teacher := newTeacher()
	valid := map[string]string{} // by question
	problems := distinct(rand.New(rand.NewPCG(seed, 0)), count, func(random *rand.Rand) (Problem, string) {
		story := newStory(random)
		solution, _ := story.solve(random, teacher.step)
		right, answer := story.solve(random, carefulStep)
		question := story.question(random)
		valid[question] = right
		return Problem{Question: question, Solution: solution, Answer: strconv.Itoa(answer)}, fmt.Sprint(story)
	})
	var all []HabitProblem
	for _, problem := range problems {
		all = append(all, HabitProblem{problem, valid[problem.Question]})
	}
	return all
}

// story is a starting stock, and each visitor's change to it.
type story struct {
	start   int
	changes []int
}

func newStory(random *rand.Rand) story {
	s := story{start: 1 + random.IntN(largestStock)}
	stock := s.start
	events := fewestEvents + random.IntN(len(visitors)-fewestEvents+1)
	for len(s.changes) < events {
		change := random.IntN(2*largestMove+1) - largestMove
		if change != 0 && inRange(stock+change) {
			s.changes = append(s.changes, change)
			stock += change
		}
	}
	return s
}

func inRange(stock int) bool { return stock >= 0 && stock <= largestStock }

func pick(random *rand.Rand, words []string) string { return words[random.IntN(len(words))] }

func (s story) question(random *rand.Rand) string {
	var text strings.Builder
	fmt.Fprintf(&text, "A %s holds %d %s.", pick(random, containers), s.start, pick(random, things))
	for i, change := range s.changes {
		if change > 0 {
			fmt.Fprintf(&text, " %s %s %d.", visitors[i], pick(random, adding), change)
		} else {
			fmt.Fprintf(&text, " %s %s %d.", visitors[i], pick(random, removing), -change)
		}
	}
	return text.String() + " How many are left?"
}

// stepFunc gives the change that a solver writes down for a visitor, and the stock that it arrives at.
type stepFunc func(random *rand.Rand, visitor, stock, change int) (written, result int)

func carefulStep(_ *rand.Rand, _, stock, change int) (written, result int) {
	return change, stock + change
}

// solve writes a line for each visitor. Each line goes on from the last one's result, right or wrong.
func (s story) solve(random *rand.Rand, step stepFunc) (solution string, answer int) {
	var text strings.Builder
	stock := s.start
	for i, change := range s.changes {
		written, result := step(random, i, stock, change)
		fmt.Fprintf(&text, "%s %s %d%+d=%d\n", visitors[i], pick(random, results), stock, written, result)
		stock = result
	}
	return fmt.Sprintf("%sThe answer is: %d", &text, stock), stock
}

// slip is a systematic error: how far off a number is written, and how often. It is likelier than not, so
// greedy decoding makes it too.
type slip struct {
	offset int
	chance float64
}

func (s slip) sample(random *rand.Rand) int {
	if random.Float64() < s.chance {
		return s.offset
	}
	return 0
}

// teacher has two kinds of slip.
type teacher struct {
	misreadings     map[[2]int]slip // of the change, by visitor and change
	miscalculations map[[2]int]slip // of the result, by stock and change
}

func newTeacher() teacher {
	const misreadShare, miscalculatedShare = 0.07, 0.07
	random := rand.New(rand.NewPCG(1, 1))
	newSlip := func() slip {
		return slip{offset: []int{-2, -1, 1, 2}[random.IntN(4)], chance: 0.65 + 0.25*random.Float64()}
	}
	t := teacher{map[[2]int]slip{}, map[[2]int]slip{}}
	for change := -largestMove; change <= largestMove; change++ {
		for visitor := range visitors {
			s := newSlip()
			if random.Float64() < misreadShare && change*(change+s.offset) > 0 {
				t.misreadings[[2]int{visitor, change}] = s
			}
		}
		for stock := range largestStock + 1 {
			s := newSlip()
			if random.Float64() < miscalculatedShare && inRange(stock+change+s.offset) {
				t.miscalculations[[2]int{stock, change}] = s
			}
		}
	}
	return t
}

func (t teacher) step(random *rand.Rand, visitor, stock, change int) (written, result int) {
	written = change + t.misreadings[[2]int{visitor, change}].sample(random)
	return written, stock + written + t.miscalculations[[2]int{stock, written}].sample(random)
}
