package policy

// Rounding merged weights can undo a small update, so an export's precision is chosen by what it does to log-probabilities.

import (
	"context"
	"math"
	"slices"
	"strings"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/gguf"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/stats"
	"fullstep/model"
)

// precision is a type for an export's weights. It has the field for its format.
type precision struct {
	name     string
	dtype    checkpoints.DType
	ggufType gguf.Type
}

// precisionsOf has each format's, the smallest first.
var precisionsOf = map[string][]precision{
	"safetensors": {{name: "bf16", dtype: checkpoints.BF16}, {name: "f32", dtype: checkpoints.F32}},
	"gguf":        {{name: "q8_0", ggufType: gguf.Q8}, {name: "f16", ggufType: gguf.F16}, {name: "f32", ggufType: gguf.F32}},
}

// precisions lists those that the options leave to choose from.
func (o ExportOptions) precisions(machine *Machine) ([]precision, error) {
	all := precisionsOf[o.Format]
	flag, wanted := "--precision", o.Precision
	if wanted == "auto" {
		flag, wanted = "--dtype", machine.DType
	}
	if wanted == "auto" || wanted == string(device.Int16) { // no format stores int16
		return all, nil
	}
	if named := lists.Filter(all, func(p precision) bool { return p.name == wanted }); len(named) > 0 {
		return named, nil
	}
	names := lists.Map(all, func(p precision) string { return p.name })
	return nil, input.Errorf("%s is %s, which --format %s is not written in; pass --precision with one of %s", flag, wanted, o.Format, strings.Join(names, ", "))
}

func (p precision) round(t checkpoints.Tensor) checkpoints.Tensor {
	if p.dtype != "" {
		return t.To(p.dtype)
	}
	values := t.Float32s()
	p.ggufType.For(t.Shape).Round(values)
	return checkpoints.FromFloat32s(values, t.Shape...)
}

// What rounding may do to a token's log-probability, on average.
const (
	shareOfEffect = 0.1  // of what the adapter does to it
	negligible    = 0.01 // for a model without an adapter
)

var probeQuestions = []string{
	"What is 17 + 25?",
	"Ana buys 3 pens at $4 each. What does she pay?",
	"How many minutes are in 2.5 hours?",
	"Why is the sky blue?",
}

func (c *Checkpoint) canMeasureRounding(d *device.Device) bool {
	return !c.IsRewardModel() && model.NewMemoryPlanner(c.Config, d).Check(c.Files.Name, model.Work{}) == nil
}

// choosePrecision takes the first that keeps what training changed, or else the last. It takes the first if it cannot tell.
func (c *Checkpoint) choosePrecision(ctx context.Context, d *device.Device, precisions []precision) (chosen precision, err error) {
	if precisions[0].name == "f32" || !c.canMeasureRounding(d) {
		return precisions[0], nil
	}
	probe, err := c.newProbe(ctx, d)
	if err != nil || probe.sequences == nil {
		return precisions[0], err
	}
	allowed := negligible
	if c.Files.Adapter != "" {
		base := c.Files
		base.Adapter = ""
		effect, err := probe.change(model.Load(d, base, nil))
		if err != nil {
			return chosen, err
		}
		progress.Printf("export: the adapter changes a token's log-probability by %.3g on average", effect)
		if effect > 0 {
			allowed = shareOfEffect * effect
		}
	}
	for _, chosen = range precisions {
		if chosen.name == "f32" {
			return chosen, nil
		}
		change, err := probe.change(model.LoadExported(d, c.Files, chosen.round))
		if err != nil {
			return chosen, err
		}
		progress.Printf("export: rounding to %s changes a token's log-probability by %.3g on average", chosen.name, change)
		if change <= allowed {
			return chosen, nil
		}
	}
	progress.Warnf("%s may lose some of what training changed; leave out --precision and --dtype to have a type chosen", chosen.name)
	return chosen, nil
}

// probe is a few of a model's own samples, with its log-probabilities of them.
type probe struct {
	sequences []data.Sequence
	logProbs  []float64
}

func (c *Checkpoint) newProbe(ctx context.Context, d *device.Device) (p probe, err error) {
	trained := &Model{Checkpoint: c, Device: d}
	defer trained.Close()
	turns := lists.Map(probeQuestions, func(question string) Turn { return Turn{Prompt: data.Prompt{Question: question}} })
	samples, err := trained.Policy().Reply(ctx, turns, Decoding{MaxNewTokens: 48, Temperature: 1})
	if err != nil {
		return p, err
	}
	for _, sample := range samples {
		if tokens := sample.Tokens; tokens.Count > 0 {
			p.sequences = append(p.sequences, data.Sequence{IDs: slices.Concat(tokens.Prompt, tokens.Response), Start: len(tokens.Prompt)})
		}
	}
	if p.sequences != nil {
		p.logProbs, err = p.under(trained.loaded)
	}
	return p, err
}

func (p probe) under(weights *model.Model) (logProbs []float64, err error) {
	outputs, err := weights.Evaluate(p.sequences)
	for _, output := range outputs {
		logProbs = append(logProbs, output.LogProbs...)
	}
	return logProbs, err
}

// change is the mean distance of another model's log-probabilities from the probe's. It closes that model.
func (p probe) change(other *model.Model, loadErr error) (float64, error) {
	if loadErr != nil {
		return 0, loadErr
	}
	defer other.Close()
	distances, err := p.under(other)
	for i := range distances {
		distances[i] = math.Abs(distances[i] - p.logProbs[i])
	}
	return stats.Mean(distances), err
}
