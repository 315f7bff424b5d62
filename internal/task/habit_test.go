package task_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/task"
)

func TestAHabitProblemsAnswerFollowsFromItsQuestion(t *testing.T) {
	event := regexp.MustCompile(`(holds|adds|brings|returns|takes|borrows|removes) (\d)`)
	lengths := map[int]bool{}
	for _, problem := range task.Habit(3, 500) {
		events := event.FindAllStringSubmatch(problem.Question, -1)
		stock := 0
		for _, match := range events {
			amount, err := strconv.Atoi(match[2])
			require.NoError(t, err)
			if strings.Contains("takes borrows removes", match[1]) {
				amount = -amount
			}
			stock += amount
		}
		require.Equal(t, strconv.Itoa(stock), problem.Answer, problem.Question)
		require.True(t, strings.HasSuffix(problem.Valid, "The answer is: "+problem.Answer))
		lengths[len(events)-1] = true
	}
	assert.Equal(t, map[int]bool{6: true, 7: true, 8: true, 9: true, 10: true, 11: true, 12: true}, lengths)
}

func TestTheTeacherSlipsInMostSolutionsButNotAll(t *testing.T) {
	valid := 0
	for _, problem := range task.Habit(3, 1000) {
		if task.FirstError(problem.Valid, strings.Split(problem.Solution, "\n")) < 0 {
			valid++
		}
	}
	assert.InDelta(t, 350, valid, 100)
}
