package model

import "slices"

// Granite 3 is Llama with four multipliers. The dense models of Granite 4 are the same with a fused MLP, though
// their type also covers Mamba layers and experts.

func init() {
	families["granite"] = family{describe: granite}
	families["granitemoehybrid"] = family{describe: denseGranite4}
}

func granite(c *Config, file *configFile) architecture {
	own := struct {
		Embedding float64 `json:"embedding_multiplier"`
		Attention float64 `json:"attention_multiplier"`
		Residual  float64 `json:"residual_multiplier"`
		Logits    float64 `json:"logits_scaling"`
	}{1, 1, 1, 1}
	file.read(&own)
	file.require(min(own.Embedding, own.Attention, own.Residual, own.Logits) > 0, `the multipliers and "logits_scaling" must be positive`)

	a := llama(c)
	a.embeddingScale = own.Embedding
	a.attentionScale = own.Attention
	a.residualScale = own.Residual
	a.logitDivisor = own.Logits
	return a
}

func denseGranite4(c *Config, file *configFile) architecture {
	own := struct {
		Experts       int    `json:"num_local_experts"`
		MLPWidth      int    `json:"shared_intermediate_size"`
		Positions     string `json:"position_embedding_type"`
		Normalization string `json:"normalization_function"`
	}{Experts: 8, MLPWidth: 1024, Normalization: "rmsnorm"}
	file.read(&own)
	file.ignore(`^mamba_|router|^num_experts_per_tok$|^time_step_|^init_method$`)
	isOther := func(layerType string) bool { return layerType != "attention" && layerType != fullAttention }
	file.require(own.Experts == 0, `"num_local_experts" is not 0, and experts are not supported`)
	file.require(c.LayerTypes != nil && !slices.ContainsFunc(c.LayerTypes, isOther), `"layer_types" has Mamba layers, which are not supported`)
	file.require(own.Normalization == "rmsnorm", `"normalization_function" is not "rmsnorm"`)
	c.MLPWidth = own.MLPWidth

	a := granite(c, file)
	a.modules.gate = "shared_mlp.input_linear"
	a.modules.up = ""
	a.modules.down = "shared_mlp.output_linear"
	a.mlpBias = false
	a.withoutRope = slices.Repeat([]bool{own.Positions != "rope"}, c.Layers)
	return a
}
