package policy

import (
	"context"
	"os"
	"path/filepath"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/stored"
	"fullstep/kernels"
	"fullstep/model"
)

// Export writes a policy or a reward model to a new folder, as one model that needs no peft. The weights
// are bf16, unless the machine's DType is f32.
func Export(ctx context.Context, machine *Machine, source Source, out string) error {
	if err := machine.check(); err != nil {
		return err
	}
	if machine.Quantizer() != kernels.Unquantized {
		return input.Errorf("export merges into the unquantized weights, and writes bf16 or f32; leave out --quantize")
	}
	if entries, _ := os.ReadDir(out); len(entries) > 0 {
		return input.Errorf("--out %s is not empty; name a new folder, or remove that one", out)
	}
	checkpoint, err := source.Resolve(ctx)
	if err != nil {
		return err
	}
	if err := checkpoint.Download(ctx); err != nil {
		return err
	}
	d, err := machine.Open(ctx)
	if err != nil {
		return err
	}
	dtype := checkpoints.BF16
	if machine.DType == "f32" {
		dtype = checkpoints.F32
	}
	var lost float64
	err = disk.WriteDir(out, func(dir string) (err error) {
		if lost, err = model.Export(d, checkpoint.Files, dir, dtype); err != nil {
			return err
		}
		if reference := filepath.Join(checkpoint.ownDir(), stored.Reference); checkpoint.Reward != nil && disk.Exists(reference) {
			if err := Export(ctx, machine, Source{Model: reference}, filepath.Join(dir, stored.Reference)); err != nil {
				return err
			}
		}
		return checkpoint.Save(dir, checkpoint.cardSettings())
	})
	if err != nil {
		return err
	}
	progress.Printf("export: wrote %s in %s. Pose problems to it as %q", out, dtype, checkpoint.Format.PromptTemplate)
	if lost > 0 {
		progress.Printf("export: rounding to %s moved the weights by %.0f%% of the size of the adapter's update; --dtype f32 avoids that", dtype, 100*lost)
	}
	return nil
}
