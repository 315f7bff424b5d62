package checkpoints

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// linearLayers are the adaptable modules of a decoder layer, the same in every supported family.
var linearLayers = []string{
	"self_attn/q_proj", "self_attn/k_proj", "self_attn/v_proj", "self_attn/o_proj",
	"mlp/gate_proj", "mlp/up_proj", "mlp/down_proj",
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
	for _, module := range linearLayers {
		for layer := range deepestModel {
			if pattern.MatchString(fmt.Sprintf("model.layers.%d.%s", layer, strings.ReplaceAll(module, "/", "."))) {
				names = append(names, path.Base(module))
				break
			}
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("is %q, which selects no linear layer", text)
	}
	return names, nil
}
