package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/seeds"
	"fullstep/internal/server"
)

// Serving names a server that generates in the local model's place.
type Serving struct {
	Generator      string `free:"" placeholder:"URL" help:"Generate on this OpenAI-compatible server. --model then gives only the tokenizer and the prompt. Its key, if any, is in FULLSTEP_GENERATOR_KEY."`
	GeneratorModel string `placeholder:"NAME" help:"The server's name for the model (default: the one that it has)."`
}

// remoteModel is a Generator on a server.
type remoteModel struct {
	client     *server.Client
	checkpoint *Checkpoint
	name       string // the server's
	checked    bool
	hasWritten bool // any text
}

// Generate sends the prompts as ids, so that the server adds nothing to them.
func (m *remoteModel) Generate(ctx context.Context, requests []Request, d Decoding) ([][]data.Sample, error) {
	if err := m.checkTokenizer(ctx); err != nil {
		return nil, err
	}
	var calls []server.Request
	for _, request := range requests {
		calls = append(calls, m.call(request, d))
	}
	replies, err := m.client.Complete(ctx, calls)
	if err != nil {
		return nil, err
	}
	if err := m.checkReplies(requests, replies); err != nil {
		return nil, err
	}
	groups := make([][]data.Sample, len(requests))
	for i, request := range requests {
		for n := range request.Samples {
			reply := replies[i][n%len(replies[i])] // one greedy reply stands for all
			tokens := data.Tokens{Count: m.checkpoint.Encoder.Count(reply.Text), OutOfContext: reply.NoRoom}
			groups[i] = append(groups[i], request.Sample(d.beforeStop(reply.Text), !reply.CutOff, tokens))
			d.countSample()
		}
	}
	return groups, nil
}

// checkReplies keeps what the server never generated from counting as wrong answers. A caller that
// sets a Limit expects prompts to outgrow the context, and is told by Tokens.OutOfContext.
func (m *remoteModel) checkReplies(requests []Request, replies [][]server.Reply) error {
	const tooManyByChance = 8
	wroteNow := false
	empty := 0
	for i, request := range requests {
		noRoom := replies[i][0].NoRoom
		switch {
		case noRoom && request.Limit == 0:
			return request.Problem.Row.Errorf("--generator has no room for the prompt's %d tokens and a solution; give the server a longer context, lower --max-new-tokens, or remove the row", len(request.IDs))
		case slices.ContainsFunc(replies[i], func(r server.Reply) bool { return !r.Blank() }):
			wroteNow = true
		case !noRoom:
			empty++
		}
	}
	m.hasWritten = m.hasWritten || wroteNow
	if !wroteNow && empty >= tooManyByChance || !m.hasWritten && empty > 0 {
		return fmt.Errorf("--generator %s wrote nothing for any of %d prompts; check the server's model, and any --stop", m.client.URL, empty)
	}
	if empty > 0 && requests[0].Prefix == "" { // a partial solution may well be complete
		progress.Warnf("--generator wrote nothing for %d of %d prompts, which count as wrong; if that is the server's fault, mend it and do this work again", empty, len(requests))
	}
	return nil
}

func (m *remoteModel) call(r Request, d Decoding) server.Request {
	if d.Temperature == 0 { // vLLM refuses several greedy samples
		r.Samples = 1
	}
	return server.Request{
		Prompt:  r.IDs,
		N:       r.Samples,
		TopK:    d.TopK,
		StopIDs: m.checkpoint.Encoder.StopIDs(),
		Sampling: server.Sampling{
			Model:       m.name,
			MaxTokens:   min(d.MaxNewTokens, cmp.Or(r.Limit, d.MaxNewTokens)),
			Temperature: d.Temperature,
			TopP:        cmp.Or(d.TopP, 1),
			Seed:        seeds.Server(r.Seed, r.First),
			Stop:        d.Stop,
		},
	}
}

// checkTokenizer guards against sending ids to a model with another vocabulary, which would give fluent nonsense.
func (m *remoteModel) checkTokenizer(ctx context.Context) (err error) {
	const probe = "Seventeen unremarkable philosophers recalculated 1234567890 photosynthetic xylophones: Übergrößenträger, 数学, математика, \\frac{x^2}{y_1}."
	if m.checked {
		return nil
	}
	if m.name == "" {
		if m.name, err = m.client.Model(ctx); err != nil {
			return err
		}
	}
	theirs, err := m.client.CountTokens(ctx, m.name, probe)
	if err != nil {
		return err
	}
	ours := m.checkpoint.Encoder.Count(probe)
	if theirs != 0 && (theirs < ours-1 || theirs > ours+2) { // a start token and a leading space may differ
		return input.Errorf("--generator %s makes %d tokens of a text in which --model %s finds %d; name the model that it serves",
			m.client.URL, theirs, m.checkpoint.Files.Name, ours)
	}
	m.checked = true
	return nil
}
