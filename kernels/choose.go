package kernels

import (
	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// The operations that have kernels, as device.Kernels names them.
const (
	productName         = "product"
	treeAttentionName   = "tree-attention"
	logProbsName        = "log-probs"
	decodeAttentionName = "decode-attention"
	sampleName          = "sample"
	rowwiseName         = "rowwise"
)

// Available lists the sets of kernels that can run on a device, fastest first. It may be empty.
func Available(d *device.Device) (sets []device.Kernels, err error) {
	if d.IsGPU() || d.Precision() == device.F64 {
		return nil, nil
	}
	for _, instructions := range cpu.InstructionSets(d.Precision() == device.BF16) {
		if err := cpu.Register(d.PluginPath()); err != nil {
			return nil, err
		}
		sets = append(sets, device.Kernels{productName: instructions, treeAttentionName: instructions, logProbsName: instructions,
			decodeAttentionName: instructions, sampleName: instructions, rowwiseName: instructions})
	}
	return sets, nil
}
