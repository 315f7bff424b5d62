package model

import (
	"context"
	"fmt"
	"slices"

	"fullstep/internal/journal"
	"fullstep/internal/seeds"
)

// replayJournal takes the samples that an interrupted run had finished. The batch has its sizes by then,
// so the others come out as they would have.
func (s *sampler) replayJournal(ctx context.Context) {
	if s.isBatchInvariant() {
		s.journal = journal.Of[Completion](ctx)
	}
	if s.journal == nil {
		return
	}
	anyReplayed := false
	for _, p := range s.waiting {
		p.replayed = map[int]bool{}
		for index := p.started; index < p.Samples; index++ {
			completion, found := s.journal.Find(p.journalKey(index))
			if !found {
				continue
			}
			p.results[index] = completion
			p.replayed[index] = true
			anyReplayed = true
			p.ended++
			if s.settings.OnFinish != nil {
				s.settings.OnFinish()
			}
		}
	}
	if anyReplayed {
		s.journal.Replayed()
	}
	s.waiting = slices.DeleteFunc(slices.Clone(s.waiting), func(p *prompt) bool { return p.ended == p.Samples })
}

// journalKey leaves out the model and the settings, which the journal's scope holds fixed.
func (p *prompt) journalKey(sample int) string {
	return fmt.Sprintf("%x/%d", seeds.Prompt(p.Seed, p.Prompt), sample)
}
