// Package diag has the verbs that look at the machine, the data and the program's speed: doctor, inspect and bench.
package diag

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"

	"fullstep/device"
	"fullstep/internal/progress"
	"fullstep/internal/tokenizer"
	"fullstep/kernels"
	"fullstep/policy"
)

// Doctor describes the machine, and tries the kernels on it or says what it can do with a model.
type Doctor struct {
	Model    string `placeholder:"NAME" help:"Estimate this model's memory, from its configuration alone: a hub name, a folder or a config.json."`
	Tokens   int    `min:"1" default:"1024" help:"The length of the longest example, a pair's two sides together."`
	LoRARank int    `name:"lora-rank" min:"1" default:"16" help:"The adapter's rank."`
}

// Run fails if a kernel gives a wrong result. On a GPU its trials replace the remembered ones.
func (s Doctor) Run(ctx context.Context, machine *policy.Machine) error {
	if s.Model != "" {
		return s.estimateMemory(ctx, machine)
	}
	d, err := machine.Start(ctx)
	if err != nil {
		return err
	}
	defer d.Close()
	trials, err := tryKernels(ctx, d)
	if err != nil {
		return err
	}

	var text strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-11s%s\n", label, fmt.Sprintf(format, args...))
	}
	line("built with", "%s for %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH)
	line("device", "%s", d.Hardware())
	line("memory", "%s on each of %d", progress.GiB(d.Memory()), len(d.All()))
	line("matmuls", "%s", d.MatmulPrecision())
	line("plugin", "%s", d.PluginPath())
	line("tokenizer", "%s", tokenizer.Engine)
	if len(trials) == 0 {
		line("kernels", "none for this processor and precision; XLA's own code does everything")
	}
	failed := 0
	for _, trial := range trials {
		use := "used"
		if d.IsGPU() && !trial.Won() {
			use = "not used"
		}
		line("kernel", "%-17s%-7s%-9s%s", trial.Operation, trial.Implementation, use, trial.Verdict())
		if trial.Failure != "" {
			failed++
		}
	}
	if _, err := io.WriteString(machine.Stdout, text.String()); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%d kernels failed; please report the table above. --kernels off does without all of them", failed)
}

func tryKernels(ctx context.Context, d *device.Device) ([]kernels.Trial, error) {
	sets, err := kernels.Available(d)
	if err != nil || len(sets) == 0 {
		return nil, err
	}
	trials, err := kernels.Try(ctx, d, sets[0])
	if err != nil {
		return nil, err
	}
	if d.IsGPU() {
		kernels.Adopt(d, trials)
	} else {
		d.UseKernels(sets[0])
	}
	return trials, nil
}
