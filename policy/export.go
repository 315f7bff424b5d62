package policy

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/kernels"
	"fullstep/model"
)

// ExportOptions says how a model is written for others to serve.
type ExportOptions struct {
	Format        string `enum:"safetensors,gguf" default:"safetensors" help:"safetensors is for transformers and vLLM; gguf is for llama.cpp, and comes with a Modelfile for Ollama."`
	Precision     string `enum:"auto,f32,bf16,f16,q8_0" default:"auto" help:"The weights' type: bf16 or f32 for safetensors, and q8_0, f16 or f32 for gguf. auto follows --dtype if that is set, and else takes the smallest type that keeps what training changed."`
	BuiltInPrompt bool   `negatable:"" default:"true" help:"Build the wording that solve gives a question into the chat template, so that clients can send plain questions. A model that was trained only on conversations gets none."`
}

// DefaultExportOptions returns the command's defaults.
func DefaultExportOptions() ExportOptions { return settings.Default[ExportOptions]() }

// Export writes a policy or a reward model to a new folder, as one model that needs no peft, with the default options.
func Export(ctx context.Context, machine *Machine, source Source, out string) error {
	return DefaultExportOptions().Export(ctx, machine, source, out)
}

// Export writes a policy or a reward model to a new folder, with its adapter merged in.
func (o ExportOptions) Export(ctx context.Context, machine *Machine, source Source, out string) error {
	if err := o.check(machine, out); err != nil {
		return err
	}
	precisions, err := o.precisions(machine)
	if err != nil {
		return err
	}
	checkpoint, err := source.Resolve(ctx)
	if err != nil {
		return err
	}
	takesQuestions := !checkpoint.IsRewardModel() && (!checkpoint.Conversational || source.PromptTemplate != "" || source.System != "")
	if o.BuiltInPrompt && takesQuestions {
		checkpoint.Encoder = checkpoint.Encoder.WithBuiltInPrompt()
	}
	write := checkpoint.writeSafetensors
	if o.Format == "gguf" {
		if write, err = checkpoint.ggufWriter(); err != nil {
			return err
		}
	}
	if err := checkpoint.Download(ctx); err != nil {
		return err
	}
	exact := *machine // bf16 matmuls would hide the rounding that is to be measured
	exact.DType = "f32"
	exact.opened = nil
	defer exact.Close()
	d, err := exact.Open(ctx)
	if err != nil {
		return err
	}
	chosen, err := checkpoint.choosePrecision(ctx, d, precisions)
	if err != nil {
		return err
	}
	err = disk.WriteDir(out, func(dir string) error {
		if reference := filepath.Join(checkpoint.ownDir(), stored.Reference); checkpoint.Reward != nil && disk.Exists(reference) {
			alike := ExportOptions{Format: o.Format, Precision: chosen.name}
			if err := alike.Export(ctx, machine, Source{Model: reference}, filepath.Join(dir, stored.Reference)); err != nil {
				return err
			}
		}
		return write(d, dir, chosen)
	})
	if err != nil {
		return err
	}
	progress.Printf("export: wrote %s in %s", out, chosen.name)
	switch {
	case !takesQuestions || checkpoint.Format.PromptTemplate == data.BarePromptTemplate:
	case o.BuiltInPrompt:
		progress.Printf("export: send it plain questions; its chat template words each one as %q. --no-built-in-prompt leaves that out", checkpoint.Format.PromptTemplate)
	default:
		progress.Printf("export: word questions for it as %q", checkpoint.Format.PromptTemplate)
	}
	return nil
}

func (o ExportOptions) check(machine *Machine, out string) error {
	if err := cmp.Or(machine.check(), settings.Check(&o)); err != nil {
		return err
	}
	if machine.Quantizer() != kernels.Unquantized {
		return input.Errorf("export merges into the unquantized weights; leave out --quantize, and for 8 bits pass --format gguf --precision q8_0")
	}
	if entries, _ := os.ReadDir(out); len(entries) > 0 {
		return input.Errorf("--out %s is not empty; name a new folder, or remove that one", out)
	}
	return nil
}

func (c *Checkpoint) writeSafetensors(d *device.Device, dir string, p precision) error {
	lost, err := model.Export(d, c.Files, dir, p.dtype)
	if err != nil {
		return err
	}
	if lost > 0 && !c.canMeasureRounding(d) {
		progress.Printf("export: rounding to %s moved the weights by %.0f%% of the size of the adapter's update; --precision f32 avoids that", p.name, 100*lost)
	}
	return c.Save(dir, "")
}
