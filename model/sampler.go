package model

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
)

// sampler decides which sample sits in which row, and which prompt in which slot of the cache.
type sampler struct {
	*Model
	settings Generation
	waiting  []*prompt // for a slot
	slots    []*prompt // nil where free
	rows     []*sample // nil where free
	lanes    int       // the most rows that can share a prompt
	cache    cache
}

type prompt struct {
	Request
	results        []Completion // of all its samples, whichever sampler generates them
	started, ended int          // counts of samples
}

// cached is the part of a prompt that its samples share. Each feeds the last token itself, and so
// samples its own first token like any other.
func (p *prompt) cached() []int32 { return p.Prompt[:len(p.Prompt)-1] }

type sample struct {
	prompt *prompt
	index  int
	ids    []int32
	random *rand.Rand
}

// newSampler takes its share of the rows and of the free bytes, if it is one of several on its device.
func (m *Model) newSampler(prompts []*prompt, settings Generation, samplers int, free int64) *sampler {
	s := &sampler{Model: m, settings: settings, waiting: prompts}
	total, longest := 0, 0
	for _, p := range prompts {
		samples := p.Samples - p.started
		total += samples
		longest = max(longest, len(p.Prompt))
		s.lanes = max(s.lanes, samples)
	}
	promptColumns := bucket(m.device, min(powerOfTwo(longest), (longest+127)&^127))
	rows := max(1, cmp.Or(settings.Rows, m.samplerRows(promptColumns+bucket(m.device, settings.MaxNewTokens), free))/samplers)
	for rows/2 >= total {
		rows /= 2
	}
	s.lanes = min(s.lanes, rows)
	// A prompt holds its slot until its slowest sample ends, so there are more slots than full rows
	// need. Only the CPU's kernel pays nothing for an idle one.
	spare := 3
	if m.device.IsGPU() || compilesEveryOperation(m.device) {
		spare = 2
	}
	slots := min(len(prompts), rows, spare*((rows+s.lanes-1)/s.lanes))
	s.rows = make([]*sample, rows)
	s.slots = make([]*prompt, slots)

	// Most samples end long before the limit. But a GPU compiles too slowly for the cache to grow by stages.
	const firstColumns = 128
	columns := bucket(m.device, min(settings.MaxNewTokens, firstColumns))
	if m.device.IsGPU() {
		columns = bucket(m.device, settings.MaxNewTokens)
	}
	s.cache = m.newCache(slots, promptColumns, rows, columns)
	return s
}

func (s *sampler) run(ctx context.Context) error {
	defer s.cache.free()
	for {
		s.admit()
		if s.liveRows() == 0 {
			return nil
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		s.fitCache()
		s.advance(s.decode())
	}
}

func (s *sampler) liveRows() int { return len(present(s.rows)) }

// present lists the indexes of the entries that are not nil.
func present[T any](entries []*T) (indexes []int32) {
	for i, entry := range entries {
		if entry != nil {
			indexes = append(indexes, int32(i))
		}
	}
	return indexes
}

// admit gives free rows to waiting samples. If more than a sixteenth of the rows are still free, every free
// slot takes a new prompt. Those are prefilled as one tree, so what they share is computed once.
func (s *sampler) admit() {
	s.startWaitingSamples()
	if free := len(s.rows) - s.liveRows(); free <= len(s.rows)/16 {
		return
	}
	var fresh []int
	for slot := range s.slots {
		if s.slots[slot] == nil && len(s.waiting) > 0 {
			s.slots[slot] = s.waiting[0]
			s.waiting = s.waiting[1:]
			fresh = append(fresh, slot)
		}
	}
	s.prefill(fresh)
	s.startWaitingSamples()
}

func (s *sampler) startWaitingSamples() {
	for _, p := range s.slots {
		for p != nil && p.started < p.Samples {
			row := slices.Index(s.rows, nil)
			if row < 0 {
				return
			}
			s.rows[row] = &sample{prompt: p, index: p.started, random: rand.New(rand.NewPCG(p.Seed, mix(uint64(p.started))))}
			p.started++
		}
	}
}

// mix spreads small integers over all 64 bits, so that neighbouring samples get unrelated streams.
func mix(n uint64) uint64 { return rand.NewPCG(n, ^n).Uint64() }

// advance appends each row's new token, and frees the rows and slots that are done.
func (s *sampler) advance(tokens []int32) {
	for row, sample := range s.rows {
		if sample == nil {
			continue
		}
		var end []int32
		if slices.Contains(s.settings.StopIDs, tokens[row]) {
			end = []int32{tokens[row]}
		} else {
			sample.ids = append(sample.ids, tokens[row])
		}
		p := sample.prompt
		stopped := end != nil || s.settings.Stop != nil && s.settings.Stop(sample.ids)
		if !stopped && len(sample.ids) < s.settings.MaxNewTokens && len(sample.ids) != p.Limit {
			continue
		}
		p.results[sample.index] = Completion{IDs: sample.ids, End: end, CutOff: !stopped}
		s.rows[row] = nil
		p.ended++
		if p.ended == p.Samples {
			s.slots[slices.Index(s.slots, p)] = nil
		}
		if s.settings.OnFinish != nil {
			s.settings.OnFinish()
		}
	}
}

// fitCache makes room for the longest sample. On a CPU, where an idle row costs as much as a live
// one, it also shrinks the batch as the last samples end.
func (s *sampler) fitCache() {
	live := present(s.rows)
	if rows := s.fewestRows(len(live)); !s.device.IsGPU() && len(s.waiting) == 0 && rows < len(s.rows) {
		s.cache.take(s.cache.own, 0, pad(live, rows))
		s.rows = compact(s.rows, rows)
		s.lanes = min(s.lanes, rows)
		if compilesEveryOperation(s.device) {
			slots := min(len(s.slots), rows)
			s.cache.take(s.cache.prompts, 0, pad(present(s.slots), slots))
			s.slots = compact(s.slots, slots)
		}
	}
	if slices.ContainsFunc(s.rows, func(row *sample) bool { return row != nil && len(row.ids) == s.cache.columns }) {
		s.cache.grow(min(2*s.cache.columns, bucket(s.device, s.settings.MaxNewTokens)))
	}
}

// fewestRows rounds a batch size up to a multiple of the kernels' SIMD width. Each size is a program to compile.
func (s *sampler) fewestRows(live int) int {
	const lanes = 16
	if compilesEveryOperation(s.device) || live > 4*lanes {
		return max(lanes, powerOfTwo(live))
	}
	return (live + lanes - 1) / lanes * lanes
}

func compact[T any](entries []*T, size int) []*T {
	return pad(slices.DeleteFunc(entries, func(entry *T) bool { return entry == nil }), size)
}
