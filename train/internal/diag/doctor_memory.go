package diag

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"text/tabwriter"

	"fullstep/internal/disk"
	"fullstep/internal/progress"
	"fullstep/kernels"
	"fullstep/model"
	"fullstep/policy"
)

const gib = 1 << 30

// estimateMemory tabulates what each way of using the model would take.
func (s Doctor) estimateMemory(ctx context.Context, machine *policy.Machine) error {
	config, err := s.config(ctx)
	if err != nil {
		return err
	}
	d, err := machine.Open(ctx)
	if err != nil {
		return err
	}
	planner := model.NewMemoryPlanner(config, d)
	text := fmt.Sprintf("GiB on each of %d devices with %s free, for examples of %d tokens:\n", len(d.All()), progress.GiB(planner.Free), s.Tokens)
	text += "\tweights\ttraining state\tactivations\tin all\t\n"
	for _, use := range []struct {
		name string
		work model.Work
	}{
		{"sampling and scoring", model.Work{}},
		{"  --quantize int8", model.Work{Quantize: kernels.Int8}},
		{"  --quantize nf4", model.Work{Quantize: kernels.NF4}},
		{fmt.Sprintf("LoRA rank %d", s.LoRARank), model.Work{Trains: true, LoRARank: s.LoRARank}},
		{"  --quantize int8", model.Work{Trains: true, LoRARank: s.LoRARank, Quantize: kernels.Int8}},
		{"  --quantize nf4", model.Work{Trains: true, LoRARank: s.LoRARank, Quantize: kernels.NF4}},
		{"all weights", model.Work{Trains: true}},
		{"  in ppo and grpo", model.Work{Trains: true, Reference: true}},
	} {
		work := use.work
		work.Devices = len(d.All())
		work.Tokens = s.Tokens
		if work.Trains {
			work, _ = planner.Plan(work)
		}
		needs := config.Needs(d, work)
		verdict := "fits"
		switch {
		case needs.Total() > planner.Free:
			verdict = "does not fit"
		case work.Recompute:
			verdict = "fits, with recomputation"
		}
		text += fmt.Sprintf("%s\t%.2f\t%.2f\t%.2f\t%.2f\t%s\n", use.name, needs.Weights/gib, needs.State/gib, needs.Activations/gib, float64(needs.Total())/gib, verdict)
	}
	table := tabwriter.NewWriter(machine.Stdout, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, text+"Sampling sizes its cache by what is left.\n"); err != nil {
		return err
	}
	return table.Flush()
}

func (s Doctor) config(ctx context.Context) (model.Config, error) {
	source := policy.Source{Model: s.Model}
	if source.FromScratch() {
		return model.ReadConfig(s.Model)
	}
	if path := filepath.Join(s.Model, model.ConfigFile); disk.Exists(path) {
		return model.ReadConfig(path)
	}
	checkpoint, err := source.Resolve(ctx)
	if err != nil {
		return model.Config{}, err
	}
	return checkpoint.Config, nil
}
