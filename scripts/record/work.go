package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/disk"
	"fullstep/kernels"
	"fullstep/loss"
	"fullstep/model"
	"fullstep/train/loop"
)

type work func(context.Context, job) error

type job struct {
	model        *model.Model
	units        int // trees to train on, or steps to decode
	scratch, out string
}

// row has a prompt of 256 tokens. Two of them make a tree of nearly 4,096.
func row(prompt, response int32) data.Sequence {
	return data.Sequence{IDs: slices.Concat(slices.Repeat([]int32{prompt}, 256), slices.Repeat([]int32{response}, 1900)), Start: 256, StepEnds: []int{2156}}
}

// trainOn takes one step of the optimizer on all the job's trees.
func trainOn(objective loop.Objective) work {
	return func(ctx context.Context, j job) error {
		var pairs []loop.Example
		for prompt := range int32(j.units) {
			pairs = append(pairs, loop.NewExample(data.Example{row(prompt, 1), row(prompt, 2)}, ""))
		}
		settings := loop.Settings{Epochs: 1, BatchSize: j.units, MicroBatchTokens: model.MicroBatchTokens(j.model.Device()), LoggingSteps: 1}
		if err := loop.SetReference(ctx, j.model, pairs, settings.MicroBatchTokens); err != nil {
			return err
		}
		run, err := os.MkdirTemp(j.scratch, "run")
		if err != nil {
			return err
		}
		return loop.Train(ctx, j.model, objective, pairs, settings, run)
	}
}

var dpo = trainOn(loop.Preference{Beta: 0.1, NLLWeight: 1, Weighting: loss.Scaled}.Objective())

// decode has 256 rows.
func decode(ctx context.Context, j job) error {
	_, err := j.model.Generate(ctx, slices.Repeat([]model.Request{{Prompt: row(0, 0).IDs[:256], Samples: 16}}, 16), model.Generation{
		Sampling: kernels.Sampling{Temperature: 0.8, TopK: 50, TopP: 0.95}, MaxNewTokens: 512,
		Stop: func(ids []int32) bool { return len(ids) == 2+j.units }})
	return err
}

func trainAndDecode(ctx context.Context, j job) error {
	if err := dpo(ctx, j); err != nil {
		return err
	}
	return decode(ctx, j)
}

func tryKernels(ctx context.Context, j job) error {
	_, err := kernels.Try(ctx, j.model.Device(), j.model.Device().Kernels())
	return err
}

// perUnit runs work once to build its programs, and then on few units and on many, with a program named "mark"
// before each. The difference between those two is the cost of the extra units, without what is done once.
func perUnit(do work) work {
	const few, many = 2, 202
	return func(ctx context.Context, j job) error {
		var took []time.Duration
		for _, j.units = range []int{few, few, many} {
			mark(j.model.Device())
			started := time.Now()
			if err := do(ctx, j); err != nil {
				return err
			}
			took = append(took, time.Since(started))
		}
		return disk.WriteJSON(filepath.Join(j.out, "host.json"), struct {
			Units   int     `json:"units"`
			Seconds float64 `json:"seconds"`
		}{many - few, (took[2] - took[1]).Seconds()})
	}
}

func mark(d *device.Device) {
	zero := d.Ints([]int32{0})
	device.Free(d.Run(device.Name{Program: "mark"}, []*device.Buffer{zero}, func(in []*graph.Node) []*graph.Node { return in })[0], zero)
}
