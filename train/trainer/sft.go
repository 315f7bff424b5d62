package trainer

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/settings"
	"fullstep/internal/skipped"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/rag"
	"fullstep/train/loop"
)

// SFT is supervised fine-tuning on solutions. If the model is a config.json, it starts from random weights.
type SFT struct {
	Config        Config               `embed:""`
	Learn         []string             `enum:"solve,refine,summarize" default:"solve" help:"One or more of: solve, from right samples or reference solutions; refine, which is critique and rewrite, from graded samples; summarize, from a --trace file."`
	RefinePrompts policy.RefinePrompts `embed:"" group:"search"`
}

// DefaultSFT returns the command's defaults.
func DefaultSFT() SFT { return settings.Default[SFT]() }

var sftDefaults = Defaults{
	LoRA:        Schedule{LR: 5e-4, BatchSize: 8},
	AllWeights:  Schedule{LR: 2e-5, BatchSize: 8},
	FromScratch: Schedule{LR: 3e-3, BatchSize: 32},
}

// Demonstration is a response to imitate, or the reason why a row has none.
type Demonstration struct {
	data.Solution
	Problem data.Prompt // Prompt may be more than this, such as a request for a critique
	Skipped string
}

// Run trains, and leaves the model in Config.Out/final.
func (s SFT) Run(ctx context.Context, machine *policy.Machine) error {
	if err := settings.Check(&s); err != nil {
		return err
	}
	rows, err := ReadData(ctx, s.Config, readRows)
	if err != nil {
		return err
	}
	solutions, err := s.solutionsIn(rows.Training)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(solutions, func(d Demonstration) bool { return rag.HasTrajectory(d.Row) }) {
		s.Config.Source.DefaultTemplate = rag.PromptTemplate
	}

	var start *policy.Checkpoint
	if s.Config.Source.FromScratch() {
		dir, err := os.MkdirTemp("", "fullstep-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }() // a stray temporary folder harms nothing
		if start, err = s.startFromConfig(dir, solutions); err != nil {
			return err
		}
	} else if start, err = s.Config.Resolve(ctx, sftDefaults); err != nil {
		return err
	}
	if err := s.adoptRefinePrompts(start); err != nil {
		return err
	}

	job := Job{Name: "sft", Flags: &s, Inputs: []policy.Fingerprint{rows.Fingerprint}, Start: start}
	job.Setup = func(context.Context, Session) (loop.Objective, error) { return loop.SFT(), nil }
	if job.Examples, job.Problems, err = s.encode(start, solutions, rows.Training); err != nil {
		return err
	}
	if solutions, err = s.solutionsIn(rows.HeldOut); err != nil {
		return err
	}
	if job.HeldOut, _, err = s.encode(start, solutions, rows.HeldOut); err != nil {
		return err
	}
	return s.Config.Train(ctx, machine, job)
}

func (s SFT) learns(skill string) bool { return slices.Contains(s.Learn, skill) }

// solutionsIn gives the demonstrations of solving.
func (s SFT) solutionsIn(rows []data.Row) ([]Demonstration, error) {
	if !s.learns("solve") {
		return nil, nil
	}
	var all []Demonstration
	for _, row := range rows {
		own, err := ParseDemonstrations(row)
		if err != nil {
			return nil, err
		}
		if own[0].Skipped == "" || !s.learns("refine") { // which has a use for wrong samples, and counts the rest
			all = append(all, own...)
		}
	}
	return all, nil
}

// ParseDemonstrations takes a row's completion unless it was graded wrong, or else its reference solution.
// It gives one demonstration, or one for each step of a trajectory.
func ParseDemonstrations(row data.Row) ([]Demonstration, error) {
	parse := parseCompletion
	if row.Has("answer") && !row.Has("completion") && !row.Has("completions") && !row.Has("messages") {
		parse = parseReferenceSolution
	}
	d, err := parse(row)
	if err != nil {
		return nil, err
	}
	d.Problem = d.Prompt
	if d.Skipped != "" || !rag.HasTrajectory(row) {
		return []Demonstration{d}, nil
	}
	trajectory, err := rag.ParseTrajectory(row)
	if err != nil {
		return nil, err
	}
	if len(trajectory.Steps) == 0 {
		return nil, row.Errorf("the trajectory has no steps; remove the row")
	}
	var steps []Demonstration
	for _, response := range trajectory.Responses() {
		d.Response = response
		steps = append(steps, d)
	}
	return steps, nil
}

func parseCompletion(row data.Row) (Demonstration, error) {
	solution, err := data.ParseSolution(row)
	if err != nil {
		return Demonstration{}, err
	}
	d := Demonstration{Solution: solution}
	if row.IsNull("correct") {
		d.Skipped = `whose "correct" is null`
	}
	if !row.Has("correct") {
		return d, nil
	}
	var correct bool
	err = row.Get("correct", &correct)
	if !correct {
		d.Skipped = "that were graded wrong"
	}
	return d, err
}

func parseReferenceSolution(row data.Row) (Demonstration, error) {
	problem, err := data.ParseProblem(row)
	d := Demonstration{Solution: data.Solution{Row: row, Prompt: problem.Prompt, Response: finished(data.SplitSteps(problem.Worked)...)}}
	if problem.Worked == "" {
		d.Skipped = `with no reference solution, in "completion", "solution" or a GSM8K-style "answer"`
	}
	return d, err
}

func finished(steps ...string) data.Response { return data.Response{Steps: steps, Finished: true} }

// encode makes examples of the solutions, and of what else is to be learned from their rows.
func (s SFT) encode(start *policy.Checkpoint, solutions []Demonstration, rows []data.Row) (examples []loop.Example, problems []data.Prompt, err error) {
	refinements, err := s.refinements(start.Encoder, rows)
	if err != nil {
		return nil, nil, err
	}
	summaries, err := s.summaries(rows)
	if err != nil {
		return nil, nil, err
	}
	all := slices.Concat(solutions, refinements, summaries)
	var leftOut skipped.Rows
	for _, d := range all {
		if d.Skipped != "" {
			leftOut.Add(d.Row, d.Skipped)
			continue
		}
		encoded, reason, err := start.EncodeForTraining(d.Row, s.Config.Training.MaxLength, d.Prompt, d.Response)
		if err != nil {
			return nil, nil, err
		}
		if reason != "" {
			leftOut.Add(d.Row, reason)
			continue
		}
		encoded[0].Group = d.Problem.Key()
		examples = append(examples, loop.NewExample(encoded, d.Row.Place()))
		problems = append(problems, d.Problem)
	}
	return examples, problems, leftOut.Report(len(all))
}

// startFromConfig fills dir with the configuration and a tokenizer trained on the data. That training
// is deterministic, so a resumed run gets the same one.
func (s *SFT) startFromConfig(dir string, demonstrations []Demonstration) (*policy.Checkpoint, error) {
	source := s.Config.Source
	if source.Adapter != "" {
		return nil, input.Errorf("--adapter needs a base with weights, and --model %s is a configuration; leave one out", source.Model)
	}
	config, err := model.ReadConfig(source.Model)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(source.Model)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, model.ConfigFile), text, 0o644); err != nil {
		return nil, err
	}
	var texts []string
	for _, d := range demonstrations {
		texts = append(texts, d.Prompt.String(), d.Response.Prefix+d.Response.Text())
		if d.Prompt.Question != "" {
			texts = append(texts, source.System, cmp.Or(source.PromptTemplate, source.DefaultTemplate, data.DefaultPromptTemplate))
		}
	}
	if err := data.TrainTokenizer(dir, texts, config.Vocabulary); err != nil {
		return nil, err
	}
	start, err := policy.ReadCheckpoint(model.Source{Dir: dir, Random: true}, source.Prompting)
	if err != nil {
		return nil, err
	}
	return start, s.Config.fillDefaults(start, sftDefaults)
}
