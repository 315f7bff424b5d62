package task_test

import (
	"regexp"
	"slices"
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
		require.Equal(t, strconv.Itoa(stock), problem.Answer, problem.Question)
		require.True(t, grade.Correct(strconv.Itoa(stock), problem.Solution))
		require.False(t, seen[problem.Solution])
		seen[problem.Solution] = true
	}
	_, err = task.Generate(1, 10000, 4)
	assert.Error(t, err)
}

func TestAPuzzlesCluesPutItsAnswerInThePlaceAskedFor(t *testing.T) {
	clue := regexp.MustCompile(`(\w+) is (before|after) (\w+)\.`)
	asked := regexp.MustCompile(`Who is (\w+)\?`)
	problems, err := task.Logic(1, 500)
	require.NoError(t, err)
	for _, problem := range problems {
		previous := map[string]string{}
		for _, match := range clue.FindAllStringSubmatch(problem.Question, -1) {
			if match[2] == "before" {
				previous[match[3]] = match[1]
			} else {
				previous[match[1]] = match[3]
			}
		}
		place := 0
		for name := regexp.MustCompile(`(\w+) \(` + problem.Answer).FindStringSubmatch(problem.Question)[1]; previous[name] != ""; name = previous[name] {
			place++
		}
		require.Equal(t, slices.Index([]string{"first", "second", "third", "last"}, asked.FindStringSubmatch(problem.Question)[1]), place, problem.Question)
		require.True(t, grade.Correct(problem.Answer, problem.Solution), problem.Solution)
	}
}
