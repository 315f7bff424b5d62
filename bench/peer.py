"""Times TRL's DPO, transformers' sampling or Math-Verify's grading, and prints JSON in the form of `fullstep bench`.

The peer gets every benefit of the doubt: its first step, or a first short generation, is not timed.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import DPOConfig, DPOTrainer

# The same as in train/internal/stage/bench.go.
QUESTION = (
    "A ferry carries 36 cars on each morning crossing and half as many on each evening crossing. "
    "It crosses three times in the morning and twice in the evening, and each car pays 14 dollars. "
    "How much does the ferry take in a week?"
)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


class StepClock(TrainerCallback):
    """Notes when each step ends."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.ends.append(now())


def load(name: str, dtype: torch.dtype) -> Any:
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    return model.to(DEVICE)


def dpo(flags: argparse.Namespace) -> tuple[int, float]:
    """Gives the pairs trained on after the first step, and their seconds."""
    with open(flags.data, encoding="utf-8") as file:
        rows = [json.loads(line) for line in file if line.strip()][: flags.limit]
    lora = flags.lora_rank > 0
    # Trained weights are float32 on both sides, with bf16 products.
    dtype = torch.bfloat16 if lora and flags.dtype == "bf16" else torch.float32
    clock = StepClock()
    with tempfile.TemporaryDirectory() as out:
        DPOTrainer(
            load(flags.model, dtype),
            ref_model=None if lora else load(flags.model, dtype),
            processing_class=AutoTokenizer.from_pretrained(flags.model),
            train_dataset=Dataset.from_list(rows),
            peft_config=LoraConfig(r=flags.lora_rank, lora_alpha=2 * flags.lora_rank, target_modules="all-linear") if lora else None,
            callbacks=[clock],
            args=DPOConfig(
                output_dir=out,
                per_device_train_batch_size=flags.batch_size,
                num_train_epochs=1,
                max_length=None,
                use_cpu=DEVICE == "cpu",
                bf16=flags.dtype == "bf16",
                gradient_checkpointing=False,
                dataloader_pin_memory=DEVICE == "cuda",
                save_strategy="no",
                logging_strategy="no",
                report_to=[],
                disable_tqdm=True,
            ),
        ).train()
    return len(rows) - flags.batch_size, clock.ends[-1] - clock.ends[0]


def sample(flags: argparse.Namespace) -> tuple[int, float]:
    """Gives the tokens drawn, and their seconds."""
    tokenizer: Any = AutoTokenizer.from_pretrained(flags.model)
    model = load(flags.model, torch.bfloat16 if flags.dtype == "bf16" else torch.float32)
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": QUESTION}], add_generation_prompt=True, return_tensors="pt").to(DEVICE)

    def seconds(tokens: int) -> float:
        started = now()
        model.generate(
            **prompt, do_sample=True, temperature=1.0, top_k=0, top_p=1.0,
            num_return_sequences=flags.samples, min_new_tokens=tokens, max_new_tokens=tokens,
        )  # fmt: skip
        return now() - started

    seconds(2)
    return flags.samples * flags.max_new_tokens, seconds(flags.max_new_tokens)


def label(flags: argparse.Namespace) -> tuple[int, float]:
    """Continues the prefixes that `fullstep bench label` printed, in batches of like length. Gives the tokens before each end, and their seconds."""
    with open(flags.data, encoding="utf-8") as file:
        prefixes = sorted(json.load(file)["prefixes"][: flags.limit], key=len)
    model = load(flags.model, torch.bfloat16 if flags.dtype == "bf16" else torch.float32)
    ends = torch.tensor(model.generation_config.eos_token_id, device=DEVICE).reshape(-1)

    def tokens(batch: list[list[int]], most: int) -> int:
        width = max(map(len, batch))
        ids = torch.tensor([[0] * (width - len(prefix)) + prefix for prefix in batch], device=DEVICE)
        mask = torch.tensor([[0] * (width - len(prefix)) + [1] * len(prefix) for prefix in batch], device=DEVICE)
        drawn = model.generate(
            ids, attention_mask=mask, do_sample=True, temperature=1.0, top_k=0, top_p=1.0,
            num_return_sequences=flags.samples, max_new_tokens=most, pad_token_id=int(ends[0]),
        )[:, width:]  # fmt: skip
        return int((torch.isin(drawn, ends).cumsum(1) == 0).sum())

    tokens(prefixes[:1], 2)
    started = now()
    count = sum(tokens(prefixes[i : i + flags.batch_size], flags.max_new_tokens) for i in range(0, len(prefixes), flags.batch_size))
    return count, now() - started


def grade(flags: argparse.Namespace) -> tuple[int, float]:
    """Checks the cases that `fullstep bench grade` printed. Gives their number, and their seconds."""
    from math_verify import parse, verify  # the kit for a GPU machine lacks it

    with open(flags.data, encoding="utf-8") as file:
        cases = json.load(file)["cases"]
    verify(parse(r"$\frac{1}{2}$"), parse(r"\boxed{0.5}"))
    started = now()
    for gold, solution in cases:
        verify(parse(f"${gold}$"), parse(solution))
    return len(cases), now() - started


def limits(flags: argparse.Namespace) -> dict[str, float]:
    """Gives the best of many large products, and of many passes over memory."""
    size = 8192 if DEVICE == "cuda" else 3072
    matrix = torch.randn(size, size, device=DEVICE).to(torch.bfloat16 if flags.dtype == "bf16" else torch.float32)
    floats = torch.rand(1 << 28, device=DEVICE)

    def best(work: Callable[[], object]) -> float:
        seconds: list[float] = []
        while sum(seconds) < 15:  # long enough to outlast a shared machine's slow spells
            started = now()
            work()
            seconds.append(now() - started)
        return min(seconds)

    return {"gflop_per_second": 2 * size**3 / 1e9 / best(lambda: matrix @ matrix.T), "gb_per_second": floats.nbytes / 1e9 / best(floats.sum)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["dpo", "sample", "label", "grade", "limits"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--dtype", choices=["bf16", "f32"], default="bf16")
    parser.add_argument("--data")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--lora-rank", type=int, default=16)
    parser.add_argument("--samples", type=int, default=16)
    parser.add_argument("--max-new-tokens", type=int, default=96)
    flags = parser.parse_args()

    if flags.work == "limits":
        print(json.dumps(limits(flags)))
        return
    results, sys.stdout = sys.stdout, sys.stderr  # the trainer prints its own summary
    count, seconds = {"dpo": dpo, "sample": sample, "label": label, "grade": grade}[flags.work](flags)
    host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_reserved() if DEVICE == "cuda" else host_bytes
    json.dump({"count": count, "seconds": seconds, "per_second": count and count / seconds, "peak_gib": peak / 2**30}, results)


if __name__ == "__main__":
    main()
