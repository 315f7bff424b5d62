package kernels

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"

	"fullstep/device"
	"fullstep/internal/disk"
	"fullstep/internal/plugin"
	"fullstep/internal/progress"
	"fullstep/kernels/internal/cpu"
	"fullstep/kernels/internal/cuda"
)

// The operations that have kernels, as device.Kernels names them.
const (
	matmulName          = "product"
	treeAttentionName   = "tree-attention"
	logProbsName        = "log-probs"
	decodeAttentionName = "decode-attention"
	sampleName          = "sample"
	rowwiseName         = "rowwise"
	deltaNetName        = "delta-net"
)

// kernelSet names one implementation for the four operations that every one has, and for the given ones.
func kernelSet(implementation string, operations ...string) device.Kernels {
	set := device.Kernels{}
	for _, operation := range append(operations, treeAttentionName, logProbsName, decodeAttentionName, sampleName) {
		set[operation] = implementation
	}
	return set
}

// Available lists the sets of kernels that can run on a device, fastest first. It may be empty.
func Available(d *device.Device) (sets []device.Kernels, err error) {
	if d.IsGPU() && d.HasBF16() && d.Precision() == device.BF16 {
		return []device.Kernels{kernelSet(onGPU)}, nil
	}
	if d.IsGPU() || d.Precision() == device.F64 {
		return nil, nil
	}
	for _, instructions := range cpu.InstructionSets(arithmeticOf(d)) {
		if err := cpu.Register(d.PluginPath()); err != nil {
			return nil, err
		}
		sets = append(sets, kernelSet(instructions, matmulName, rowwiseName, deltaNetName))
	}
	return sets, nil
}

// Choose makes a device use its best kernels. On a GPU those are the ones that agree with XLA's own code
// and beat it in a [Trial]. The trials run on first use and are saved, so that a resumed run makes the same choice.
func Choose(ctx context.Context, d *device.Device) error {
	sets, err := Available(d)
	if err != nil {
		progress.Warnf("running without kernels, which is slower: %v", err)
	}
	if len(sets) == 0 {
		return nil
	}
	if !d.IsGPU() {
		d.UseKernels(sets[0])
		return nil
	}
	return chooseByTrial(ctx, d, sets[0])
}

func chooseByTrial(ctx context.Context, d *device.Device, candidates device.Kernels) error {
	var trials []Trial
	path, err := trialsFile(d)
	if err != nil || disk.ReadJSON(path, &trials) != nil {
		progress.Printf("kernels: checking and timing each against XLA's own code, once for this GPU")
		if trials, err = Try(ctx, d, candidates); err != nil {
			return err
		}
		for _, trial := range trials {
			progress.Printf("kernels: %s: %s", trial.Operation, trial.Verdict())
		}
	}
	Adopt(d, trials)
	return nil
}

// Adopt makes a device use the kernels that won, and remembers the trials for its later uses.
func Adopt(d *device.Device, trials []Trial) {
	winners := device.Kernels{}
	for _, trial := range trials {
		if trial.Won() {
			winners[trial.Operation] = trial.Implementation
		}
	}
	d.UseKernels(winners)
	path, err := trialsFile(d)
	if err == nil {
		err = disk.WriteJSON(path, trials)
	}
	if err != nil {
		progress.Warnf("the kernels' trials cannot be saved, and will be held again: %v", err)
	}
}

// trialsFile is named for all that a verdict depends on, so it needs no format version.
func trialsFile(d *device.Device) (string, error) {
	dir, err := plugin.CacheDir()
	key := sha256.Sum256(fmt.Append(nil, d.Hardware(), d.Precision(), d.PluginPath(), cuda.Digest()))
	return filepath.Join(dir, fmt.Sprintf("kernels-%.8x.json", key)), err
}
