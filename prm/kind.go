package prm

import (
	"context"

	"fullstep/data"
	"fullstep/internal/settings"
	"fullstep/model"
	"fullstep/policy"
)

// Kind is a kind of reward model: one choice of --kind. Each is defined in a file kind_NAME.go, which
// has both how it is trained and how it is read.
type Kind struct {
	Name string
	Help string // a phrase for --help

	ScoresSteps  bool // it can score an unfinished solution
	Compares     bool // it is a Comparer, and no Scorer
	HasHead      bool // it reads a scalar head
	HasReference bool // it is read beside the model that it started from

	datasets  func(design *Design, in TrainingInput) ([]Dataset, error)
	newReader func(checkpoint *policy.Checkpoint) reader
}

// Kinds lists the kinds of reward model. The first is the default.
func Kinds() []Kind {
	return []Kind{stepKind(), outcomeKind(), pairwiseKind(), generativeKind(), implicitKind()}
}

// FindKind looks a kind up by its name. "auto" is the default one.
func FindKind(name string) (Kind, error) {
	if name == "auto" {
		return Kinds()[0], nil
	}
	return settings.Find("kind", name, Kinds(), func(k Kind) string { return k.Name })
}

// reader turns samples into one model's input, and its output into rewards.
type reader interface {
	// encode gives the longest input that the sample needs.
	encode(sample data.Sample) (data.Sequence, error)

	// score takes samples that fit the context, each with what encode gave.
	score(ctx context.Context, run inference, samples []data.Sample, encoded []data.Example) ([][]float64, error)
}

// inference is loaded weights, and how to run examples through them.
type inference struct {
	weights          *model.Model
	reference        *model.Model // nil unless the kind has one
	microBatchTokens int
	onDone           func(count int) // may be nil
}

func (run inference) evaluate(ctx context.Context, examples []data.Example) ([][]model.Output, error) {
	return run.weights.EvaluateAll(ctx, examples, run.microBatchTokens, run.onDone)
}
