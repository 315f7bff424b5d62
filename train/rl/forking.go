package rl

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/seeds"
	"fullstep/policy"
)

// Forking grows a problem's samples into a tree. A fork's branches share their prefix in the sampler's cache,
// and the whole tree shares its prefixes in training.
type Forking struct {
	Forks    int `min:"1" default:"2" help:"Fork each of the --samples solutions after this many of its steps, chosen at random."`
	Branches int `min:"1" max:"10000000" default:"1" help:"Further continuations to sample at each fork."`
}

// fork is the start of a solution, to be continued.
type fork struct {
	problem   int
	prefix    []int32
	entropies []float64 // of the prefix, if the sample has them
}

// addBranches gives each group whole solutions that start as its samples do. They have yet to be verified.
func (e environment) addBranches(ctx context.Context, requests []policy.Request, groups [][]data.Sample) error {
	var forks []fork
	var continuations []policy.Request
	for problem, request := range requests {
		for i, sample := range groups[problem] {
			seed := seeds.Node(request.Seed, i+1)
			for n, prefix := range e.forkingPrefixes(sample, seed) {
				continuation := request
				continuation.IDs = slices.Concat(request.IDs, prefix)
				continuation.Samples = e.forking.Branches
				continuation.Seed = seeds.Problem(seed, n)
				continuation.Limit = e.decoding.MaxNewTokens - len(prefix)
				continuations = append(continuations, continuation)
				entropies := sample.Tokens.Entropies
				forks = append(forks, fork{problem, prefix, entropies[:min(len(prefix), len(entropies))]})
			}
		}
	}
	branches, err := e.policy.Generate(ctx, continuations, e.decoding)
	if err != nil {
		return err
	}
	for i, f := range forks {
		for _, branch := range branches[i] {
			groups[f.problem] = append(groups[f.problem], e.join(requests[f.problem], f, branch))
		}
	}
	return nil
}

// forkingPrefixes cuts a sample's generated ids at the ends of up to Forks steps.
func (e environment) forkingPrefixes(sample data.Sample, seed uint64) [][]int32 {
	row := e.sequence(sample)
	generated := sample.Tokens.Response
	var prefixes [][]int32
	for _, end := range slices.Compact(row.StepEnds) {
		if length := end - row.Start; length < len(generated) {
			prefixes = append(prefixes, generated[:length])
		}
	}
	var chosen [][]int32
	for _, i := range seeds.Order(seed, len(prefixes))[:min(e.forking.Forks, len(prefixes))] {
		chosen = append(chosen, prefixes[i])
	}
	return chosen
}

// join makes one sample of a prefix and its continuation, as if the request had generated it in one go.
func (e environment) join(request policy.Request, f fork, branch data.Sample) data.Sample {
	tokens := *branch.Tokens
	tokens.Response = slices.Concat(f.prefix, tokens.Response)
	tokens.Entropies = slices.Concat(f.entropies, tokens.Entropies)
	tokens.Count = len(tokens.Response)
	sample := request.Sample(e.policy.Encoder.Decode(f.prefix)+branch.Response.Text(), branch.Response.Finished, tokens)
	sample.Response = sample.Response.Resplit(e.stepRule())
	return sample
}
