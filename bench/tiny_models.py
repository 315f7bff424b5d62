"""Tiny random models of every family, saved by transformers. Run it to write those that the Go tests are held to.

python bench/tiny_models.py model/testdata
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

Settings = dict[str, Any]

SIZES: Settings = {
    "hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
    "initializer_range": 0.2, "pad_token_id": None, "bos_token_id": None, "eos_token_id": None,
}  # fmt: skip
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "beta_fast": 4}
GRANITE = {"embedding_multiplier": 3.0, "attention_multiplier": 0.2, "residual_multiplier": 0.3, "logits_scaling": 2.0, "rms_norm_eps": 0.01}
GEMMA = {
    "model_type": "gemma3_text", "head_dim": 12, "query_pre_attn_scalar": 20, "sliding_window": 5, "sliding_window_pattern": 2,
    "rope_theta": 1e4, "rope_local_base_freq": 50.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}  # fmt: skip
QWEN35 = {
    "model_type": "qwen3_5_text", "head_dim": 16, "full_attention_interval": 2, "attn_output_gate": True, "mtp_num_hidden_layers": 1,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 6, "linear_value_head_dim": 10,
    "rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "partial_rotary_factor": 0.5, "mrope_interleaved": True, "mrope_section": [2, 1, 1]},
}  # fmt: skip

# Each has every feature of its family, and is written as its publisher writes a config.json.
FAMILIES: dict[str, Settings] = {
    "llama": {
        "model_type": "llama", "attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True, "rope_theta": 5e5,
        "rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64},
    },
    "mistral-dynamic-rope": {"model_type": "mistral", "sliding_window": 24, "max_position_embeddings": 16, "rope_scaling": {"type": "dynamic", "factor": 64.0}},
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True, "use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "qwen3-yarn": {"model_type": "qwen3", "head_dim": 12, "rope_scaling": YARN},
    "smollm3": {"model_type": "smollm3", "no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 5},
    "granite3": {"model_type": "granite", "attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True, **GRANITE},
    "granite4": {
        "model_type": "granitemoehybrid", "layer_types": ["attention"] * 2, "position_embedding_type": "rope", "shared_intermediate_size": 20,
        "num_local_experts": 0, "num_experts_per_tok": 0, "mamba_n_heads": 4, "mamba_d_head": 16, **GRANITE,
    },
    "phi3": {
        "model_type": "phi3", "partial_rotary_factor": 0.75, "sliding_window": 24, "max_position_embeddings": 1024, "original_max_position_embeddings": 16,
        "rope_scaling": {"type": "longrope", "short_factor": [1.0, 1.5, 2.0], "long_factor": [2.0, 4.0, 9.0]},
    },
    "olmo3": {
        "model_type": "olmo3", "sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"], "rope_scaling": {**YARN, "attention_factor": 1.3},
    },
    "gemma3": GEMMA,
    "gemma3-multimodal": {
        "model_type": "gemma3", "text_config": GEMMA, "mm_tokens_per_image": 1,
        "vision_config": {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 2, "patch_size": 2},
    },
    "qwen3.5": QWEN35,
    "qwen3.5-multimodal": {
        "model_type": "qwen3_5", "text_config": {**QWEN35, "tie_word_embeddings": True}, "tie_word_embeddings": True,
        "vision_config": {
            "depth": 1, "hidden_size": 4, "intermediate_size": 4, "num_heads": 1, "patch_size": 2, "out_hidden_size": 32, "num_position_embeddings": 4,
        },
    },
}  # fmt: skip


def save_tiny(family: str, vocabulary: int, folder: Path, kind: Any = None, **more: Any) -> Any:
    """Also leaves the configuration as it was written, in published.json."""
    settings = {**FAMILIES[family], **more}
    sizes = {**SIZES, "vocab_size": vocabulary}
    multimodal = "text_config" in settings
    settings = {**settings, "text_config": {**sizes, **settings["text_config"]}} if multimodal else {**sizes, **settings}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "published.json").write_text(json.dumps(settings) + "\n", "utf-8")
    kind = kind or (AutoModelForImageTextToText if multimodal else AutoModelForCausalLM)
    model = kind.from_config(AutoConfig.from_pretrained(folder / "published.json"))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight += 0.1 * torch.randn_like(weight)  # biases start at zero and gains at one, where faults would hide
            if name.endswith("A_log"):
                weight.uniform_(-5, 0)  # so that a state lasts for many tokens
    model.bfloat16().save_pretrained(folder, max_shard_size="1MB")
    return kind.from_pretrained(folder, dtype=torch.float32)


def load(path: object) -> Any:
    return AutoModelForCausalLM.from_pretrained(str(path), dtype=torch.float32)


def write_fixture(family: str, folder: Path) -> None:
    """The rows fork early and late, and are shorter and longer than every window, context and chunk."""
    vocabulary, new_tokens = 23, 14
    torch.manual_seed(0)
    trunk, other = torch.randint(vocabulary, (2, 90)).tolist()
    rows = [trunk, trunk[:70] + other[:9], trunk[:3] + other[:30], trunk[:2] + other[:8], trunk[:12], other[:16]]
    prompts = [trunk[:7], trunk[:1], trunk[:20], trunk[:4]]
    save_tiny(family, vocabulary, folder)
    (folder / "generation_config.json").unlink()

    log_probs, greedy = [], []
    with torch.no_grad():  # the model is loaded each time, since dynamic RoPE remembers the longest sequence
        for row in rows:
            logits = load(folder)(torch.tensor([row])).logits[0, :-1]
            log_probs.append([round(value, 6) for value in logits.log_softmax(-1)[range(len(row) - 1), row[1:]].tolist()])
        for prompt in prompts:
            greedy.append(load(folder).generate(torch.tensor([prompt]), max_new_tokens=new_tokens, do_sample=False)[0, len(prompt) :].tolist())
    (folder / "expected.json").write_text(json.dumps({"rows": rows, "log_probs": log_probs, "prompts": prompts, "greedy": greedy}) + "\n", "utf-8")


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    for name in FAMILIES:
        shutil.rmtree(Path(sys.argv[1]) / name, ignore_errors=True)
        write_fixture(name, Path(sys.argv[1]) / name)
