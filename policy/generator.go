package policy

import (
	"context"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/seeds"
	"fullstep/internal/settings"
)

// Generator samples from a language model.
type Generator interface {
	// Generate returns Samples samples for each request. Each has its text as one step.
	Generate(ctx context.Context, requests []Request, decoding Decoding) ([][]data.Sample, error)
}

// Request asks for continuations of one prompt.
type Request struct {
	Problem data.Problem // what the samples are solutions to
	Prefix  string       // the start of the response, if IDs end with one
	IDs     []int32      // the tokenized prompt

	Samples int
	Seed    uint64 // sample i's random numbers depend on this and on i alone
	First   int    // the index of the first sample, to go on from an earlier request
	Limit   int    // replaces MaxNewTokens, if it is lower and not 0
}

// Sample makes the sample that a generator returns for the request.
func (r Request) Sample(text string, finished bool, tokens data.Tokens) data.Sample {
	sample := r.Problem.Sample(data.Response{Prefix: r.Prefix, Steps: []string{text}, Finished: finished})
	tokens.Prompt = r.IDs
	sample.Tokens = &tokens
	return sample
}

// Decoding is how samples are generated. A model's own generation_config.json is never used for it.
type Decoding struct {
	Samples      int      `min:"1" max:"10000000" default:"8" help:"Samples for each problem."`
	MaxNewTokens int      `min:"1" default:"512" help:"A sample that reaches this many tokens is truncated, and counts as wrong."`
	Temperature  float64  `min:"0" default:"0.8" help:"The sampling temperature; 0 takes the likeliest token."`
	TopK         int      `min:"0" default:"0" help:"Sample from the likeliest K tokens only; 0 for all."`
	TopP         float64  `above:"0" max:"1" default:"1" help:"Sample from the likeliest tokens that hold this share of the probability."`
	Stop         []string `sep:"none" placeholder:"TEXT" help:"Also end a sample at this text, which is not kept. May be repeated."`
	DecodeRows   int      `free:"" min:"0" placeholder:"N" help:"Samples decoded at once (default: from the device's memory)."`

	// Both may be nil, and may be called from several goroutines at once.
	StopWhen func(text string) bool `kong:"-"` // ends a sample early; a server cannot, and writes on
	OnSample func()                 `kong:"-"` // is called as each sample ends

	Entropies bool `kong:"-"` // asks for each sample's Tokens.Entropies
}

// DefaultDecoding returns the command's defaults.
func DefaultDecoding() Decoding { return settings.Default[Decoding]() }

// Greedy is one sample of the likeliest tokens, within the same limits.
func (d Decoding) Greedy() Decoding {
	d.Samples = 1
	d.Temperature = 0
	d.TopK = 0
	d.TopP = 0
	return d
}

// Check refuses settings that are out of range.
func (d Decoding) Check() error {
	if d.Temperature == 0 {
		d.TopP = 1 // greedy decoding has no use for it
	}
	return settings.Check(&d)
}

// Requests asks for Samples samples of each problem, and refuses a problem that leaves no room for one.
// A problem's seed depends on its index.
func (c *Checkpoint) Requests(problems []data.Problem, d Decoding, seed uint64) ([]Request, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	var requests []Request
	for i, problem := range problems {
		request, err := c.Request(problem, d)
		if err != nil {
			return nil, err
		}
		request.Seed = seeds.Problem(seed, i)
		requests = append(requests, request)
	}
	return requests, nil
}

// Request is one of Requests, whose Seed is left to the caller.
func (c *Checkpoint) Request(problem data.Problem, d Decoding) (Request, error) {
	c.warnOfUnusedSystem(problem.Row)
	ids, err := c.Encoder.Prompt(problem.Prompt)
	if err != nil {
		return Request{}, problem.Row.Errorf("%v", err)
	}
	if d.MaxNewTokens > c.Config.MaxPositions-len(ids) {
		return Request{}, problem.Row.Errorf("the prompt's %d tokens and --max-new-tokens %d pass the model's context of %d; lower the flag, or remove the row",
			len(ids), d.MaxNewTokens, c.Config.MaxPositions)
	}
	return Request{Problem: problem, IDs: ids, Samples: d.Samples}, nil
}

// CheckRoom fails if a problem's prompt and solution might not fit the model's context, or if none would
// fit maxLength, unless that is 0. It needs no weights.
func (d Decoding) CheckRoom(ctx context.Context, source Source, problems []data.Problem, maxLength int) error {
	checkpoint, err := source.Resolve(ctx)
	if err != nil {
		return err
	}
	requests, err := checkpoint.Requests(problems, d, 0)
	if err != nil {
		return err
	}
	if maxLength > 0 && !slices.ContainsFunc(requests, func(r Request) bool { return len(r.IDs)+d.MaxNewTokens <= maxLength }) {
		return input.Errorf("every prompt and --max-new-tokens %d pass --max-length %d, which would leave nothing to reinforce; lower the one or raise the other", d.MaxNewTokens, maxLength)
	}
	return nil
}

// beforeStop cuts a text at the first of the stop texts.
func (d Decoding) beforeStop(text string) string {
	end := len(text)
	for _, stop := range d.Stop {
		if at := strings.Index(text, stop); at >= 0 && stop != "" {
			end = min(end, at)
		}
	}
	return text[:end]
}

// stops reports whether a sample ends with its latest token.
func (d Decoding) stops(encoder *data.Encoder, ids []int32) bool {
	for _, stop := range d.Stop {
		// Every token has a byte or more, so a stop text lies within that many of the last ones.
		if stop != "" && strings.Contains(encoder.Decode(ids[max(0, len(ids)-len(stop)):]), stop) {
			return true
		}
	}
	return d.StopWhen != nil && d.StopWhen(encoder.Decode(ids))
}

func (d Decoding) countSample() {
	if d.OnSample != nil {
		d.OnSample()
	}
}
