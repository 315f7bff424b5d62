"""Measures each family at a real size with random weights: its memory beside the estimate, and for two of them DPO beside TRL."""

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from compare import Programs, row, table
from scale import SMALL, one_step

PARTS = ["memory", "speed"]
SIZES = {"vocab_size": 100352, "hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 16, "num_attention_heads": 16, "num_key_value_heads": 4}

# The first two are the shapes of Gemma 3 270M and Qwen3.5-0.8B. The others have 0.35 to 0.45 billion weights.
SHAPES: dict[str, dict[str, Any]] = {
    "gemma3_text": {
        "vocab_size": 262144, "hidden_size": 640, "intermediate_size": 2048, "num_hidden_layers": 18,
        "num_attention_heads": 4, "num_key_value_heads": 1, "sliding_window": 512,
    },
    "qwen3_5_text": {
        "hidden_size": 1024, "intermediate_size": 3584, "num_hidden_layers": 24, "num_attention_heads": 8, "num_key_value_heads": 2,
        "linear_num_value_heads": 16, "tie_word_embeddings": True,
    },
    "qwen3": SIZES, "smollm3": SIZES, "granite": SIZES, "phi3": SIZES, "olmo3": SIZES,
}  # fmt: skip
TIMED = ["gemma3_text", "qwen3_5_text"]


def write_random_model(family: str, folder: Path) -> None:
    """Runs in a process of its own, because a child's peak memory starts at its parent's."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    config = AutoConfig.for_model(family, pad_token_id=None, bos_token_id=None, eos_token_id=None, **SHAPES[family])
    kind: Any = AutoModelForCausalLM
    kind.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMALL).save_pretrained(folder)


def beside_trl(programs: Programs, family: str, *flags: object) -> list[object]:
    ours = programs.run(programs.ours, "dpo", *flags)
    peer = max((programs.run(programs.peer, "dpo", *flags, "--batch-size", size) for size in (1, 2)), key=lambda result: float(result["per_second"]))
    speeds = f"{ours['steady_per_second']:.3g}", f"{peer['per_second']:.3g}"
    ratios = (f"{ours[rate] / peer['per_second']:.1f}×" for rate in ("steady_per_second", "per_second"))
    return [family, *speeds, *ratios, f"{ours['peak_gib']:.2f}", f"{peer['peak_gib']:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--limit", type=int, default=8, help="pairs to time")
    parser.add_argument("--fullstep", default="./fullstep")
    parser.add_argument("--only", action="append", choices=PARTS, help="measure just this part; may be repeated")
    parser.add_argument("--dtype", choices=["bf16", "f32"], default="bf16", help="f32 is fairer to TRL on a processor without bf16")
    flags = parser.parse_args()
    parts = flags.only or PARTS
    programs = Programs([flags.fullstep, "bench"], [sys.executable, str(Path(__file__).with_name("peer.py"))], ["--dtype", flags.dtype])
    speeds = []
    if "memory" in parts:
        table("Model", "Flags", "Tokens", "Peak GiB", "Estimate", "Off by", "Seconds", "With loading", "Gradient MB")
    with tempfile.TemporaryDirectory() as work:
        for family in SHAPES if "memory" in parts else TIMED:
            model = Path(work) / family
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_random_model, family, model).result()
            for rank in (16, 0) if "memory" in parts else ():
                one_step(programs, Path(work), family, model, "--lora-rank", rank)
            if "speed" in parts and family in TIMED:
                speeds.append(beside_trl(programs, family, "--model", model, "--data", flags.pairs, "--limit", flags.limit))
            shutil.rmtree(model)
    if speeds:
        table("DPO with LoRA 16", "Pairs/s", "TRL's", "Ratio", "With compiling", "Peak GiB", "TRL's")
    for cells in speeds:
        row(*cells)


if __name__ == "__main__":
    main()
