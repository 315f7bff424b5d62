package model

import (
	"context"
	"math/rand/v2"
	"slices"

	"fullstep/device"
	"fullstep/internal/journal"
	"fullstep/internal/prefixes"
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
	prefixes *prefixes.Cache              // may be nil
	journal  *journal.Journal[Completion] // may be nil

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

type sample struct {
	prompt *prompt
	index  int
	ids    []int32
	random *rand.Rand
}

// newSampler takes its share of the rows and of the free bytes, if it is one of several on its device.
func (m *Model) newSampler(prompts []*prompt, weights decodeWeights, settings Generation, samplers int, free int64) *sampler {
	size := m.sizeBatch(prompts, settings, samplers, free)
	return &sampler{
		Model: m, weights: weights, parts: m.decodeParts(), settings: settings, waiting: prompts,
		slots: make([]*prompt, size.slots), rows: make([]*sample, size.rows), lanes: size.lanes,
		cache: m.newCache(size.slots, size.promptColumns, size.rows, size.columns),
	}
}

// run keeps a GPU one step ahead: the next step is queued before the last one's tokens are fetched, so the
// host's work hides behind the device's. The price is one wasted token after each sample's end.
func (s *sampler) run(ctx context.Context) error {
	s.prefixes = s.prefixCache(ctx)
	s.replayJournal(ctx)
	defer s.cache.free()
	defer func() { device.Free(s.queued.tokens) }()
	for {
		s.admit()
		if s.liveRows() == 0 {
			return nil
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		s.fitCache()
		next := queuedStep{s.decode(), slices.Clone(s.rows)}
		s.collect()
		s.queued = next
		if !s.device.IsGPU() {
			s.collect()
		}
	}
}

// queuedStep is a step whose tokens have yet to be fetched.
type queuedStep struct {
	tokens *device.Buffer
	rows   []*sample // as they were seated
}

// isAhead reports whether a row's newest token is still on the device.
func (s *sampler) isAhead(row int) bool {
	return s.queued.tokens != nil && s.queued.rows[row] == s.rows[row]
}

// collect waits for the queued step, if there is one, and hands its tokens to the samples that have not ended since.
func (s *sampler) collect() {
	if s.queued.tokens == nil {
		return
	}
	for row, token := range s.queued.tokens.Ints() {
		if s.rows[row] != nil && s.isAhead(row) {
			s.advance(row, token)
		}
	}
	device.Free(s.queued.tokens)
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
	for slot, p := range s.slots {
		for p != nil && p.started < p.Samples {
			if p.replayed[p.started] {
				p.started++
				continue
			}
			row := slices.Index(s.rows, nil)
			if row < 0 {
				return
			}
			s.rows[row] = &sample{prompt: p, index: p.started, random: rand.New(rand.NewPCG(p.Seed, mix(uint64(p.started))))}
			s.cache.fork(slot, row)
			p.started++
		}
	}
}

// mix spreads small integers over all 64 bits, so that neighbouring samples get unrelated streams.
func mix(n uint64) uint64 { return rand.NewPCG(n, ^n).Uint64() }

// advance appends a row's new token, and frees the row and its slot if they are done.
func (s *sampler) advance(row int, token int32) {
	sample := s.rows[row]
	var end []int32
	if slices.Contains(s.settings.StopIDs, token) {
		end = []int32{token}
	} else {
		sample.ids = append(sample.ids, token)
	}
	p := sample.prompt
	whole := sample.ids
	if p.written != nil {
		whole = slices.Concat(p.written, whole)
	}
	stopped := end != nil || s.settings.Stop != nil && s.settings.Stop(whole)
	if !stopped && len(sample.ids) < s.settings.MaxNewTokens && len(sample.ids) != p.Limit {
		return
	}
	p.results[sample.index] = Completion{IDs: sample.ids, End: end, CutOff: !stopped}
	if s.journal != nil {
		s.journal.Add(p.journalKey(sample.index), p.results[sample.index])
	}
	s.rows[row] = nil
	p.ended++
	if p.ended == p.Samples {
		s.slots[slices.Index(s.slots, p)] = nil
	}
	if s.settings.OnFinish != nil && (stopped || !p.pauses) {
		s.settings.OnFinish()
	}
}

// fitCache shrinks the batch as the last samples end, and makes room for the longest sample.
func (s *sampler) fitCache() {
	if rows := s.fewestRows(s.liveRows()); len(s.waiting) == 0 && rows < len(s.rows) {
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
	if slices.ContainsFunc(s.rows, func(row *sample) bool { return row != nil && len(row.ids) == s.cache.columns }) {
		s.cache.grow(min(2*s.cache.columns, bucket(s.device, s.settings.MaxNewTokens)))
	}
}

func compact[T any](entries []*T, size int) []*T {
	return pad(slices.DeleteFunc(entries, func(entry *T) bool { return entry == nil }), size)
}
