package policy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/seeds"
)

// Policy is a checkpoint with a way to sample from it.
type Policy struct {
	*Checkpoint
	Generator
}

// Open resolves a policy, which generates on the machine's device, or on a server if serving names one.
func Open(ctx context.Context, machine *Machine, source Source, serving Serving) (*Policy, error) {
	if serving.Generator != "" {
		return openRemote(ctx, machine, source, serving)
	}
	local, err := OpenModel(ctx, machine, source)
	if err != nil {
		return nil, err
	}
	if local.IsRewardModel() {
		return nil, input.Errorf("%s is a reward model; name a policy with --model", source.Name())
	}
	return local.Policy(), nil
}

func openRemote(ctx context.Context, machine *Machine, source Source, serving Serving) (*Policy, error) {
	client, err := machine.Connect("--generator", serving.Generator, "FULLSTEP_GENERATOR_KEY")
	if err != nil {
		return nil, err
	}
	if source.Name() == "" {
		return nil, input.Errorf("--generator needs the served model's tokenizer and chat template; name it with --model too. No weights are fetched")
	}
	checkpoint, err := source.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	if checkpoint.Files.Adapter != "" {
		progress.Warnf("--generator writes with its own weights, and %s gives only the prompt; check that the server has that adapter", checkpoint.Files.Adapter)
	}
	return &Policy{checkpoint, &remoteModel{client: client, checkpoint: checkpoint, name: serving.GeneratorModel}}, nil
}

// Policy samples from the model.
func (m *Model) Policy() *Policy { return &Policy{m.Checkpoint, m} }

// Local is the model on this machine. It is nil if something else generates, or if p is nil.
func (p *Policy) Local() *Model {
	if p == nil {
		return nil
	}
	local, _ := p.Generator.(*Model)
	return local
}

// Close frees the weights, if there are any.
func (p *Policy) Close() {
	if local := p.Local(); local != nil {
		local.Close()
	}
}

// Fingerprint identifies the policy. A server's weights cannot be seen, nor its address relied on, so
// there the model's name stands for them.
func (p *Policy) Fingerprint(ctx context.Context) (Fingerprint, error) {
	if local := p.Local(); local != nil {
		return local.Fingerprint(ctx)
	}
	f := p.promptFingerprint()
	f["model"] = cmp.Or(p.Files.Adapter, p.Files.Name) + ", on a server"
	return f, nil
}

// Check refuses a policy that is nil, or that lacks a part.
func (p *Policy) Check() error {
	if p == nil || p.Checkpoint == nil || p.Generator == nil {
		return input.Errorf("there is no policy to sample from; open one with policy.Open")
	}
	return nil
}

// Generate calls the generator, and holds it to its contract.
func (p *Policy) Generate(ctx context.Context, requests []Request, d Decoding) ([][]data.Sample, error) {
	if p == nil || p.Generator == nil { // requests are tokenized, so it needs no checkpoint
		return nil, p.Check()
	}
	groups, err := p.Generator.Generate(ctx, requests, d)
	if err != nil {
		return nil, err
	}
	answers := func(group []data.Sample, request Request) bool {
		return len(group) == request.Samples && !slices.ContainsFunc(group, func(s data.Sample) bool { return s.Tokens == nil })
	}
	if !slices.EqualFunc(groups, requests, answers) {
		return nil, errors.New("the generator did not give each request its samples; have it make Samples of them with Request.Sample")
	}
	return groups, nil
}

// Sample generates d.Samples solutions to each problem.
func (p *Policy) Sample(ctx context.Context, problems []data.Problem, d Decoding, seed uint64) ([][]data.Sample, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	requests, err := p.Requests(problems, d, seed)
	if err != nil {
		return nil, err
	}
	return p.Generate(ctx, requests, d)
}

// GenerateAdaptively generates in rounds, and stops early for the requests that need no more samples. As
// far as it goes, it gives the same samples as Generate. Before each round, more sees the samples so
// far, and says how many each request is to get next.
func (p *Policy) GenerateAdaptively(ctx context.Context, requests []Request, d Decoding, more func(groups [][]data.Sample) ([]int, error)) ([][]data.Sample, error) {
	groups := make([][]data.Sample, len(requests))
	for {
		wanted, err := more(groups)
		if err != nil {
			return nil, err
		}
		var round []Request
		var owners []int
		for i, request := range requests {
			request.First = len(groups[i])
			request.Samples = min(wanted[i], request.Samples-request.First)
			if request.Samples > 0 {
				round = append(round, request)
				owners = append(owners, i)
			}
		}
		if round == nil {
			break
		}
		fresh, err := p.Generate(ctx, round, d)
		if err != nil {
			return nil, err
		}
		for n, i := range owners {
			groups[i] = append(groups[i], fresh[n]...)
		}
	}
	for i, request := range requests {
		for range request.Samples - len(groups[i]) {
			d.countSample() // so that a progress bar reaches its end
		}
	}
	return groups, nil
}

// Turn asks for one reply to a prompt.
type Turn struct {
	Row    data.Row // for errors
	Prompt data.Prompt
	Prefix string // the start of the reply
	Seed   uint64
}

// Reply answers the turns in one batch. Equal turns get different samples of one prompt. A reply that
// reaches the end of the context is truncated.
func (p *Policy) Reply(ctx context.Context, turns []Turn, d Decoding) ([]data.Sample, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	replies := make([]data.Sample, len(turns))
	var requests []Request
	var owners [][]int // the turns behind each request
	requestOf := map[uint64]int{}
	for i, turn := range turns {
		example, err := p.Encode(turn.Row, turn.Prompt, data.Response{Prefix: turn.Prefix})
		if err != nil {
			return nil, err
		}
		ids := example[0].IDs
		request := Request{Problem: data.Problem{Row: turn.Row, Prompt: turn.Prompt}, Prefix: turn.Prefix}
		if len(ids) >= p.Config.MaxPositions {
			replies[i] = request.Sample("", false, data.Tokens{OutOfContext: true})
			continue
		}
		request.IDs = ids
		request.Seed = seeds.Prompt(turn.Seed, ids)
		request.Limit = p.Config.MaxPositions - len(ids)
		r, seen := requestOf[request.Seed]
		if !seen {
			r = len(requests)
			requestOf[request.Seed] = r
			requests = append(requests, request)
			owners = append(owners, nil)
		}
		requests[r].Samples++
		owners[r] = append(owners[r], i)
	}
	groups, err := p.Generate(ctx, requests, d)
	if err != nil {
		return nil, err
	}
	for r := range requests {
		for n, i := range owners[r] {
			replies[i] = groups[r][n]
		}
	}
	return replies, nil
}
