package model

import (
	"cmp"

	"fullstep/device"
)

// batchSize is the sizes of a sampler's arrays. Each one that differs is another program to compile.
type batchSize struct {
	rows, slots, lanes     int
	promptColumns, columns int
	samplesPerRow          int // at most; see branch
}

// On a GPU, a step of few rows takes as long as reading the weights does.
const (
	fewGPURows  = 64
	freeGPURows = 256 // about as many as that time hides
	mostGPURows = 2048
)

func (m *Model) sizeBatch(prompts []*prompt, settings Generation, samplers int, free int64) (size batchSize) {
	d := m.device
	total, longest := 0, 0
	for _, p := range prompts {
		samples := p.Samples - p.started
		total += samples
		longest = max(longest, len(p.Prompt))
		size.lanes = max(size.lanes, samples)
	}
	if d.IsGPU() {
		return m.sizeGPUBatch(total, longest, size.lanes, settings, free)
	}
	size.promptColumns = bucket(d, min(powerOfTwo(longest), (longest+127)&^127))
	mostRows := 64
	if d.MatmulPrecision() == device.Int16 { // whose matmuls need more rows to outlast the reading of their weights
		mostRows = 128
	}
	fitting := m.fittingRows(mostRows, size.promptColumns+bucket(d, settings.MaxNewTokens), free)
	size.rows = max(1, cmp.Or(settings.Rows, fitting)/samplers)
	for size.rows/2 >= total {
		size.rows /= 2
	}
	size.lanes = min(size.lanes, size.rows)
	size.samplesPerRow = 1
	if m.isBatchInvariant() && total > size.rows {
		size.samplesPerRow = min(powerOfTwo(size.lanes), mostSamplesPerRow)
	}
	switch {
	case compilesEveryOperation(d):
		size.slots = size.spareSlots(2)
	case size.lanes == 1: // some prompts wait in the cache, so that they are prefilled many at a time
		size.slots = size.rows + size.rows/2
	case size.samplesPerRow > 1: // each row may hold all of a prompt's samples
		size.slots = size.rows
	default:
		size.slots = size.spareSlots(3) // the kernel pays nothing for an idle slot
	}
	size.slots = min(size.slots, len(prompts))
	const firstColumns = 128 // most samples end long before the limit
	size.columns = bucket(d, min(settings.MaxNewTokens, firstColumns))
	return size
}

// sizeGPUBatch rounds every size up to one of a few, and its cache never grows, because a GPU compiles slowly.
func (m *Model) sizeGPUBatch(samples, longestPrompt, lanes int, settings Generation, free int64) (size batchSize) {
	size.promptColumns = bucket(m.device, powerOfTwo(longestPrompt))
	size.columns = bucket(m.device, settings.MaxNewTokens)
	size.rows = cmp.Or(settings.Rows, m.fittingRows(mostGPURows, size.promptColumns+size.columns, free))
	if samples <= fewGPURows {
		size.rows = min(size.rows, fewGPURows)
	} else {
		size.rows = min(size.rows, max(freeGPURows, powerOfTwo(samples)))
	}
	size.lanes = min(powerOfTwo(lanes), size.rows)
	size.slots = size.spareSlots(2)
	size.samplesPerRow = 1
	return size
}

// spareSlots is a multiple of the slots that full rows need, since a prompt holds its slot until its slowest sample ends.
func (size batchSize) spareSlots(multiple int) int {
	return min(size.rows, multiple*((size.rows+size.lanes-1)/size.lanes))
}

// fittingRows halves a number of rows until their KV cache, at columns tokens a row, fits in half of the free bytes.
func (m *Model) fittingRows(rows, columns int, free int64) int {
	perRow := m.bytesPerRow(columns)
	for rows > 1 && int64(rows)*perRow > free/2 {
		rows /= 2
	}
	return rows
}

// fewestRows is the batch size to shrink to. A CPU's is a multiple of the kernels' SIMD width.
func (s *sampler) fewestRows(live int) int {
	const lanes = 16
	switch {
	case s.device.IsGPU():
		if quarter := max(freeGPURows, len(s.rows)/4); live <= quarter {
			return quarter
		}
		return len(s.rows)
	case compilesEveryOperation(s.device) || live > 4*lanes:
		return max(lanes, powerOfTwo(live))
	}
	return (live + lanes - 1) / lanes * lanes
}
