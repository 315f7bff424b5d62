package trainer

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"fullstep/data"
	"fullstep/internal/defaults"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/rag"
	"fullstep/train/loop"
)

// SFT is supervised fine-tuning on solutions. If the model is a config.json, it starts from random weights.
type SFT struct {
	Config        Config               `embed:""`
	Learn         []string             `enum:"solve,refine,summarize" default:"solve" help:"One or more of: solve, from right samples or reference solutions; refine, which is to quote a solution's first wrong step, from graded samples; summarize, from a --trace file."`
	Targets       Targets              `embed:""`
	RefinePrompts policy.RefinePrompts `embed:"" group:"search"`

	format     data.Format // of the prompts, once that is known
	asReleased bool        // release 5e8d889 began the folder
}

// DefaultSFT returns the command's defaults.
func DefaultSFT() SFT { return settings.Default[SFT]() }

var sftDefaults = Defaults{
	LoRA:        defaultsFrom(defaults.SFT).LoRA,
	AllWeights:  defaultsFrom(defaults.SFT).AllWeights,
	FromScratch: Schedule{LR: 3e-3, BatchSize: 32},
}

// Run trains, and leaves the model in Config.Out/final.
func (s SFT) Run(ctx context.Context, machine *policy.Machine) error {
	s.Targets.AnswerLine = cmp.Or(s.Targets.AnswerLine, "auto")
	if err := settings.Check(&s); err != nil {
		return err
	}
	rows, err := ReadData(ctx, s.Config, readRows)
	if err != nil {
		return err
	}
	hasTrajectory := false
	asWritten := s
	asWritten.Targets.AnswerLine = "off" // which asks least of a row, while the prompt is not known
	err = asWritten.eachSolution(ctx, rows.Training, func(d Demonstration) error {
		hasTrajectory = hasTrajectory || rag.HasTrajectory(d.Row)
		return nil
	})
	if err != nil {
		return err
	}
	if hasTrajectory {
		s.Config.Source.DefaultTemplate = rag.PromptTemplate
	}

	s.asReleased = beganInRelease1(s.Config.Out)
	if s.Targets.AnswerLine != "off" && s.asReleased {
		s.Targets.asReleased = true
	}
	var start *policy.Checkpoint
	if s.Config.Source.FromScratch() {
		dir, err := os.MkdirTemp("", "fullstep-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }() // a stray temporary folder harms nothing
		if start, err = s.startFromConfig(ctx, dir, rows.Training); err != nil {
			return err
		}
	} else if start, err = s.Config.Resolve(ctx, sftDefaults); err != nil {
		return err
	}
	s.format = start.Format
	if err := s.warnOfUnstatedAnswers(ctx, rows.Training); err != nil {
		return err
	}
	if err := s.adoptRefinePrompts(start); err != nil {
		return err
	}

	job := Job{Name: "sft", Flags: &s, Inputs: []policy.Fingerprint{rows.Fingerprint}, Start: start}
	job.Setup = func(context.Context, Session) (loop.Objective, error) { return loop.SFT(), nil }
	if err := job.encodeFiles(ctx, rows, s.encoder(start)); err != nil {
		return err
	}
	return s.Config.Train(ctx, machine, job)
}

func (s SFT) learns(skill string) bool { return slices.Contains(s.Learn, skill) }

// solutionsIn gives a row's demonstrations of solving.
func (s SFT) solutionsIn(row data.Row) ([]Demonstration, error) {
	if !s.learns("solve") {
		return nil, nil
	}
	own, err := s.Targets.Demonstrations(row, s.format)
	if err != nil || own[0].Skipped != "" && s.learns("refine") { // which has a use for wrong samples, and counts the rest
		return nil, err
	}
	return own, nil
}

func (s SFT) eachSolution(ctx context.Context, rows []data.Row, visit func(Demonstration) error) error {
	parse := func(i int) ([]Demonstration, error) { return s.solutionsIn(rows[i]) }
	return lists.InParallel(ctx, len(rows), parse, func(_ int, own []Demonstration) error {
		for _, d := range own {
			if err := visit(d); err != nil {
				return err
			}
		}
		return nil
	})
}

// encoder makes a record of each row's solutions, and after those, of each other thing to be learned from the rows.
func (s SFT) encoder(start *policy.Checkpoint) fileEncoder {
	encode := func(d Demonstration) (encoded, error) {
		e := encoded{row: d.Row, problem: d.Problem, skipped: d.Skipped}
		if e.skipped != "" {
			return e, nil
		}
		sequences, reason, err := start.EncodeForTraining(d.Row, s.Config.Training.MaxLength, d.Prompt, d.ResponseFor(start.Encoder))
		e.skipped = reason
		if sequences != nil {
			sequences[0].Group = d.Problem.Key()
			e.example = loop.NewExample(sequences, d.Row.Place())
		}
		return e, err
	}
	return func(rows []data.Row) (int, recordEncoder, error) {
		refinements, err := s.refinements(start.Encoder, rows)
		if err != nil {
			return 0, nil, err
		}
		summaries, err := s.summaries(rows)
		others := slices.Concat(refinements, summaries)
		return len(rows) + len(others), func(record int) ([]encoded, error) {
			if other := record - len(rows); other >= 0 {
				return lists.MapErr(others[other:other+1], encode)
			}
			solutions, err := s.solutionsIn(rows[record])
			if err != nil {
				return nil, err
			}
			return lists.MapErr(solutions, encode)
		}, err
	}
}

// startFromConfig fills dir with the configuration and a tokenizer trained on the data. That training
// is deterministic, so a resumed run gets the same one.
func (s *SFT) startFromConfig(ctx context.Context, dir string, rows []data.Row) (*policy.Checkpoint, error) {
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
	s.format = data.Format{System: source.System, PromptTemplate: cmp.Or(source.PromptTemplate, source.DefaultTemplate, data.DefaultPromptTemplate)}
	if source.Bare {
		s.format.PromptTemplate = cmp.Or(source.PromptTemplate, data.BarePromptTemplate)
	}
	var texts []string
	err = s.eachSolution(ctx, rows, func(d Demonstration) error {
		prompt, response := d.Prompt.String(), d.Response.Prefix+d.Response.Text()
		if err := data.CheckLengths(prompt, response); err != nil {
			return d.Row.Errorf("%v", err)
		}
		texts = append(texts, prompt, response)
		if d.Prompt.Question != "" {
			texts = append(texts, s.format.System, s.format.PromptTemplate)
		}
		return nil
	})
	if err != nil {
		return nil, err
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
