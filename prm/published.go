package prm

// Reward models that others trained. Each is read as its publisher's code reads it; package data has the layouts.

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/model"
	"fullstep/policy"
)

// publishedReader reads a logit where a layout says that each step ends.
type publishedReader struct {
	layout     func(prompt data.Prompt, steps []string) (data.Sequence, error)
	isOutcome  bool
	usesMarker bool
}

func (r publishedReader) encode(sample data.Sample) (data.Sequence, error) {
	sequence, err := r.layout(sample.Prompt, sample.Response.Steps)
	if err != nil {
		return sequence, sample.Row.Errorf("%w", err)
	}
	return sequence, nil
}

func (publishedReader) score(ctx context.Context, run inference, samples []data.Sample, encoded []data.Example) ([][]float64, error) {
	return headReader{}.score(ctx, run, samples, encoded)
}

// openPublished gives nil for a model that was trained here. It may set the checkpoint's Signs.
func (s Source) openPublished(c *policy.Checkpoint) (reader *publishedReader, err error) {
	e := c.Encoder
	switch {
	case s.RewardFormat == "plus-minus":
		c.Files.Signs, err = e.Signs()
		return withMarker(e.EncodeTagged, cmp.Or(s.StepMarker, data.StepTag)), err
	case s.RewardFormat == "plus-minus-chat":
		c.Files.Signs, err = e.ReplySigns()
		return &publishedReader{layout: e.EncodeTurns}, err
	case c.Config.IsTokenClassifier():
		return withMarker(e.EncodeSeparated, cmp.Or(s.StepMarker, "\n")), nil
	case !c.Config.HasOwnHead():
		return nil, nil
	case slices.ContainsFunc(c.Config.Architectures, func(name string) bool { return strings.HasSuffix(name, "ForProcessRewardModel") }):
		marker := cmp.Or(s.StepMarker, data.QwenStepMarker)
		layout := func(prompt data.Prompt, steps []string) (data.Sequence, error) {
			return e.EncodeMarked(prompt, steps, marker)
		}
		return &publishedReader{layout: layout, usesMarker: true}, nil
	}
	if found, err := hasValueHead(c.Files.Dir); found || err != nil {
		return withMarker(e.EncodeLines, cmp.Or(s.StepMarker, "\n")), err
	}
	return outcomeClassifier(c)
}

func withMarker(layout func(data.Prompt, []string, string) data.Sequence, marker string) *publishedReader {
	return &publishedReader{usesMarker: true, layout: func(prompt data.Prompt, steps []string) (data.Sequence, error) {
		return layout(prompt, steps, marker), nil
	}}
}

// hasValueHead tells Skywork's step models from outcome models, whose configurations may name the same architecture.
func hasValueHead(dir string) (bool, error) {
	weights, err := checkpoints.Open(dir)
	if err != nil {
		return false, err
	}
	_, found := weights.Shape("v_head.summary.weight")
	return found, weights.Close()
}

// outcomeClassifier is read once, as transformers reads it: at a conversation's last token that is not padding.
func outcomeClassifier(c *policy.Checkpoint) (*publishedReader, error) {
	type padding struct {
		ID *int32 `json:"pad_token_id"`
	}
	var config struct {
		padding
		Text padding `json:"text_config"`
	}
	if err := disk.ReadJSON(filepath.Join(c.Files.Dir, model.ConfigFile), &config); err != nil {
		return nil, err
	}
	paddingID := *cmp.Or(config.Text.ID, config.ID, new(int32(-1)))
	return &publishedReader{isOutcome: true, layout: func(prompt data.Prompt, steps []string) (data.Sequence, error) {
		sequence, err := c.Encoder.EncodeExchange(prompt, steps)
		end := len(sequence.IDs)
		for end > 1 && sequence.IDs[end-1] == paddingID {
			end--
		}
		sequence.StepEnds = slices.Repeat([]int{end}, len(steps))
		return sequence, err
	}}, nil
}
