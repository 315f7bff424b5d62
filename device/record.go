package device

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"fullstep/internal/plugin"
)

// OpenRecorder starts a device that acts as an H100 and computes nothing: its buffers have only
// shapes, and read as zeros. It writes each program to dir as StableHLO, for XLA's GPU compiler to
// be tried on where there is no GPU.
func OpenRecorder(ctx context.Context, dir string) (*Device, error) {
	d, err := Open(ctx, "cpu", BF16)
	if err != nil {
		return nil, err
	}
	d.gpu, d.recordDir = &plugin.GPU{Name: "recorded H100", TotalBytes: 80 << 30, FreeBytes: 80 << 30, ComputeCapability: 9}, dir
	return d, os.MkdirAll(dir, 0o755)
}

func (d *Device) records() bool { return d.recordDir != "" }

func (d *Device) record(name string, text []byte) {
	check(os.WriteFile(filepath.Join(d.recordDir, fmt.Sprintf("%02d-%s.mlir", len(d.programs), name)), text, 0o644))
}
