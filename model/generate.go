package model

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"fullstep/device"
	"fullstep/internal/lists"
	"fullstep/kernels"
)

// Request asks for continuations of one prompt.
type Request struct {
	Prompt  []int32
	Samples int
	Seed    uint64 // sample i's random numbers depend on this and on i alone
	First   int    // the index of the first sample, to go on from an earlier request
	Limit   int    // replaces MaxNewTokens, if it is lower and not 0
}

// Generation is the settings that all requests share. Its functions may be called from several goroutines at once.
type Generation struct {
	kernels.Sampling
	MaxNewTokens int
	StopIDs      []int32
	Stop         func(ids []int32) bool // ends a sample for another reason; may be nil
	Rows         int                    // samples decoded together; 0 chooses
	OnFinish     func()                 // called as each sample ends; may be nil
	Entropies    bool                   // also return each token's entropy, in Completion.Entropies
}

// Completion is one sample.
type Completion struct {
	IDs    []int32 // without the stop id
	End    []int32 // the stop id, if it generated one
	CutOff bool    // truncated: it reached its token limit

	// Entropies has the model's entropy at each token of IDs and End, in nats: at the sampling temperature,
	// and before top-k and top-p. It is nil unless Generation.Entropies is set.
	Entropies []float64 `json:",omitempty"`
}

// Generate samples every request's continuations, on all devices and ranks. Batching is continuous: the
// row of a sample that ends goes to the next one waiting. The same arguments give the same result.
func (m *Model) Generate(ctx context.Context, requests []Request, settings Generation) ([][]Completion, error) {
	for _, request := range requests {
		if err := m.checkIDs(request.Prompt); err != nil {
			return nil, err
		}
	}
	if rotary := m.Config.described.rotaries.byLength(); rotary.longFrequencies != nil {
		return m.generateAcross(ctx, rotary.usualLength, requests, settings)
	}
	return m.generateAll(ctx, lists.Map(requests, newPrompt), settings)
}

func newPrompt(request Request) *prompt {
	request.Samples += request.First
	return &prompt{Request: request, results: make([]Completion, request.Samples), started: request.First}
}

// generateAll shares the prompts out among devices and ranks.
func (m *Model) generateAll(ctx context.Context, prompts []*prompt, settings Generation) ([][]Completion, error) {
	shares := divide(prompts, m.workers())
	byWorker, err := onEach(m, func(replica *Model, worker int) (completions []Completion, err error) {
		err = replica.generate(ctx, shares[worker], settings)
		for _, p := range shares[worker] {
			completions = append(completions, p.results[p.started:p.Samples]...)
		}
		return completions, err
	})
	if err != nil {
		return nil, err
	}
	results := make([][]Completion, len(prompts))
	completions := slices.Concat(byWorker...)
	for i, p := range prompts {
		count := p.Samples - p.First
		results[i] = completions[:count:count]
		completions = completions[count:]
	}
	return results, nil
}

// generate runs two samplers side by side on a small CPU. A step is hundreds of short kernels, and cores
// that each decode their own rows never wait for one another. Each half reads all the weights, though,
// for which many cores would lack the bandwidth.
func (m *Model) generate(ctx context.Context, prompts []*prompt, settings Generation) (err error) {
	defer device.Recover(&err)
	const fewestRows, mostCores = 32, 4
	total := countSamples(prompts)
	if total == 0 {
		return nil
	}
	d := m.device
	cores := runtime.GOMAXPROCS(0)
	smallCPU := !d.IsGPU() && !compilesEveryOperation(d) && len(d.All()) == 1 && cores >= 2 && cores <= mostCores
	rows := min(total, cmp.Or(settings.Rows, total))
	samplers := 1
	if smallCPU && rows >= fewestRows && !m.Config.hasDeltaNet() { // whose step has XLA's own arithmetic; see completeStep
		samplers = 2
	}
	var scope device.Scope
	defer scope.Free()
	// Fewer samples may get a batch of 4 rows, which is multiplied in f32. Fewer steps would not repay the rounding.
	const fewestRoundedRows, fewestRoundedSteps = 8, 16
	weights := m.weightsForDecoding(&scope, rows >= fewestRoundedRows && settings.MaxNewTokens >= fewestRoundedSteps)
	var running errgroup.Group
	free := d.FreeMemory()
	if m.prefixCache(ctx) != nil {
		free -= 3 * m.prefixCacheBytes() // with the garbage collector's slack, and the tree on its way in
	}
	for _, share := range divide(prompts, samplers) {
		leave := kernels.Team()
		running.Go(func() (err error) {
			defer leave()
			defer device.Recover(&err)
			return m.newSampler(share, weights, settings, samplers, free).run(ctx)
		})
	}
	return running.Wait()
}

func countSamples(prompts []*prompt) (total int) {
	for _, p := range prompts {
		total += p.Samples - p.started
	}
	return total
}

// divide splits the samples into equal shares. A share holds copies of the prompts, each cut down to
// a range of its samples, so one prompt's samples may fall into several shares.
func divide(prompts []*prompt, parts int) [][]*prompt {
	shares := make([][]*prompt, parts)
	total := countSamples(prompts)
	before := 0 // samples of the earlier prompts
	for _, p := range prompts {
		for part := range shares {
			piece := *p
			piece.started = p.started + max(0, part*total/parts-before)
			piece.ended = piece.started
			piece.Samples = min(p.Samples, p.started+(part+1)*total/parts-before)
			if piece.started < piece.Samples {
				shares[part] = append(shares[part], &piece)
			}
		}
		before += p.Samples - p.started
	}
	return shares
}
