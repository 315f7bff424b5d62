package task_test

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/grade"
	"fullstep/internal/task"
)

var event = regexp.MustCompile(`(has|buys|finds|gets|sells|loses|away) (\d+)|doubles|triples`)

func TestAnswersFollowFromTheQuestionsAndNoSolutionRepeats(t *testing.T) {
	problems, err := task.Generate(1, 2000, 12)
	require.NoError(t, err)
	seen := map[string]bool{}
	for _, problem := range problems {
		stock := 0
		for _, match := range event.FindAllStringSubmatch(problem.Question, -1) {
			amount, _ := strconv.Atoi(match[2])
			if match[1] == "sells" || match[1] == "loses" || match[1] == "away" {
				amount = -amount
			}
			stock += amount + stock*map[string]int{"doubles": 1, "triples": 2}[match[0]]
		}
		require.Equal(t, stock, problem.Answer, problem.Question)
		require.True(t, grade.Correct(strconv.Itoa(stock), problem.Solution))
		require.False(t, seen[problem.Solution])
		seen[problem.Solution] = true
	}
	_, err = task.Generate(1, 10000, 4)
	assert.Error(t, err)
}
