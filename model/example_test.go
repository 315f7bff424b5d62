package model_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"fullstep/data"
	"fullstep/device"
	"fullstep/model"
)

// A tiny model with random weights scores a response, and then generates two of its own.
// For a real model, Source.Dir is a folder with its config.json and safetensors.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "tiny-model-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	const config = `{"model_type": "llama", "vocab_size": 10, "hidden_size": 8, "intermediate_size": 16,
		"num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.001}`
	if err := os.WriteFile(filepath.Join(dir, model.ConfigFile), []byte(config), 0o644); err != nil {
		panic(err)
	}

	d, err := device.Open(ctx, "cpu", device.F32)
	if err != nil {
		panic(err)
	}
	defer d.Close()
	m, err := model.Load(d, model.Source{Dir: dir, Random: true}, nil)
	if err != nil {
		panic(err)
	}
	defer m.Close()

	// The prompt is 1, 2 and the response 3, 4, 5. Untrained, the model gives each id about log(1/10).
	outputs, err := m.Evaluate([]data.Sequence{{IDs: []int32{1, 2, 3, 4, 5}, Start: 2}})
	if err != nil {
		panic(err)
	}
	fmt.Printf("log-probabilities: %.1f\n", outputs[0].LogProbs)

	settings := model.Generation{MaxNewTokens: 4}
	settings.Temperature = 1
	completions, err := m.Generate(ctx, []model.Request{{Prompt: []int32{1, 2}, Samples: 2}}, settings)
	if err != nil {
		panic(err)
	}
	for _, completion := range completions[0] {
		fmt.Println(len(completion.IDs), "tokens, truncated:", completion.CutOff)
	}
	// Output:
	// log-probabilities: [-2.3 -2.3 -2.3]
	// 4 tokens, truncated: true
	// 4 tokens, truncated: true
}
