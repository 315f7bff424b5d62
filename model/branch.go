package model

// A prompt's samples often begin alike. While they do they share one row of the batch: its logits are
// computed once, and each sample picks its own token from them. The results are those of separate rows.

import (
	"math/rand/v2"
	"slices"
)

// branch is samples of one prompt that have the same tokens so far.
type branch struct {
	prompt    *prompt
	ids       []int32
	entropies []float64 // one for each of ids, if Generation.Entropies is set
	samples   []sample
	saved     *savedRow // the keys and values of ids, while it waits for a row
	rewound   int       // how many ids it had before rewind; those are known not to end it
}

type sample struct {
	index  int
	random *rand.Rand
}

const mostSamplesPerRow = 16

func (p *prompt) newSample(index int) sample {
	return sample{index, rand.New(rand.NewPCG(p.Seed, mix(uint64(index))))}
}

// mix spreads small integers over all 64 bits, so that neighbouring samples get unrelated streams.
func mix(n uint64) uint64 { return rand.NewPCG(n, ^n).Uint64() }

// start takes up to count of the samples that have not started. It is nil if there are none.
func (p *prompt) start(count int) *branch {
	b := &branch{prompt: p}
	for ; p.started < p.Samples && len(b.samples) < count; p.started++ {
		if !p.replayed[p.started] {
			b.samples = append(b.samples, p.newSample(p.started))
		}
	}
	if b.samples == nil {
		return nil
	}
	return b
}

// split appends a token for each sample, and gives a branch for each distinct one. The first is b itself.
func (b *branch) split(tokens []int32) []*branch {
	samples := b.samples
	b.samples = []sample{samples[0]}
	branches := []*branch{b}
	distinct := []int32{tokens[0]}
	for i := 1; i < len(samples); i++ {
		if !slices.Contains(distinct, tokens[i]) {
			distinct = append(distinct, tokens[i])
			branches = append(branches, &branch{prompt: b.prompt, ids: slices.Clone(b.ids), entropies: slices.Clone(b.entropies)})
		}
		own := branches[slices.Index(distinct, tokens[i])]
		own.samples = append(own.samples, samples[i])
	}
	for i, own := range branches {
		own.ids = append(own.ids, distinct[i])
	}
	return branches
}

// rewind forgets the tokens. The samples' random numbers will lead to the same ones again.
func (b *branch) rewind() {
	b.rewound = len(b.ids)
	b.ids = nil
	b.entropies = nil
	for i, s := range b.samples {
		b.samples[i] = b.prompt.newSample(s.index)
	}
}
