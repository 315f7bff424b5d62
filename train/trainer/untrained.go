package trainer

import (
	"context"
	"path/filepath"

	"fullstep/internal/disk"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
)

// SaveUntrained leaves the model in c.Out/final as it is, but in the form that training would: with LoRA,
// an adapter that changes nothing. What loads a trained model then loads this one.
func (c Config) SaveUntrained(ctx context.Context, machine *policy.Machine) error {
	start, err := c.Resolve(ctx, Defaults{})
	if err != nil {
		return err
	}
	d, err := machine.Open(ctx)
	if err != nil {
		return err
	}
	start.Files.Quantize = machine.Quantizer()
	fingerprint, err := (&policy.Model{Checkpoint: start, Device: d}).Fingerprint(ctx)
	if err != nil {
		return err
	}
	_, release, err := workdir.Claim(ctx, c.Out, workdir.NewManifest("untrained", &c.Training, fingerprint))
	if err != nil {
		return err
	}
	defer release()
	final := filepath.Join(c.Out, stored.Final)
	if finished, err := workdir.Finished(final); finished || err != nil {
		return err
	}
	weights, err := model.Load(d, start.Files, &model.Tuning{LoRARank: *c.Training.LoRARank, LoRAAlpha: c.Training.LoRAAlpha, Seed: c.Seed})
	if err != nil {
		return err
	}
	defer weights.Close()
	return ranks.OnRankZero(func() error { return saveModel(final, start, weights) })
}

// saveModel writes weights that have not been trained here, in the form of trained ones.
func saveModel(folder string, checkpoint *policy.Checkpoint, weights *model.Model) error {
	return disk.WriteDir(folder, func(dir string) error {
		if err := weights.Save(dir); err != nil {
			return err
		}
		if err := checkpoint.Save(dir, ""); err != nil {
			return err
		}
		return disk.Seal(dir, "")
	})
}
