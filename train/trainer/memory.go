package trainer

import (
	"cmp"
	"context"

	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/kernels"
	"fullstep/model"
	"fullstep/policy"
)

// Memory is what a job holds on the device besides the model in training and its examples.
type Memory struct {
	Reference   bool               // a frozen copy of the policy
	Auxiliary   bool               // another copy, which is trained too
	RewardModel *policy.Checkpoint // may be nil
	Teacher     *policy.Checkpoint // likewise
	NewTokens   int                // the most that sampling adds to an example
}

func (t Training) planner(start *policy.Checkpoint, d *device.Device) model.MemoryPlanner {
	planner := model.NewMemoryPlanner(start.Config, d)
	planner.Recompute = t.Recompute
	planner.MicroBatchTokens = t.MicroBatchTokens
	return planner
}

// work describes training with these settings, on examples of up to so many tokens.
func (t Training) work(d *device.Device, start *policy.Checkpoint, tokens int, extra Memory) (model.Work, error) {
	w := model.Work{
		Quantize:  start.Files.Quantize,
		Devices:   len(d.All()),
		Trains:    true,
		LoRARank:  model.DefaultLoRARank,
		Reference: extra.Reference,
		Tokens:    tokens + extra.NewTokens,
	}
	if t.LoRARank != nil {
		w.LoRARank = *t.LoRARank
	}
	if w.LoRARank == 0 && w.Quantize != kernels.Unquantized {
		return w, input.Errorf("--quantize is for frozen weights, and all weights are to be trained; leave it out, or train an adapter on a model that has weights")
	}
	// Adapters on one base share its weights.
	for _, other := range []*policy.Checkpoint{extra.RewardModel, extra.Teacher} {
		if other != nil && (w.LoRARank == 0 || other.Files.Dir != start.Files.Dir) {
			w.Beside += other.Config.Needs(d, model.Work{Quantize: w.Quantize}).Weights
		}
	}
	if extra.Auxiliary {
		w.Beside += start.Config.Needs(d, model.Work{Devices: w.Devices, Trains: true, LoRARank: w.LoRARank}).State
	}
	return w, nil
}

// CheckFit refuses, before any weights are fetched, a model that could not be trained on examples of so
// many tokens. On-policy training also holds a reference and a reward model.
func (t Training) CheckFit(ctx context.Context, machine *policy.Machine, source policy.Source, tokens int, onPolicy bool) error {
	d, err := machine.Open(ctx)
	if err != nil || source.FromScratch() {
		return err
	}
	start, err := source.Resolve(ctx)
	if err != nil {
		return err
	}
	start.Files.Quantize = machine.Quantizer()
	var extra Memory
	if onPolicy {
		extra = Memory{Reference: true, RewardModel: start}
	}
	work, err := t.work(d, start, min(tokens, cmp.Or(2*t.MaxLength, tokens)), extra)
	if err != nil {
		return err
	}
	return t.planner(start, d).Check("training "+start.Files.Name, work)
}
