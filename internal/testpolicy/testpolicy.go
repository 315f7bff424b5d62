// Package testpolicy gives tests a policy that needs no weights and no device: a real tokenizer, and a
// generator that writes what the test tells it to.
package testpolicy

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/model"
	"fullstep/policy"
)

// Config is a tiny model's config.json. Its tokenizer has little more than the bytes, so a token is about a character.
const Config = `{"model_type": "llama", "vocab_size": 272, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2,
	"num_attention_heads": 2, "max_position_embeddings": 512, "tie_word_embeddings": true, "initializer_range": 0.1, "eos_token_id": 0}`

// Checkpoint has Config and a tokenizer, and random weights if it is loaded. Its prompt is the bare question.
func Checkpoint(t testing.TB) *policy.Checkpoint {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, model.ConfigFile), []byte(Config), 0o644))
	require.NoError(t, data.TrainTokenizer(dir, []string{"0123456789"}, 272))
	checkpoint, err := policy.ReadCheckpoint(model.Source{Dir: dir, Name: dir, Random: true}, policy.Prompting{PromptTemplate: "{question}"})
	require.NoError(t, err)
	return checkpoint
}

// Truncated, at the end of a scripted text, makes it a sample that reached its limit. It is not part of the sample.
const Truncated = "…"

// Generator is a policy.Generator whose samples come from a script.
type Generator struct {
	// Write gives the text of a request's n-th sample, counted from 0 across rounds.
	Write func(request policy.Request, n int) string

	Calls   [][]policy.Request // all that it has been asked
	encoder *data.Encoder
}

// New makes a policy that writes by the script.
func New(t testing.TB, write func(request policy.Request, n int) string) (*policy.Policy, *Generator) {
	checkpoint := Checkpoint(t)
	generator := &Generator{Write: write, encoder: checkpoint.Encoder}
	return &policy.Policy{Checkpoint: checkpoint, Generator: generator}, generator
}

// Generate implements policy.Generator.
func (g *Generator) Generate(_ context.Context, requests []policy.Request, d policy.Decoding) ([][]data.Sample, error) {
	g.Calls = append(g.Calls, requests)
	groups := make([][]data.Sample, len(requests))
	for i, request := range requests {
		for n := range request.Samples {
			sample, err := g.sample(request, request.First+n)
			if err != nil {
				return nil, err
			}
			groups[i] = append(groups[i], sample)
			if d.OnSample != nil {
				d.OnSample()
			}
		}
	}
	return groups, nil
}

func (g *Generator) sample(request policy.Request, n int) (data.Sample, error) {
	text, truncated := strings.CutSuffix(g.Write(request, n), Truncated)
	sequence, err := g.encoder.Encode(data.Prompt{Question: "?"}, data.Response{Steps: []string{text}, Finished: !truncated})
	if err != nil {
		return data.Sample{}, err
	}
	end := len(sequence.IDs) - sequence.Closing
	tokens := data.Tokens{Count: end - sequence.Start, Response: sequence.IDs[sequence.Start:end], End: sequence.IDs[end:]}
	return request.Sample(text, !truncated, tokens), nil
}

// Scorer is a prm.Scorer that gives each step the reward of a function. It cuts solutions into lines.
type Scorer func(step string) float64

// Score implements prm.Scorer.
func (s Scorer) Score(_ context.Context, samples []data.Sample) ([][]float64, error) {
	rewards := make([][]float64, len(samples))
	for i, sample := range samples {
		for _, step := range sample.Response.Steps {
			rewards[i] = append(rewards[i], s(step))
		}
	}
	return rewards, nil
}

// ScoresSteps implements prm.Scorer.
func (Scorer) ScoresSteps() bool { return true }

// StepRule implements prm.Scorer.
func (Scorer) StepRule() data.StepRule { return data.LineSteps }

// ID implements prm.Scorer.
func (Scorer) ID() string { return "a test's" }

// Problem makes a problem with its row.
func Problem(question, answer string) data.Problem {
	row := data.NewRow().With("question", question).With("answer", answer)
	return data.Problem{Row: row, Prompt: data.Prompt{Question: question}, Answer: answer}
}
