package model

// What the sampler does with a step's tokens: it splits the samples that diverge, and finishes those that end.

import "slices"

// advance gives each of a row's samples its token. One branch keeps the row, and any others wait for rows of their own.
func (s *sampler) advance(row int, tokens []int32) {
	var unfinished []*branch
	for _, b := range s.rows[row].split(tokens) {
		s.finishEnded(b)
		if len(b.samples) > 0 {
			unfinished = append(unfinished, b)
		}
	}
	if unfinished == nil {
		s.rows[row] = nil
		return
	}
	s.rows[row] = unfinished[0]
	others := unfinished[1:]
	if len(others) == 0 {
		return
	}
	saved := s.cache.save(row, len(others[0].ids), len(others))
	for _, b := range others {
		b.saved = saved
		if saved == nil {
			b.rewind()
		}
	}
	s.diverged = append(s.diverged, others...)
}

// finishEnded takes the samples that end out of a branch. The caller's Stop sees each token of each sample once.
func (s *sampler) finishEnded(b *branch) {
	if len(b.ids) <= b.rewound {
		return
	}
	var unfinished []sample
	for _, sample := range b.samples {
		if completion, ended := s.completionOf(b); ended {
			completion.Entropies = b.entropies
			s.finish(b.prompt, sample.index, completion)
		} else {
			unfinished = append(unfinished, sample)
		}
	}
	b.samples = unfinished
}

// completionOf reports whether a sample of the branch ends with its newest token.
func (s *sampler) completionOf(b *branch) (_ Completion, ended bool) {
	last := len(b.ids) - 1
	if slices.Contains(s.settings.StopIDs, b.ids[last]) {
		return Completion{IDs: b.ids[:last], End: b.ids[last:]}, true
	}
	whole := b.ids
	if b.prompt.written != nil {
		whole = slices.Concat(b.prompt.written, whole)
	}
	if s.settings.Stop != nil && s.settings.Stop(whole) {
		return Completion{IDs: b.ids}, true
	}
	return Completion{IDs: b.ids, CutOff: true}, len(b.ids) >= s.settings.MaxNewTokens || len(b.ids) == b.prompt.Limit
}

// finish gives a sample a copy of the completion, and frees the slot if it is its prompt's last.
func (s *sampler) finish(p *prompt, index int, completion Completion) {
	own := &p.results[index]
	own.IDs = append(own.IDs, completion.IDs...)
	own.End = append(own.End, completion.End...)
	own.Entropies = append(own.Entropies, completion.Entropies...)
	own.CutOff = completion.CutOff
	if s.journal != nil {
		s.journal.Add(p.journalKey(index), *own)
	}
	p.ended++
	if p.ended == p.Samples {
		s.slots[slices.Index(s.slots, p)] = nil
	}
	if s.settings.OnFinish != nil && (!completion.CutOff || !p.pauses) {
		s.settings.OnFinish()
	}
}
