package checkpoints

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// linearLayers are the adaptable modules of a decoder layer: the usual ones, and then those that only some families have.
var linearLayers = [][]string{
	{"self_attn/q_proj", "self_attn/k_proj", "self_attn/v_proj", "self_attn/o_proj", "mlp/gate_proj", "mlp/up_proj", "mlp/down_proj"},
	{"self_attn/qkv_proj", "mlp/gate_up_proj", "shared_mlp/input_linear", "shared_mlp/output_linear",
		"linear_attn/in_proj_qkv", "linear_attn/in_proj_z", "linear_attn/in_proj_b", "linear_attn/in_proj_a", "linear_attn/out_proj"},
}

// deepestModel bounds the layer numbers that a pattern is tried on.
const deepestModel = 128

// readTargets decodes peft's target_modules: a list of names, "all-linear", or a regular expression
// that must match a module's whole path.
func readTargets(raw json.RawMessage) ([]string, error) {
	var names []string
	if len(raw) == 0 || json.Unmarshal(raw, &names) == nil {
		if len(names) == 0 {
			return nil, errors.New("is missing or empty")
		}
		return names, nil
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		return nil, errors.New("is neither a list of names nor a pattern")
	}
	if text == "all-linear" {
		text = ".*"
	}
	pattern, err := regexp.Compile(`^(?:.*\.)?(?:` + text + `)$`)
	if err != nil {
		return nil, fmt.Errorf("is a pattern that cannot be read (%w)", err)
	}
	for _, modules := range linearLayers {
		for _, module := range modules {
			if selects(pattern, module) {
				names = append(names, path.Base(module))
			}
		}
		if len(names) > 0 { // loading adds any others, from the adapter's tensors
			return names, nil
		}
	}
	return nil, fmt.Errorf("is %q, which selects no linear layer", text)
}

func selects(pattern *regexp.Regexp, module string) bool {
	for layer := range deepestModel {
		for _, prefix := range []string{"model", "model.language_model"} {
			if pattern.MatchString(fmt.Sprintf("%s.layers.%d.%s", prefix, layer, strings.ReplaceAll(module, "/", "."))) {
				return true
			}
		}
	}
	return false
}
