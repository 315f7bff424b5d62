// Command distill compares on-policy distillation with GRPO at equal seconds, on the demo's word problems.
//
//	go run ./bench/distill -out runs/distill
//
// SmolLM2-360M is fine-tuned to be the teacher. SmolLM2-135M gets a little SFT, so that GRPO has right samples to start
// from. Each arm then trains it for the same time at each learning rate. Validation picks the rate, and that run is tested.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"path/filepath"
	"strings"
	"time"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/task"
	"fullstep/solve"
	"fullstep/train/cli"
)

const (
	teacherModel = "HuggingFaceTB/SmolLM2-360M-Instruct"
	studentModel = "HuggingFaceTB/SmolLM2-135M-Instruct"
	common       = " --prompt-template {question} --max-new-tokens 64"
	onPolicy     = common + " --lr-schedule constant --lr-warmup 0.00003 --max-steps 100000" // a warm-up of 3 steps
)

// Both arms take 16 samples a step. Distillation needs no groups.
var arms = []string{"distill --batch-size 16 --samples 1 --teacher-model TEACHER", "grpo --batch-size 4 --samples 4 --beta 0"}

var learningRates = []float64{1e-4, 3e-4}

type experiment struct {
	dir     string
	seconds time.Duration
}

func main() {
	var e experiment
	flag.StringVar(&e.dir, "out", "runs/distill", "the folder to work in, without spaces")
	flag.DurationVar(&e.seconds, "time", 3*time.Minute, "each run's time, with its loading and compiling")
	flag.Parse()
	if err := e.run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func (e experiment) path(name string) string { return filepath.Join(e.dir, name) }

func fullstep(ctx context.Context, stdout io.Writer, format string, args ...any) error {
	return cli.Run(ctx, strings.Fields(fmt.Sprintf(format, args...)), stdout)
}

func (e experiment) run(ctx context.Context) error {
	if err := e.writeProblems(); err != nil {
		return err
	}
	for _, sft := range []struct {
		name, model string
		problems    int
	}{{"teacher", teacherModel, 256}, {"start", studentModel, 96}} {
		err := fullstep(ctx, io.Discard, "sft --prompt-template {question} --model %s --data %s --limit %d --out %s", sft.model, e.path("sft.jsonl"), sft.problems, e.path(sft.name))
		if err != nil {
			return err
		}
		if _, err := e.evaluate(ctx, sft.name, e.path(sft.name), "test", ""); err != nil {
			return err
		}
	}
	for _, arm := range arms {
		if err := e.tuneAndTest(ctx, strings.Replace(arm, "TEACHER", e.path("teacher"), 1)); err != nil {
			return err
		}
	}
	return nil
}

func (e experiment) writeProblems() error {
	const largestNumber = 12
	problems, err := task.Generate(0, 2000, largestNumber)
	if err != nil {
		return err
	}
	for name, part := range map[string][]task.Problem{"sft": problems[:256], "validation": problems[256:456], "test": problems[456:856], "train": problems[856:]} {
		var rows []data.Row
		for _, p := range part {
			rows = append(rows, data.NewRow().With("question", p.Question).With("solution", p.Solution).With("answer", p.Answer))
		}
		if err := disk.WriteFile(e.path(name+".jsonl"), func(w io.Writer) error { return data.WriteRows(w, rows) }); err != nil {
			return err
		}
	}
	return nil
}

func (e experiment) tuneAndTest(ctx context.Context, arm string) error {
	verb := strings.Fields(arm)[0]
	bestModel, bestAccuracy := "", -1.0
	for _, rate := range learningRates {
		name := fmt.Sprint(verb, "-", rate)
		model, err := e.trainInTime(ctx, fmt.Sprint(arm, " --lr ", rate), e.path(name))
		if err != nil {
			return err
		}
		accuracy, err := e.evaluate(ctx, name, model, "validation", "")
		if err != nil {
			return err
		}
		if accuracy > bestAccuracy {
			bestModel = model
			bestAccuracy = accuracy
		}
	}
	_, err := e.evaluate(ctx, verb, bestModel, "test", "--against "+e.path("start-test.jsonl"))
	return err
}

// trainInTime interrupts training when its time is up, and gives the checkpoint that this leaves. A run that has one is not repeated.
func (e experiment) trainInTime(ctx context.Context, command, out string) (string, error) {
	if steps, _ := checkpoints.Steps(out); len(steps) == 0 { // there may be no folder yet
		ctx, cancel := context.WithTimeout(ctx, e.seconds)
		defer cancel()
		err := fullstep(ctx, io.Discard, "%s --model %s --data %s --out %s"+onPolicy, command, e.path("start"), e.path("train.jsonl"), out)
		if !errors.Is(err, context.DeadlineExceeded) {
			return "", errors.Join(err, errors.New("training ended before its time was up"))
		}
	}
	steps, err := checkpoints.Steps(out)
	if err != nil || len(steps) == 0 {
		return "", errors.Join(err, errors.New("no step was finished; raise -time"))
	}
	return checkpoints.StepDir(out, steps[0]), nil
}

func (e experiment) evaluate(ctx context.Context, name, model, split, flags string) (float64, error) {
	var printed bytes.Buffer
	err := fullstep(ctx, &printed, "eval --model %s --data %s --out %s %s"+common, model, e.path(split+".jsonl"), e.path(name+"-"+split+".jsonl"), flags)
	if err != nil {
		return 0, err
	}
	var evaluation solve.Evaluation
	if err := json.Unmarshal(printed.Bytes(), &evaluation); err != nil {
		return 0, err
	}
	fmt.Printf("%s (%s) on %s: %s\n", name, filepath.Base(model), split, evaluation.Accuracy.Percent())
	if against := evaluation.Against; against != nil {
		fmt.Printf("    its gain over the start: %s\n", against.Gain.Percent())
	}
	return evaluation.Accuracy.Value, nil
}
