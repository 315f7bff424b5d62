package model

import (
	"cmp"
	"fmt"
	"strings"

	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/kernels"
)

// DefaultLoRARank is the rank of a new adapter.
const DefaultLoRARank = 16

// smallestTree is the size of micro-batch below which matmuls are too small to be efficient.
const smallestTree = 256

// MemoryPlanner fits work with a model into the bytes that each device has free.
type MemoryPlanner struct {
	Config Config
	Device *device.Device
	Free   int64

	// What the user has fixed. The zero values leave the choice to the planner.
	Recompute        string // "on", "off" or "auto"
	MicroBatchTokens int
}

// NewMemoryPlanner plans with the memory that is free now.
func NewMemoryPlanner(config Config, d *device.Device) MemoryPlanner {
	return MemoryPlanner{Config: config, Device: d, Free: d.FreeMemory()}
}

// Needs is the bytes that the work takes on each device.
func (p MemoryPlanner) Needs(w Work) int64 { return p.Config.Needs(p.Device, w).Total() }

// Plan returns the fastest way to train on examples of up to w.Tokens that leaves some room to spare,
// or else the smallest way.
func (p MemoryPlanner) Plan(w Work) (planned Work, microBatchTokens int) {
	const usableShare = 0.85
	recomputations := []bool{false, true}
	switch p.Recompute {
	case "on":
		recomputations = []bool{true}
	case "off":
		recomputations = []bool{false}
	}
	usual := MicroBatchTokens(p.Device)
	planned = w
	for i, recompute := range recomputations {
		// Running every layer twice costs more than halving the micro-batch once, and less than halving it again.
		smallest := usual / 2
		if i == len(recomputations)-1 {
			smallest = min(smallest, smallestTree)
		}
		for size := usual; size >= smallest; size /= 2 {
			microBatchTokens = cmp.Or(p.MicroBatchTokens, size)
			planned.Recompute = recompute
			planned.Tokens = max(w.Tokens, microBatchTokens)
			if float64(p.Needs(planned)) <= usableShare*float64(p.Free) {
				return planned, microBatchTokens
			}
		}
	}
	return planned, microBatchTokens
}

// planned is the bytes that the work takes when it is done as planned.
func (p MemoryPlanner) planned(w Work) int64 {
	if w.Trains {
		w, _ = p.Plan(w)
	} else {
		w.Tokens = max(w.Tokens, smallestTree)
	}
	return p.Needs(w)
}

// Check refuses work that cannot fit, and names each setting with which it would.
func (p MemoryPlanner) Check(name string, w Work) error {
	if p.planned(w) <= p.Free {
		return nil
	}
	advice := "No one setting makes it fit; use a smaller model, or a device with more memory"
	if remedies := p.remedies(w); remedies != nil {
		advice = "It would fit with " + strings.Join(remedies, ", or ")
	}
	return input.Errorf("%s needs about %s on each device, and %s is free. %s. --memory overrides what is taken to be free",
		name, progress.GiB(p.planned(w)), progress.GiB(p.Free), advice)
}

// remedies lists, for each setting, the mildest change that makes the work fit.
func (p MemoryPlanner) remedies(w Work) (remedies []string) {
	fits := func(flags string, planner MemoryPlanner, changed Work) bool {
		needs := planner.planned(changed)
		if needs > p.Free {
			return false
		}
		remedies = append(remedies, fmt.Sprintf("%s (%s)", flags, progress.GiB(needs)))
		return true
	}

	recomputing := p
	recomputing.Recompute = "on"
	fits("--recompute on", recomputing, w)

	unfixed := p
	unfixed.MicroBatchTokens = 0
	fits("no --micro-batch-tokens", unfixed, w)

	shorter := w
	for shorter.Tokens /= 2; w.Trains && shorter.Tokens >= smallestTree; shorter.Tokens /= 2 {
		if fits(fmt.Sprintf("--max-length %d", shorter.Tokens/2), p, shorter) { // a pair has two sides
			break
		}
	}

	lighter := w
	adapterFlag := ""
	if w.Trains && w.LoRARank == 0 {
		const mostDevices = 16
		wider := w
		for wider.Devices = 2 * max(1, w.Devices); p.Device.IsGPU() && wider.Devices <= mostDevices; wider.Devices *= 2 {
			if fits(fmt.Sprintf("--devices %d", wider.Devices), p, wider) {
				break
			}
		}
		lighter.LoRARank = DefaultLoRARank
		lighter.Beside = 0 // adapters share their base
		lighter.Quantize = kernels.Unquantized
		adapterFlag = fmt.Sprintf("--lora-rank %d ", DefaultLoRARank)
		if fits(strings.TrimSpace(adapterFlag), p, lighter) {
			return remedies
		}
	}
	for _, quantizer := range []kernels.Quantizer{kernels.Int8, kernels.NF4} {
		lighter.Quantize = quantizer
		if fits(adapterFlag+"--quantize "+string(quantizer), p, lighter) {
			break
		}
	}
	return remedies
}
