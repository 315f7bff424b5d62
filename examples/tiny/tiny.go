// Package tiny gives tests of an extension a model that needs no download, and trains in seconds.
package tiny

import (
	"context"
	"os"
	"path/filepath"

	"fullstep/data"
	"fullstep/device"
	"fullstep/kernels"
	"fullstep/model"
)

const (
	vocabulary = 272
	config     = `{"model_type": "llama", "vocab_size": 272, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2,
		"num_attention_heads": 2, "tie_word_embeddings": true, "initializer_range": 0.1, "eos_token_id": 0}`
)

// New makes random weights, all of them trainable, and a tokenizer for the texts. It keeps its files in dir.
func New(ctx context.Context, dir string, texts ...string) (*model.Model, *data.Encoder, error) {
	if err := os.WriteFile(filepath.Join(dir, model.ConfigFile), []byte(config), 0o644); err != nil {
		return nil, nil, err
	}
	if err := data.TrainTokenizer(dir, texts, vocabulary); err != nil {
		return nil, nil, err
	}
	encoder, err := data.NewEncoder(dir, data.Format{PromptTemplate: "{question}"})
	if err != nil {
		return nil, nil, err
	}
	d, err := device.Open(ctx, "auto", device.Auto)
	if err != nil {
		return nil, nil, err
	}
	if err := kernels.Choose(ctx, d); err != nil {
		return nil, nil, err
	}
	m, err := model.Load(d, model.Source{Dir: dir, Random: true}, &model.Tuning{})
	return m, encoder, err
}
