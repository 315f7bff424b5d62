package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
)

// firstOutdated lists every flag of run: for a finished run of each kind, the first stage that a change of
// the flag makes out of date. All those before it are reused. "" is for a change that outdates none.
// In a change, $NAME stands for one of the files of flagFiles.
var firstOutdated = map[string]map[string][]string{
	"full-step-dpo": {
		"eval/base-validation": {
			"--model $model", "--adapter $adapter --model $base", "--system Add.", "--prompt-template {question}?", "--chat-template $template", "--thinking off",
			"--data $otherProblems", "--limit 50", "--columns answer=index", "--eval-data $testProblems", "--validation-size 5", "--test-size 5",
			"--max-new-tokens 31", "--stop zzz", "--grader $grader", "--reward accuracy --reward-weights 1", "--dtype $otherType", "--quantize int8",
		},
		"sft": {
			"--batch-size 5", "--epochs 2", "--max-steps 11", "--lora-rank 2", "--lora-alpha 3", "--max-length 100", "--lr-schedule cosine",
			"--lr-warmup 0.1", "--weight-decay 0.1", "--max-grad-norm 2", "--no-shuffle", "--seed 1",
			"--answer-line off", "--sft-limit 9", "--sft-lr 0.001", "--sft-batch-size 5", "--sft-epochs 2", "--sft-max-steps 11",
		},
		"sample": {
			"--warmup off", "--generator $server", "--generator-model other", "--sample-limit 9", "--no-stand-in", "--samples 5", "--temperature 0.7",
			"--top-k 5", "--top-p 0.9", "--first-samples 2", "--max-samples 12", "--steps lines", "--paper", "--recipe math-shepherd",
		},
		"label": {"--label-method rollout", "--teacher $server"},
		"prm": {
			"--prm-lr 0.001", "--prm-batch-size 5", "--prm-epochs 2", "--prm-max-steps 11", "--kind step", "--labels soft", "--head plain",
			"--folds 2", "--judge-beta 0.2",
		},
		"pairs": {"--top 2", "--select hard"},
		"dpo": {
			"--dpo-lr 0.001", "--dpo-batch-size 5", "--dpo-epochs 2", "--dpo-max-steps 11", "--beta 0.2", "--gamma 1", "--step-weights scaled", "--nll-weight 1",
		},
		"": {
			"--device cpu --kernels auto --devices 1 --memory 4 --config $emptyConfig --micro-batch-tokens 256 --recompute on --save-steps 5 --logging-steps 2 " +
				"--decode-rows 7 --grader-timeout 1m --grader-workers 2 --server-concurrency 2 --server-timeout 9 --server-retries 1",
			"--keep best",
		},
	},
	"adaptive": {
		"sample":      {"--round-size 19", "--rounds 1 --round-size 0"},
		"pairs":       {"--loss dpo", "--label-smoothing 0.1 --loss dpo"},
		"round-2/rft": {"--online-lr 0.001", "--online-batch-size 5", "--online-epochs 2", "--online-max-steps 3"},
		"":            {"--time-budget 100h", "--max-rounds 99", "--online-algorithm reinforce --online-baseline-weight 0.5"},
	},
	"math-shepherd": {
		"label": {"--label-samples 3"},
		"ppo": {
			"--ppo-lr 0.001", "--ppo-batch-size 5", "--ppo-epochs 2", "--ppo-max-steps 11", "--ppo-samples 3", "--ppo-rewards steps", "--ppo-answer-weight 2",
			"--ppo-beta 0.1", "--ppo-clip 0.1", "--ppo-passes 1", "--ppo-mini-batches 2", "--ppo-value-clip 0.1", "--ppo-value-weight 0.2",
			"--ppo-discount 0.9", "--ppo-lambda 0.9",
		},
		"": {"--reinforce grpo --ppo-max-steps 1 --scale-rewards none --leave-one-out --loss-type dr_grpo --epsilon-high 0.3 " +
			"--importance-sampling-level sequence --use-bias-correction-kl --mask-truncated-completions --dynamic-sampling 1"},
	},
	"llama-berry": {
		"prm": {"--compare-prompt {question}{first}!{second}"},
		"refine": {"--refine-lr 0.001", "--refine-batch-size 5", "--refine-epochs 2", "--refine-max-steps 11", "--critique-prompt ??", "--rewrite-prompt !!",
			"--score-prompt ???", "--summary-prompt {question}?{solutions}", "--summary-size 3"},
		"eval/search": {
			"--search-limit 1", "--nodes 2", "--compare insert", "--token-budget 99", "--summarize", "--exploration 1", "--rank-weight 0.5",
			"--backup 0.2", "--max-children 3",
		},
	},
	"teacher": {
		"label": {"--teacher-model served", "--teacher-tokens 9", "--teacher="},
	},
	"pro-step": {
		"eval/base-validation": {"--documents $documents", "--index $index", "--retriever $server", "--passages 2", "--max-searches 1"},
		"pairs-outcomes":       {"--margin 0.02", "--least-f1 0.1", "--f1-lead 0.1"},
		"prm":                  {"--verdict-prompt {question}?{steps}"},
		"trees":                {"--trees-limit 2", "--iterations 9", "--branches 2", "--depth 3"},
		"pairs":                {"--label-weight 0.5"},
		// The questions are given, and their paragraphs are passages as they are.
		"": {"--no-baselines --questions 5 --passage-words 2 --passage-overlap 1"},
	},
}

// notInTheTable are the flags that a finished run cannot be tried with.
var notInTheTable = []string{"help", "help-all", "version", "out", "dry-run"}

func TestTheTableOfFlagsIsComplete(t *testing.T) {
	t.Parallel()
	table := strings.ReplaceAll(fmt.Sprint(firstOutdated), "--no-", "--")
	flags := regexp.MustCompile(`(?m)^ +(?:-h, )?--(?:\[no-\])?([a-z0-9-]+)`).FindAllStringSubmatch(stdoutOf(t, "run --help-all"), -1)
	require.Greater(t, len(flags), 100)
	for _, flag := range flags {
		if !slices.Contains(notInTheTable, flag[1]) {
			assert.True(t, regexp.MustCompile(`--`+flag[1]+`[ \]]`).MatchString(table), "add --%s to firstOutdated", flag[1])
		}
	}
}

// flagFile makes what $name stands for in firstOutdated.
func flagFile(t *testing.T, name, run string) string {
	switch name {
	case "model":
		return filepath.Join(refinerModel(t), "final")
	case "base":
		return filepath.Join(tinyModel(t), "final")
	case "adapter":
		adapter := tempPath(t, "adapter")
		require.NoError(t, os.CopyFS(adapter, os.DirFS(filepath.Join(run, "final"))))
		return adapter
	case "template":
		return write(t, "t.jinja", "{% for m in messages %}{{ m.content }}{% endfor %}")
	case "otherProblems":
		return write(t, "p.jsonl", strings.ReplaceAll(read(t, sumProblems(t)), "?", "="))
	case "testProblems":
		return write(t, "p.jsonl", `{"question": "9+9+9?", "answer": 27}`)
	case "grader":
		return scriptGrader(t, "1")
	case "otherType":
		if strings.Contains(read(t, run, "config.yaml"), "dtype: f32") {
			return "bf16"
		}
		return "f32"
	case "server":
		return fakeServer(t, func(string, []int32) string { return "1" }).URL
	case "emptyConfig":
		return write(t, "c.yaml", "seed: 0")
	case "documents":
		return write(t, "notes.md", "x1 by y1")
	case "index":
		index := tempPath(t, "index")
		succeed(t, "index", flagFile(t, "documents", run), "--out", index)
		return index
	}
	require.FailNow(t, "there is no $"+name)
	return ""
}

// checkFlags changes each flag of a kind of run in turn, in a copy of a finished one.
func checkFlags(t *testing.T, kind, finished string, flags func(out string) []any) {
	outdated := regexp.MustCompile(`Its old results are now in`)
	for stage, changes := range firstOutdated[kind] {
		for _, change := range changes {
			out := tempPath(t, "run")
			require.NoError(t, os.CopyFS(out, os.DirFS(finished)))
			p := command(t.Context(), flags(out), os.Expand(change, func(name string) string { return flagFile(t, name, finished) }))
			p.Stderr = nil
			stderr, err := p.StderrPipe()
			require.NoError(t, err)
			require.NoError(t, p.Start())

			found, log := "", ""
			for lines := bufio.NewScanner(stderr); found == "" && lines.Scan(); {
				log += lines.Text() + "\n"
				if outdated.MatchString(lines.Text()) {
					found, _, _ = strings.Cut(lines.Text(), ": ")
					_ = p.Process.Kill() // it may have ended
				}
			}
			err = p.Wait()
			if found == "" {
				assert.NoError(t, err, "%s: %s", change, log)
			}
			assert.Equal(t, stage, found, change)
		}
	}
}

// scriptGrader is a program that gives every row one verdict.
func scriptGrader(t *testing.T, verdict string) string {
	path := tempPath(t, "grade.sh")
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\nsed 's/.*/"+verdict+"/'\n"), 0o755))
	return path
}

func TestLabelsFollowTheTeacher(t *testing.T) {
	t.Parallel()
	teacher := fakeServer(t, func(string, []int32) string { return "Step 1: Sound. Verdict: good" })
	flags := func(out string) []any {
		return []any{recipeFlags(t, out), "--warmup off --sample-limit 8 --teacher", teacher.URL}
	}
	out := tempPath(t, "run")
	assert.Contains(t, refuse(t, flags(out)), "nothing to learn")
	checkFlags(t, "teacher", out, flags)
}

func quickRunFlags(t *testing.T, out string) []any {
	return []any{recipeFlags(t, out), "--warmup off --loss dpo --sample-limit 16 --max-steps 4 --save-steps 2"}
}

func TestAnEditedGraderRedoesWhatRestsOnItAndUndoingTheEditBringsThatBack(t *testing.T) {
	t.Parallel()
	pattern := write(t, "pattern.txt", `[02468]"`)
	script := write(t, "grade.sh", `awk -v p=".completion.:.[^\"]*is: [0-9]*$(cat `+pattern+`)" '{print ($0 ~ p)}'`)
	out := tempPath(t, "run")
	flags := []any{quickRunFlags(t, out), graderFlag("sh " + script)}
	succeed(t, flags)
	even := read(t, out, "sample/rows.jsonl")
	assert.NotContains(t, stderrOf(t, flags), "old results")

	writeAt(t, pattern, `[13579]"`)
	assert.Contains(t, stderrOf(t, flags), "sample: --grader now gives other verdicts", "the command does not name that file")
	assert.NotEqual(t, even, read(t, out, "sample/rows.jsonl"))
	assert.FileExists(t, filepath.Join(out, "set-aside/1/report.html"))

	writeAt(t, pattern, `[02468]"`)
	log := stderrOf(t, flags)
	assert.Contains(t, log, "sample: the results in "+filepath.Join(out, "set-aside/1")+" match")
	assert.Contains(t, log, "dpo: already finished")
	assert.Equal(t, even, read(t, out, "sample/rows.jsonl"))

	writeAt(t, script, read(t, script)+"# a remark\n")
	assert.Contains(t, stderrOf(t, flags), "sample: a program of --grader or --reward was")
}

func TestAFailedGraderLosesNoStepAndCanBeMended(t *testing.T) {
	t.Parallel()
	const parity = `awk '{print /"completion":"[^"]*is: [0-9]*[02468]"/}'`
	flags := func(out, grader string) []any {
		return []any{"grpo --max-steps 4 --batch-size 2 --save-steps 0 --model", tinyModel(t), "--data", sumProblems(t), shortCompletions, "--out", out, graderFlag(grader)}
	}
	whole := tempPath(t, "grpo")
	refuse(t, flags(whole, "exit 1"))
	succeed(t, flags(whole, parity)) // the folder had no finished work

	out := tempPath(t, "grpo")
	failsLater := fmt.Sprintf(`grep -qs '"step":2' %s/metrics.jsonl && exit 1; %s`, out, parity)
	assert.Contains(t, refuse(t, flags(out, failsLater)), "saved step 2 of 4")
	assert.Contains(t, refuse(t, flags(out, "sed 's/.*/1/'")), "other verdicts")
	assert.Contains(t, stderrOf(t, flags(out, parity)), "resuming from")
	assert.True(t, adapterWeights(t, whole) == adapterWeights(t, out))
}

func TestAFinishedFileIsNotMadeAgainUnlessAnythingChanged(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "samples.jsonl.gz")
	flags := []any{"sample --limit 4 --model", tinyModel(t), "--data", sumProblems(t), shortCompletions, "--out", out}
	succeed(t, flags)
	whole := read(t, out)
	assert.True(t, strings.HasPrefix(whole, "\x1f\x8b"), "it is gzipped")
	assert.Len(t, column[bool](t, out, "correct"), 32)
	assert.Contains(t, stderrOf(t, flags), "already finished")

	writeAt(t, out, whole[:len(whole)/2])
	assert.NotContains(t, stderrOf(t, flags), "already finished")
	assert.True(t, whole == read(t, out))
	assert.NotContains(t, stderrOf(t, flags, "--seed 1"), "already finished")
}

func TestAProjectResumesAfterItIsMoved(t *testing.T) {
	t.Parallel()
	before, after := filepath.Join(t.TempDir(), "project"), filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.CopyFS(filepath.Join(before, "base"), os.DirFS(copyOfTinyModel(t))))
	flags := func(project, base string) []any {
		return []any{recipeFlags(t, filepath.Join(project, "run")), "--sample-limit 16 --max-steps 2 --model", base}
	}
	succeed(t, flags(before, filepath.Join(before, "base")))
	require.NoError(t, os.Rename(before, after))
	succeed(t, "inspect --model", filepath.Join(after, "run"), "--data", sumProblems(t))

	elsewhere := tempPath(t, "weights")
	require.NoError(t, os.Rename(filepath.Join(after, "base"), elsewhere))
	assert.Contains(t, refuse(t, "inspect --model", filepath.Join(after, "run"), "--data", sumProblems(t)), "name the base with --model")
	assert.Contains(t, stderrOf(t, flags(after, elsewhere)), "dpo: already finished")
}

// A run's folder goes through kills, changed settings, changed problems and damaged files, in a random order.
func TestWhateverCameBeforeARunEndsAsACleanOneDoes(t *testing.T) {
	t.Parallel()
	settings := []string{"--seed 0", "--seed 1", "--dpo-lr 0.002", "--samples 5", "--top 2"}
	problems := []string{read(t, sumProblems(t)), strings.Join(lines(read(t, sumProblems(t)))[:60], "\n")}
	moments := []string{"eval/base-test/stage.json", "sample/stage.json", "pairs/rows.jsonl", "dpo/reference", "dpo/checkpoint-2", "dpo/final"}
	fragile := []string{"sample/rows.jsonl", "pairs/rows.jsonl", "eval/base-test/rows.jsonl", "dpo/reference/from-step-0.safetensors",
		"dpo/checkpoint-2/optimizer.safetensors", "dpo/checkpoint-4/" + checkpoints.AdapterWeights, "dpo/final/" + checkpoints.AdapterWeights, "final/" + checkpoints.AdapterWeights}

	for seed := range uint64(cmp.Or(*histories, 2)) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices []string) string { return choices[random.IntN(len(choices))] }
		out, file := tempPath(t, "run"), write(t, "problems.jsonl", problems[0])
		setting := settings[0]
		flags := func(out string) []any { return []any{quickRunFlags(t, out), "--data", file, setting} }
		var history []string

		succeed(t, flags(out))
		for range 4 {
			event := pick([]string{"setting", "setting", "problems", "damage", "damage"})
			switch event {
			case "setting":
				setting = pick(settings)
			case "problems":
				writeAt(t, file, pick(problems))
			case "damage":
				event = pick(fragile)
				damage(t, filepath.Join(out, event))
			}
			moment := pick(moments)
			killWhenRemade(t, filepath.Join(out, moment), flags(out))
			history = append(history, event, setting, "killed at "+moment)
		}

		clean := tempPath(t, "run")
		succeed(t, flags(out))
		succeed(t, flags(clean))
		for _, name := range []string{"final/" + checkpoints.AdapterWeights, "results.json", "sample/rows.jsonl", "dpo/metrics.jsonl"} {
			assert.True(t, read(t, clean, name) == read(t, out, name), "%s differs for seed %d, after %q", name, seed, history)
		}
	}
}

var histories = flag.Int("histories", 0, "how many random histories of a run's folder to try")

// damage cuts rows at a line's end, and zeroes the second half of any other file.
func damage(t *testing.T, path string) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	require.NoError(t, err)
	half := len(content) / 2
	if filepath.Ext(path) == ".jsonl" {
		content = content[:bytes.LastIndexByte(content[:half], '\n')+1]
	} else {
		clear(content[half:])
	}
	writeAt(t, path, string(content))
}

// killWhenRemade runs the program until it writes path anew, or to its end.
func killWhenRemade(t *testing.T, path string, arguments ...any) {
	before, _ := os.Stat(path) // nil if there is none
	p := command(t.Context(), arguments...)
	require.NoError(t, p.Start())
	ended := make(chan error, 1)
	go func() { ended <- p.Wait() }()
	for {
		select {
		case err := <-ended:
			require.NoError(t, err, &p.stderr)
			return
		case <-time.After(time.Millisecond):
		}
		if now, err := os.Stat(path); err == nil && (before == nil || !now.ModTime().Equal(before.ModTime())) {
			_ = p.Process.Kill() // it may have ended
			t.Log("killed:", <-ended)
			return
		}
	}
}
