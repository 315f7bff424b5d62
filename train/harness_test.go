package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"fullstep/data"
)

// The tests drive the real program: this test binary, run again with asProgram set.
// They run in parallel, so none may change its own environment or working directory.
const asProgram = "FULLSTEP_TEST_AS_PROGRAM"

// The program's exit codes.
const (
	statusFailure  = 1
	statusBadInput = 2
)

var (
	program     string // this test binary
	fixturesDir string // a folder that lasts for all the tests
)

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	var err error
	program, err = os.Executable()
	if err != nil {
		panic(err)
	}
	fixturesDir, err = os.MkdirTemp("", "fullstep-test-")
	if err != nil {
		panic(err)
	}
	code := m.Run()
	_ = os.RemoveAll(fixturesDir) // a stray temporary folder harms nothing
	os.Exit(code)
}

// programEnv makes this test binary the program, and keeps it off the GPUs and the hub.
var programEnv = []string{asProgram + "=1", "CUDA_VISIBLE_DEVICES=", "HF_HUB_OFFLINE=1"}

// process is one run of the program.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// command prepares a run of the program. splitArguments says how its arguments are read.
func command(ctx context.Context, arguments ...any) *process {
	p := &process{Cmd: exec.CommandContext(ctx, program, splitArguments(arguments)...)}
	p.Env = append(os.Environ(), programEnv...)
	p.Stdout = &p.stdout
	p.Stderr = &p.stderr
	return p
}

// splitArguments takes a []string as it is, flattens a []any, and splits anything else at its spaces.
func splitArguments(arguments []any) []string {
	var words []string
	for _, argument := range arguments {
		switch argument := argument.(type) {
		case []string:
			words = append(words, argument...)
		case []any:
			words = append(words, splitArguments(argument)...)
		default:
			words = append(words, strings.Fields(fmt.Sprint(argument))...)
		}
	}
	return words
}

// succeed runs the program, and expects the exit code 0.
func succeed(t testing.TB, arguments ...any) *process {
	t.Helper()
	p := command(t.Context(), arguments...)
	require.NoError(t, p.Run(), &p.stderr)
	return p
}

// stdoutOf is what a successful run prints.
func stdoutOf(t testing.TB, arguments ...any) string {
	t.Helper()
	return succeed(t, arguments...).stdout.String()
}

// stderrOf is what a successful run logs.
func stderrOf(t testing.TB, arguments ...any) string {
	t.Helper()
	return succeed(t, arguments...).stderr.String()
}

// summary decodes the JSON that a successful run prints.
func summary[T any](t testing.TB, arguments ...any) T {
	t.Helper()
	var result T
	require.NoError(t, json.Unmarshal(succeed(t, arguments...).stdout.Bytes(), &result))
	return result
}

// refuse expects the exit code of bad input and an empty stdout, and returns the message.
func refuse(t testing.TB, arguments ...any) string {
	t.Helper()
	p := command(t.Context(), arguments...)
	require.Error(t, p.Run(), "%v", arguments)
	require.Equal(t, statusBadInput, p.ProcessState.ExitCode(), &p.stderr)
	require.Empty(t, p.stdout.String())
	return p.stderr.String()
}

// interrupt starts the program, and signals it once a path matches the pattern.
func interrupt(t testing.TB, signal os.Signal, pattern string, arguments ...any) *process {
	t.Helper()
	p := command(t.Context(), arguments...)
	p.stopWhenExists(t, pattern, func() {
		require.NoError(t, p.Process.Signal(signal))
	})
	return p
}

// stopWhenExists starts the process, calls stop once a path matches the pattern, and expects the process to fail.
func (p *process) stopWhenExists(t testing.TB, pattern string, stop func()) {
	t.Helper()
	require.NoError(t, p.Start())
	ended := make(chan error, 1)
	go func() { ended <- p.Wait() }()
	for {
		found, err := filepath.Glob(pattern)
		require.NoError(t, err)
		if len(found) > 0 {
			break
		}
		select {
		case err := <-ended:
			require.FailNow(t, "the program ended before it made "+pattern, "%v: %s", err, &p.stderr)
		case <-time.After(time.Millisecond):
		}
	}
	stop()
	require.Error(t, <-ended)
}

// tempPath names a file or folder that does not exist yet, in a new temporary folder.
func tempPath(t testing.TB, name string) string {
	return filepath.Join(t.TempDir(), name)
}

// write makes a temporary file of these lines, and returns its path.
func write(t testing.TB, name string, lines ...string) string {
	t.Helper()
	path := tempPath(t, name)
	writeAt(t, path, strings.Join(lines, "\n")+"\n")
	return path
}

func writeAt(t testing.TB, path, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

func lines(text string) []string {
	return strings.Split(strings.TrimSpace(text), "\n")
}

// column is one column of a file of rows.
func column[T any](t testing.TB, path, name string) []T {
	t.Helper()
	rows, err := data.ReadRows(path, 0)
	require.NoError(t, err)
	values := make([]T, len(rows))
	for i, row := range rows {
		require.NoError(t, row.Get(name, &values[i]))
	}
	return values
}

// metric is what the training in a folder logged under this name, one value for each logged step.
func metric(t testing.TB, dir, name string) []float64 {
	t.Helper()
	return column[float64](t, filepath.Join(dir, "metrics.jsonl"), name)
}
