package grade_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
)

func TestACommandReadsRowsAndWritesVerdictsInAnyOfItsForms(t *testing.T) {
	seen := filepath.Join(t.TempDir(), "seen")
	command := grade.Command(`cat > '` + seen + `'; printf 'True\n0\n{"correct": true}\n false'`)
	verdicts, err := command.Verify(t.Context(), slices.Repeat([]data.Sample{sampleOf("4", "a\nb")}, 4))
	require.NoError(t, err)
	right := data.Verdict{Correct: true, Reward: 1}
	assert.Equal(t, []data.Verdict{right, {}, right, {}}, verdicts)
	text, err := os.ReadFile(seen)
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat(`{"question":"q","answer":"4","completion":"a\nb"}`+"\n", 4), string(text))
}

func TestACommandThatFailsOrIsUnclearGivesNoVerdict(t *testing.T) {
	samples := []data.Sample{sampleOf("4", "a"), sampleOf("4", "b")}
	for command, want := range map[grade.Command]string{
		"echo 1":           "wrote 1 lines for 2 rows",
		"echo 1; echo yes": `wrote "yes"`,
		"echo 1; echo {}":  `wrote "{}"`,
		"echo 1; exit 3":   "(exit status 3) after 1 of 2 verdicts",
	} {
		_, err := command.Verify(t.Context(), samples)
		assert.ErrorContains(t, err, want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := grade.Command("cat").Verify(ctx, samples)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestACommandThatFloodsOrHangsIsStopped(t *testing.T) {
	samples := []data.Sample{sampleOf("4", "a"), sampleOf("4", "b")}
	for command, want := range map[string]string{
		"yes retrying":       `wrote "retrying"`,
		"yes true":           "more lines than the 2 rows",
		"cat /dev/zero":      "a line of over 1 MiB",
		"echo 1; sleep 1000": "--grader-timeout) after 1 of 2 verdicts",
	} {
		_, err := open(t, grade.Grading{Grader: command, GraderTimeout: time.Second}).Verify(t.Context(), samples)
		assert.ErrorContains(t, err, want)
	}
}

func TestACommandsHelperDoesNotSpoilItsVerdictsAndEndsWithIt(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	closed := make(chan error)
	go func() {
		_, err := os.ReadFile(pipe) // until the helper, which holds it open, has ended
		closed <- err
	}()
	verdicts, err := grade.Command("exec 3>"+pipe+"; sleep 1000 & echo true").Verify(t.Context(), []data.Sample{sampleOf("4", "a")})
	require.NoError(t, err)
	assert.True(t, verdicts[0].Correct)
	assert.NoError(t, <-closed)
}
