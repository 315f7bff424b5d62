package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"fullstep/model"
)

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
