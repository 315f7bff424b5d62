package model

import (
	"context"
	"slices"

	"fullstep/internal/lists"
)

// generateAcross is for LongRoPE, under which every key changes once a sequence is longer than usualLength.
// A sample pauses there, and goes on as a new prompt, which is read again.
func (m *Model) generateAcross(ctx context.Context, usualLength int, requests []Request, settings Generation) ([][]Completion, error) {
	limitOf := func(r Request) int {
		if r.Limit > 0 {
			return min(r.Limit, settings.MaxNewTokens)
		}
		return settings.MaxNewTokens
	}
	prompts := lists.Map(requests, newPrompt)
	for _, p := range prompts {
		if room := usualLength + 1 - len(p.Prompt); room > 0 && room < limitOf(p.Request) {
			p.Limit = room
			p.pauses = true
		}
	}
	results, err := m.generateAll(ctx, prompts, settings)
	if err != nil {
		return nil, err
	}

	var resumed []*prompt
	var paused []*Completion
	for i, request := range requests {
		for n, completion := range results[i] {
			if !completion.CutOff || !prompts[i].pauses {
				continue
			}
			p := newPrompt(Request{Prompt: slices.Concat(request.Prompt, completion.IDs), Samples: 1, First: request.First + n,
				Seed: mix(request.Seed), Limit: limitOf(request) - len(completion.IDs)})
			p.written = completion.IDs
			resumed = append(resumed, p)
			paused = append(paused, &results[i][n])
		}
	}
	rests, err := m.generateAll(ctx, resumed, settings)
	for i, rest := range rests {
		rest[0].IDs = slices.Concat(paused[i].IDs, rest[0].IDs)
		rest[0].Entropies = slices.Concat(paused[i].Entropies, rest[0].Entropies)
		*paused[i] = rest[0]
	}
	return results, err
}
