package model

import (
	"context"
	"slices"

	"fullstep/device"
	"fullstep/internal/journal"
	"fullstep/internal/prefixes"
)

// sampler decides which sample sits in which row, and which prompt in which slot of the cache.
type sampler struct {
	*Model
	settings      Generation
	waiting       []*prompt // for a slot
	slots         []*prompt // nil where free
	rows          []*branch // nil where free
	diverged      []*branch // from the branch that kept their row, and waiting for another
	samplesPerRow int       // at most
	lanes         int       // the most rows that can share a prompt
	cache         cache
	prefixes      *prefixes.Cache              // may be nil
	journal       *journal.Journal[Completion] // may be nil

	weights decodeWeights
	parts   []decodePart
	queued  queuedStep
}

type prompt struct {
	Request
	results        []Completion // of all its samples, whichever sampler generates them
	started, ended int          // counts of samples

	replayed map[int]bool // the samples that a journal had

	// See generateAcross.
	pauses  bool    // a sample that reaches the limit has not finished
	written []int32 // the end of the prompt, which is the start of the sample
}

// cached is the part of a prompt that its samples share. Each feeds the last token itself, and so
// samples its own first token like any other.
func (p *prompt) cached() []int32 { return p.Prompt[:len(p.Prompt)-1] }

// newSampler takes its share of the rows and of the free bytes, if it is one of several on its device.
func (m *Model) newSampler(prompts []*prompt, weights decodeWeights, settings Generation, samplers int, free int64) *sampler {
	size := m.sizeBatch(prompts, settings, samplers, free)
	s := &sampler{
		Model: m, weights: weights, parts: m.decodeParts(), settings: settings, waiting: prompts,
		slots: make([]*prompt, size.slots), rows: make([]*branch, size.rows), lanes: size.lanes, samplesPerRow: size.samplesPerRow,
		cache: m.newCache(size.slots, size.promptColumns, size.rows, size.columns),
	}
	fittingTokens := free / 4 / int64(samplers) / m.bytesPerRow(1) // the cache itself may take half
	s.cache.freePages = int(min(fittingTokens, int64(size.rows)*int64(settings.MaxNewTokens)) / pageTokens)
	return s
}

func (s *sampler) free() {
	s.cache.free()
	s.queued.free()
	for _, b := range s.diverged {
		if b.saved != nil {
			b.saved.free()
		}
	}
}

// run keeps a GPU one step ahead: the next step is queued before the last one's tokens are fetched, so the
// host's work hides behind the device's. The price is one wasted token after each sample's end.
func (s *sampler) run(ctx context.Context) error {
	s.prefixes = s.prefixCache(ctx)
	s.replayJournal(ctx)
	defer s.free()
	for {
		s.admit()
		if s.liveRows() == 0 {
			return nil
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		s.fitCache()
		next := s.decode()
		s.collect()
		s.queued = next
		if !s.device.IsGPU() {
			s.collect()
		}
	}
}

// queuedStep is a step whose tokens have yet to be fetched.
type queuedStep struct {
	tokens    *device.Buffer
	entropies *device.Buffer // nil unless Generation.Entropies is set
	rows      []*branch      // as they were seated
}

func (q queuedStep) free() { device.Free(q.tokens, q.entropies) }

// isAhead reports whether a row's newest token is still on the device.
func (s *sampler) isAhead(row int) bool {
	return s.queued.tokens != nil && s.queued.rows[row] == s.rows[row]
}

// collect waits for the queued step, if there is one, and hands its tokens to the samples that have not ended since.
func (s *sampler) collect() {
	if s.queued.tokens == nil {
		return
	}
	tokens := s.queued.tokens.Ints()
	var entropies []float64
	if s.settings.Entropies {
		entropies = s.queued.entropies.Floats()
	}
	for row, b := range s.rows {
		if b == nil || !s.isAhead(row) {
			continue
		}
		if s.settings.Entropies {
			b.entropies = append(b.entropies, entropies[row])
		}
		s.advance(row, tokens[row*s.samplesPerRow:])
	}
	s.queued.free()
	s.queued = queuedStep{}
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
	for row := range s.rows {
		if s.rows[row] != nil {
			continue
		}
		b := s.nextBranch()
		if b == nil {
			return
		}
		s.rows[row] = b
		if b.saved != nil {
			s.cache.restore(row, b.saved)
		} else {
			s.cache.fork(slices.Index(s.slots, b.prompt), row)
		}
	}
}

// nextBranch gives a branch that waits for a row, or nil. Diverged ones go first, which frees their saved pages.
func (s *sampler) nextBranch() *branch {
	if len(s.diverged) > 0 {
		first := s.diverged[0]
		s.diverged = s.diverged[1:]
		return first
	}
	for _, p := range s.slots {
		if p == nil {
			continue
		}
		if b := p.start(s.samplesPerRow); b != nil {
			return b
		}
	}
	return nil
}

// unfinished counts the samples of the prompts that have slots. Each may yet need a row of its own.
func (s *sampler) unfinished() (samples int) {
	for _, slot := range present(s.slots) {
		samples += s.slots[slot].Samples - s.slots[slot].ended
	}
	return samples
}

// fitCache shrinks the batch as the last samples end, and makes room for the longest sample.
func (s *sampler) fitCache() {
	if rows := s.fewestRows(s.unfinished()); len(s.waiting) == 0 && rows < len(s.rows) {
		s.collect()
		s.cache.take(s.cache.own, 0, pad(present(s.rows), rows))
		s.rows = compact(s.rows, rows)
		s.lanes = min(s.lanes, rows)
		if compilesEveryOperation(s.device) {
			slots := min(len(s.slots), rows)
			s.cache.take(s.cache.prompts, 0, pad(present(s.slots), slots))
			s.slots = compact(s.slots, slots)
		}
	}
	if slices.ContainsFunc(s.rows, func(row *branch) bool { return row != nil && len(row.ids) == s.cache.columns }) {
		s.cache.grow(min(2*s.cache.columns, bucket(s.device, s.settings.MaxNewTokens)))
	}
}

func compact[T any](entries []*T, size int) []*T {
	return pad(slices.DeleteFunc(entries, func(entry *T) bool { return entry == nil }), size)
}
