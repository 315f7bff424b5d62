package prm

import (
	"context"
	"errors"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/model"
	"fullstep/policy"
)

// Design is the choices that make a reward model.
type Design struct {
	Kind          string `choices:"kind" default:"${kind=step}" help:"The kind of reward model."`
	Labels        string `enum:"soft,hard" default:"${labels=soft}" help:"soft learns the labels as they are; hard takes any above 0 for true."`
	Head          string `enum:"likelihood,plain" default:"likelihood" help:"likelihood adds the solution's log-probability so far to the head's logit; plain does not."`
	Folds         int    `min:"1" default:"1" help:"Train this many models, so that score gives each problem one that never saw it."`
	VerdictPrompt string `placeholder:"TEXT" help:"What a generative reward model is asked, with {question} and {steps} in it. It is saved with the model."`
	Comparing
}

// Check refuses choices that do not go together.
func (d Design) Check() error {
	kind, err := FindKind(d.Kind)
	if err != nil {
		return err
	}
	if d.Folds > 1 && !kind.HasHead {
		return input.Errorf("--folds works with --kind step and outcome only; leave it out")
	}
	return nil
}

// TrainingInput is what a reward model is to be made from.
type TrainingInput struct {
	Base      *policy.Checkpoint
	Name      string // of the rows' file, for errors
	Rows      []data.Row
	HeldOut   []data.Row // without any, a tenth of the problems are held out, if there are 20
	MaxLength int

	// Validates asks for the held-out rows as examples too, to be evaluated during training.
	Validates bool
}

// Loss is what a Dataset's examples are trained by.
type Loss int

// The losses.
const (
	StepLabelLoss  Loss = iota // cross-entropy of the head's logit at each labelled step
	TokenLoss                  // SFT
	PreferenceLoss             // DPO, with Design.JudgeBeta
)

// Dataset is all that a trainer needs to know of a kind of reward model.
type Dataset struct {
	Info       policy.RewardInfo // to be saved with the model
	Loss       Loss
	Head       model.Head
	Examples   []Example
	Validation []Example

	// Start, if not nil, sees the weights before training. Measure sees them after.
	Start   func(ctx context.Context, weights *model.Model, microBatchTokens int) error
	Measure func(ctx context.Context, weights *model.Model, microBatchTokens int) (Report, error)
}

// Example is one term of a reward model's loss.
type Example struct {
	Rows    data.Example
	Labels  []float64 // for StepLabelLoss
	Problem data.Prompt
	Place   string
}

// Datasets encodes the rows, and returns one data set for each fold. It fills in the design's default prompts.
func (d *Design) Datasets(in TrainingInput) ([]Dataset, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	kind, _ := FindKind(d.Kind) // Check has
	if in.Base.HasRewardHead() && !kind.HasHead {
		return nil, input.Errorf("the model has a reward head, and --kind %s reads none; start from a language model", d.Kind)
	}
	return kind.datasets(d, in)
}

// parseBoth parses the rows to train on and the held-out ones.
func parseBoth[T any](in TrainingInput, parse func(data.Row) (T, error)) (training, heldOut []T, err error) {
	if training, err = lists.MapErr(in.Rows, parse); err != nil {
		return nil, nil, err
	}
	heldOut, err = lists.MapErr(in.HeldOut, parse)
	return training, heldOut, err
}

// holdOut sets a tenth of the problems aside, if there are enough.
func holdOut[T any](records []T, problem func(T) data.Prompt) (training, heldOut []T) {
	const fewestProblems, parts = 20, 10
	problems := lists.GroupBy(records, func(r T) string { return problem(r).Key() })
	if len(problems) < fewestProblems {
		return records, nil
	}
	return lists.Partition(records, func(r T) bool { return foldOf(problem(r), parts) != 0 })
}

// savedPrompt is the prompt of a base that is a reward model of this kind already, or "".
func savedPrompt(base *policy.Checkpoint, kind string) string {
	if base.Reward == nil || base.Reward.Kind != kind {
		return ""
	}
	return base.Reward.Prompt
}

// ErrOneLabel is the failure of labels that are all alike.
var ErrOneLabel = errors.New("there is nothing to learn")

func (in TrainingInput) oneLabel(labels int) error {
	return input.Errorf("%s: all %d labels to train on are the same, so %w; sample more solutions, use problems that the model sometimes solves, or lower --folds",
		in.Name, labels, ErrOneLabel)
}
