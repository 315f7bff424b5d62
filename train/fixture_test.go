package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"fullstep/data"
)

// The tests drive the real program: this test binary, run again with asProgram set.
const asProgram = "FULLSTEP_TEST_AS_PROGRAM"

var shared string // a folder that lasts for all the tests

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	var err error
	if shared, err = os.MkdirTemp("", "fullstep-test-"); err != nil {
		panic(err)
	}
	code := m.Run()
	_ = os.RemoveAll(shared) // a stray temporary folder harms nothing
	os.Exit(code)
}

// process is one run of the program.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// command splits each string at its spaces, and takes a []string as it is.
func command(ctx context.Context, arguments ...any) *process {
	var words []string
	for _, argument := range arguments {
		if list, whole := argument.([]string); whole {
			words = append(words, list...)
		} else {
			words = append(words, strings.Fields(fmt.Sprint(argument))...)
		}
	}
	p := &process{Cmd: exec.CommandContext(ctx, os.Args[0], words...)}
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), asProgram+"=1", "CUDA_VISIBLE_DEVICES=", "HF_HUB_OFFLINE=1"), &p.stdout, &p.stderr
	return p
}

func succeed(t *testing.T, arguments ...any) *process {
	t.Helper()
	p := command(t.Context(), arguments...)
	require.NoError(t, p.Run(), &p.stderr)
	return p
}

// refuse expects the exit code of bad input, and returns the message.
func refuse(t *testing.T, arguments ...any) string {
	t.Helper()
	p := command(t.Context(), arguments...)
	require.Error(t, p.Run(), "%v", arguments)
	require.Equal(t, exitBadInput, p.ProcessState.ExitCode(), &p.stderr)
	require.Empty(t, p.stdout.String())
	return p.stderr.String()
}

func write(t *testing.T, name string, lines ...string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	return path
}

func read(t *testing.T, path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

func column[T any](t *testing.T, path, name string) []T {
	rows, err := data.ReadRows(path, 0)
	require.NoError(t, err)
	values := make([]T, len(rows))
	for i, row := range rows {
		require.NoError(t, row.Get(name, &values[i]))
	}
	return values
}

const tinyConfig = `{"model_type": "llama", "vocab_size": 320, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2,
	"num_attention_heads": 2, "max_position_embeddings": 128, "tie_word_embeddings": true, "initializer_range": 0.1, "eos_token_id": 0}`

var prepare sync.Once

// fixture gives small sums, and a tiny model that has been taught enough to get some of them right.
func fixture(t *testing.T) (model, problems string) {
	model, problems = filepath.Join(shared, "base"), filepath.Join(shared, "sums.jsonl")
	prepare.Do(func() {
		var rows string
		for i := range 64 {
			a, b, c := i/16, i/4%4, i%4
			rows += fmt.Sprintf(`{"question": "%d+%d+%d?", "solution": "Step 1: %d\nStep 2: %d", "answer": %d, "index": %d}`+"\n", a, b, c, a+b, a+b+c, a+b+c, i)
		}
		require.NoError(t, os.WriteFile(problems, []byte(rows), 0o644))
		succeed(t, "sft --model", write(t, "tiny.json", tinyConfig), "--data", problems, "--out", model, "--max-steps 90 --batch-size 16 --lr 0.01 --prompt-template {question}")
	})
	require.DirExists(t, filepath.Join(model, "final"))
	return model, problems
}
