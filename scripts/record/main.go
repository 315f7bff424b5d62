// Command record writes out every program that a GPU would compile for training and for decoding, at the
// sizes of real models. scripts/check_gpu_compile.py and scripts/check_gpu_cost.py compile and read them.
//
//	go run ./scripts/record compile|cost DIR
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"

	"fullstep/device"
	"fullstep/internal/plugin"
	"fullstep/internal/progress"
	"fullstep/kernels"
	"fullstep/model"
	"fullstep/train/loop"
)

const (
	qwen500M = `{"model_type": "qwen2", "vocab_size": 151936, "hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 24,
		"num_attention_heads": 14, "num_key_value_heads": 2, "tie_word_embeddings": true}`
	qwen1500M = `{"model_type": "qwen2", "vocab_size": 151936, "hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": 28,
		"num_attention_heads": 12, "num_key_value_heads": 2, "tie_word_embeddings": true}`
	qwen7B = `{"model_type": "qwen2", "vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28,
		"num_attention_heads": 28, "num_key_value_heads": 4}`
	mistral7B = `{"model_type": "mistral", "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
		"num_attention_heads": 32, "num_key_value_heads": 8, "sliding_window": 4096}`
	gemma1B = `{"model_type": "gemma3_text", "vocab_size": 262144, "hidden_size": 1152, "intermediate_size": 6912, "num_hidden_layers": 26,
		"num_attention_heads": 4, "num_key_value_heads": 1, "sliding_window": 512}`
	qwen35800M = `{"model_type": "qwen3_5_text", "vocab_size": 248320, "hidden_size": 1024, "intermediate_size": 3584, "num_hidden_layers": 24,
		"num_attention_heads": 8, "num_key_value_heads": 2, "linear_num_value_heads": 16, "tie_word_embeddings": true}`

	// fourLayers has every kind of layer, for the families that differ from those above only in settings.
	fourLayers = `"vocab_size": 100352, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 4, "num_attention_heads": 16, "num_key_value_heads": 4}`
)

// subject is a model, and the work to record on it.
type subject struct {
	name, config string
	work         work
	allWeights   bool
	noKernels    bool
	f32          bool
	devices      int
	quantize     kernels.Quantizer
	head         model.Head
}

var subjects = map[string][]subject{
	"compile": {
		{name: "qwen2.5-0.5b-lora", config: qwen500M, work: trainAndDecode},
		{name: "qwen2.5-0.5b-all-weights", config: qwen500M, work: trainAndDecode, allWeights: true},
		{name: "qwen2.5-0.5b-no-kernels", config: qwen500M, work: trainAndDecode, noKernels: true},
		{name: "qwen2.5-0.5b-f32", config: qwen500M, work: trainAndDecode, f32: true},
		{name: "qwen2.5-0.5b-reward-model", config: qwen500M, work: trainOn(loop.StepLabels()), head: model.LikelihoodHead},
		{name: "qwen2.5-0.5b-ppo", config: qwen500M, work: trainOn(loop.ActorCritic(0.2, 0.2, 0.1)), head: model.ValueHead},
		{name: "mistral-7b-lora-8-devices", config: mistral7B, work: trainAndDecode, devices: 8},
		{name: "mistral-7b-lora-nf4", config: mistral7B, work: trainAndDecode, quantize: kernels.NF4},
		{name: "mistral-7b-all-weights-8-devices", config: mistral7B, work: dpo, allWeights: true, devices: 8},
		{name: "gemma3-1b-lora", config: gemma1B, work: trainAndDecode},
		{name: "qwen3.5-0.8b-lora", config: qwen35800M, work: trainAndDecode},
		{name: "qwen3.5-0.8b-all-weights", config: qwen35800M, work: dpo, allWeights: true},
		{name: "smollm3-lora", config: `{"model_type": "smollm3", ` + fourLayers, work: trainAndDecode},
		{name: "granite-lora", config: `{"model_type": "granite", "residual_multiplier": 0.22, "logits_scaling": 8, ` + fourLayers, work: trainAndDecode},
		{name: "phi3-lora", config: `{"model_type": "phi3", "partial_rotary_factor": 0.75, ` + fourLayers, work: trainAndDecode},
		{name: "olmo3-lora", config: `{"model_type": "olmo3", "rope_scaling": {"rope_type": "yarn", "factor": 8}, ` + fourLayers, work: trainAndDecode},
		{name: "trials", config: qwen500M, work: tryKernels},
	},
	"cost": {
		{name: "dpo-1.5b", config: qwen1500M, work: perUnit(dpo)},
		{name: "dpo-7b", config: qwen7B, work: perUnit(dpo)},
		{name: "decode-1.5b", config: qwen1500M, work: perUnit(decode)},
		{name: "dpo-qwen3.5-0.8b", config: qwen35800M, work: perUnit(dpo)},
		{name: "decode-qwen3.5-0.8b", config: qwen35800M, work: perUnit(decode)},
	},
}

func main() {
	if len(os.Args) != 3 || subjects[os.Args[1]] == nil {
		log.Fatal("usage: record compile|cost DIR")
	}
	progress.Silence()
	for _, s := range subjects[os.Args[1]] {
		if err := s.record(context.Background(), filepath.Join(os.Args[2], s.name)); err != nil {
			log.Fatalf("%s: %v", s.name, err)
		}
	}
	if err := os.WriteFile(filepath.Join(os.Args[2], "xla_flags.txt"), []byte(plugin.GPUFlags), 0o644); err != nil {
		log.Fatal(err)
	}
}

func (s subject) record(ctx context.Context, dir string) (err error) {
	scratch, err := os.MkdirTemp("", "fullstep-record-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := writeHollowModel(scratch, s.config); err != nil {
		return err
	}
	precision := device.BF16
	if s.f32 {
		precision = device.F32
	}
	d, err := device.Choice{Count: s.devices}.OpenRecorder(ctx, dir, precision)
	if err != nil {
		return err
	}
	defer d.Close()
	sets, err := kernels.Available(d)
	if err != nil {
		return err
	}
	if len(sets) > 0 && !s.noKernels {
		d.UseKernels(sets[0])
	}
	tuning := &model.Tuning{LoRARank: 16, LoRAAlpha: 32, Head: s.head}
	if s.allWeights {
		tuning.LoRARank = 0
	}
	m, err := model.Load(d, model.Source{Dir: scratch, Quantize: s.quantize}, tuning)
	if err != nil {
		return err
	}
	return s.work(ctx, job{model: m, units: 1, scratch: scratch, out: dir})
}
