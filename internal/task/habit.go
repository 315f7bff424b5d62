package task

// The habit task. A model that lacks a skill learns little from its own samples, whatever the method, so a
// task of skill cannot tell methods apart. Here the first model has the skill and a bad habit: it imitates
// a teacher who usually slips in certain steps. A method does well if it finds those steps.

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"fullstep/internal/lists"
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
		return Problem{Question: question, Solution: solution, Answer: strconv.Itoa(answer)}, story.arithmetic()
	})
	var all []HabitProblem
	for _, problem := range problems {
		all = append(all, HabitProblem{problem, valid[problem.Question]})
	}
	return all
}

// story is a starting stock, and what each visitor does to it.
type story struct {
	start  int
	events []event
}

type event struct {
	visitor, verb string
	change        int
}

// eventsOf lists all that a visitor can do.
func eventsOf(visitor string) (events []event) {
	for amount := 1; amount <= largestMove; amount++ {
		for i := range adding {
			events = append(events, event{visitor, adding[i], amount}, event{visitor, removing[i], -amount})
		}
	}
	return events
}

func (s story) arithmetic() string {
	return fmt.Sprint(s.start, lists.Map(s.events, func(e event) int { return e.change }))
}

func newStory(random *rand.Rand) story {
	s := story{start: 1 + random.IntN(largestStock)}
	stock := s.start
	events := fewestEvents + random.IntN(len(visitors)-fewestEvents+1)
	for _, visitor := range visitors[:events] {
		possible := lists.Filter(eventsOf(visitor), func(e event) bool { return inRange(stock + e.change) })
		e := pick(random, possible)
		s.events = append(s.events, e)
		stock += e.change
	}
	return s
}

func inRange(stock int) bool { return stock >= 0 && stock <= largestStock }

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func (s story) question(random *rand.Rand) string {
	var text strings.Builder
	fmt.Fprintf(&text, "A %s holds %d %s.", pick(random, containers), s.start, pick(random, things))
	for _, e := range s.events {
		fmt.Fprintf(&text, " %s %s %d.", e.visitor, e.verb, max(e.change, -e.change))
	}
	return text.String() + " How many are left?"
}

// stepFunc gives the change that a solver writes down for a visitor, and the stock that it arrives at.
type stepFunc func(random *rand.Rand, stock int, e event) (written, result int)

func carefulStep(_ *rand.Rand, stock int, e event) (written, result int) {
	return e.change, stock + e.change
}

// solve writes a line for each visitor. Each line goes on from the last one's result, right or wrong.
func (s story) solve(random *rand.Rand, step stepFunc) (solution string, answer int) {
	var text strings.Builder
	stock := s.start
	for _, e := range s.events {
		written, result := step(random, stock, e)
		fmt.Fprintf(&text, "%s %s %d%+d=%d\n", e.visitor, pick(random, results), stock, written, result)
		stock = result
	}
	return fmt.Sprintf("%sThe answer is: %d", &text, stock), stock
}

// WithoutWording is a step of a habit solution without its verb, which is chosen at random.
func WithoutWording(step string) string {
	words := lists.Filter(strings.Fields(step), func(word string) bool { return !slices.Contains(results, word) })
	return strings.Join(words, " ")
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

// teacher has two kinds of slip: many rare ones in reading, and a few common ones in calculating.
type teacher struct {
	misreadings     map[event]slip  // of the change
	miscalculations map[[2]int]slip // of the result, by stock and change
}

func newTeacher() teacher {
	const misreadShare, miscalculatedShare = 0.13, 0.05
	random := rand.New(rand.NewPCG(1, 1))
	newSlip := func() slip {
		avoided := 0.25 * math.Pow(0.03, random.Float64()) // some so seldom that sampling hardly finds the right step
		return slip{offset: pick(random, []int{-2, -1, 1, 2}), chance: 1 - avoided}
	}
	t := teacher{map[event]slip{}, map[[2]int]slip{}}
	for _, visitor := range visitors {
		for _, e := range eventsOf(visitor) {
			s := newSlip()
			if random.Float64() < misreadShare && e.change*(e.change+s.offset) > 0 {
				t.misreadings[e] = s
			}
		}
	}
	for stock := range largestStock + 1 {
		for change := -largestMove; change <= largestMove; change++ {
			s := newSlip()
			if random.Float64() < miscalculatedShare && inRange(stock+change+s.offset) {
				t.miscalculations[[2]int{stock, change}] = s
			}
		}
	}
	return t
}

func (t teacher) step(random *rand.Rand, stock int, e event) (written, result int) {
	written = e.change + t.misreadings[e].sample(random)
	return written, stock + written + t.miscalculations[[2]int{stock, written}].sample(random)
}
