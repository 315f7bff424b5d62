package device

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"fullstep/internal/plugin"
)

// OpenRecorder starts devices that act as H100s and compute nothing: their buffers have only
// shapes, and read as zeros. It writes each program to dir as StableHLO, for XLA's GPU compiler to
// be tried on where there is no GPU, and a line to dir/trace.txt for each run and each fetch.
func OpenRecorder(ctx context.Context, dir string, count int) (*Device, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	d, err := Choice{Kind: "cpu", Count: count, Memory: 72 << 30}.Open(ctx, BF16)
	if err != nil {
		return nil, err
	}
	d.gpu = &plugin.GPU{Name: "recorded H100", TotalBytes: 80 << 30, FreeBytes: 80 << 30, ComputeCapability: 9}
	d.recorder = &recorder{dir: dir}
	return d, nil
}

type recorder struct {
	dir      string
	programs int
	trace    []byte
	tracing  sync.Mutex
}

func (r *recorder) program(name string, text []byte) {
	r.programs++
	check(os.WriteFile(filepath.Join(r.dir, fmt.Sprintf("%02d-%s.mlir", r.programs, name)), text, 0o644))
}

func (r *recorder) event(name string) {
	r.tracing.Lock()
	defer r.tracing.Unlock()
	r.trace = append(r.trace, name+"\n"...)
}

func (r *recorder) close() { check(os.WriteFile(filepath.Join(r.dir, "trace.txt"), r.trace, 0o644)) }
