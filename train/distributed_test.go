package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
)

// mpiTimeout is far above what any of these runs takes on a busy machine. It ends ranks that wait for each other for ever.
const mpiTimeout = 3 * time.Minute

// The ranks talk TCP on loopback, as they would between machines. They yield while they wait, since other tests share the cores.
const mpirunOptions = "--allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 " +
	"--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"

// commandOnRanks is command under mpirun. Each rank writes its process id to a file in pidDir, named for its number.
func commandOnRanks(ctx context.Context, t *testing.T, ranks int, pidDir string, arguments ...any) *process {
	p := command(ctx, arguments...)
	if ranks == 1 {
		return p
	}
	mpirun, err := exec.LookPath("mpirun")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("this needs Open MPI's mpirun")
	}
	require.NoError(t, err)

	// Two mpiruns with one temporary folder race to create and remove Open MPI's files there.
	// It may hold sockets, whose paths must be shorter than t.TempDir's.
	tmp, err := os.MkdirTemp(fixturesDir, "mpi")
	require.NoError(t, err)
	p.Env = append(p.Env, "TMPDIR="+tmp)

	recordPID := []string{"sh", "-c", `echo $$ >"$0/$OMPI_COMM_WORLD_RANK"; exec "$@"`, pidDir}
	p.Path = mpirun
	p.Args = splitArguments([]any{"mpirun -n", ranks, mpirunOptions, recordPID, p.Args})
	p.Cancel = func() error { return p.Process.Signal(syscall.SIGTERM) } // so that mpirun ends the ranks
	return p
}

func succeedOnRanks(t *testing.T, ranks int, arguments ...any) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), mpiTimeout)
	defer cancel()
	p := commandOnRanks(ctx, t, ranks, t.TempDir(), arguments...)
	require.NoError(t, p.Run(), &p.stderr)
	return p
}

// layout is a number of ranks, and of devices on each.
type layout struct{ ranks, devices int }

func assertSameMetrics(t *testing.T, wantedDir, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		assert.InDeltaSlice(t, metric(t, wantedDir, name), metric(t, dir, name), 1e-4, name)
	}
}

func TestTheLossCurveDoesNotDependOnTheLayout(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name    string
		flags   string
		layouts []layout
	}{
		{"LoRA", "--lora-rank 3", []layout{{1, 2}, {4, 1}}},
		{"all weights", "--lora-rank 0 --weight-decay 0.1", []layout{{1, 4}, {2, 1}, {2, 3}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			pairs := sumPairs(t)
			train := func(t *testing.T, l layout, out string) *process {
				return succeedOnRanks(t, l.ranks, "dpo --dtype f32 --nll-weight 0.5 --batch-size 5 --epochs 2 --lr 0.002 --save-steps 4",
					"--model", tinyModel(t), "--data", pairs, "--out", out, c.flags, "--devices", l.devices)
			}
			single := t.TempDir()
			train(t, layout{1, 1}, single)
			losses := metric(t, single, "loss")
			require.Len(t, losses, 6)
			require.Greater(t, losses[0]-losses[4], 0.01, "the weights move")

			for i, l := range c.layouts {
				t.Run(fmt.Sprintf("%d ranks of %d devices", l.ranks, l.devices), func(t *testing.T) {
					out := t.TempDir()
					train(t, l, out)
					assertSameMetrics(t, single, out, "loss", "grad_norm")
					if i > 0 {
						return
					}
					// The last layout resumes from the first one's checkpoint.
					require.NoError(t, os.RemoveAll(filepath.Join(out, "final")))
					require.NoError(t, os.RemoveAll(checkpoints.StepDir(out, 6)))
					resumed := train(t, c.layouts[len(c.layouts)-1], out)
					assert.Contains(t, resumed.stderr.String(), "resuming from "+checkpoints.StepDir(out, 4))
					assertSameMetrics(t, single, out, "loss", "grad_norm")
				})
			}
		})
	}
}

func TestPPODoesNotDependOnTheLayout(t *testing.T) {
	t.Parallel()
	train := func(l layout) string {
		out := t.TempDir()
		succeedOnRanks(t, l.ranks, "ppo --dtype f32 --max-steps 2 --passes 2 --batch-size 3 --samples 3 --model", tinyModel(t),
			"--reward-model", processRewardModel(t), "--data", sumProblems(t), shortCompletions, "--out", out, "--devices", l.devices)
		return out
	}
	single := train(layout{1, 1})
	distributed := train(layout{2, 2})
	assertSameMetrics(t, single, distributed, "loss", "objective/scores", "objective/kl", "completions/mean_length")
}

func TestRowsComeInOrderFromRanksDevicesAndShards(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	problems := sumProblems(t)
	for _, verb := range [][]any{
		{"sample --limit 7 --samples 3 --data", problems},
		{"label --method rollout --limit 28 --data", sampledSolutions(t)},
	} {
		flags := []any{verb, "--dtype f32 --model", model, shortCompletions}
		whole := stdoutOf(t, flags)
		require.NotEmpty(t, whole)
		firstShard := stdoutOf(t, flags, "--shard 0/2")
		secondShard := stdoutOf(t, flags, "--shard 1/2")
		assert.Equal(t, whole, firstShard+secondShard)

		out := tempPath(t, "rows")
		succeedOnRanks(t, 3, flags, "--devices 2 --out", out)
		assert.Equal(t, whole, read(t, out))
		assert.NoDirExists(t, out+".partial")
	}
	assert.Empty(t, stdoutOf(t, "sample --limit 1 --shard 0/2 --model", model, "--data", problems, shortCompletions), "a shard may be empty")
}

func TestARecipeSurvivesTheEndOfOneRank(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "run")
	flags := []any{recipeFlags(t, out), "--sft-max-steps 60 --save-steps 20 --sample-limit 24"}

	// signalRank1 runs the recipe on two ranks until it makes the path, and returns what it logged.
	signalRank1 := func(path string, signal syscall.Signal) string {
		ctx, cancel := context.WithTimeout(t.Context(), mpiTimeout)
		defer cancel()
		pidDir := t.TempDir()
		p := commandOnRanks(ctx, t, 2, pidDir, flags)
		p.stopWhenExists(t, filepath.Join(out, path), func() {
			pid, err := strconv.Atoi(strings.TrimSpace(read(t, pidDir, "1")))
			require.NoError(t, err)
			require.NoError(t, syscall.Kill(pid, signal))
		})
		require.NoError(t, ctx.Err(), "the other rank must not wait for ever")
		return p.stderr.String()
	}
	assert.Regexp(t, `(?s)saved step \d+ of 60.*fullstep: interrupted`, signalRank1("sft/metrics.jsonl", syscall.SIGTERM))
	assert.Contains(t, signalRank1("sft/checkpoint-40", syscall.SIGKILL), "resuming from")
	finished := succeedOnRanks(t, 2, flags)
	assert.Equal(t, 1, strings.Count(finished.stdout.String(), "The model is in"))
	assert.Len(t, metric(t, filepath.Join(out, "sft"), "step"), 60)

	changed := succeedOnRanks(t, 2, flags, "--dpo-lr 0.01")
	assert.Contains(t, changed.stderr.String(), "Its old results are now in")
	assert.NoDirExists(t, filepath.Join(out, "set-aside/2"))
}

func TestRanksWithDifferentCommandsAreRefused(t *testing.T) {
	t.Parallel()
	p := commandOnRanks(t.Context(), t, 2, t.TempDir(), "doctor")
	shellScript := slices.Index(p.Args, "-c") + 1
	p.Args[shellScript] += " --devices $((1+OMPI_COMM_WORLD_RANK))"
	require.Error(t, p.Run())
	assert.Regexp(t, `rank 0 has the command .*"1"\], and rank 1 has .*"2"\]`, p.stderr.String())
}

func TestRanksReportABadRowOnce(t *testing.T) {
	t.Parallel()
	p := commandOnRanks(t.Context(), t, 2, t.TempDir(), "grade --data", write(t, "rows.jsonl", "{"))
	require.Error(t, p.Run())
	assert.Equal(t, statusBadInput, p.ProcessState.ExitCode())
	assert.Equal(t, 1, strings.Count(p.stderr.String(), "rows.jsonl:1"), &p.stderr)
}
