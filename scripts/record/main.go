// Command record writes out every program that a GPU would compile for a training step and for
// decoding, at the sizes of real models. scripts/check_gpu_compile.py compiles and reads them.
//
//	go run ./scripts/record DIR
package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/plugin"
	"fullstep/kernels"
	"fullstep/loss"
	"fullstep/model"
	"fullstep/train/loop"
)

const (
	qwen = `{"model_type": "qwen2", "vocab_size": 151936, "hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 24,
		"num_attention_heads": 14, "num_key_value_heads": 2, "tie_word_embeddings": true}`
	mistral = `{"model_type": "mistral", "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
		"num_attention_heads": 32, "num_key_value_heads": 8, "sliding_window": 4096}`
)

type subject struct {
	name, config string
	rank         int
	kernels      bool
	devices      int
	quantize     kernels.Quantizer
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: record DIR")
	}
	for _, s := range []subject{
		{"qwen2.5-0.5b-lora", qwen, 16, true, 1, ""},
		{"qwen2.5-0.5b-all-weights", qwen, 0, true, 1, ""},
		{"qwen2.5-0.5b-no-kernels", qwen, 16, false, 1, ""},
		{"mistral-7b-lora-8-devices", mistral, 16, true, 8, ""},
		{"mistral-7b-lora-nf4", mistral, 16, true, 1, kernels.NF4},
		{"mistral-7b-all-weights-8-devices", mistral, 0, true, 8, ""},
	} {
		if err := s.record(context.Background(), filepath.Join(os.Args[1], s.name)); err != nil {
			log.Fatalf("%s: %v", s.name, err)
		}
	}
	if err := os.WriteFile(filepath.Join(os.Args[1], "xla_flags.txt"), []byte(plugin.GPUFlags), 0o644); err != nil {
		log.Fatal(err)
	}
}

func (s subject) record(ctx context.Context, dir string) (err error) {
	work, err := os.MkdirTemp("", "fullstep-record-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	if err := writeHollowModel(work, s.config); err != nil {
		return err
	}
	d, err := device.OpenRecorder(ctx, dir, s.devices)
	if err != nil {
		return err
	}
	defer d.Close()
	sets, err := kernels.Available(d)
	if err != nil {
		return err
	}
	if s.kernels {
		d.UseKernels(sets[0])
	}
	m, err := model.Load(d, model.Source{Dir: work, Quantize: s.quantize}, &model.Tuning{LoRARank: s.rank, LoRAAlpha: 32})
	if err != nil {
		return err
	}

	row := func(id int32) data.Sequence {
		return data.Sequence{IDs: append(make([]int32, 256), slices.Repeat([]int32{id}, 1900)...), Start: 256, StepEnds: []int{2156}}
	}
	pair := []loop.Example{{Rows: data.Example{row(1), row(2)}, Targets: make([]loop.Targets, 2)}}
	settings := loop.Settings{Epochs: 1, BatchSize: 1, MicroBatchTokens: model.MicroBatchTokens(d), LoggingSteps: 1}
	if err := loop.FillReference(ctx, m, pair, settings, work); err != nil {
		return err
	}
	if err := loop.Train(ctx, m, loop.Preference{Beta: 0.1, NLLWeight: 1, Weighting: loss.Scaled}.Objective(), pair, settings, work); err != nil {
		return err
	}
	if s.rank == 0 {
		return nil // a model is frozen, and so in bf16, when it decodes
	}
	_, err = m.Generate(ctx, slices.Repeat([]model.Request{{Prompt: row(1).IDs[:256], Samples: 16}}, 8), model.Generation{
		Sampling: kernels.Sampling{Temperature: 0.8, TopK: 50, TopP: 0.95}, MaxNewTokens: 512,
		Stop: func(ids []int32) bool { return len(ids) == 3 }})
	return err
}

// writeHollowModel makes a model whose weights file is sparse, so that it takes no disk.
func writeHollowModel(dir, config string) error {
	if err := os.WriteFile(filepath.Join(dir, model.ConfigFile), []byte(config), 0o644); err != nil {
		return err
	}
	c, err := model.ReadConfig(filepath.Join(dir, model.ConfigFile))
	if err != nil {
		return err
	}
	type entry struct {
		DType   string `json:"dtype"`
		Shape   []int  `json:"shape"`
		Offsets [2]int `json:"data_offsets"`
	}
	entries := map[string]entry{}
	end := 0
	add := func(name string, shape ...int) {
		size := 2 // bytes in a bf16
		for _, dimension := range shape {
			size *= dimension
		}
		entries[name] = entry{"BF16", shape, [2]int{end, end + size}}
		end += size
	}
	add("model.embed_tokens.weight", c.Vocabulary, c.Width)
	add("lm_head.weight", c.Vocabulary, c.Width)
	add("model.norm.weight", c.Width)
	for index := range c.Layers {
		layer := fmt.Sprintf("model.layers.%d.", index)
		add(layer+"input_layernorm.weight", c.Width)
		add(layer+"post_attention_layernorm.weight", c.Width)
		for name, heads := range map[string]int{"q": c.Heads, "k": c.KeyValueHeads, "v": c.KeyValueHeads} {
			add(layer+"self_attn."+name+"_proj.weight", heads*c.HeadWidth, c.Width)
			if c.Family == "qwen2" {
				add(layer+"self_attn."+name+"_proj.bias", heads*c.HeadWidth)
			}
		}
		add(layer+"self_attn.o_proj.weight", c.Width, c.Heads*c.HeadWidth)
		add(layer+"mlp.gate_proj.weight", c.MLPWidth, c.Width)
		add(layer+"mlp.up_proj.weight", c.MLPWidth, c.Width)
		add(layer+"mlp.down_proj.weight", c.Width, c.MLPWidth)
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	header = append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	path := filepath.Join(dir, "model.safetensors")
	return errors.Join(os.WriteFile(path, header, 0o644), os.Truncate(path, int64(len(header)+end)))
}
