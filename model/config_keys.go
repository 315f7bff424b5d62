package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// harmlessKeys are found in published configurations, and play no part in a forward pass.
var harmlessKeys = strings.Fields(`
	dtype torch_dtype name_or_path auto_map custom_pipelines transformers.js_config is_llama_config unsloth_fixed
	tokenizer_class tokenizer_padding_side finetuning_task task_specific_params problem_type id2label label2id num_labels
	use_cache cache_implementation attn_implementation pretraining_tp gradient_checkpointing chunk_size_feed_forward
	return_dict output_attentions output_hidden_states output_past torchscript use_bfloat16 is_decoder keys_to_ignore_at_inference
	base_model_tp_plan base_model_pp_plan max_sequence_length max_seq_len max_model_len model_max_length seq_length finetuned
	generation_config max_length min_length max_new_tokens do_sample temperature top_k top_p typical_p early_stopping
	num_beams num_beam_groups num_return_sequences no_repeat_ngram_size encoder_no_repeat_ngram_size
	bad_words_ids suppress_tokens begin_suppress_tokens output_scores`)

var (
	// harmlessName matches private keys, versions, special tokens, dropout, generation's penalties and choices of kernel.
	harmlessName = regexp.MustCompile(`^_|_version$|_token_(ids?|index)$|dropout|pdrop|_penalty$|flash_?att`)

	// networkName matches the words in which other architectures describe how their forward pass differs.
	networkName = regexp.MustCompile(`^use_|_config$|rope|rotary|alibi|position|attention|attn|causal|window|head|qk|kv|layer|norm|` +
		`mlp|ffn|expert|moe|activation|_act$|glu|bias|embed|residual|logit|softcap|scal(e|ing|ar)|multiplier|factor|clip|quant`)
)

// warnedOf keeps a configuration that is read several times to one warning for each key.
var warnedOf sync.Map

// checkUnreadKeys refuses a key that was not read if it speaks of the network, since ignoring it could give another
// model. Any other unknown key draws a warning: transformers ignores it too, and publishers add notes of all sorts.
func (f *configFile) checkUnreadKeys(c Config) error {
	settings := f.settings()
	ropeKey := "rope_parameters"
	if c.RopeScaling != nil {
		ropeKey = "rope_scaling"
	}
	if err := f.checkKeys(f.path, settings, f.keys); err != nil {
		return err
	}
	return f.checkRopeKeys(fmt.Sprintf("%s, in %q", f.path, ropeKey), settings[ropeKey], c.described.slidingRope != nil)
}

// checkRopeKeys takes settings for each type of layer only if the family reads them.
func (f *configFile) checkRopeKeys(place string, object json.RawMessage, byLayerType bool) error {
	var settings map[string]json.RawMessage
	_ = json.Unmarshal(object, &settings) // it may be absent, and has been decoded once already
	read := map[string]bool{}
	for field := range reflect.TypeFor[rope]().Fields() {
		read[field.Tag.Get("json")] = true
	}
	for _, layerType := range []string{fullAttention, slidingAttention} {
		read[layerType] = byLayerType
		if settings[layerType] == nil {
			continue
		}
		if err := f.checkRopeKeys(place, settings[layerType], false); err != nil {
			return err
		}
	}
	return f.checkKeys(place, settings, read)
}

func (f *configFile) checkKeys(place string, settings map[string]json.RawMessage, read map[string]bool) error {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value := string(bytes.Join(bytes.Fields(settings[key]), nil))
		if read[key] || changesNothing(key, value) || f.ignored != nil && f.ignored.MatchString(key) {
			continue
		}
		if networkName.MatchString(key) {
			return input.Errorf("%s: %q is %.60s, which is not supported and could change what the model computes; "+
				"use a model without it, or remove the key if it has no effect", place, key, value)
		}
		if _, warned := warnedOf.LoadOrStore(place+key, true); !warned {
			progress.Warnf("%s: %q is unknown, and is ignored", place, key)
		}
	}
	return nil
}

// changesNothing takes the value as JSON without white space.
func changesNothing(key, value string) bool {
	if value == "null" {
		return true
	}
	switch key {
	case "is_causal":
		return value == "true"
	case "partial_rotary_factor", "rotary_pct":
		return value == "1" || value == "1.0"
	case "position_embedding_type":
		return value == `"rope"` || value == `"rotary"`
	}
	unset := slices.Contains([]string{"false", `""`, "[]", "{}"}, value)
	return unset || slices.Contains(harmlessKeys, key) || harmlessName.MatchString(key)
}
