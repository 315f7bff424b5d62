package device

import (
	"cmp"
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
// dir/runs.txt is the same, with each program's file in place of its name.
func OpenRecorder(ctx context.Context, dir string, count int) (*Device, error) {
	return Choice{Count: count}.OpenRecorder(ctx, dir, BF16)
}

// OpenRecorder is the function of that name, at any precision.
func (c Choice) OpenRecorder(ctx context.Context, dir string, precision Precision) (*Device, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	d, err := Choice{Kind: "cpu", Count: c.Count, Memory: cmp.Or(c.Memory, 72<<30)}.Open(ctx, precision)
	if err != nil {
		return nil, err
	}
	d.gpu = &plugin.GPU{Name: "recorded H100", TotalBytes: 80 << 30, FreeBytes: 80 << 30, ComputeCapability: 9}
	d.recorder = &recorder{dir: dir}
	return d, nil
}

type recorder struct {
	sync.Mutex
	dir         string
	programs    int
	trace, runs []byte
}

// program writes a program's file, and returns its name.
func (r *recorder) program(name string, text []byte) (file string) {
	r.Lock()
	defer r.Unlock()
	r.programs++
	file = fmt.Sprintf("%02d-%s.mlir", r.programs, name)
	check(os.WriteFile(filepath.Join(r.dir, file), text, 0o644))
	return file
}

func (r *recorder) run(name, file string) {
	r.Lock()
	defer r.Unlock()
	r.trace = append(r.trace, name+"\n"...)
	r.runs = append(r.runs, file+"\n"...)
}

func (r *recorder) close() {
	check(os.WriteFile(filepath.Join(r.dir, "trace.txt"), r.trace, 0o644))
	check(os.WriteFile(filepath.Join(r.dir, "runs.txt"), r.runs, 0o644))
}
