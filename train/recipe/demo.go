package recipe

import (
	"cmp"
	"context"
	"embed"
	"io"
	"path/filepath"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/internal/task"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
)

//go:embed demo
var demoFiles embed.FS

// DemoSettings is the demo's defaults, in the form that --config reads. Later ones outrank earlier ones.
func DemoSettings(tiny bool, recipe string) (settings [][]byte) {
	names := []string{"smollm2", recipe}
	if tiny {
		names = []string{"tiny", "tiny-" + recipe}
	}
	for _, name := range names {
		if text, err := demoFiles.ReadFile("demo/" + name + ".yaml"); err == nil { // not every recipe has settings of its own
			settings = append(settings, text)
		}
	}
	return settings
}

const habitTask = "habit"

// HabitSettings is the defaults of the demo's habit task, in place of DemoSettings. They train a tiny model.
func HabitSettings() []byte { return habitSettings }

//go:embed demo/habit.yaml
var habitSettings []byte

// Demo is Run on generated problems.
type Demo struct {
	Tiny     bool   `help:"Train a model of under a million weights from scratch. It needs no download of weights, and tests on enough problems to show small gains."`
	Task     string `enum:"arithmetic,logic,habit" default:"arithmetic" help:"arithmetic is word problems; logic is ordering puzzles with lettered choices; habit is longer word problems whose reference solutions have systematic slips."`
	Problems int    `min:"3" placeholder:"N" help:"How many problems to generate."`
	Largest  int    `min:"4" placeholder:"N" help:"The largest number that a problem states."`
	Settings Run    `embed:""`
}

// Run writes the task into the run's folder, and runs the recipe on it.
func (d Demo) Run(ctx context.Context, machine *policy.Machine) error {
	if err := settings.Check(&d); err != nil {
		return err
	}
	run := d.Settings
	if run.Data != "" {
		return input.Errorf("demo makes its own problems; to train on %s, use run", run.Data)
	}
	rows, passages, err := d.generate()
	if err != nil {
		return err
	}
	run.sharedSettings = true
	if err := claimForDemo(ctx, run.Out); err != nil {
		return err
	}
	if passages != nil {
		run.Documents = []string{filepath.Join(run.Out, "demo", "passages.jsonl")}
		if err := workdir.WriteRows(run.Documents[0], passages); err != nil {
			return err
		}
	}
	run.Data = filepath.Join(run.Out, "demo", "problems.jsonl")
	if err := workdir.WriteRows(run.Data, rows); err != nil {
		return err
	}
	tiny := run.Model == ""
	if tiny {
		run.Model = filepath.Join(run.Out, "demo", "tiny.json")
		if err := workdir.WriteFile(run.Model, d.writeTinyConfig); err != nil {
			return err
		}
	}
	if err := sizeDemo(&run, tiny); err != nil {
		return err
	}
	return run.Run(ctx, machine)
}

// claimForDemo makes the folder a run's before the task is written into it.
func claimForDemo(ctx context.Context, out string) error {
	_, release, err := workdir.Claim(ctx, out, runManifest(), append([]string{"demo/problems.jsonl", "demo/passages.jsonl", "demo/tiny.json"}, runFiles...)...)
	if err == nil {
		release()
	}
	return err
}

// sizeDemo fills in the defaults that depend on whether the rounds are adaptive.
func sizeDemo(run *Run, tiny bool) error {
	const sampleLimit, rounds, tinyRounds = 200, 3, 30
	settled := *run
	recipe, err := settled.recipe()
	if err != nil {
		return err
	}
	if err := settled.keepVersion1(); err != nil {
		return err
	}
	if !settled.adaptive(recipe) {
		run.SampleLimit = cmp.Or(run.SampleLimit, sampleLimit)
		return nil
	}
	run.RoundSize = cmp.Or(run.RoundSize, smallestRound)
	switch {
	case run.TimeBudget > 0 || run.MaxRounds > 0:
	case tiny:
		run.MaxRounds = tinyRounds
	default:
		run.MaxRounds = rounds
	}
	return nil
}

func (d Demo) writeTinyConfig(w io.Writer) error {
	name := "demo/tiny.json"
	if d.Task == habitTask {
		name = "demo/habit.json"
	}
	config, err := demoFiles.ReadFile(name)
	if err != nil {
		return err
	}
	_, err = w.Write(config)
	return err
}

// generate gives the problems, and for pro-step the passages that answer them.
func (d Demo) generate() (rows, passages []data.Row, err error) {
	const seed = 1 // fixed, so that runs with different seeds meet the same test
	if d.Settings.Recipe == proStepName {
		if d.Tiny || d.Task != "arithmetic" || d.Problems > task.MostRiddles {
			return nil, nil, input.Errorf("pro-step's demo has a task of its own, of at most %d problems, and needs a model that can read; leave out --tiny and --task, or lower --problems", task.MostRiddles)
		}
		entries, riddles := task.World(seed, d.Problems)
		for _, entry := range entries {
			passages = append(passages, data.NewRow().With("title", entry.Title).With("text", entry.Text))
		}
		for _, riddle := range riddles {
			rows = append(rows, data.NewRow().With("question", riddle.Question).With("answer", riddle.Answer).With("supporting", riddle.Hops))
		}
		return rows, passages, nil
	}
	if d.Task == habitTask {
		for _, problem := range task.Habit(seed, d.Problems) {
			rows = append(rows, problemRow(problem.Problem).With("valid_solution", problem.Valid))
		}
		return rows, nil, nil
	}
	problems, err := task.Generate(seed, d.Problems, d.Largest)
	if d.Task == "logic" {
		problems, err = task.Logic(seed, d.Problems)
	}
	if err != nil {
		return nil, nil, input.Errorf("%w; lower --problems, or for arithmetic raise --largest", err)
	}
	return lists.Map(problems, problemRow), nil, nil
}

func problemRow(p task.Problem) data.Row {
	return data.NewRow().With("question", p.Question).With("solution", p.Solution).With("answer", p.Answer)
}
